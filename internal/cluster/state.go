package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// keptNamespaces are where settings may lie; the second serves a cluster that
// lacks the first. A search by label would let a tenant plant patches for an
// administrator to apply.
var keptNamespaces = []string{emit.DefaultNamespace, "kube-system"}

const historyLength = 100

// Attempt is one run of [Cluster.Apply].
type Attempt struct {
	Time    time.Time     `json:"time"`
	User    string        `json:"user"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Keys are the fingerprints of the keys that vouched for the release.
	Keys    []string `json:"keys"`
	Patches []string `json:"patches"`
	// Outcome is ready, failed or unfinished.
	Outcome string `json:"outcome"`
	// Pending is set while the top-level Kustomizations may be of two releases.
	Pending *PendingSwitch `json:"pending,omitempty"`
}

// SiteState is what apply leaves in a ConfigMap for later commands.
type SiteState struct {
	Site    emit.Site
	History []Attempt
	stored  corev1.ConfigMap
}

func (k *SiteState) fields() map[string]any {
	return map[string]any{"site": &k.Site, "history": &k.History}
}

// Site gives the settings of a blueprint's last apply, or the zero value. Its
// Registry is empty unless it differed from [ApplyOptions.Prefix].
func (c *Cluster) Site(ctx context.Context, blueprint string) (emit.Site, error) {
	k, err := c.ReadState(ctx, blueprint)
	return k.Site, err
}

func StateName(blueprint string) string { return "bundle-site-" + blueprint }

// ReadState reads what earlier runs of apply left. It is empty before the first.
func (c *Cluster) ReadState(ctx context.Context, blueprint string) (*SiteState, error) {
	k, name := &SiteState{}, StateName(blueprint)
	if err := CheckName(blueprint); err != nil {
		return k, err
	}
	for i, namespace := range keptNamespaces {
		err := c.Kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &k.stored)
		if apierrors.IsNotFound(err) || i > 0 && apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return k, fmt.Errorf("read the site's settings from the cluster at %s: %w", c.Server(), err)
		}
		for key, into := range k.fields() {
			if err := json.Unmarshal([]byte(k.stored.Data[key]), into); err != nil {
				return k, fmt.Errorf("ConfigMap/%s/%s is damaged: delete it, and give the site's settings again: %s: %w", namespace, name, key, err)
			}
		}
		break
	}
	k.stored.Name, k.stored.Labels = name, map[string]string{emit.BlueprintLabel: blueprint}
	return k, nil
}

// WriteState fails if another run has written since this one read.
func (c *Cluster) WriteState(ctx context.Context, k *SiteState) (err error) {
	k.History = k.History[max(0, len(k.History)-historyLength):]
	k.stored.Data = map[string]string{}
	for key, value := range k.fields() {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		k.stored.Data[key] = string(data)
	}
	if k.stored.ResourceVersion != "" {
		err = c.Kube.Update(ctx, &k.stored, kube.Manager)
	} else {
		for _, k.stored.Namespace = range keptNamespaces {
			if err = c.Kube.Create(ctx, &k.stored, kube.Manager); !apierrors.IsNotFound(err) {
				break
			}
		}
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("another apply is at work on this cluster: wait for it, and then run this one again")
	} else if err != nil {
		return fmt.Errorf("keep the site's settings in the cluster: %w", err)
	}
	return nil
}

// History lists the runs of [Cluster.Apply] for a blueprint, oldest first.
func (c *Cluster) History(ctx context.Context, blueprint string) ([]Attempt, error) {
	k, err := c.ReadState(ctx, blueprint)
	return append([]Attempt{}, k.History...), err
}

// Followed gives the settings of the promotion that a cluster has applied or, if
// it follows no channel, [Cluster.Site]. Whoever may make a Kustomization can
// plant them, so they serve to plan, and never to apply.
func (c *Cluster) Followed(ctx context.Context, blueprint string) (site emit.Site, err error) {
	if site, err = c.Site(ctx, blueprint); err != nil {
		return site, err
	}
	tree, err := c.Kube.ReadTree(ctx, blueprint)
	if err != nil || tree.Follower == nil {
		return site, err
	}
	settings, err := c.Kube.Read(ctx, object.ID{Kind: object.ConfigMap, Namespace: tree.Follower.ID.Namespace, Name: tree.Follower.ID.Name})
	if settings == nil {
		return site, err
	}
	site = emit.Site{}
	if err := json.Unmarshal([]byte(settings.Text("data", "site")), &site); err != nil {
		return site, fmt.Errorf("%s is damaged; `bundle notify %s` has Flux mend it: %w", settings.Address(), blueprint, err)
	}
	return site, nil
}
