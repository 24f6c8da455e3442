package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// chartsNamespace holds the random charts, and ends the API groups of their CRDs.
const chartsNamespace = "upgrades"

// chartKinds has the apiVersion of each kind that the random charts make, its spec, and the
// form of one field in that. Every field is a label too.
var chartKinds = map[string]struct{ apiVersion, spec, field string }{
	"ConfigMap": {"v1", "data: {%s}", "%s: 'v%d'"},
	"Secret":    {"v1", "stringData: {%s}", "%s: 'secret-number-%d'"},
	"Service":   {"v1", "spec: {clusterIP: None, ports: [%s]}", "{name: %s, port: %d}"},
	"Widget":    {"any.upgrades/v1", "spec: {%s}", "%s: %d"},
	"Deployment": {
		"apps/v1", "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: app, env: [%s]}]}}}",
		"{name: %s, value: 'v%d'}",
	},
}

type chartObject struct {
	kind   string
	fields map[string]int
	keep   bool
}

// randomChart is a chart and its HelmRelease, which change at random.
type randomChart struct {
	*rand.Rand
	name    string
	serial  int
	objects map[string]*chartObject
	// crds has the number of fields in each CRD of the crds folder.
	crds []int
	// spec has more of the HelmRelease's spec, by field.
	spec map[string]string
	// cliFlags are set for a chart that the Helm CLI installs.
	cliFlags []string
}

func pickKey[V any](r *rand.Rand, from map[string]V) string {
	keys := slices.Sorted(maps.Keys(from))
	return keys[r.IntN(len(keys))]
}

func (c *randomChart) next() int { c.serial++; return c.serial }

func (c *randomChart) any() *chartObject { return c.objects[pickKey(c.Rand, c.objects)] }

func (c *randomChart) add() {
	fields := map[string]int{"a": c.next(), "b": c.next(), "c": c.next()}
	c.objects[fmt.Sprint(c.name, "-", c.next())] = &chartObject{kind: pickKey(c.Rand, chartKinds), fields: fields, keep: c.IntN(5) == 0}
}

// edit makes one change in Git.
func (c *randomChart) edit() {
	switch o := c.any(); c.IntN(9) {
	case 0:
		c.add()
	case 1, 2:
		if len(c.objects) > 2 {
			delete(c.objects, pickKey(c.Rand, c.objects))
		}
	case 3:
		o.fields[fmt.Sprint("f", c.next())] = c.next()
	case 4:
		o.fields[pickKey(c.Rand, o.fields)] = c.next()
	case 5:
		if len(o.fields) > 1 {
			delete(o.fields, pickKey(c.Rand, o.fields))
		}
	case 6:
		c.crds[0]++
		c.crds = append(c.crds, 0)
	case 7:
		c.spec["commonMetadata"] = fmt.Sprintf("{labels: {common%d: x}}", c.next())
	case 8:
		c.spec["postRenderers"] = fmt.Sprintf("[{kustomize: {images: [{name: app, newTag: '%d'}]}}]", c.next())
	}
}

// meddle does one thing to the installed release, behind the back of Git.
func (c *randomChart) meddle(t *testing.T, s *planSite) {
	name := pickKey(c.Rand, c.objects)
	o, release := c.objects[name], "HelmRelease/"+chartsNamespace+"/"+c.name
	// The kind alone would not do, since several API groups have a Widget.
	target := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": chartKinds[o.kind].apiVersion, "kind": o.kind, "metadata": map[string]any{"namespace": chartsNamespace, "name": name},
	}}
	patch := func(target *unstructured.Unstructured, patch string) {
		if err := s.Client.Patch(t.Context(), target, client.RawPatch(types.MergePatchType, []byte(patch)), client.FieldOwner("kubectl-patch")); err != nil {
			t.Fatal(err)
		}
	}
	switch choice := c.IntN(5); {
	case choice == 0:
		patch(target, fmt.Sprintf(`{"metadata": {"labels": {%q: "by-hand", "added": "by-hand"}}}`, pickKey(c.Rand, o.fields)))
	case choice == 1:
		patch(target, `{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`)
		if len(c.objects) > 2 {
			delete(c.objects, name)
		}
	case choice == 2:
		if err := s.Client.Delete(t.Context(), target); err != nil {
			t.Fatal(err)
		}
	case choice == 3 && s.Get(t, release) != nil: // an upgrade that fails once it has applied its objects
		patch(s.Get(t, release), `{"spec": {"values": {"fails": true}}}`)
		s.WaitCondition(t, release, "Stalled", "True")
	}
}

