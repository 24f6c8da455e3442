package ui

import (
	"strings"

	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/inspect"
)

// Difference is what `bundle diff` has found.
type Difference struct {
	*inspect.Difference
	*plan.Fleet
	// DeltaSize is the most that a delta would weigh. It is 0 if that is not known.
	DeltaSize int64 `json:"deltaSize,omitempty"`
	// Unweighed counts the images that DeltaSize leaves out.
	Unweighed int `json:"unweighedImages,omitempty"`
}

// Difference prints what changed from one release or folder to another. The objects come
// first, so that a long diff can't bury the lists.
func (p *Printer) Difference(from, to string, d Difference) error {
	var l lines
	l.addf(bold, "%s → %s", from, to)
	l.addf("", "")
	for _, group := range d.Groups {
		for _, section := range groupSections(group, "    ") {
			l.addSection(section)
		}
	}
	for _, section := range append(d.contentSections(), d.reviewSections()...) {
		l.addSection(section)
	}
	l.addLabelled("", "note: ", d.Notes...)
	for _, sentence := range d.totals() {
		l.addf(bold, "%s", sentence)
	}
	return p.printLines(l)
}

// groupSections are a plan's sections, with the group's clusters in each title.
func groupSections(group plan.Group, indent string) []section {
	sections := planSections(group.Plan(), indent)
	for i := range sections {
		sections[i].title += inClusters(group.Clusters)
	}
	return sections
}

func inClusters(names []string) string {
	// A comment clips a long line, so the count goes before a long list.
	const longList = 10
	switch {
	case len(names) == 0:
		return ""
	case len(names) > longList:
		return ", in " + Count(len(names), "cluster") + ": " + strings.Join(names, ", ")
	}
	return ", in " + strings.Join(names, ", ")
}

// contentSections lists what differs in the input.
func (d Difference) contentSections() []section {
	return withoutEmpty(
		section{"Kustomizations", changeTable(d.Kustomizations, false)},
		section{"Files", changeTable(d.Files, false)},
	)
}

// reviewSections lists what a reviewer must not miss: what is deleted, and what comes from upstream.
func (d Difference) reviewSections() []section {
	var deleted lines
	for _, one := range d.Deleted {
		text := one.Address
		if one.TakesAlong != "" {
			text += ", and " + one.TakesAlong
		}
		deleted.addf(removed, "- %s%s", text, inClusters(one.Clusters))
	}
	return withoutEmpty(
		section{"Deleted", deleted},
		section{"Images", changeTable(d.Images, true)},
		section{"Charts", changeTable(d.Charts, true)},
		section{"Carried files", changeTable(d.CarriedFiles, true)},
		section{"Tenants", changeTable(d.Tenants, true)},
	)
}

func withoutEmpty(sections ...section) (kept []section) {
	for _, one := range sections {
		if len(one.body) > 0 {
			kept = append(kept, one)
		}
	}
	return kept
}

func changeTable(changes []inspect.Change, withVersions bool) (l lines) {
	var rows [][]string
	for _, change := range changes {
		row := []string{marks[plan.Action(change.Action)].text + " " + change.Name}
		if withVersions {
			row = append(row, shortDigests(strings.Trim(change.From+" → "+change.To, " →")))
		}
		rows = append(rows, row)
	}
	for text := range strings.Lines(Table(rows)) {
		l = append(l, line{marks[plan.Action(changes[len(l)].Action)].shade, strings.TrimSuffix(text, "\n")})
	}
	return l
}

// totals are sentences that hold no text from a release.
func (d Difference) totals() []string {
	total := d.Total()
	count := planCount(total)
	if !total.HasChanges() {
		count = strings.Replace(count, "No changes.", "No object changes.", 1)
	}
	if len(d.Groups) > 0 && len(d.Unchanged) > 0 {
		count += " Nothing changes in " + Count(len(d.Unchanged), "other cluster") + "."
	}
	switch {
	case !d.ChangesSite() && len(d.Files)+len(d.Charts) == 0:
		return []string{count, "No Kustomization, file, chart or image differs."}
	case d.DeltaSize == 0:
		return []string{count}
	}
	weight := "A delta would weigh at most " + Size(d.DeltaSize)
	if d.Unweighed > 0 {
		weight += ", plus " + Count(d.Unweighed, "image") + " that could not be looked up"
	}
	return []string{count, weight + "."}
}
