package blueprint

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

// clusters builds each cluster from the shared settings and its own.
func (r *reader) clusters(root *yamlfile.Node, doc document) []Cluster {
	base := r.withSettings(Cluster{}, root, doc.clusterSettings)
	seen := firstLines{}
	shared := r.drafts(root, doc.Kustomize, seen)
	for i, tenant := range doc.Tenants {
		for _, d := range r.drafts(root.Item("tenants", i), tenant.Kustomize, seen) {
			shared = append(shared, d.ownedBy(tenant))
		}
	}
	if len(doc.Clusters) == 0 {
		base.Kustomizations = r.applyDefaults(root, shared, doc)
		return []Cluster{base}
	}

	var clusters []Cluster
	seen = firstLines{}
	for i, own := range doc.Clusters {
		n := root.Item("clusters", i)
		r.checkName(n.At("name"), own.Name, labelValue)
		r.checkUnique(seen, n.At("name"), "cluster", own.Name)
		cluster := r.withSettings(base, n, own.clusterSettings)
		cluster.Name = own.Name
		cluster.Images = r.images(n.At("images"), imageSettings{Include: own.Images.Include, Ignore: own.Images.Ignore})
		cluster.Kustomizations = r.applyDefaults(n, r.merge(n, own, shared), doc)
		clusters = append(clusters, cluster)
	}
	return clusters
}

// withSettings returns cluster with more settings. The versions are replaced, and the
// lists are appended to.
func (r *reader) withSettings(cluster Cluster, n *yamlfile.Node, settings clusterSettings) Cluster {
	if n.Has("kubeVersion") {
		cluster.KubeVersion = withoutV(settings.KubeVersion)
		if _, err := semver.NewVersion(cluster.KubeVersion); err != nil || !strings.Contains(cluster.KubeVersion, ".") {
			r.Faultf(n.At("kubeVersion"), "%q is not a Kubernetes version. Write one such as 1.34.0.", settings.KubeVersion)
		}
	}
	if n.Has("fluxVersion") {
		cluster.FluxVersion = withoutV(settings.FluxVersion)
		if _, err := semver.NewVersion(cluster.FluxVersion); err != nil || !strings.HasPrefix(cluster.FluxVersion, "2.") {
			r.Faultf(n.At("fluxVersion"), "%q is not a version of Flux. Write one such as 2.8, as `flux version` prints it.", settings.FluxVersion)
		}
	}
	cluster.APIVersions = slices.Concat(cluster.APIVersions, settings.APIVersions)
	cluster.StandIns = slices.Clone(cluster.StandIns)
	for i, written := range settings.StandIns {
		cluster.StandIns = append(cluster.StandIns, r.treePath(n.Item("standIns", i), written))
	}
	return cluster
}

// merge lays a cluster's entries and variables over the shared Kustomizations. Of three
// values for a variable, the shared entry's loses to the cluster's `substitute`, and that
// loses to the one in the cluster's own entry.
func (r *reader) merge(n *yamlfile.Node, own clusterEntry, shared []draft) []draft {
	drafts, overrides := slices.Clone(shared), map[string]draft{}
	for _, d := range r.drafts(n, own.Kustomize, firstLines{}) {
		overrides[d.Name] = d
		if i := slices.IndexFunc(drafts, func(other draft) bool { return other.Name == d.Name }); i >= 0 {
			drafts[i] = drafts[i].with(d)
			continue
		}
		if d.Name != "" && !d.entries[0].Has("path") {
			r.reportUnknownOverride(d, shared)
		}
		drafts = append(drafts, d)
	}

	r.checkVariables(n, "substitute")
	// The cluster's variables go only to the Kustomizations that already substitute.
	reached := len(own.Substitute) == 0
	for i, d := range drafts {
		if d.written["postBuild"] == nil {
			continue
		}
		reached = true
		drafts[i].written = overlay(d.written, specWithVariables(own.Substitute))
		if postBuild := overrides[d.Name].written["postBuild"]; postBuild != nil {
			drafts[i].written = overlay(drafts[i].written, specFields{"postBuild": postBuild})
		}
	}
	if !reached {
		r.Faultf(n.At("substitute"), "no Kustomization of this cluster substitutes, so these variables would reach nothing. "+
			"Add `substitute: {}` to each one that should take them.")
	}
	return drafts
}

func (r *reader) reportUnknownOverride(d draft, shared []draft) {
	var names []string
	for _, other := range shared {
		names = append(names, other.Name)
	}
	fix := "Give it a path to add it."
	if len(names) > 0 {
		fix = "Give it a path to add it, or name one of: " + strings.Join(names, ", ") + "."
	}
	r.Faultf(d.at("name"), "%q overrides nothing, as no shared Kustomization has this name. %s", d.Name, fix)
}

// applyDefaults fills in the defaults, and checks what shows only after the merge.
func (r *reader) applyDefaults(owner *yamlfile.Node, drafts []draft, doc document) []Kustomization {
	if len(drafts) == 0 {
		r.Faultf(owner.At("kustomize"), "there is no Kustomization to run. Add one, as in `kustomize: [{name: apps, path: ./apps}]`.")
	}
	for i := range drafts {
		d := &drafts[i]
		var err error
		// This fails only on a value of the wrong shape, which the decoder has reported.
		d.Spec, err = d.Over(defaultSpec())
		if err != nil && !r.Failed() {
			r.Faultf(d.at("name"), "%v", err)
		}
		r.checkComponents(*d)
		if d.Keep && d.DestroyOnly {
			r.Faultf(d.at("destroyOnly"), "with `destroy: false` it would never run. Remove one of the two.")
		}
		t := slices.IndexFunc(doc.Tenants, func(t tenantEntry) bool { return t.Name == d.Tenant })
		if d.Tenant != "" && t >= 0 {
			r.checkTenantLimits(*d, doc.Tenants[t], doc.MultiTenant)
		}
	}
	return r.resolveDependencies(drafts)
}

func (r *reader) checkComponents(d draft) {
	for _, component := range d.Spec.Components {
		if !fs.ValidPath(path.Join(d.Spec.Path, component)) {
			r.Faultf(d.at("components"), "%q leaves the tree. Write it relative to the Kustomization's path, %s.", component, d.Spec.Path)
		}
	}
}
