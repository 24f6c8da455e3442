package ui

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/pkg/release"
)

// Inspection lays out a release as a tree. A group's size counts shared layers once.
func Inspection(i inspect.Summary) string {
	signatures := "not checked"
	if i.Verified {
		signatures = "verified"
	}
	root := branch{cells: []string{i.Name + " " + i.Version, knownSize(i.Size)}, children: []branch{kustomizationBranch(i)}}
	for _, group := range []struct {
		noun      string
		artifacts []inspect.Artifact
	}{{"chart", i.Charts}, {"source", i.Sources}, {"image", i.Images}} {
		if len(group.artifacts) > 0 {
			root.children = append(root.children, artifactBranch(i.Sizes, group.noun, group.artifacts))
		}
	}
	if len(i.Files) > 0 {
		root.children = append(root.children, fileBranch(i.Files))
	}
	facts := [][]string{{"Digest:", i.Digest.String()}, {"Signatures:", signatures}}
	if i.Revision != "" {
		facts = append(facts, []string{"Commit:", i.Revision})
	}
	if evidence := Evidence(i.Evidence); evidence != "" {
		facts = append(facts, []string{"Upstream evidence:", evidence})
	}
	return Table(root.rows("", "")) + "\n" + checks(i.Checks) + changedLayersInFull(i.ChangedLayers) + Table(facts)
}

// kustomizationBranch has one line for a Kustomization that many clusters share, so that a fleet stays short.
func kustomizationBranch(i inspect.Summary) branch {
	var order []string
	clustersOf, all := map[string][]string{}, map[string]bool{}
	for _, k := range i.Kustomizations {
		text := strings.TrimPrefix(k.Namespace+"/"+k.Name, "/") + " " + k.Path
		if len(k.DependsOn) > 0 {
			text += ", after " + strings.Join(k.DependsOn, " and ")
		}
		if clustersOf[text] == nil {
			order = append(order, text)
		}
		clustersOf[text] = append(clustersOf[text], k.Cluster)
		all[k.Cluster] = true
	}
	group := branch{cells: []string{Count(len(order), "Kustomization"), knownSize(i.Sizes.Of(i.Digest))}}
	if len(all) > 1 {
		group.cells[0] += " for " + Count(len(all), "cluster")
	}
	for _, text := range order {
		line := branch{cells: []string{text}}
		if clusters := clustersOf[text]; len(clusters) < len(all) {
			line.cells = append(line.cells, "", "on "+strings.Join(clusters, ", "))
		}
		group.children = append(group.children, line)
	}
	return group
}

func artifactBranch(sizes release.Sizes, noun string, artifacts []inspect.Artifact) (group branch) {
	var roots []digest.Digest
	var apart int64
	for _, a := range artifacts {
		name := strings.TrimSpace(cmp.Or(a.Ref, a.Name) + " " + a.Version)
		cells := []string{shortDigests(name), knownSize(a.Size), shortDigests(a.Digest.String())}
		if len(a.Attachments) > 0 {
			cells = append(cells, Count(len(a.Attachments), "attachment"))
		}
		group.children = append(group.children, branch{cells: cells})
		roots = append(roots, a.Digest, a.PlainCopy)
		apart += a.Size
	}
	together := sizes.Of(roots...)
	group.cells = []string{Count(len(artifacts), noun), knownSize(together)}
	if saved := apart - together; saved > together/100 {
		group.cells = append(group.cells, fmt.Sprintf("sharing saves %s", Size(saved)))
	}
	return group
}

func fileBranch(files []inspect.File) (group branch) {
	var total int64
	for _, file := range files {
		cells := []string{shortDigests(file.Name), Size(file.Size), shortDigests(file.Digest.String())}
		if file.Executable {
			cells = append(cells, "executable")
		}
		group.children = append(group.children, branch{cells: cells})
		total += file.Size
	}
	group.cells = []string{Count(len(files), "file"), Size(total)}
	return group
}

// Evidence spells what a release has from its upstreams. It is empty if that is nothing.
func Evidence(count inspect.EvidenceCount) string {
	if count == (inspect.EvidenceCount{}) {
		return ""
	}
	return fmt.Sprintf("%s, %s passed, %d waived", Count(count.Attachments, "attachment"), Count(count.Passed, "check"), count.Waived)
}

func checks(all []release.Check) string {
	var rows [][]string
	for _, check := range all {
		row := []string{"checked", check.Subject, check.Method + " " + check.Signer}
		if check.Waived != "" {
			row = []string{"waived", check.Subject, check.Waived}
		}
		for i, cell := range row {
			row[i] = oneLine(cell)
		}
		rows = append(rows, row)
	}
	if rows == nil {
		return ""
	}
	return "Upstream signatures, when it was packed:\n" + Table(rows) + "\n"
}

func knownSize(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return Size(bytes)
}

// branch is a row of a table whose first column is a tree.
type branch struct {
	cells    []string
	children []branch
}

// rows draws the branch. lead goes before its own row, and below before the rows of its children.
func (b branch) rows(lead, below string) [][]string {
	rows := [][]string{append([]string{lead + b.cells[0]}, b.cells[1:]...)}
	for i, child := range b.children {
		if i < len(b.children)-1 {
			rows = append(rows, child.rows(below+"├─ ", below+"│  ")...)
		} else {
			rows = append(rows, child.rows(below+"└─ ", below+"   ")...)
		}
	}
	return rows
}
