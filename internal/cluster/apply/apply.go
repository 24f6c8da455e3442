// Package apply installs or upgrades a release in a cluster.
package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Options adjust [Run].
type Options struct {
	cluster.WaitOptions
	// Client and Prefix are how this program reaches the site's registry. Without
	// them, image tags go unchecked.
	Client *oci.Client
	Prefix oci.Prefix
	// MoveTags points image tags that lead elsewhere at this release's images.
	MoveTags       bool
	AllowDowngrade bool
	// Adopt takes over objects that something else owns.
	Adopt bool
	// AllowUnchecked goes on though a part of the release can't be checked for such objects.
	AllowUnchecked bool
	// Bootstrap first applies the Flux that the release has, as far as no Flux manages it.
	Bootstrap bool
	// PullSecret is a Docker config, whose login for the site's registry is tested
	// and then written beside every source.
	PullSecret []byte
}

// Result is what [Run] did. It holds no secret value.
type Result struct {
	cluster.Installed
	// Previous is the version that was installed before, if any.
	Previous  string                `json:"previous,omitempty"`
	Adopted   []transition.Claim    `json:"adopted,omitempty"`
	MovedTags []release.TagConflict `json:"movedTags,omitempty"`
	// Suspended objects were not waited for, and run what they ran before.
	Suspended []string `json:"suspended,omitempty"`
	cluster.Removal
	Warnings []string `json:"warnings,omitempty"`
}

// rollout is one run of Apply.
type rollout struct {
	*cluster.Session
	handover
	Result
	opts    Options
	release *release.Release
	site    emit.Site
	want    *emit.Desired
	// roots are the top-level Kustomizations, dependencies first, and base is all else.
	base, roots []*unstructured.Unstructured
	// seed is what Bootstrap applies, and login the Docker config for the sources.
	seed  []*unstructured.Unstructured
	login []byte
	// pullFrom has the namespaces that need the login.
	pullFrom []string
	// settingsStored says that site patches may now be written into Secrets.
	settingsStored bool
}

// Run installs or upgrades a release, waits until Flux runs it, and then
// removes what the previous version left. Whatever it refuses, it refuses before
// it writes. If it is interrupted, the same call finishes the job. The outcome
// is not nil once anything was written.
func Run(ctx context.Context, c *cluster.Cluster, blueprint string, open OpenFunc, opts Options) (result *Result, err error) {
	err = c.Exclusively(ctx, blueprint, func(ctx context.Context, s *cluster.Session) error {
		ro, err := newRollout(ctx, s, open, opts)
		if err != nil {
			return err
		}
		result, err = ro.carryOut(ctx)
		return err
	}, cluster.ExclusiveOptions{WaitOptions: opts.WaitOptions, Command: "apply", Rights: func(ctx context.Context, s *cluster.Session) ([]kube.Right, error) {
		ro, err := newRollout(ctx, s, open, opts)
		if err != nil {
			return nil, err
		}
		return ro.neededRights(ctx)
	}})
	return result, err
}

// Target is a verified release in the site's registry, with the settings to apply it with.
type Target struct {
	Release *release.Release
	Site    emit.Site
	// Client and Prefix are how this program reaches the registry.
	Client *oci.Client
	Prefix oci.Prefix
}

// OpenFunc reads the settings that the cluster keeps, and opens the release with them.
type OpenFunc func(context.Context) (Target, error)

func newRollout(ctx context.Context, s *cluster.Session, open OpenFunc, opts Options) (*rollout, error) {
	target, err := open(ctx)
	if err != nil {
		return nil, err
	}
	opts.Client, opts.Prefix = target.Client, target.Prefix
	ro := &rollout{Session: s, opts: opts, release: target.Release, site: target.Site}
	return ro, ro.prepare(ctx)
}

func (ro *rollout) pendingSwitch() *cluster.PendingSwitch {
	pending := &cluster.PendingSwitch{Version: ro.Version, To: ro.Digest, From: cluster.InstalledIn(ro.Tree).Digest}
	for _, root := range ro.roots {
		pending.Roots = append(pending.Roots, object.IDOf(root).String())
	}
	return pending
}

func hasID(id object.ID) func(*unstructured.Unstructured) bool {
	return func(o *unstructured.Unstructured) bool { return object.IDOf(o) == id }
}

func (ro *rollout) carryOut(ctx context.Context) (*Result, error) {
	if err := ro.checkRights(ctx); err != nil {
		return nil, err
	}
	if err := ro.bootstrap(ctx); err != nil {
		return &ro.Result, err
	}
	k, err := ro.ReadState(ctx, ro.Blueprint)
	if err != nil {
		return nil, err
	}
	k.History = append(k.History, ro.attempt(ctx, k.History))
	if err := ro.WriteState(ctx, k); err != nil {
		return nil, err
	}
	err = ro.run(ctx, k)
	if ctx.Err() != nil {
		return &ro.Result, errors.Join(err, ctx.Err())
	}
	k.History[len(k.History)-1].Outcome = cluster.OutcomeReady
	if err != nil {
		k.History[len(k.History)-1].Outcome = cluster.OutcomeFailed
	}
	return &ro.Result, errors.Join(err, ro.WriteState(ctx, k))
}

func (ro *rollout) attempt(ctx context.Context, earlier []cluster.Attempt) cluster.Attempt {
	attempt := cluster.Attempt{
		Time: time.Now().UTC().Truncate(time.Second), User: ro.Kube.User(ctx),
		Version: ro.Version, Digest: ro.Digest, Patches: ro.Patches, Outcome: cluster.OutcomeUnfinished,
	}
	if len(earlier) > 0 {
		attempt.Pending = earlier[len(earlier)-1].Pending
	}
	for _, key := range ro.release.Signers(ctx) {
		attempt.Keys = append(attempt.Keys, key.Fingerprint())
	}
	return attempt
}

// run leaves the Kustomizations alone until Flux has verified their sources, so
// a wrong key, login or address changes neither what runs nor what is kept.
func (ro *rollout) run(ctx context.Context, k *cluster.SiteState) error {
	if err := ro.put(ctx, ro.base...); err != nil {
		return err
	}
	if err := ro.notifyAndWait(ctx, ro.want.Sources); err != nil {
		return fmt.Errorf("%w\nNo Kustomization was changed", err)
	}
	k.History[len(k.History)-1].Pending = ro.pendingSwitch()
	if err := ro.storeSettings(ctx, k); err != nil {
		return err
	}
	if err := ro.handOver(ctx); err != nil {
		return err
	}
	if err := cluster.MoveTags(ctx, ro.release, ro.opts.Client, ro.opts.Prefix, ro.MovedTags); err != nil {
		return err
	}
	if err := ro.switchRoots(ctx); err != nil {
		return err
	}
	k.History[len(k.History)-1].Pending = nil
	if err := ro.WriteState(ctx, k); err != nil {
		return err
	}
	if err := ro.notifyAndWait(ctx, ro.roots); err != nil {
		return fmt.Errorf("%w\nFlux keeps trying, and nothing of the previous version was cleared away. Run this again to go on waiting", err)
	}
	return ro.cleanUp(ctx)
}
