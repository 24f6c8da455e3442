package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/release"
)

// Problem is a kind of finding.
type Problem string

// The problems. docs/doctor.md says what each means.
const (
	Clock        Problem = "clock"
	Registry     Problem = "registry"
	Certificate  Problem = "certificate"
	Login        Problem = "login"
	Release      Problem = "release"
	Signature    Problem = "signature"
	LostContent  Problem = "lostContent"
	Cluster      Problem = "cluster"
	Rights       Problem = "rights"
	Node         Problem = "node"
	Platform     Problem = "platform"
	PauseImage   Problem = "pauseImage"
	Mirror       Problem = "mirror"
	Flux         Problem = "flux"
	CRD          Problem = "crd"
	Secret       Problem = "secret"
	ConfigMap    Problem = "configMap"
	StorageClass Problem = "storageClass"
	Image        Problem = "image"
	Refused      Problem = "refused"
	Pod          Problem = "pod"
	NotReady     Problem = "notReady"
)

// rootCausesFirst has each problem before those that it can bring about. A wrong clock makes
// a certificate look expired, which keeps nodes from pulling, which keeps Flux from starting.
var rootCausesFirst = []Problem{
	Clock, Registry, Certificate, Login, Release, Signature, LostContent, Cluster, Rights, Node, Platform, PauseImage, Mirror,
	Flux, CRD, Secret, ConfigMap, StorageClass, Image, Refused, Pod, NotReady,
}

// Finding is one thing that is wrong with a site.
type Finding struct {
	Problem Problem `json:"problem"`
	// Cause and Cure are sentences for someone who does not know Kubernetes.
	Cause string `json:"cause"`
	Cure  string `json:"cure"`
	// Details has the evidence: the objects concerned, and the words of whatever failed.
	Details []string `json:"details"`
}

// Report is what [Run] has found. It holds no secret value.
type Report struct {
	// Findings has root causes first.
	Findings []Finding `json:"findings"`
	// Warnings need attention, and stop nothing today.
	Warnings []string `json:"warnings"`
	// Checked says what was found in order. Unchecked says what could not be looked at, and why.
	Checked   []string `json:"checked"`
	Unchecked []string `json:"unchecked"`
	// Receipt is nil unless it was asked for, and the registry could be read.
	Receipt *release.RegistryContents `json:"-"`
}

func newReport() *Report {
	return &Report{Findings: []Finding{}, Warnings: []string{}, Checked: []string{}, Unchecked: []string{}}
}

// add records a finding. One whose cause is known already only adds its details.
func (r *Report) add(f Finding, details ...string) {
	i := slices.IndexFunc(r.Findings, func(known Finding) bool { return known.Cause == f.Cause })
	if i < 0 {
		i = len(r.Findings)
		r.Findings = append(r.Findings, Finding{Problem: f.Problem, Cause: f.Cause, Cure: f.Cure, Details: []string{}})
	}
	for _, detail := range slices.Concat(f.Details, details) {
		addOnce(&r.Findings[i].Details, strings.TrimSpace(detail))
	}
}

func (r *Report) has(problems ...Problem) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.Contains(problems, f.Problem) })
}

func (r *Report) sort() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(rootCausesFirst, a.Problem), slices.Index(rootCausesFirst, b.Problem))
	})
}

func (r *Report) warnf(format string, args ...any) {
	addOnce(&r.Warnings, fmt.Sprintf(format, args...))
}
func (r *Report) passf(format string, args ...any) { addOnce(&r.Checked, fmt.Sprintf(format, args...)) }
func (r *Report) skipf(format string, args ...any) {
	addOnce(&r.Unchecked, fmt.Sprintf(format, args...))
}

func addOnce(list *[]string, text string) {
	if text != "" && !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

// firstLine leaves out the advice that follows an error's cause.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
