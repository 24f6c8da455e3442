package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// secretPatches holds the entries of the site patches that have secret values, by
// the patch's name. It is stored as JSON under secretPatchesKey, in the Secret
// beside the ConfigMap of the [SiteState].
type secretPatches map[string][]kustomize.Patch

const secretPatchesKey = "patches"

func hasSecretPatches(site emit.Site) bool {
	return slices.ContainsFunc(site.Patches, func(patch emit.Patch) bool { return patch.HasSecrets })
}

// Site returns the settings of a blueprint's last apply, or the zero value. Their
// Registry is empty unless it differed from the prefix of the release's reference.
func (c *Cluster) Site(ctx context.Context, blueprint string) (emit.Site, error) {
	state, err := c.ReadState(ctx, blueprint)
	if err != nil {
		return emit.Site{}, err
	}
	stored, err := c.readSecretPatches(ctx, state)
	if err != nil {
		return emit.Site{}, err
	}
	for i, patch := range state.Site.Patches {
		if patch.HasSecrets {
			// If they are lost, emit.NewDesired says so, unless the user replaces or drops the patch.
			state.Site.Patches[i].Entries = stored[patch.Name]
		}
	}
	return state.Site, nil
}

// WriteSite stores new settings, along with the rest of a state that was stored
// before. Patches with secret values go into a Secret, and only their names into
// the ConfigMap. That also moves such a patch out of a ConfigMap that an older
// version of bundle wrote.
func (c *Cluster) WriteSite(ctx context.Context, state *SiteState, site emit.Site) error {
	earlier, err := c.readSecretPatches(ctx, state)
	if err != nil {
		return err
	}
	hadSecret := hasSecretPatches(state.Site)
	wanted := secretPatches{}
	site.Patches = slices.Clone(site.Patches)
	for i, patch := range site.Patches {
		if patch.HasSecrets {
			wanted[patch.Name] = patch.Entries
			site.Patches[i].Entries = nil
			state.removeDigestFromHistory(patch)
		}
	}

	// Wherever this is interrupted, the Secret has every patch that the ConfigMap names.
	both := secretPatches{}
	maps.Copy(both, earlier)
	maps.Copy(both, wanted)
	if len(wanted) > 0 {
		if err := c.writeSecretPatches(ctx, state, both); err != nil {
			return err
		}
	}
	state.Site = site
	if err := c.WriteState(ctx, state); err != nil {
		return err
	}
	if hadSecret && len(both) > len(wanted) {
		return c.writeSecretPatches(ctx, state, wanted)
	}
	return nil
}

// removeDigestFromHistory rewrites the history's mentions of a patch with secret
// values. An older version of bundle listed it with a digest of those values.
func (s *SiteState) removeDigestFromHistory(patch emit.Patch) {
	for _, attempt := range s.History {
		for i, label := range attempt.Patches {
			if strings.HasPrefix(label, patch.Name+" (sha256:") {
				attempt.Patches[i] = patch.String()
			}
		}
	}
}

func (s *SiteState) newSecret() *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.Secret},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.stored.Namespace, Name: s.stored.Name, Labels: s.stored.Labels},
	}
}

// readSecretPatches makes no request unless the state names a patch with secret
// values. A Secret that is gone or damaged reads as empty.
func (c *Cluster) readSecretPatches(ctx context.Context, state *SiteState) (secretPatches, error) {
	if !hasSecretPatches(state.Site) {
		return nil, nil
	}
	secret := state.newSecret()
	err := c.Kube.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the site patches that have secret values: %w", err)
	}
	var stored secretPatches
	if json.Unmarshal(secret.Data[secretPatchesKey], &stored) != nil {
		return nil, nil
	}
	return stored, nil
}

// writeSecretPatches deletes the Secret if there are no patches.
func (c *Cluster) writeSecretPatches(ctx context.Context, state *SiteState, patches secretPatches) error {
	secret := state.newSecret()
	var err error
	if len(patches) == 0 {
		err = client.IgnoreNotFound(c.Kube.Delete(ctx, secret))
	} else {
		secret.Data = map[string][]byte{secretPatchesKey: []byte(object.Key(patches))}
		_, err = c.Kube.Put(ctx, emit.Unstructured(secret), false)
	}
	if err != nil {
		return fmt.Errorf("store the site patches that have secret values: %w", err)
	}
	return nil
}

// Followed returns the settings of the promotion that a cluster has applied. If the
// cluster follows no channel, it returns [Cluster.Site]. Anyone who may create a
// Kustomization can plant such settings, so use them to plan and never to apply.
func (c *Cluster) Followed(ctx context.Context, blueprint string) (emit.Site, error) {
	site, err := c.Site(ctx, blueprint)
	if err != nil {
		return site, err
	}
	tree, err := c.Kube.ReadTree(ctx, blueprint)
	if err != nil || tree.Follower == nil {
		return site, err
	}
	follower := tree.Follower.ID
	settings, err := c.Kube.Read(ctx, object.NewID(object.ConfigMap, follower.Namespace, follower.Name))
	if settings == nil {
		return site, err
	}
	var promoted emit.Site
	if err := json.Unmarshal([]byte(settings.Text("data", "site")), &promoted); err != nil {
		return promoted, fmt.Errorf("%s is damaged (%w): run `bundle notify %s` to have Flux mend it", settings.Address(), err, blueprint)
	}
	return promoted, nil
}

// PullSecret returns the Docker config with which Flux logs in to the site's registry. It
// is nil if there is none or if the user may not read it, and for a nil cluster.
func (c *Cluster) PullSecret(ctx context.Context, site emit.Site) []byte {
	if c == nil || site.SecretRef == "" {
		return nil
	}
	secret, _ := c.Kube.Read(ctx, object.NewID(object.Secret, site.NamespaceOrDefault(), site.SecretRef))
	if secret == nil {
		return nil
	}
	return SecretValue(secret, corev1.DockerConfigJsonKey)
}
