package blueprint

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

// clusters lays each cluster's own settings over the shared ones.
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
		base.Kustomizations = r.finish(root, shared, doc)
		return []Cluster{base}
	}

	var clusters []Cluster
	seen = firstLines{}
	for i, own := range doc.Clusters {
		n := root.Item("clusters", i)
		r.checkName(n.At("name"), own.Name, labelValue)
		r.checkUnique(seen, n.At("name"), "cluster", own.Name)
		cluster := r.withSettings(base, n, own.clusterSettings)
		cluster.Name, cluster.Kustomizations = own.Name, r.finish(n, r.merge(n, own, shared), doc)
		clusters = append(clusters, cluster)
	}
	return clusters
}

func (r *reader) withSettings(cluster Cluster, n *yamlfile.Node, settings clusterSettings) Cluster {
	if n.Has("kubeVersion") {
		cluster.KubeVersion = withoutV(settings.KubeVersion)
		if _, err := semver.NewVersion(cluster.KubeVersion); err != nil || !strings.Contains(cluster.KubeVersion, ".") {
			r.Faultf(n.At("kubeVersion"), "%q is not a Kubernetes version. Write one such as 1.34.0.", settings.KubeVersion)
		}
	}
	cluster.APIVersions = slices.Concat(cluster.APIVersions, settings.APIVersions)
	cluster.StandIns = slices.Clone(cluster.StandIns)
	for i, written := range settings.StandIns {
		cluster.StandIns = append(cluster.StandIns, r.treePath(n.Item("standIns", i), written))
	}
	return cluster
}

// merge lets the more specific variable win: the shared entry's, then the
// cluster's, then that of the cluster's own entry.
func (r *reader) merge(n *yamlfile.Node, own clusterEntry, shared []draft) []draft {
	drafts, overrides := slices.Clone(shared), map[string]draft{}
	for _, d := range r.drafts(n, own.Kustomize, firstLines{}) {
		overrides[d.Name] = d
		if i := slices.IndexFunc(drafts, func(other draft) bool { return other.Name == d.Name }); i >= 0 {
			drafts[i] = drafts[i].with(d)
			continue
		}
		if d.Name != "" && !d.entries[0].Has("path") {
			r.overrideOfNothing(d, shared)
		}
		drafts = append(drafts, d)
	}

	r.checkVariables(n, "substitute")
	reached := len(own.Substitute) == 0
	for i, d := range drafts {
		if d.written["postBuild"] == nil {
			continue
		}
		reached = true
		drafts[i].written = overlay(d.written, substituting(own.Substitute))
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

func (r *reader) overrideOfNothing(d draft, shared []draft) {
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

// finish fills in the defaults, and checks what shows only after the merge.
func (r *reader) finish(owner *yamlfile.Node, drafts []draft, doc document) []Kustomization {
	if len(drafts) == 0 {
		r.Faultf(owner.At("kustomize"), "there is no Kustomization to run. Add one, as in `kustomize: [{name: apps, path: ./apps}]`.")
	}
	for i := range drafts {
		d := &drafts[i]
		var err error
		// This can fail only on a value of the wrong shape, which has its fault already.
		if d.Spec, err = d.Over(defaultSpec()); err != nil && !r.Failed() {
			r.Faultf(d.at("name"), "%v", err)
		}
		r.checkComponents(*d)
		if d.Keep && d.DestroyOnly {
			r.Faultf(d.at("destroyOnly"), "with `destroy: false` it would never run. Remove one of the two.")
		}
		if t := slices.IndexFunc(doc.Tenants, func(t tenantEntry) bool { return t.Name == d.Tenant }); d.Tenant != "" && t >= 0 {
			r.checkConfined(*d, doc.Tenants[t], doc.MultiTenant)
		}
	}
	return r.link(drafts)
}

func (r *reader) checkComponents(d draft) {
	for _, component := range d.Spec.Components {
		if !fs.ValidPath(path.Join(d.Spec.Path, component)) {
			r.Faultf(d.at("components"), "%q leaves the tree. Write it relative to the Kustomization's path, %s.", component, d.Spec.Path)
		}
	}
}
