package pack

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/release"
)

// addUpstreams says where each image, chart and source came from. Of two
// places with equal content the least is kept, whichever was found first.
func (j *job) addUpstreams(record *release.Record, found gathered, trees map[*source.Tree]digest.Digest) {
	upstreams := map[digest.Digest]release.Upstream{}
	add := func(content digest.Digest, request lock.Request) {
		pin := j.upstream.Pin(request)
		from := release.Upstream{URL: upstream.URL(request), Revision: cmp.Or(pin.Commit, pin.Digest.String())}
		if known, ok := upstreams[content]; !found.holdsPrivate(from.URL) && (!ok || fmt.Sprint(from) < fmt.Sprint(known)) {
			upstreams[content] = from
		}
	}
	for _, c := range found.clusters {
		for n := range c.All() {
			requests := slices.DeleteFunc(slices.Clone(n.Fetched), func(f render.Fetched) bool { return f.Pin.From == "" })
			switch {
			case len(requests) == 0, len(requests) > 1 && requests[0].By != n.Source:
			case n.Chart != nil:
				add(n.Chart.Artifact.Descriptor.Digest, requests[0].Pin)
			case n.Distribution != nil:
				add(n.Distribution.Manifests.Artifact.Descriptor.Digest, requests[0].Pin)
			case !n.Self:
				add(trees[n.Tree], requests[0].Pin)
			}
		}
	}
	for _, chart := range found.charts {
		add(chart.Artifact.Descriptor.Digest, chart.Pin)
	}
	for i, chart := range record.Charts {
		record.Charts[i].Upstream = upstreams[chart.Digest]
	}
	for i, source := range record.Sources {
		record.Sources[i].Upstream = upstreams[source.Digest]
	}
	for i, image := range record.Images {
		if whole := j.upstream.Pin(imageRequest(image.Ref)).Digest; whole != image.Digest {
			record.Images[i].NarrowedFrom = whole
		}
	}
}

func (g gathered) holdsPrivate(text string) bool {
	return slices.ContainsFunc(g.clusters, func(c *cluster) bool { return c.HoldsPrivate(text) })
}
