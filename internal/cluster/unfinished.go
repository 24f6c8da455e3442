package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// unfinished is what a later run must know if this one is interrupted, and could not read
// from the holds: it concerns objects that no inventory lists any more. It lies in a
// ConfigMap, which exists only while there is something to record.
type unfinished struct {
	// Protected objects carry a mark against pruning, which has to come off again.
	Protected []transition.Protection `json:"protected,omitempty"`
	// Deleting is the last node that was deleted, with the objects that go with it.
	Deleting *deletedNode `json:"deleting,omitempty"`

	stored corev1.ConfigMap
}

type deletedNode struct {
	instance
	Objects []instance `json:"objects"`
}

// instance tells an object from a later one of the same name.
type instance struct {
	ID  object.ID `json:"id"`
	UID types.UID `json:"uid"`
}

const unfinishedKey = "unfinished"

func (c *Cluster) readUnfinished(ctx context.Context, blueprint string) (*unfinished, error) {
	u := &unfinished{}
	name := "bundle-unfinished-" + blueprint
	for i, namespace := range stateNamespaces {
		err := c.Kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &u.stored)
		isUnreadableFallback := i > 0 && apierrors.IsForbidden(err)
		if apierrors.IsNotFound(err) || isUnreadableFallback {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read ConfigMap/%s/%s, which records an unfinished run: %w", namespace, name, err)
		}
		if err := json.Unmarshal([]byte(u.stored.Data[unfinishedKey]), u); err != nil {
			return nil, fmt.Errorf("ConfigMap/%s/%s, which records an unfinished run, is damaged: delete it, and run this again: %w", namespace, name, err)
		}
		break
	}
	u.stored.Name = name
	return u, nil
}

// writeUnfinished stores the record, or deletes it if it is empty.
func (c *Cluster) writeUnfinished(ctx context.Context, u *unfinished) error {
	text := object.Key(u)
	isStored := u.stored.ResourceVersion != ""
	isEmpty := len(u.Protected) == 0 && u.Deleting == nil
	isCurrent := isEmpty
	if isStored {
		isCurrent = text == u.stored.Data[unfinishedKey]
	}
	if isCurrent {
		return nil
	}
	u.stored.Data = map[string]string{unfinishedKey: text}

	var err error
	if isEmpty {
		err = client.IgnoreNotFound(c.Kube.Delete(ctx, &u.stored))
		u.stored = corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: u.stored.Name}}
	} else {
		err = c.storeConfigMap(ctx, &u.stored)
	}
	if err != nil {
		return fmt.Errorf("record the progress of this run in the ConfigMap %s: %w", u.stored.Name, err)
	}
	return nil
}

func (u *unfinished) rights() []kube.Right {
	namespace := cmp.Or(u.stored.Namespace, stateNamespaces[0])
	rights := kube.RightsTo(object.NewID(object.ConfigMap, namespace, u.stored.Name), "update", "delete")
	return append(rights, kube.RightsTo(object.NewID(object.ConfigMap, namespace, ""), "create")...)
}

// IsUnfinished reports whether an earlier run was interrupted while it waited for objects to go.
func (f *Forecast) IsUnfinished() bool { return f.unfinished.Deleting != nil }
