package flux

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ApplyOptions adjust [Cluster.Apply].
type ApplyOptions struct {
	WaitOptions
	// Client and Prefix are how this program reaches the site's registry. Without
	// them, image tags go unchecked.
	Client *oci.Client
	Prefix oci.Prefix
	// MoveTags points image tags that lead elsewhere at this release's images.
	MoveTags       bool
	AllowDowngrade bool
	// Adopt takes over objects that something else owns.
	Adopt bool
	// Bootstrap first applies the Flux that the release has, as far as no Flux manages it.
	Bootstrap bool
	// PullSecret is a Docker config, whose login for the site's registry is tested
	// and then written beside every source.
	PullSecret []byte
}

// Outcome is what [Cluster.Apply] did. It holds no secret value.
type Outcome struct {
	Installed
	// Previous is the version that was installed before, if any.
	Previous  string                `json:"previous,omitempty"`
	Adopted   []Claim               `json:"adopted,omitempty"`
	MovedTags []release.TagConflict `json:"movedTags,omitempty"`
	// Suspended objects were not waited for, and run what they ran before.
	Suspended []string `json:"suspended,omitempty"`
	Removal
	Warnings []string `json:"warnings,omitempty"`
}

// rollout is one run of Apply.
type rollout struct {
	*session
	*handover
	Outcome
	opts    ApplyOptions
	release *release.Release
	site    Site
	want    *desired
	// roots are the top-level Kustomizations, dependencies first, and base is all else.
	base, roots []*unstructured.Unstructured
	// seed is what Bootstrap applies, and login the Docker config for the sources.
	seed  []*unstructured.Unstructured
	login []byte
	// pullFrom has the namespaces that need the login.
	pullFrom []string
}

// Apply installs or upgrades a release, waits until Flux runs it, and then
// removes what the previous version left. Whatever it refuses, it refuses before
// it writes. If it is interrupted, the same call finishes the job. The outcome
// is not nil once anything was written.
func (c *Cluster) Apply(ctx context.Context, r *release.Release, site Site, opts ApplyOptions) (*Outcome, error) {
	s, err := c.session(ctx, r.Record().Name, opts.WaitOptions)
	if err != nil {
		return nil, err
	}
	ro := &rollout{session: s, opts: opts, release: r, site: site}
	if err := ro.prepare(ctx); err != nil {
		return nil, err
	}
	if err := ro.bootstrap(ctx); err != nil {
		return &ro.Outcome, err
	}
	k, err := c.kept(ctx, s.blueprint)
	if err != nil {
		return nil, err
	}
	k.history = append(k.history, ro.attempt(ctx))
	if err := c.keep(ctx, k); err != nil {
		return nil, err
	}
	err = ro.run(ctx, k)
	if ctx.Err() != nil {
		return &ro.Outcome, errors.Join(err, ctx.Err())
	}
	k.history[len(k.history)-1].Outcome = "ready"
	if err != nil {
		k.history[len(k.history)-1].Outcome = "failed"
	}
	return &ro.Outcome, errors.Join(err, c.keep(ctx, k))
}

func (ro *rollout) attempt(ctx context.Context) Attempt {
	attempt := Attempt{
		Time: time.Now().UTC().Truncate(time.Second), User: ro.kube.User(ctx),
		Version: ro.Version, Digest: ro.Digest, Patches: ro.Patches, Outcome: "unfinished",
	}
	for _, key := range ro.release.Signers(ctx) {
		attempt.Keys = append(attempt.Keys, key.Fingerprint())
	}
	return attempt
}

// run leaves the Kustomizations alone until Flux has verified their sources, so
// a wrong key, login or address changes neither what runs nor what is kept.
func (ro *rollout) run(ctx context.Context, k *kept) error {
	if err := ro.put(ctx, ro.base...); err != nil {
		return err
	}
	if err := ro.notifyAndWait(ctx, ro.want.Sources); err != nil {
		return fmt.Errorf("%w\nNo Kustomization was changed", err)
	}
	if k.site = ro.site; k.site.Registry == ro.opts.Prefix {
		k.site.Registry = oci.Prefix{} // it follows the next reference
	}
	if err := ro.keep(ctx, k); err != nil {
		return err
	}
	maps.DeleteFunc(ro.fates, func(n *kube.Node, fate kube.Fate) bool { // an earlier run has got further with these
		return fate == kube.Resume && ro.tree.Fate(n) == fate && !n.Paused() && n.GetAnnotations()[emit.DigestAnnotation] == ro.Digest.String()
	})
	if err := ro.holdAll(ctx, ro.fates); err != nil {
		return err
	}
	if len(ro.fates) > 0 { // a former owner may have taken some back before it stopped
		if err := ro.put(ctx, ro.base...); err != nil {
			return err
		}
	}
	if err := moveTags(ctx, ro.release, ro.opts.Client, ro.opts.Prefix, ro.MovedTags); err != nil {
		return err
	}
	if err := ro.switchRoots(ctx); err != nil {
		return err
	}
	if err := ro.notifyAndWait(ctx, ro.roots); err != nil {
		return fmt.Errorf("%w\nFlux keeps trying, and nothing of the previous version was cleared away. Run this again to go on waiting", err)
	}
	return ro.cleanUp(ctx)
}
