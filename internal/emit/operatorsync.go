package emit

import (
	"context"
	"slices"

	"github.com/Masterminds/semver/v3"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/render/operator"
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
	hasInstance := s.hasRedirect(changesInstance)
	for _, k := range s.Kustomizations {
		if hasInstance || k.Name == k.Namespace {
			k.Annotations[operatorPruneAnnotation] = "disabled"
		}
	}
}

// MayHaveInstance reports whether the release may apply a FluxInstance. One that names
// no artifact and no sync has no redirect, but is packed only with the operator's image.
func (s *Set) MayHaveInstance() bool {
	isOperator := func(image release.Image) bool { return operator.IsImage(image.Ref.Repository) }
	return s.hasRedirect(changesInstance) || slices.ContainsFunc(s.release.Record.Images, isOperator)
}

// DropsSync reports whether the repository's FluxInstance has a sync, which the release removes.
func (s *Set) DropsSync() bool { return s.hasRedirect(dropsSync) }

func (s *Set) hasRedirect(matches func(release.Redirect) bool) bool {
	return slices.ContainsFunc(s.cluster.Kustomizations, func(k release.Kustomization) bool {
		return anyRedirect(s.release.Record.Redirects[k.Redirects], matches)
	})
}

// anyRedirect looks at every depth.
func anyRedirect(redirects []release.Redirect, matches func(release.Redirect) bool) bool {
	return slices.ContainsFunc(redirects, func(r release.Redirect) bool { return matches(r) || anyRedirect(r.Children, matches) })
}

func changesInstance(r release.Redirect) bool { return r.Action == release.UseDistribution }

func dropsSync(r release.Redirect) bool { return r.DropSync }

// droppedSync is the Kustomization of a sync that the release removes.
type droppedSync struct {
	*object.Object
	id object.ID
	// droppedBy is the top-level Kustomization below which the FluxInstance lies.
	droppedBy object.ID
	// isInRelease says that the release has a Kustomization of the same name.
	isInRelease bool
	// fluxVersion is what the FluxInstance installs, if that is known.
	fluxVersion string
}

// hasReadyExpr reports whether the instance's Flux knows dependsOn.readyExpr, which came with 2.7.
func (s droppedSync) hasReadyExpr() bool {
	version, err := semver.NewVersion(s.fluxVersion)
	return err != nil || version.GreaterThanEqual(semver.New(2, 7, 0, "0", ""))
}

// suspended is the sync's Kustomization in a form with which Flux deletes nothing.
func (s droppedSync) suspended() *unstructured.Unstructured {
	// The other fields are left out, since the instance's patches may have put secret values there.
	spec := map[string]any{"suspend": true}
	for _, required := range []string{"interval", "prune", "sourceRef"} {
		spec[required] = s.Field("spec", required)
	}
	suspended := s.DeepCopy()
	suspended.SetNamespace(s.id.Namespace)
	suspended.Object["spec"] = spec
	return Annotated(suspended, operatorPruneAnnotation, "disabled")
}

// objectsWithSyncs adapts what emit prints for a cluster that a FluxInstance may sync. apply has
// no need of this, since it sees the cluster and takes the sync's Kustomization over itself.
func (d *Desired) objectsWithSyncs(ctx context.Context) ([]*unstructured.Unstructured, error) {
	syncs, err := d.droppedSyncs(ctx)
	for _, sync := range syncs {
		// Each run of the operator undoes what kubectl has set, and the release may start long after that.
		if sync.hasReadyExpr() {
			d.waitFor(sync)
		}
	}
	objects := d.Objects()
	for _, sync := range syncs {
		same := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return object.IDOf(o) == sync.id })
		switch {
		case same >= 0: // the operator has marked it Ignore, with which a channel could never update it
			objects[same] = Annotated(objects[same], object.SSAKey, "Override")
		case !sync.isInRelease:
			objects = slices.Insert(objects, len(d.Setup)+len(d.Sources), sync.suspended())
		}
	}
	return objects, err
}

// syncIsSafe is true of a sync's Kustomization once the loss of the sync deletes no workload.
const syncIsSafe = "has(dep.spec.suspend) && dep.spec.suspend || has(dep.metadata.annotations) && '" + operatorPruneAnnotation + "' in dep.metadata.annotations"

// WaitForSyncs adapts the release to a channel. The operator marks a sync's Kustomization so
// that no follower can change it. So the top-level Kustomization that removes the sync is
// made to wait until something else has made that safe.
//
// It returns, suspended, the Kustomizations that are waited for and that the release lacks.
// Applied with kubectl, they make it safe. A cluster that has no sync gets them from the channel.
func (d *Desired) WaitForSyncs(ctx context.Context) (suspended []*unstructured.Unstructured, err error) {
	syncs, err := d.droppedSyncs(ctx)
	for _, sync := range syncs {
		waits := d.waitFor(sync)
		if waits && !sync.isInRelease {
			suspended = append(suspended, sync.suspended())
		}
	}
	return suspended, err
}

// waitFor makes the top-level Kustomization that removes a sync wait until that is safe. It
// can't where the sync's Kustomization is that very one, or is a child in the release.
func (d *Desired) waitFor(sync droppedSync) (waits bool) {
	find := func(id object.ID) int {
		return slices.IndexFunc(d.Kustomizations, func(k Kustomization) bool {
			return !k.DestroyOnly && k.Name == id.Name && k.Namespace == id.Namespace
		})
	}
	dropper := find(sync.droppedBy)
	isChild := sync.isInRelease && find(sync.id) < 0
	if dropper < 0 || sync.id == sync.droppedBy || isChild {
		return false
	}
	spec := &d.Kustomizations[dropper].Spec
	spec.DependsOn = append(spec.DependsOn, kustomizev1.DependencyReference{Namespace: sync.id.Namespace, Name: sync.id.Name, ReadyExpr: syncIsSafe})
	return true
}

func (d *Desired) droppedSyncs(ctx context.Context) ([]droppedSync, error) {
	if !d.DropsSync() {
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

	var syncs []droppedSync
	for _, root := range result.Roots {
		for n := range root.All() {
			if n.Distribution == nil || n.Distribution.Sync == nil {
				continue
			}
			id, _ := n.Distribution.Sync.ID(n.ID.Namespace)
			syncs = append(syncs, droppedSync{
				Object: n.Distribution.Sync, id: id, droppedBy: root.ID,
				isInRelease: result.Find(id) != nil, fluxVersion: n.Distribution.Version,
			})
		}
	}
	return syncs, nil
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
