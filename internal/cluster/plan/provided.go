package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// providedByRelease lists the objects that the release will apply. A server-side dry run
// fails while a CRD, a Namespace or a role that it needs does not exist. If the release
// provides that, plan reports the object as a create, and not as an error.
type providedByRelease struct {
	*view
	provided map[object.ID]*object.Object
	crds     map[schema.GroupKind]*object.Object
}

func newProvided(v *view, topLevel []*unstructured.Unstructured, result *render.Result) *providedByRelease {
	s := &providedByRelease{view: v, provided: map[object.ID]*object.Object{}, crds: map[schema.GroupKind]*object.Object{}}
	// The CRDs come first, since they say which of the other objects have a namespace.
	for n := range result.All() {
		for _, o := range n.Objects {
			if id, _ := o.ID(""); id.Kind == object.CRD {
				s.crds[schema.GroupKind{Group: o.Text("spec", "group"), Kind: o.Text("spec", "names", "kind")}] = o
			}
		}
	}
	for _, o := range topLevel {
		s.provided[s.place(o, "")] = object.New(o)
	}
	for n := range result.All() {
		for _, o := range n.Objects {
			s.provided[s.place(o.Unstructured, n.DefaultNamespace())] = o
		}
	}
	return s
}

// place names an object as the cluster will, also if its CRD is yet to come.
func (s *providedByRelease) place(o *unstructured.Unstructured, namespace string) object.ID {
	ref := object.IDOf(o)
	namespaced, served := s.namespaced[ref.GroupKind().WithVersion("")]
	if crd := s.crds[ref.GroupKind()]; !served && crd != nil {
		namespaced = crd.Text("spec", "scope") != "Cluster"
	} else if !served {
		namespaced = !object.ClusterScoped(ref.Kind)
	}
	if ref.Namespace = cmp.Or(ref.Namespace, namespace); !namespaced {
		ref.Namespace = ""
	}
	return ref
}

// pending reports whether the release brings an object that the cluster lacks,
// or has with less at a path.
func (s *providedByRelease) pending(ctx context.Context, ref object.ID, path ...string) bool {
	brought, brings := s.provided[ref]
	if !brings {
		return false
	}
	live, err := s.read(ctx, ref)
	return err == nil && (live == nil || len(path) > 0 && object.Key(overlay(live.Field(path...), brought.Field(path...))) != object.Key(live.Field(path...)))
}

// changesType reports whether the release brings a new CRD for an object, or a changed one.
func (s *providedByRelease) changesType(ctx context.Context, ref object.ID) bool {
	crd := s.crds[ref.GroupKind()]
	return crd != nil && s.pending(ctx, s.place(crd.Unstructured, ""), "spec", "versions")
}

// grants reports whether the release gives an account new rights over an object.
func (s *providedByRelease) grants(ctx context.Context, account object.ID, over object.ID) bool {
	if over == object.NamespaceID(over.Name) {
		over.Namespace = over.Name
	}
	isAccount := func(subject rbacv1.Subject, home string) bool {
		return subject.Kind == account.Kind && subject.Name == account.Name && cmp.Or(subject.Namespace, home) == account.Namespace ||
			slices.Contains([]string{userOf(account), "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace}, subject.Name)
	}
	for ref, o := range s.provided {
		var binding rbacv1.RoleBinding
		if ref.Group != rbacv1.GroupName || ref.Namespace != "" && ref.Namespace != over.Namespace ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &binding) != nil ||
			!slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return isAccount(subject, ref.Namespace) }) {
			continue
		}
		if s.pending(ctx, ref, "subjects") || s.pending(ctx, roleOf(o, ref.Namespace), "rules") {
			return true
		}
	}
	return false
}

func roleOf(binding *object.Object, namespace string) object.ID {
	role := object.ID{Group: rbacv1.GroupName, Kind: binding.Text("roleRef", "kind"), Name: binding.Text("roleRef", "name")}
	if role.Kind == "Role" {
		role.Namespace = namespace
	}
	return role
}

// mayMake reports whether the release brings something that is likely to make a
// Secret or a ConfigMap at run time, as an ExternalSecret or a Certificate does.
func (s *providedByRelease) mayMake(id object.ID) bool {
	for ref, o := range s.provided {
		custom := strings.Contains(ref.Group, ".") && !strings.HasSuffix(ref.Group, ".k8s.io") && !strings.HasSuffix(ref.Group, ".fluxcd.io")
		if custom && ref.Namespace == id.Namespace && slices.Contains([]string{ref.Name, o.Text("spec", "secretName"), o.Text("spec", "target", "name")}, id.Name) {
			return true
		}
	}
	return false
}

// overlay is the nearest thing to an apply without an API server: the wanted
// fields on top of the live ones. It can't tell which fields will go.
func overlay(live, wanted any) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		merged := map[string]any{}
		maps.Copy(merged, fields)
		for key, value := range wanted {
			merged[key] = overlay(fields[key], value)
		}
		return merged
	case []any:
		items, _ := live.([]any)
		merged := slices.Clone(wanted)
		for i := range min(len(items), len(wanted)) {
			merged[i] = overlay(items[i], wanted[i])
		}
		return merged
	case nil:
		return live
	}
	return wanted
}

func overlaid(live, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: overlay(live.Object, wanted.Object).(map[string]any)}
}
