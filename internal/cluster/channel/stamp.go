package channel

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// A stamp places a promotion in the order of its channel's promotions.
//
// An earlier promotion keeps its valid signature, so Flux applies it if a restored
// backup or a mirror job points the tag back at it. To let status see that, each
// promotion brings its stamp in two ConfigMaps. NAME-promotion is overwritten by
// whichever promotion is applied. NAME-promotion-NUMBER is never pruned by an
// earlier promotion, and so remains as evidence that a later one has run.
type stamp struct {
	// Channel is name:tag. Stamps of different channels have no order.
	Channel string `json:"channel"`
	// Number grows with each promotion. It is 0 in a promotion from before stamps.
	Number  int64  `json:"number"`
	Version string `json:"version"`
	// LastDowngrade is the number of the latest promotion with --allow-downgrade, up to this one.
	LastDowngrade int64 `json:"lastDowngrade,omitempty"`
}

// stampKey is the key under which a ConfigMap has a stamp, in JSON.
const stampKey = "promotion"

func currentStampName(blueprint string) string { return blueprint + "-promotion" }

// supersedes reports whether going from s to the other promotion is a step back that nobody asked for.
func (s stamp) supersedes(other stamp) bool {
	// A registry that was restored from a backup has forgotten s, so promote can
	// give a lower version a higher number without seeing the downgrade.
	unintendedDowngrade := cluster.IsOlder(other.Version, s.Version) && other.LastDowngrade < s.Number
	return s.Number > other.Number || unintendedDowngrade
}

// stampObjects makes a promotion's ConfigMaps. Those of the promotions that it
// replaces come along once more, without their protection, so that the promotion
// after this one prunes them.
func stampObjects(blueprint, namespace string, current stamp, replaced []stamp) []*unstructured.Unstructured {
	configMap := func(name string, s stamp) *unstructured.Unstructured {
		return emit.Unstructured(&corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.ConfigMap},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{emit.FollowsLabel: blueprint}},
			Data:       map[string]string{stampKey: object.Key(s)},
		})
	}
	numbered := func(s stamp) *unstructured.Unstructured {
		return configMap(fmt.Sprintf("%s-%d", currentStampName(blueprint), s.Number), s)
	}
	evidence := numbered(current)
	evidence.SetAnnotations(map[string]string{kube.PruneKey: "disabled"})
	objects := []*unstructured.Unstructured{configMap(currentStampName(blueprint), current), evidence}
	for _, s := range replaced {
		if s.Number != 0 {
			objects = append(objects, numbered(s))
		}
	}
	return objects
}

// SetBackFrom returns the version of a promotion that the cluster has run and that
// should have come after the one it runs now. It returns "" if there is none, as
// on a cluster that follows no channel.
func SetBackFrom(ctx context.Context, c *kube.Client, tree *kube.Tree) (string, error) {
	if tree.Follower == nil {
		return "", nil
	}
	namespaces := []string{tree.Follower.ID.Namespace}
	for _, id := range kube.Inventory(tree.Follower.Object) {
		if id.Kind == object.ConfigMap && id.Name == emit.FollowerName(tree.Blueprint) && !slices.Contains(namespaces, id.Namespace) {
			namespaces = append(namespaces, id.Namespace)
		}
	}
	var current stamp
	var seen []stamp
	for _, namespace := range namespaces {
		found, err := c.Find(ctx, object.NewID(object.ConfigMap, namespace, ""), client.MatchingLabels{emit.FollowsLabel: tree.Blueprint})
		if err != nil {
			return "", fmt.Errorf("check whether the channel was set back: %w", err)
		}
		for _, o := range found {
			text := o.Text("data", stampKey)
			if text == "" {
				continue
			}
			var s stamp
			if err := json.Unmarshal([]byte(text), &s); err != nil {
				return "", fmt.Errorf("%s is damaged; delete it, and run `bundle notify %s`: %w", o.Address(), tree.Blueprint, err)
			}
			switch {
			case s.Channel != cluster.ChannelOf(tree):
			case o.GetName() == currentStampName(tree.Blueprint):
				current = s
			default:
				seen = append(seen, s)
			}
		}
	}
	var latest stamp
	for _, s := range seen {
		if s.supersedes(current) && s.Number > latest.Number {
			latest = s
		}
	}
	return latest.Version, nil
}