func (c *randomChart) files(version int) map[string]string {
	files := map[string]string{
		"Chart.yaml": fmt.Sprintf("{apiVersion: v2, name: %s, version: 1.%d.0}", c.name, version),
		"templates/fails.yaml": "{{ if .Values.fails }}\n" + configDoc("/"+c.name+"-left-by-failure", "") +
			doc("v1", "ConfigMap//refused", "annotations: {helm.sh/hook: post-upgrade}", "data: {no such key: x}") + "{{ end }}",
	}
	for name, o := range c.objects {
		kind := chartKinds[o.kind]
		var labels, fields []string
		for _, key := range slices.Sorted(maps.Keys(o.fields)) {
			labels = append(labels, fmt.Sprintf("%s: 'v%d'", key, o.fields[key]))
			fields = append(fields, fmt.Sprintf(kind.field, key, o.fields[key]))
		}
		metadata := "labels: {" + strings.Join(labels, ", ") + " {{- if .Values.fails }}, failed: x{{ end }} }"
		if o.keep {
			metadata += ", annotations: {helm.sh/resource-policy: keep}"
		}
		files["templates/"+name+".yaml"] = doc(kind.apiVersion, o.kind+"/"+chartsNamespace+"/"+name, metadata, fmt.Sprintf(kind.spec, strings.Join(fields, ", ")))
	}
	for i, count := range c.crds {
		var properties []string
		for field := range count + 1 {
			properties = append(properties, fmt.Sprintf("f%d: {type: string}", field))
		}
		files[fmt.Sprintf("crds/%d.yaml", i)] = crdDoc(fmt.Sprintf("%s-%d.%s", c.name, i, chartsNamespace), strings.Join(properties, ", "))
	}
	return files
}

func (c *randomChart) helmRelease(version int) string {
	spec := fmt.Sprintf("values: {version: %d}", version)
	for _, field := range slices.Sorted(maps.Keys(c.spec)) {
		spec += ", " + field + ": " + c.spec[field]
	}
	return strings.Replace(releaseDoc(chartsNamespace+"/"+c.name, spec), "./app", "./"+c.name, 1)
}

// newRandomCharts has a chart for each way in which Helm may come to apply objects.
func newRandomCharts(r *rand.Rand) (charts []*randomChart) {
	for i, way := range []struct {
		install, upgrade string
		cliFlags         []string
	}{
		{}, {}, {}, {upgrade: "crds: Skip"},
		{install: "serverSideApply: false"},
		{install: "serverSideApply: false", upgrade: "crds: CreateReplace"},
		{install: "serverSideApply: false", upgrade: "force: true"},
		{install: "serverSideApply: false", upgrade: "serverSideApply: enabled"},
		{cliFlags: []string{"--server-side=true"}}, {cliFlags: []string{"--server-side=false"}},
	} {
		c := &randomChart{Rand: r, name: fmt.Sprint(chartsNamespace, i), objects: map[string]*chartObject{}, crds: []int{0}, cliFlags: way.cliFlags}
		c.spec = map[string]string{"install": "{disableWait: true, " + way.install + "}", "upgrade": "{disableWait: true, " + way.upgrade + "}"}
		for range 4 {
			c.add()
		}
		charts = append(charts, c)
	}
	return charts
}

// chartObjects reads all that the random charts may have made, by address.
func (s *planSite) chartObjects(t *testing.T) map[string]*unstructured.Unstructured {
	t.Helper()
	objects := map[string]*unstructured.Unstructured{}
	for _, kind := range []string{"ConfigMap", "Secret", "Service", "Deployment", "CustomResourceDefinition", "Widget"} {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(chartKinds[kind].apiVersion)
		if kind == object.CRD {
			list.SetAPIVersion("apiextensions.k8s.io/v1")
		}
		list.SetKind(kind)
		if err := s.Client.List(t.Context(), list); err != nil {
			t.Fatal(err)
		}
		for _, o := range list.Items {
			isOurs := o.GetNamespace() == chartsNamespace || strings.HasSuffix(o.GetName(), "."+chartsNamespace)
			if isOurs && o.Object["type"] != "helm.sh/release.v1" {
				objects[object.IDOf(&o).String()] = &o
			}
		}
	}
	return objects
}

