package plan

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// checkSetNeeds looks for the objects without which a ResourceSet applies nothing at all.
func (p *planner) checkSetNeeds(ctx context.Context, set *owner, out *row) error {
	for _, id := range readBySet(set) {
		lacks, err := p.lacks(ctx, set, id)
		switch {
		case err != nil:
			return err
		case !lacks:
		case p.hasFlux && !p.mayMake(id):
			out.failf("%s reads %s, which neither the cluster nor the release has, and so makes nothing: create it first", set.ID, id)
		default:
			out.notef("%s reads %s, which must exist before it can run", set.ID, id)
		}
	}
	// A dependency is only a warning, since a controller may make it.
	for _, id := range dependenciesOfSet(set) {
		lacks, err := p.lacks(ctx, set, id)
		if err != nil {
			return err
		}
		if lacks && p.hasFlux {
			out.warnf("%s depends on %s, which neither the cluster nor the release has, and makes nothing until that exists", set.ID, id)
		}
	}
	return nil
}

// lacks reports whether an object won't be there for a set, which reads all that it needs before it applies anything.
func (p *planner) lacks(ctx context.Context, set *owner, id object.ID) (bool, error) {
	provider := p.wantedBy[id]
	if provider != nil && provider != set || set.Undecided("", id.String()) != nil {
		return false, nil
	}
	live, err := p.existing(ctx, id)
	if apierrors.IsForbidden(err) { // the operator has rights of its own
		return false, nil
	}
	return live == nil, err
}

// showsObjectsOfSet reports whether an object is a ResourceSet, and the plan compares what it makes.
func (p *planner) showsObjectsOfSet(id object.ID) bool {
	return id.Kind == object.ResourceSet && slices.ContainsFunc(p.owners, func(o *owner) bool { return o.ID == id && o.runs })
}

// filledCopy returns a set's copy of a ConfigMap or Secret with the data that the operator will
// give it. It is nil for any other object, and where the release changes the original.
func (p *planner) filledCopy(ctx context.Context, w write) *object.Object {
	namespace, name, isCopy := strings.Cut(w.wanted.GetAnnotations()[object.CopyFromKey], "/")
	if !isCopy || w.owner.ID.Kind != object.ResourceSet || w.live == nil || w.owner.Undecided("", w.wanted.JSON()) != nil {
		return nil
	}
	id := object.NewID(w.id.Kind, namespace, name)
	original, err := p.existing(ctx, id)
	if err != nil || original == nil { // checkSetNeeds reports both
		return nil
	}
	if next := p.provided[id]; next != nil && contentOf(next) != contentOf(original) {
		return nil
	}
	filled := w.wanted.DeepCopy()
	for _, field := range []string{"data", "binaryData", "type"} {
		if value := original.Field(field); value != nil && (field != "type" || filled.Object[field] == nil) {
			filled.Object[field] = runtime.DeepCopyJSONValue(value)
		}
	}
	return w.wanted.With(filled)
}

// contentOf is a text that two ConfigMaps, or two Secrets, share if they hold the same.
func contentOf(o *object.Object) string {
	if o.GetKind() == object.Secret {
		return object.Key(redact.PlainData(o.Unstructured))
	}
	return object.Key(o.Field("data"), o.Field("binaryData"))
}

// readBySet lists the ConfigMaps and Secrets that annotations on a set's objects make the operator read.
func readBySet(set *owner) (ids []object.ID) {
	add := func(kind, reference string) {
		if namespace, name, ok := strings.Cut(reference, "/"); ok {
			name, _, _ = strings.Cut(name, ":") // a kubeconfig's key
			ids = append(ids, object.NewID(kind, namespace, name))
		}
	}
	for _, o := range set.Objects {
		annotations := o.GetAnnotations()
		if kind := o.GetKind(); kind == object.ConfigMap || kind == object.Secret {
			add(kind, annotations[object.CopyFromKey])
			add(object.Secret, annotations[object.OperatorGroup+"/convertKubeConfigFrom"])
		}
		for _, reference := range checksumReferences(o.Object) {
			kind, rest, _ := strings.Cut(strings.TrimSpace(reference), "/")
			// A checksum may be of the set's own object.
			if !slices.ContainsFunc(set.ids, func(own object.ID) bool { return own.String() == kind+"/"+rest }) {
				add(kind, rest)
			}
		}
	}
	slices.SortFunc(ids, object.ID.Compare)
	return slices.Compact(ids)
}

// checksumReferences finds the annotation checksumFrom at any depth, as in a pod template.
func checksumReferences(fields map[string]any) (references []string) {
	for key, value := range fields {
		switch value := value.(type) {
		case map[string]any:
			references = append(references, checksumReferences(value)...)
		case string:
			if key == object.OperatorGroup+"/checksumFrom" {
				references = append(references, strings.Split(value, ",")...)
			}
		}
	}
	return references
}

// dependenciesOfSet reads a set's dependsOn, which may name any kind.
func dependenciesOfSet(set *owner) (ids []object.ID) {
	entries, _ := set.Object.Field("spec", "dependsOn").([]any)
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		text := func(key string) string {
			value, _ := fields[key].(string)
			return value
		}
		group := schema.FromAPIVersionAndKind(text("apiVersion"), text("kind")).Group
		ids = append(ids, object.ID{Group: group, Kind: text("kind"), Namespace: text("namespace"), Name: text("name")})
	}
	return ids
}
