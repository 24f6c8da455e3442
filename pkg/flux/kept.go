package flux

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
}

// kept is what apply leaves in a ConfigMap for later commands.
type kept struct {
	site    Site
	history []Attempt
	stored  corev1.ConfigMap
}

func (k *kept) fields() map[string]any { return map[string]any{"site": &k.site, "history": &k.history} }

// Site gives the settings of a blueprint's last apply, or the zero value. Its
// Registry is empty unless it differed from [ApplyOptions.Prefix].
func (c *Cluster) Site(ctx context.Context, blueprint string) (Site, error) {
	k, err := c.kept(ctx, blueprint)
	return k.site, err
}

func keptName(blueprint string) string { return "bundle-site-" + blueprint }

func (c *Cluster) kept(ctx context.Context, blueprint string) (*kept, error) {
	k, name := &kept{}, keptName(blueprint)
	if err := checkName(blueprint); err != nil {
		return k, err
	}
	for i, namespace := range keptNamespaces {
		err := c.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &k.stored)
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

// keep fails if another run has written since this one read.
func (c *Cluster) keep(ctx context.Context, k *kept) (err error) {
	k.history = k.history[max(0, len(k.history)-historyLength):]
	k.stored.Data = map[string]string{}
	for key, value := range k.fields() {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		k.stored.Data[key] = string(data)
	}
	if k.stored.ResourceVersion != "" {
		err = c.kube.Update(ctx, &k.stored, kube.Manager)
	} else {
		for _, k.stored.Namespace = range keptNamespaces {
			if err = c.kube.Create(ctx, &k.stored, kube.Manager); !apierrors.IsNotFound(err) {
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
