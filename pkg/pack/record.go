package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/release"
)

// newRecord writes the release's record: the JSON document that lists everything in
// the release by digest, and so lets one signature cover all of it. Every list is
// sorted, so that the same input gives the same release.
//
// planned has the clusters that the record lists. It lacks those with a fault in a Flux object.
func (p *packer) newRecord(ctx context.Context, found resolved, content *contents) (record release.Record, planned []*cluster) {
	record = release.Record{
		Name: p.blueprint.Name, Version: p.blueprint.Version, OnlyCluster: p.blueprint.OnlyCluster, MultiTenant: p.blueprint.MultiTenant,
		CopyOf: p.blueprint.CopyOf, IgnoredImages: p.ignoredImages(found),
		// These are [] or {} in JSON when empty, and not null.
		Images: []release.Image{}, Charts: []release.Chart{}, Sources: []release.Source{},
		Redirects: map[string][]release.Redirect{},
	}
	for _, image := range found.images {
		entry := release.Image{Ref: image.ref, Manifest: manifestOf(image.artifact)}
		if image.narrowed {
			entry.NarrowedFrom = p.upstream.Pin(imageRequest(image.ref)).Digest
		}
		record.Images = append(record.Images, entry)
	}
	for _, file := range found.files {
		record.Files = append(record.Files, file.File)
	}

	trees := content.treeArtifacts()
	upstreams := p.upstreamsOf(found, trees)
	for _, chart := range content.charts {
		chart.Upstream = upstreams[chart.Digest]
		record.Charts = append(record.Charts, chart)
	}
	slices.SortFunc(record.Charts, func(a, b release.Chart) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Digest, b.Digest))
	})
	for _, source := range content.sources {
		source.Upstream = upstreams[source.Digest]
		record.Sources = append(record.Sources, source)
	}
	slices.SortFunc(record.Sources, func(a, b release.Source) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})

	for _, tenant := range p.blueprint.Tenants {
		record.Tenants = append(record.Tenants, release.Tenant(tenant))
	}
	for _, id := range p.externalSources(found) {
		record.External = append(record.External, release.ObjectRef{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name})
	}
	for _, c := range found.sound {
		if p.addCluster(ctx, &record, c, trees) {
			planned = append(planned, c)
		}
	}
	return record, planned
}

// addCluster adds a cluster's top-level Kustomizations to the record, each with the
// redirects for the Flux objects below it. Redirects are stored as data and not as
// finished patches, since the site's registry and namespace are not known yet.
// It reports false, and adds faults instead, if a redirect can't be planned.
func (p *packer) addCluster(ctx context.Context, record *release.Record, c *cluster, trees map[*source.Tree]digest.Digest) bool {
	planned := true
	planner := redirect.Planner{Result: c.Result, Artifacts: trees, MultiTenant: p.blueprint.MultiTenant}
	planner.EmbeddedVersions, planner.OperatorNeedsCA = c.instances.embeddedVersions, c.instances.operatorNeedsCA
	planner.WatchesUnused = func(alert object.ID, sources []object.ID) {
		p.report.warnInList(unusedEventSourceHeading, c.Secrets().Hide(fmt.Sprintf("%s %s", alert, sources)))
	}
	entry := release.Cluster{Name: c.Name, KubeVersion: c.KubeVersion, FluxVersion: c.FluxVersion, APIVersions: c.APIVersions}
	entry.VariableVersions = variableVersionsOf(c)
	for i, root := range c.Roots {
		spec, redirects, err := planner.Root(root)
		planned = planned && err == nil
		if fault, namesItsObject := errors.AsType[render.Fault](err); namesItsObject {
			p.faults.add(c, fault)
		} else if err != nil {
			p.faults.atNode(c, root)(err)
		} else if p.dependsOnStandIn(ctx, c, planner, i, object.Key(spec, redirects)) {
			p.faults.atNode(c, root)(errStandInInRedirects)
		}
		written := c.Kustomizations[i]
		k := release.Kustomization{
			Name: written.Name, Namespace: written.Namespace, Spec: spec, Source: trees[root.Tree],
			Keep: written.Keep, DestroyOnly: written.DestroyOnly,
		}
		if len(redirects) > 0 {
			// A list is stored under a hash of it, so that clusters with equal redirects share one.
			k.Redirects = digest.FromString(object.Key(redirects)).Encoded()[:16]
			record.Redirects[k.Redirects] = redirects
		}
		entry.Kustomizations = append(entry.Kustomizations, k)
	}
	for _, implied := range c.Objects { // a Windsor blueprint implies ConfigMaps that no file holds
		if implied.GetKind() == object.ConfigMap {
			data, _, _ := unstructured.NestedStringMap(implied.Object, "data")
			entry.ConfigMaps = append(entry.ConfigMaps, release.ConfigMap{Namespace: implied.GetNamespace(), Name: implied.GetName(), Data: data})
		}
	}
	if planned {
		record.Clusters = append(record.Clusters, entry)
	}
	return planned
}

// ignoredImages lists the names that `plan` must not report as missing: those that
// the blueprint ignores, and the guesses that turned out to be no image. A guess
// with a value of a Secret or a stand-in in it stays out of the record.
func (p *packer) ignoredImages(found resolved) []string {
	var skipped []string
	for _, image := range p.report.Skipped {
		name := image.Ref.String()
		if !image.Masked && !found.holdsPrivate(name) {
			skipped = append(skipped, name)
		}
	}
	slices.Sort(skipped)
	return slices.Concat(p.ignorePatterns(), skipped)
}

// upstreamsOf says where each chart and source came from, by its digest. It leaves
// out a URL that holds a value of a Secret or a stand-in.
func (p *packer) upstreamsOf(found resolved, trees map[*source.Tree]digest.Digest) map[digest.Digest]release.Upstream {
	upstreams := map[digest.Digest]release.Upstream{}
	add := func(artifact digest.Digest, request lock.Request) {
		pin := p.upstream.Pin(request)
		from := release.Upstream{URL: upstream.URL(request), Revision: cmp.Or(pin.Commit, pin.Digest.String())}
		// Of two places with equal content, the first in sort order stays.
		known, isKnown := upstreams[artifact]
		comesFirst := !isKnown || fmt.Sprint(from) < fmt.Sprint(known)
		if comesFirst && !found.holdsPrivate(from.URL) {
			upstreams[artifact] = from
		}
	}
	for _, c := range found.sound {
		for n := range c.All() {
			request, ok := mainRequestOf(n)
			switch {
			case !ok:
			case n.Chart != nil:
				add(n.Chart.Artifact.Descriptor.Digest, request)
			case n.Distribution != nil:
				add(n.Distribution.Manifests.Artifact.Descriptor.Digest, request)
			case n.Folder == "":
				add(trees[n.Tree], request)
			}
		}
	}
	for _, chart := range found.extraCharts {
		if chart != nil {
			add(chart.Artifact.Descriptor.Digest, chart.Pin)
		}
	}
	return upstreams
}

// mainRequestOf gives the download that a node's chart or files came from. There is
// none if they were put together from several sources, as an ArtifactGenerator does.
func mainRequestOf(n *render.Node) (lock.Request, bool) {
	downloads := slices.DeleteFunc(slices.Clone(n.Fetched), func(f render.Fetched) bool { return f.Pin.From == "" })
	if len(downloads) == 0 {
		return lock.Request{}, false
	}
	first := downloads[0]
	isMain := len(downloads) == 1 || first.By == n.Source
	return first.Pin, isMain
}
