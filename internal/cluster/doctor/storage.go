package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
)

const (
	claimKind = "PersistentVolumeClaim"
	// defaultClass stands for the class of a claim that names none. No real class has such a name.
	defaultClass = "(default)"
)

// claim is a request for a volume.
type claim struct {
	class string
	by    object.ID
	// first is the PersistentVolumeClaim that it makes first, if its name is known.
	first object.ID
}

// checkStorage looks for claims that neither a storage class nor a volume that was made by hand can serve.
func (e *examination) checkStorage(ctx context.Context, s *subject) {
	objects, hide := s.preflight.Objects, s.preflight.Hide
	claims := claimsOf(objects)
	if len(claims) == 0 {
		return
	}
	offers := slices.Collect(maps.Values(objects))
	for _, kind := range []object.ID{{Group: storagev1.GroupName, Kind: "StorageClass"}, {Kind: "PersistentVolume"}} {
		live, err := e.cluster.Kube.Find(ctx, kind)
		if e.failed("the storage classes", err) {
			return
		}
		offers = append(offers, live...)
	}
	served, names := servedClasses(offers)
	for _, c := range claims {
		if served[c.class] || e.isBound(ctx, c.first) {
			continue
		}
		if s.preflight.Incomplete || slices.ContainsFunc(offers, holdsStorageClass) {
			e.skipf("the storage class %s, which is absent now, and which a part of the release may make once it runs", hide(c.class))
			continue
		}
		f := Finding{
			Problem: StorageClass,
			Cause:   fmt.Sprintf("The release asks for disk space of the storage class %s, which the cluster lacks.", hide(c.class)),
			Cure:    "Install the storage driver that offers it, or ask the publisher for a release that uses a class which the cluster has.",
		}
		if c.class == defaultClass {
			f.Cause = "The release asks for disk space, and the cluster has no default storage class to give it."
			f.Cure = "Install a storage driver, or make a class the default: `kubectl annotate storageclass NAME " + isDefaultClass + "=true`."
		}
		e.add(f, "the cluster's storage classes: "+cmp.Or(hide(strings.Join(names, ", ")), "none"), hide(c.by.String())+" asks for it")
	}
}

const isDefaultClass = "storageclass.kubernetes.io/is-default-class"

// servedClasses gives the classes that some objects can serve, and the names of the StorageClasses among them.
func servedClasses(objects []*object.Object) (served map[string]bool, names []string) {
	served = map[string]bool{}
	for _, o := range objects {
		switch o.GetKind() {
		case "StorageClass":
			names = append(names, o.GetName())
			served[o.GetName()] = true
			annotations := o.GetAnnotations()
			if annotations[isDefaultClass] == "true" || annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
				served[defaultClass] = true
			}
		case "PersistentVolume":
			served[cmp.Or(o.Text("spec", "storageClassName"), defaultClass)] = true
		}
	}
	slices.Sort(names)
	return served, slices.Compact(names)
}

// holdsStorageClass reports whether an object has a class for a driver to create, as Longhorn's ConfigMap does.
func holdsStorageClass(o *object.Object) bool {
	return o.GetKind() == object.ConfigMap && strings.Contains(o.JSON(), "kind: StorageClass")
}

func (e *examination) isBound(ctx context.Context, id object.ID) bool {
	if id.Name == "" {
		return false
	}
	live, _ := e.cluster.Kube.Read(ctx, id) // one that can't be read counts as new
	return live != nil && live.Text("status", "phase") == "Bound"
}

// claimsOf lists the claims of some objects, in a fixed order.
func claimsOf(objects map[object.ID]*object.Object) (claims []claim) {
	for _, id := range slices.SortedFunc(maps.Keys(objects), object.ID.Compare) {
		o := objects[id]
		add := func(template *object.Object, name string) {
			class, isNamed := template.Field("spec", "storageClassName").(string)
			if !isNamed {
				class = cmp.Or(template.GetAnnotations()["volume.beta.kubernetes.io/storage-class"], defaultClass)
			}
			// An empty class, like a volume's name, asks for a volume that someone makes by hand.
			if class != "" && template.Text("spec", "volumeName") == "" {
				claims = append(claims, claim{class: class, by: id, first: object.NewID(claimKind, id.Namespace, name)})
			}
		}
		switch {
		case images.IsCustom(id.Group):
			for _, class := range classesNamedIn(o.Field("spec")) {
				claims = append(claims, claim{class: class, by: id})
			}
		case id.Kind == claimKind:
			add(o, id.Name)
		case id.Kind == "StatefulSet" && podSpecOf(id, o) != nil:
			templates, _ := o.Field("spec", "volumeClaimTemplates").([]any)
			for _, entry := range templates {
				content, _ := entry.(map[string]any)
				template := object.New(&unstructured.Unstructured{Object: content})
				add(template, template.GetName()+"-"+id.Name+"-0")
			}
		}
	}
	return slices.DeleteFunc(claims, func(c claim) bool { return strings.Contains(c.class, "${") })
}

// classesNamedIn finds the claims that a custom resource has its operator make, by their field storageClassName.
// Only one beside a size counts, since a storage driver's own resources name the classes that they create.
func classesNamedIn(value any) (classes []string) {
	items, _ := value.([]any)
	fields, _ := value.(map[string]any)
	hasSize := fields["resources"] != nil || fields["size"] != nil
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		class, _ := fields[key].(string)
		if hasSize && class != "" && (key == "storageClassName" || key == "storageClass") {
			classes = append(classes, class)
		}
		classes = append(classes, classesNamedIn(fields[key])...)
	}
	for _, item := range items {
		classes = append(classes, classesNamedIn(item)...)
	}
	return classes
}
