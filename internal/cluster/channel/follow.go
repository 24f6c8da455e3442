package channel

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/sign"
)

// FollowOptions adjust [Channel.Follow].
type FollowOptions struct {
	// Promotion is what the channel has now, if anything.
	Promotion *Promotion
	// PullSecret is a Docker config. Its login goes beside the follower's source and the promotion's.
	PullSecret []byte
}

// Follow makes the objects with which a cluster follows the channel, trusting the
// keys that the site promotes with.
func (c Channel) Follow(site emit.Site, keys sign.PublicKeys, opts FollowOptions) ([]*unstructured.Unstructured, error) {
	if err := errors.Join(c.check(), site.Check()); err != nil {
		return nil, err
	}
	layout := c.Layout
	layout.Prefix = site.Registry
	follower := emit.Follower{Blueprint: layout.Name, Channel: c.String(), Tag: layout.Channel(c.Name).WithTag(c.tag()), Folder: c.folder()}
	// Flux's own account works with and without lockdown.
	follower.Impersonate = site.NamespaceOrDefault() == emit.DefaultNamespace
	var promoted []*unstructured.Unstructured
	if opts.Promotion != nil {
		follower.Impersonate, promoted = opts.Promotion.record.MultiTenant, opts.Promotion.objects
	}
	objects := follower.Objects(site, keys)
	if opts.PullSecret == nil {
		return objects, nil
	}
	namespaces := emit.PullSecretNamespaces(slices.Concat(objects, promoted))
	for _, o := range promoted {
		if o.GetKind() == "Namespace" && slices.Contains(namespaces, o.GetName()) && !has(objects, o) {
			objects = slices.Insert(objects, 0, o)
		}
	}
	return emit.PullSecret{Site: site, Blueprint: layout.Name, Config: opts.PullSecret}.AddTo(objects, namespaces)
}
