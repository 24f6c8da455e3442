package pack

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// This file keeps the other clusters out of a release that is for one cluster. They are not
// rendered, so their files, charts and images are never collected. What is left are the
// lists that the record copies from the blueprint, and the files that clusters share.

// hasAllClusters is false if what this run does not use may still serve another cluster.
func (p *packer) hasAllClusters() bool { return len(p.blueprint.OtherClusters) == 0 }

// ignores reports whether the blueprint leaves an image out for a cluster, and remembers it if so.
func (p *packer) ignores(c *cluster, image string) bool {
	isIgnored := p.blueprint.Images.Ignores(image) || c.Images.Ignores(image)
	if isIgnored {
		p.ignored[image] = true
	}
	return isIgnored
}

const unmatchedIgnoresHeading = "these patterns of images.ignore match nothing in this cluster's manifests, and stay out of its release; " +
	"list any that is about an image which the site adds under this cluster's own `images.ignore`"

// ignorePatterns are those of images.ignore that belong in the record.
func (p *packer) ignorePatterns() []string {
	all := p.blueprint.AllImages().Ignore
	if p.hasAllClusters() {
		return all
	}
	ignored := slices.Collect(maps.Keys(p.ignored))
	var kept, unmatched []string
	for _, pattern := range all {
		isOwn := slices.Contains(p.blueprint.Clusters[0].Images.Ignore, pattern)
		if isOwn || slices.ContainsFunc(ignored, blueprint.Images{Ignore: []string{pattern}}.Ignores) {
			kept = append(kept, pattern)
		} else {
			unmatched = append(unmatched, pattern)
		}
	}
	p.report.noteList(unmatchedIgnoresHeading, unmatched)
	return kept
}

// externalSources are those of the blueprint's `external` that belong in the record.
func (p *packer) externalSources(found resolved) []object.ID {
	if p.hasAllClusters() {
		return p.blueprint.External
	}
	return slices.DeleteFunc(slices.Clone(p.blueprint.External), func(id object.ID) bool {
		quoted := `"` + id.Name + `"`
		for n := range found.clusters[0].All() {
			if strings.Contains(n.Object.JSON(), quoted) {
				return false
			}
		}
		return true
	})
}

const otherClustersHeading = "these files name another cluster, and travel because this cluster uses them too; " +
	"if that is private, move it into a file that only the other cluster uses"

const otherClustersEntriesHeading = "these are named like another cluster, and travel; " +
	"if only that one needs them, give a file its `clusters`, list an image under that cluster's own `images.include`, " +
	"and move a tenant or a chart into that cluster's manifests"

// warnOfOtherClusters looks for the other clusters' names in what is shipped of the
// blueprint's folder, in the charts that were packaged from a tree, and in the names of files, images, tenants and charts.
func (p *packer) warnOfOtherClusters(record release.Record, content *contents) error {
	if p.hasAllClusters() {
		return nil
	}
	files := content.filesOfFolder()
	for _, entry := range record.Charts {
		if entry.Upstream.URL != "" {
			continue
		}
		loaded, err := chart.Load(content.layers[entry.Digest])
		if err != nil {
			return err
		}
		for _, file := range loaded.Raw {
			files["chart "+entry.Name+": "+file.Name] = file.Data
		}
	}
	othersIn := p.otherClusterFinder()
	for file, data := range files {
		for _, name := range othersIn(file + "\n" + string(data)) {
			p.report.warnInList(otherClustersHeading, file+" ("+name+")")
		}
	}
	var entries []string
	for _, file := range p.blueprint.Files {
		entries = append(entries, "file "+file.Name)
	}
	for _, image := range record.Images {
		entries = append(entries, "image "+image.Ref.Name())
	}
	for _, tenant := range record.Tenants {
		entries = append(entries, fmt.Sprintf("tenant %s %v", tenant.Name, tenant.Namespaces))
	}
	for _, extra := range p.blueprint.Charts {
		entries = append(entries, "chart "+cmp.Or(extra.Name, path.Base(extra.URL)))
	}
	for _, entry := range entries {
		if len(othersIn(entry)) > 0 {
			p.report.warnInList(otherClustersEntriesHeading, entry)
		}
	}
	return nil
}

// otherClusterFinder gives a function that lists the other clusters' names in a text.
func (p *packer) otherClusterFinder() func(text string) []string {
	// The cluster's own name is matched too, or prod-eu would count as a mention of prod.
	all := []string{p.blueprint.OnlyCluster}
	for _, other := range p.blueprint.OtherClusters {
		all = append(all, other.Name)
	}
	names := wholeNames(all)
	return func(text string) []string {
		return slices.DeleteFunc(names.FindAllString(text, -1), func(name string) bool { return name == p.blueprint.OnlyCluster })
	}
}

// wholeNames matches the longest of the names, unless that is part of a longer word.
func wholeNames(names []string) *regexp.Regexp {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	pattern := regexp.MustCompile(`\b(` + strings.Join(quoted, "|") + `)\b`)
	pattern.Longest()
	return pattern
}
