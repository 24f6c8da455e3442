package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// readOccupants lists what Kubernetes would delete along with each of some Namespaces and
// CRDs. A failure is not an error here: it is the reason why that container is kept.
func (c *Cluster) readOccupants(ctx context.Context, containers []*object.Object) map[object.ID]transition.Occupants {
	namespacedKinds := sync.OnceValues(c.namespacedKinds)
	read := func(container *object.Object) ([]*object.Object, error) {
		if container.GetKind() == object.CRD {
			return c.readCustomResources(ctx, container)
		}
		kinds, err := namespacedKinds()
		if err != nil {
			return nil, err
		}
		return c.readMetadata(ctx, kinds, container.GetName())
	}

	byContainer := map[object.ID]transition.Occupants{}
	for _, container := range containers {
		var occupants transition.Occupants
		occupants.Objects, occupants.Err = read(container)
		if occupants.Err == nil {
			occupants.Owners, occupants.Err = c.readOwners(ctx, occupants.Objects)
		}
		byContainer[object.IDOf(container.Unstructured)] = occupants
	}
	return byContainer
}

// namespacedKinds lists the kinds that the deletion of a Namespace deletes, less Events.
func (c *Cluster) namespacedKinds() ([]schema.GroupVersionKind, error) {
	groups, err := discovery.ServerPreferredNamespacedResources(c.Kube.Discovery)
	if err != nil {
		return nil, fmt.Errorf("list the cluster's APIs: %w", err)
	}
	var kinds []schema.GroupVersionKind
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, groups) {
		for _, resource := range group.APIResources {
			kind := schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind)
			isEvent := kind.Kind == "Event" && (kind.Group == "" || kind.Group == "events.k8s.io")
			if !isEvent {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds, nil
}

func (c *Cluster) readCustomResources(ctx context.Context, crd *object.Object) ([]*object.Object, error) {
	versions, _ := crd.Field("spec", "versions").([]any)
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		if name, _ := version["name"].(string); version["served"] == true {
			kind := schema.GroupVersionKind{Group: crd.Text("spec", "group"), Version: name, Kind: crd.Text("spec", "names", "kind")}
			return c.readMetadata(ctx, []schema.GroupVersionKind{kind}, metav1.NamespaceAll)
		}
	}
	return nil, fmt.Errorf("%s serves no version", crd.Address())
}

// readMetadata lists the objects of some kinds in a namespace, without their content.
func (c *Cluster) readMetadata(ctx context.Context, kinds []schema.GroupVersionKind, namespace string) ([]*object.Object, error) {
	found := make([][]*object.Object, len(kinds))
	err := kube.Each(kinds, func(i int, kind schema.GroupVersionKind) error {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := c.Kube.List(ctx, &list, client.InNamespace(namespace)); err != nil {
			return fmt.Errorf("list its %s objects: %w", kind.Kind, err)
		}
		for _, item := range list.Items {
			found[i] = append(found[i], metadataOf(kind, item.ObjectMeta))
		}
		return nil
	})
	return slices.Concat(found...), err
}

func metadataOf(kind schema.GroupVersionKind, metadata metav1.ObjectMeta) *object.Object {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(kind)
	o.SetNamespace(metadata.Namespace)
	o.SetName(metadata.Name)
	o.SetUID(metadata.UID)
	o.SetLabels(metadata.Labels)
	o.SetAnnotations(metadata.Annotations)
	o.SetOwnerReferences(metadata.OwnerReferences)
	o.SetDeletionTimestamp(metadata.DeletionTimestamp)
	return object.New(o)
}

// readOwners follows the ownerReferences of some objects to their ends. An owner that is gone is nil.
func (c *Cluster) readOwners(ctx context.Context, objects []*object.Object) (map[types.UID]*object.Object, error) {
	owners := map[types.UID]*object.Object{}
	for _, o := range objects {
		owners[o.GetUID()] = o
	}
	for len(objects) > 0 {
		var ids []object.ID
		var uids []types.UID
		for _, o := range objects {
			for _, reference := range o.GetOwnerReferences() {
				if _, isKnown := owners[reference.UID]; isKnown {
					continue
				}
				owners[reference.UID] = nil
				group := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).Group
				ids = append(ids, object.ID{Group: group, Kind: reference.Kind, Namespace: o.GetNamespace(), Name: reference.Name})
				uids = append(uids, reference.UID)
			}
		}
		live, err := c.Kube.ReadAll(ctx, ids)
		if err != nil {
			return nil, err
		}
		objects = nil
		for i, owner := range live {
			if owner != nil && owner.GetUID() == uids[i] {
				owners[uids[i]] = owner
				objects = append(objects, owner)
			}
		}
	}
	return owners, nil
}
