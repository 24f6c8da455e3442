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

// hasNamespaceOf reports whether an object's Namespace is sure to exist once some others are applied.
func hasNamespaceOf(objects []*unstructured.Unstructured, o *unstructured.Unstructured) bool {
	return o.GetNamespace() == emit.DefaultNamespace || has(objects, emit.BareNamespace(o.GetNamespace()))
}

// Follow makes the objects with which a cluster follows the channel. The cluster will
// accept only promotions that one of the keys has signed.
func (c Channel) Follow(site emit.Site, keys sign.PublicKeys, opts FollowOptions) ([]*unstructured.Unstructured, error) {
	if err := errors.Join(c.check(), site.Check()); err != nil {
		return nil, err
	}
	layout := c.Layout
	layout.Prefix = site.Registry // the cluster may know the registry by another name
	follower := emit.Follower{Blueprint: layout.Name, Channel: c.String(), Tag: layout.Channel(c.Name).WithTag(c.tag()), Folder: c.folder()}
	var promoted []*unstructured.Unstructured
	if opts.Promotion != nil {
		follower.Impersonate = opts.Promotion.record.MultiTenant
		promoted = opts.Promotion.objects
	} else {
		// Nothing says yet whether Flux is locked down. Its own account works either way, but exists only in its namespace.
		follower.Impersonate = site.NamespaceOrDefault() == emit.DefaultNamespace
	}
	objects := follower.Objects(site, keys)
	if opts.Promotion != nil {
		// The follower can't suspend the Kustomization of a FluxInstance's sync, but whatever applies the follower can.
		syncs := slices.DeleteFunc(slices.Clone(opts.Promotion.syncs), func(o *unstructured.Unstructured) bool { return !hasNamespaceOf(objects, o) })
		objects = slices.Insert(objects, len(objects)-1, syncs...)
	}
	if opts.PullSecret == nil {
		return objects, nil
	}

	// The pull secret is applied before the promotion, so its Namespaces must come along.
	namespaces := emit.PullSecretNamespaces(slices.Concat(objects, promoted))
	for _, o := range promoted {
		getsPullSecret := o.GetKind() == "Namespace" && slices.Contains(namespaces, o.GetName())
		if getsPullSecret && !has(objects, o) {
			objects = slices.Insert(objects, 0, o)
		}
	}
	return emit.PullSecret{Site: site, Blueprint: layout.Name, Config: opts.PullSecret}.AddTo(objects, namespaces)
}
