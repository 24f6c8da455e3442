package apply

import (
	"context"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// storeSettings stores the site's settings for later runs. The same write announces what
// the next phases will do, so that it is known even if the run is interrupted.
func (ro *rollout) storeSettings(ctx context.Context) error {
	ro.attempt().Pending = ro.pendingSwitch()
	for _, secret := range ro.change.desired.PatchedSecrets {
		if !slices.Contains(ro.state.PatchedSecrets, secret.ID) {
			ro.state.PatchedSecrets = append(ro.state.PatchedSecrets, secret.ID)
		}
	}
	site := ro.change.desired.Site
	if site.Registry == ro.change.target.Prefix {
		site.Registry = oci.Prefix{} // the next run takes it from its own reference
	}
	ro.state.Images = cluster.SignedImagesOf(ro.change.target.Release.Claims())
	ro.state.EarlierPatches = patchesForRollback(ro.state, site)
	return ro.WriteSite(ctx, ro.state, site)
}

// patchSecrets brings the Secrets that site patches write into up to date. It comes before
// Flux gets the new release, so that whatever reads those Secrets finds the new values.
func (ro *rollout) patchSecrets(ctx context.Context) error {
	for _, id := range ro.state.PatchedSecrets {
		hadAny, err := ro.GiveUpDroppedKeys(ctx, id, ro.change.desired, ro.change.rendered)
		if err != nil {
			return err
		}
		if hadAny {
			ro.Report(cluster.Applied, id)
		}
	}
	// The Secrets that no patch sets any more need not be listed from now on.
	ro.state.PatchedSecrets = nil
	for _, secret := range ro.change.desired.PatchedSecrets {
		ro.state.PatchedSecrets = append(ro.state.PatchedSecrets, secret.ID)
	}
	return ro.writePatchedSecrets(ctx)
}

// writePatchedSecrets is also called each time that apply looks at the tree while
// it waits. Flux takes a key back as long as it runs a spec from before the patch,
// and a Helm upgrade without server-side apply deletes a key that its chart has lost.
func (ro *rollout) writePatchedSecrets(ctx context.Context) error {
	for _, secret := range ro.change.desired.PatchedSecrets {
		wrote, err := ro.WritePatchedSecret(ctx, secret)
		if err != nil {
			return err
		}
		if wrote {
			ro.Report(cluster.Applied, secret.ID)
		}
	}
	return nil
}

// rightsForSecretPatches lists what it takes to store and write patches with secret values.
func rightsForSecretPatches(desired *emit.Desired, state *cluster.SiteState) []kube.Right {
	var rights []kube.Right
	if slices.ContainsFunc(desired.Site.Patches, func(patch emit.Patch) bool { return patch.HasSecrets }) {
		stored := state.ID()
		stored.Kind = object.Secret
		rights = kube.RightsTo(stored, "get", "create", "patch")
	}
	for _, secret := range desired.PatchedSecrets {
		rights = append(rights, kube.RightsTo(secret.ID, "get", "create", "patch")...)
	}
	for _, id := range state.PatchedSecrets { // a dropped patch's keys are taken out
		rights = append(rights, kube.RightsTo(id, "get", "update")...)
	}
	return rights
}

// ownsPatchedSecret reports whether apply must wait for a node even if its parent
// does not. Until the node has run, it may still undo a patched key.
func (ro *rollout) ownsPatchedSecret(n *kube.Node) bool {
	return slices.ContainsFunc(ro.change.desired.PatchedSecrets, func(secret emit.PatchedSecret) bool { return secret.Owner == n.ID })
}