// withFields is a change and, for an update, the paths of the fields in its diff.
func withFields(action, address, diff string) string {
	text := action + " " + address
	for line := range strings.SplitSeq(diff, "\n") {
		if strings.HasPrefix(line, "  ") && !strings.HasPrefix(line, "   ") {
			text += line[1:]
		}
	}
	return text
}

func changesBetween(before, after map[string]*unstructured.Unstructured) (changes []string) {
	for address, was := range before {
		now := after[address]
		if now == nil || now.GetUID() != was.GetUID() {
			changes = append(changes, withFields("delete", address, ""))
		} else if pair := (diff.Pair{Old: was, New: now}); pair.Differs() {
			changes = append(changes, withFields("update", address, pair.Text(&redact.Origins{})))
		}
	}
	for address, now := range after {
		if was := before[address]; was == nil || was.GetUID() != now.GetUID() {
			changes = append(changes, withFields("create", address, ""))
		}
	}
	return changes
}

// planOfChartUpgrades upgrades ten charts three times each. Each time, the plan must
// have the objects that then change in the cluster, and the fields that change in them.
func planOfChartUpgrades(t *testing.T, s *planSite) {
	charts := newRandomCharts(rand.New(rand.NewPCG(15, 4)))
	widgets := strings.Replace(crdDoc("any."+chartsNamespace, ""), "properties: {}", "x-kubernetes-preserve-unknown-fields: true", 1)
	s.Kubectl(t, namespaceDoc(chartsNamespace)+widgets, "apply", "-f", "-")
	s.WaitCondition(t, "CustomResourceDefinition/widgets.any."+chartsNamespace, "Established", "True")
	push := func(version int) string {
		files := map[string]string{}
		for _, c := range charts {
			if version == 0 && c.cliFlags != nil {
				lab.Run(t, "helm", append([]string{"install", c.name, lab.WriteFiles(t, c.files(0)), "-n", chartsNamespace, "--kubeconfig", s.Kubeconfig}, c.cliFlags...)...)
				continue
			}
			files["apps/"+c.name+".yaml"] = c.helmRelease(version)
			for name, content := range c.files(version) {
				files[c.name+"/"+name] = content
			}
		}
		return s.push(t, chartsNamespace, fmt.Sprintf("1.%d.0", version), carryNoImages+"kustomize: [{name: upgrades, path: ./apps, wait: false}]", files)
	}
	s.settle(t, chartsNamespace, push(0))
	for _, c := range charts {
		if c.cliFlags == nil {
			s.WaitReady(t, "HelmRelease/"+chartsNamespace+"/"+c.name)
		}
	}

	for version := 1; version <= 3 && !t.Failed(); version++ {
		for _, c := range charts {
			c.meddle(t, s)
			for range 4 {
				c.edit()
			}
		}
		ref, before := push(version), s.chartObjects(t)
		var planned []string
		for _, change := range s.plan(t, 0, ref).all().Changes {
			if change.HelmRelease != "" {
				planned = append(planned, withFields(change.Action, change.Address, change.Diff))
			}
		}
		s.settle(t, chartsNamespace, ref)
		for _, c := range charts {
			s.awaitUpgrade(t, "HelmRelease/"+chartsNamespace+"/"+c.name, "1."+strconv.Itoa(version)+".0")
		}
		happened := changesBetween(before, s.chartObjects(t))
		t.Logf("version %d made %d changes", version, len(happened))
		for _, change := range happened {
			if !slices.Contains(planned, change) {
				t.Errorf("version %d: not planned: %s", version, change)
			}
		}
		for _, change := range planned {
			if !slices.Contains(happened, change) {
				t.Errorf("version %d: only planned: %s", version, change)
			}
		}
		if len(happened) < len(charts) {
			t.Errorf("version %d made only %d changes", version, len(happened))
		}
	}
}

// awaitUpgrade waits until a HelmRelease is Ready after an upgrade, and not an install, to a chart version.
func (s *planSite) awaitUpgrade(t *testing.T, address, version string) {
	t.Helper()
	s.Eventually(t, func() error {
		release := s.Get(t, address)
		action, attempted := cluster.Field(release, "status", "lastAttemptedReleaseAction"), cluster.Field(release, "status", "lastAttemptedRevision")
		if action != "upgrade" || !strings.HasPrefix(attempted, version) {
			return fmt.Errorf("%s has last tried to %s %s", address, action, attempted)
		}
		return nil
	})
	s.WaitReady(t, address)
}
