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

// storeSettings stores the site's settings for later runs, and brings the Secrets
// that site patches write into up to date. It comes before Flux gets the new
// release, so that whatever reads those Secrets finds the new values.
func (ro *rollout) storeSettings(ctx context.Context, state *cluster.SiteState) error {
	site := ro.want.Site
	if site.Registry == ro.opts.Prefix {
		site.Registry = oci.Prefix{} // the next run takes it from its own reference
	}
	// A Secret is listed before it is written, and until its keys are given back,
	// so a run that is interrupted leaves none unlisted.
	earlier := slices.Clone(state.PatchedSecrets)
	var wanted []object.ID
	for _, secret := range ro.want.PatchedSecrets {
		wanted = append(wanted, secret.ID)
		if !slices.Contains(earlier, secret.ID) {
			state.PatchedSecrets = append(state.PatchedSecrets, secret.ID)
		}
	}
	if err := ro.WriteSite(ctx, state, site); err != nil {
		return err
	}
	if err := ro.releaseDroppedKeys(ctx, earlier); err != nil {
		return err
	}
	state.PatchedSecrets = wanted
	ro.settingsStored = true
	return ro.writePatchedSecrets(ctx)
}

func (ro *rollout) releaseDroppedKeys(ctx context.Context, secrets []object.ID) error {
	if len(secrets) == 0 {
		return nil
	}
	next, err := ro.want.Render(ctx)
	if err != nil {
		return err
	}
	for _, id := range secrets {
		released, err := ro.ReleaseDroppedKeys(ctx, id, ro.want, next)
		if err != nil {
			return err
		}
		if released {
			ro.Report(cluster.Applied, id)
		}
	}
	return nil
}

// writePatchedSecrets is also called each time that apply looks at the tree while
// it waits. Flux takes a key back as long as it runs a spec from before the patch,
// and a Helm upgrade without server-side apply deletes a key that its chart has lost.
func (ro *rollout) writePatchedSecrets(ctx context.Context) error {
	if !ro.settingsStored {
		return nil
	}
	for _, secret := range ro.want.PatchedSecrets {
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
func (ro *rollout) rightsForSecretPatches() []kube.Right {
	var rights []kube.Right
	if slices.ContainsFunc(ro.want.Site.Patches, func(patch emit.Patch) bool { return patch.HasSecrets }) {
		stored := object.NewID(object.Secret, emit.DefaultNamespace, cluster.StateName(ro.Blueprint))
		rights = kube.RightsTo(stored, "get", "create", "patch")
	}
	for _, secret := range ro.want.PatchedSecrets {
		rights = append(rights, kube.RightsTo(secret.ID, "get", "create", "patch", "update")...)
	}
	return rights
}

// ownsPatchedSecret reports whether apply must wait for a node even if its parent
// does not. Until the node has run, it may still undo a patched key.
func (ro *rollout) ownsPatchedSecret(n *kube.Node) bool {
	return slices.ContainsFunc(ro.want.PatchedSecrets, func(secret emit.PatchedSecret) bool { return secret.Owner == n.ID })
}
