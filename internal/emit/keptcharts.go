package emit

import (
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// A release may carry a chart twice: the original, whose templates see the suffix that Flux
// adds to its version, and a plain copy. A HelmRelease that runs one of them stays on it,
// whichever the release names, since the other would relabel its pods and so restart them.

// KeepableCharts lists the sources from which a HelmRelease may be running a chart of
// the record in its other form. It gives the artifact that such a HelmRelease stays on.
// The references have no namespace.
func KeepableCharts(record release.Record) map[redirect.Reference]digest.Digest {
	named := map[digest.Digest]bool{}
	for _, redirects := range record.Redirects {
		anyRedirect(redirects, func(r release.Redirect) bool {
			named[r.Artifact] = true
			return false
		})
	}
	source := func(kind string, artifact digest.Digest) redirect.Reference {
		return redirect.Reference{Kind: kind, Name: record.Name + redirect.SourceNameEnding(artifact)}
	}
	keepable := map[redirect.Reference]digest.Digest{}
	for _, chart := range record.Charts {
		original, plainCopy := chart.Digest, chart.PlainCopy.Digest
		if plainCopy != "" && named[plainCopy] {
			keepable[source(object.OCIRepository, original)] = original
		}
		if plainCopy != "" && named[original] {
			keepable[source(object.OCIRepository, plainCopy)] = plainCopy
			keepable[source(object.HelmChart, original)] = plainCopy // a HelmChart adds no suffix
		}
	}
	return keepable
}

// keepCharts makes the set anew, with the HelmReleases of [Site.KeptCharts] on their artifacts.
// It drops from that setting each entry that the release has no use for.
func (d *Desired) keepCharts(ctx context.Context, newSet func(Release, release.Cluster) *Set) error {
	if len(d.Site.KeptCharts) == 0 {
		return nil
	}
	asPacked := d.Set
	before, err := d.Render(ctx)
	if err != nil {
		return err
	}
	swaps := wantedSwaps(before, asPacked.release.Record, d.Site.KeptCharts)
	for len(swaps) > 0 {
		d.Set = newSet(asPacked.withSwaps(before, swaps))
		after, err := d.Render(ctx)
		if err != nil {
			return err
		}
		// With the release's new values, the suffix may reach an image or a label.
		wanted := len(swaps)
		maps.DeleteFunc(swaps, func(id object.ID, _ redirect.Swap) bool { return swapBreaks(before.Find(id), after.Find(id)) })
		if len(swaps) == wanted {
			break
		}
		d.Set = asPacked
	}
	d.Site.KeptCharts = map[string]digest.Digest{}
	for id, swap := range swaps {
		d.Site.KeptCharts[id.String()] = swap.To
	}
	return nil
}

// wantedSwaps picks the entries of kept that name the other form of their HelmRelease's chart.
func wantedSwaps(result *render.Result, record release.Record, kept map[string]digest.Digest) map[object.ID]redirect.Swap {
	otherForm := map[digest.Digest]digest.Digest{}
	for _, chart := range record.Charts {
		otherForm[chart.Digest] = chart.PlainCopy.Digest
		otherForm[chart.PlainCopy.Digest] = chart.Digest
	}
	swaps := map[object.ID]redirect.Swap{}
	for n := range result.All() {
		to := kept[n.ID.String()]
		if to != "" && n.Chart != nil && otherForm[n.Chart.Artifact.Descriptor.Digest] == to {
			swaps[n.ID] = redirect.Swap{From: n.Chart.Artifact.Descriptor.Digest, To: to}
		}
	}
	return swaps
}

// withSwaps returns the set's release and cluster with other redirects. result is the set's render.
func (s *Set) withSwaps(result *render.Result, swaps map[object.ID]redirect.Swap) (Release, release.Cluster) {
	swapped, cluster := s.release, s.cluster
	swapped.Record.Redirects = maps.Clone(s.release.Record.Redirects)
	cluster.Kustomizations = slices.Clone(cluster.Kustomizations)
	for i, root := range result.Roots {
		// Two Kustomizations may share a list, so each gets its own.
		k := &cluster.Kustomizations[i]
		redirects := s.release.Record.Redirects[k.Redirects]
		k.Redirects = root.ID.String()
		swapped.Record.Redirects[k.Redirects] = redirect.WithSwaps(root, redirects, swaps)
	}
	return swapped, cluster
}

func swapBreaks(before, after *render.Node) bool {
	return after == nil || before.Err == nil && (after.Err != nil || render.SuffixBreaks(before.Objects, after.Objects))
}
