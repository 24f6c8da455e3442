package emit

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
)

// A FluxInstance's `sync` has the Flux Operator make a Kustomization, by default
// named after the instance's namespace. A release removes the sync. The operator
// then deletes whichever Kustomization has that name, and Flux deletes every workload
// in its inventory. This file keeps that from happening.

// operatorPruneAnnotation, set to "disabled", stops the Flux Operator from deleting
// an object. The operator ignores Flux's own prune annotation.
const operatorPruneAnnotation = object.OperatorGroup + "/prune"

// protectFromOperator marks each top-level Kustomization that may have taken the
// place of a sync's. If the release has no FluxInstance, the cluster may have one.
func (s *Set) protectFromOperator() {
	hasInstance := s.hasRedirect(func(r release.Redirect) bool { return r.Action == release.UseDistribution })
	for _, k := range s.Kustomizations {
		if hasInstance || k.Name == k.Namespace {
			k.Annotations[operatorPruneAnnotation] = "disabled"
		}
	}
}

func (s *Set) hasRedirect(matches func(release.Redirect) bool) bool {
	return slices.ContainsFunc(s.cluster.Kustomizations, func(k release.Kustomization) bool {
		return anyRedirect(s.release.Record.Redirects[k.Redirects], matches)
	})
}

// anyRedirect looks at every depth.
func anyRedirect(redirects []release.Redirect, matches func(release.Redirect) bool) bool {
	return slices.ContainsFunc(redirects, func(r release.Redirect) bool { return matches(r) || anyRedirect(r.Children, matches) })
}

func dropsSync(r release.Redirect) bool { return r.DropSync }

// SuspendedSyncs returns, suspended, the Kustomization of each sync that the release
// removes and whose name no top-level Kustomization takes over. Flux deletes nothing
// along with a suspended Kustomization. apply has no need of this, since it sees the
// cluster and suspends a former owner itself.
func (d *Desired) SuspendedSyncs(ctx context.Context) ([]*unstructured.Unstructured, error) {
	if !d.hasRedirect(dropsSync) {
		return nil, nil
	}
	// The record does not have the sync's name, so the release is rendered with the sync left in.
	withSync := d.release
	withSync.Record.Redirects = map[string][]release.Redirect{}
	for _, k := range d.cluster.Kustomizations {
		withSync.Record.Redirects[k.Redirects] = keepSyncs(d.release.Record.Redirects[k.Redirects])
	}
	in := NewSet(withSync, d.cluster, d.Site, nil).Input()
	chartMakesInstance := d.hasRedirect(func(r release.Redirect) bool {
		return r.Target.Kind == object.HelmRelease && anyRedirect(r.Children, dropsSync)
	})
	if !chartMakesInstance {
		in.Charts = render.NoCharts
	}
	result, err := d.Renderer.Render(ctx, in)
	if err != nil {
		return nil, err
	}

	var suspended []*unstructured.Unstructured
	for n := range result.All() {
		if n.Distribution == nil || n.Distribution.Sync == nil {
			continue
		}
		sync := n.InNamespace(n.Distribution.Sync)
		if result.Find(object.IDOf(sync)) != nil {
			continue // the release has a Kustomization of that name
		}
		// The other fields are left out, since the instance's patches may have put secret values there.
		spec := map[string]any{"suspend": true}
		for _, required := range []string{"interval", "prune", "sourceRef"} {
			spec[required] = n.Distribution.Sync.Field("spec", required)
		}
		sync.Object["spec"] = spec
		suspended = append(suspended, sync)
	}
	return suspended, nil
}

// keepSyncs copies redirects, so that none of them removes a sync.
func keepSyncs(redirects []release.Redirect) []release.Redirect {
	var kept []release.Redirect
	for _, r := range redirects {
		if r.DropSync && r.Artifact == "" {
			continue // it would be an empty patch
		}
		r.DropSync = false
		r.Children = keepSyncs(r.Children)
		kept = append(kept, r)
	}
	return kept
}
