package flux

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/sign"
)

// ErrFollowing says that a channel decides what the cluster runs.
var ErrFollowing = errors.New("the cluster follows a channel")

// FollowOptions adjust [Channel.Follow].
type FollowOptions struct {
	// Promotion is what the channel has now, if anything.
	Promotion *Promotion
	// PullSecret is as for [WithPullSecret]. It also goes beside the promotion's sources.
	PullSecret []byte
}

// Follow makes the objects with which a cluster follows the channel, trusting the
// keys that the site promotes with.
func (c Channel) Follow(site Site, keys sign.PublicKeys, opts FollowOptions) ([]*unstructured.Unstructured, error) {
	if err := errors.Join(c.check(), site.check()); err != nil {
		return nil, err
	}
	layout := c.Layout
	layout.Prefix = site.Registry
	follower := emit.Follower{Blueprint: layout.Name, Channel: c.String(), Tag: layout.Channel(c.Name).WithTag(c.tag()), Folder: c.folder()}
	// Flux's own account works with and without lockdown.
	follower.Impersonate = site.namespace() == emit.DefaultNamespace
	var promoted []*unstructured.Unstructured
	if opts.Promotion != nil {
		follower.Impersonate, promoted = opts.Promotion.record.MultiTenant, opts.Promotion.objects
	}
	objects := follower.Objects(site.emitted(keys))
	if opts.PullSecret == nil {
		return objects, nil
	}
	namespaces := pullers(slices.Concat(objects, promoted))
	for _, o := range promoted {
		if o.GetKind() == "Namespace" && slices.Contains(namespaces, o.GetName()) && !has(objects, o) {
			objects = slices.Insert(objects, 0, o)
		}
	}
	return withPullSecret(objects, namespaces, site, opts.PullSecret)
}

// Followed gives the settings of the promotion that a cluster has applied or, if
// it follows no channel, [Cluster.Site]. Whoever may make a Kustomization can
// plant them, so they serve to plan, and never to apply.
func (c *Cluster) Followed(ctx context.Context, blueprint string) (site Site, err error) {
	if site, err = c.Site(ctx, blueprint); err != nil {
		return site, err
	}
	tree, err := c.kube.ReadTree(ctx, blueprint)
	if err != nil || tree.Follower == nil {
		return site, err
	}
	settings, err := c.kube.Read(ctx, object.ID{Kind: object.ConfigMap, Namespace: tree.Follower.ID.Namespace, Name: tree.Follower.ID.Name})
	if settings == nil {
		return site, err
	}
	site = Site{}
	if err := json.Unmarshal([]byte(settings.Text("data", "site")), &site); err != nil {
		return site, fmt.Errorf("%s is damaged; `bundle notify %s` has Flux mend it: %w", settings.Address(), blueprint, err)
	}
	return site, nil
}

func channelOf(tree *kube.Tree) string {
	if tree.Follower == nil {
		return ""
	}
	return tree.Follower.GetAnnotations()[emit.ChannelAnnotation]
}

func (s *session) refuseFollowing() error {
	if s.tree.Follower == nil {
		return nil
	}
	return fmt.Errorf("%w, %s, and %s would undo an apply: use `bundle promote`.\n"+
		"To stop following, with all workloads left running: kubectl delete kustomizations,ocirepositories,secrets,configmaps -A -l %s=%s",
		ErrFollowing, channelOf(s.tree), s.tree.Follower.ID, emit.FollowsLabel, s.blueprint)
}

// following lists the follower's source and the follower, as far as they exist.
func (s *session) following() []*kube.Node {
	if s.tree.Follower == nil {
		return nil
	}
	return slices.DeleteFunc([]*kube.Node{s.tree.Follower.Source, s.tree.Follower}, func(n *kube.Node) bool { return n == nil })
}

// watched is what status shows. The sources that a channel keeps from the
// previous release count only while something reads them.
func (s *session) watched(picked []*kube.Node, all bool) []*kube.Node {
	if !all {
		return s.withSources(picked, false)
	}
	return append(s.following(), s.withSources(picked, s.tree.Follower == nil)...)
}

// surveyFollower stops the follower in a destroy, or it would make all anew. It
// goes with the blueprint, and is suspended if only a part does.
func (d *demolition) surveyFollower(ctx context.Context, names []string) error {
	if len(names) > 0 && !d.whole {
		isRoot := func(n *kube.Node) bool { return n.Parent == nil }
		if follower := d.tree.Follower; follower != nil && (len(d.steps) > 0 || slices.ContainsFunc(d.doomed, isRoot)) {
			d.pauseFollower = true
			d.Warnings = append(d.Warnings, fmt.Sprintf("the cluster takes no promotion until `flux resume kustomization -n %s %s`, which also brings back what is deleted now",
				follower.ID.Namespace, follower.ID.Name))
		}
		return nil
	}
	d.pauseFollower = d.tree.Follower != nil
	for _, kind := range []string{object.Kustomization, object.OCIRepository, object.Secret, object.ConfigMap} {
		found, err := d.kube.Find(ctx, object.NewID(kind, "", ""), client.MatchingLabels{emit.FollowsLabel: d.blueprint})
		if err != nil {
			return err
		}
		for _, o := range found {
			d.unfollow, d.Direct = append(d.unfollow, o), append(d.Direct, Change{Address: o.Address(), Action: Delete})
			if held := d.tree.Find(object.IDOf(o.Unstructured)); held != nil && held != d.tree.Follower && kind == object.Kustomization {
				contents, err := d.kube.Contents(ctx, held)
				if err != nil {
					return err
				}
				for _, content := range contents {
					d.leave(object.IDOf(content.Unstructured), "a promotion dropped it while others took over the rest of "+held.ID.String())
				}
			}
		}
	}
	return nil
}

// stopFollower waits for a run that has begun. Once it is suspended, deleting the
// follower deletes nothing else, whatever its deletionPolicy has become.
func (d *demolition) stopFollower(ctx context.Context) error {
	if d.pauseFollower {
		follower := d.tree.Follower
		if err := d.kube.Suspend(ctx, follower); err != nil {
			return err
		}
		d.tell(Held, follower.ID)
		if err := d.awaitEach(ctx, []*kube.Node{follower}, "suspend", (*kube.Node).Stopped); err != nil {
			return err
		}
	}
	var going []*kube.Node
	for _, o := range d.unfollow {
		if err := d.remove(ctx, o, &d.Removal); err != nil {
			return err
		}
		if o.GetKind() == object.Kustomization {
			going = append(going, &kube.Node{Object: o, ID: object.IDOf(o.Unstructured)})
		}
	}
	return d.awaitEach(ctx, going, "finish deleting", func(*kube.Node) bool { return false })
}
