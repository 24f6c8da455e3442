package ui

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"sort"
	"strings"
)

const (
	// maxComment is in bytes. GitHub takes 65,536 characters, and a pipeline may add a line of its own.
	maxComment = 65_000
	// These bound the summary to about half of that.
	maxSummaryLines = 15
	maxSummaryLine  = 250
	// maxDetailLine keeps one value, such as a certificate, from using up a section's room.
	maxDetailLine = 1000
	// minSection is the least room that is worth giving to a section.
	minSection = 1500

	cutNotice = "\n**This comment was cut to fit.** Run `bundle diff` without `--markdown` to see all of it.\n"
)

// DifferenceMarkdown is a difference for a pull request's comment: a summary, and then
// folded details. All text from the two sides is set as code, where it can't become
// markup, a link or a mention.
func DifferenceMarkdown(from, to string, d Difference) string {
	var text strings.Builder
	fmt.Fprintf(&text, "## %s → %s\n\n%s\n", codeSpan(clip(from, maxSummaryLine)), codeSpan(clip(to, maxSummaryLine)), strings.Join(d.totals(), " "))

	var details []section
	var faults []string
	var errs, notes, counts lines
	for _, group := range d.Groups {
		details = append(details, groupSections(group, "")...)
		for _, k := range group.Kustomizations {
			faults = append(faults, k.Error)
		}
		if len(group.Clusters) > 0 && group.Plan().HasChanges() {
			counts.addf("", "  %s%s", changeCounts(group.Plan()), inClusters(group.Clusters))
		}
	}
	slices.Sort(faults)
	errs.addLabelled("", "! ", slices.Compact(faults)...)
	notes.addLabelled("", "  ", d.Notes...)
	summary := slices.Concat(withoutEmpty(section{"Errors", errs}), d.reviewSections(), withoutEmpty(section{"Clusters", counts}, section{"Notes", notes}))
	for _, one := range summary {
		short := clipLines(firstLines(one.body, maxSummaryLines), maxSummaryLine)
		if !slices.Equal(short, one.body) {
			details = append(details, one)
		}
		fmt.Fprintf(&text, "\n### %s\n\n%s", one.title, codeBlock("diff", short))
	}

	folded, isCut := foldWithin(maxComment-len(cutNotice)-text.Len(), append(details, d.contentSections()...))
	text.WriteString(folded)
	if isCut {
		text.WriteString(cutNotice)
	}
	return text.String()
}

// foldWithin folds each section, in at most room bytes. The small ones get their room first,
// and the others share what is left, so that one large change does not push out the rest.
func foldWithin(room int, sections []section) (text string, isCut bool) {
	folded := make([]string, len(sections))
	bySize := make([]int, len(sections))
	for i, one := range sections {
		sections[i].body = clipLines(one.body, maxDetailLine)
		isCut = isCut || !slices.Equal(sections[i].body, one.body)
		folded[i] = fold(sections[i])
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(a, b int) int { return cmp.Compare(len(folded[a]), len(folded[b])) })
	for done, i := range bySize {
		share := min(room, max(minSection, room/(len(sections)-done)))
		if len(folded[i]) > share {
			folded[i] = foldFirstLines(sections[i], share)
			isCut = true
		}
		room -= len(folded[i])
	}
	return strings.Join(folded, ""), isCut
}

// foldFirstLines folds as many whole lines as fit. It gives "" if none does.
func foldFirstLines(one section, room int) string {
	foldFirst := func(count int) string { return fold(section{one.title, firstLines(one.body, count)}) }
	tooMany := sort.Search(min(len(one.body), room), func(count int) bool { return len(foldFirst(count)) > room })
	if tooMany <= 1 {
		return ""
	}
	return foldFirst(tooMany - 1)
}

// fold writes its title in HTML, since Markdown is not read inside a summary element.
func fold(one section) string {
	title := strings.ReplaceAll(escape(clip(one.title, maxDetailLine)), "\n", `\n`)
	return "\n<details><summary><code>" + html.EscapeString(title) + "</code></summary>\n\n" + codeBlock("diff", one.body) + "\n</details>\n"
}

// firstLines cuts a text to some lines, and one more that counts the rest.
func firstLines(all lines, count int) lines {
	if len(all) <= count {
		return all
	}
	first := slices.Clone(all[:count])
	first.addf("", "  … and %s", Count(len(all)-count, "more line"))
	return first
}

func clipLines(all lines, size int) lines {
	clipped := slices.Clone(all)
	for i := range clipped {
		clipped[i].text = clip(clipped[i].text, size)
	}
	return clipped
}

// clip cuts a text to about size bytes, between two characters.
func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
