package plan

import (
	"cmp"
	"context"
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

func newProvided(l *liveRender, topLevel []*unstructured.Unstructured, result *render.Result) *providedByRelease {
	s := &providedByRelease{view: l.view, provided: map[object.ID]*object.Object{}, crds: map[schema.GroupKind]*object.Object{}}
	// The CRDs come first, since they say which of the other objects have a namespace.
	for n := range result.All() {
		action := l.helmActionOf(n)
		for _, o := range n.Objects {
			if id, _ := o.ID(""); id.Kind != object.CRD {
				continue
			}
			kind := schema.GroupKind{Group: o.Text("spec", "group"), Kind: o.Text("spec", "names", "kind")}
			staysAsItIs := o.Static && action != nil && !action.updatesCRDs() && s.serves(kind.WithVersion(""))
			if !staysAsItIs {
				s.crds[kind] = o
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

// place identifies an object as the cluster will, also if the cluster does not serve its kind yet.
func (s *providedByRelease) place(o *unstructured.Unstructured, namespace string) object.ID {
	id := object.IDOf(o)
	namespaced, served := s.namespaced[id.GroupKind().WithVersion("")]
	switch crd := s.crds[id.GroupKind()]; {
	case served:
	case crd != nil:
		namespaced = crd.Text("spec", "scope") != "Cluster"
	default:
		namespaced = !object.ClusterScoped(id.Kind)
	}
	id.Namespace = cmp.Or(id.Namespace, namespace)
	if !namespaced {
		id.Namespace = ""
	}
	return id
}

// isPending reports whether the release provides an object that the cluster lacks. With a
// path, it is also true if the release changes or adds something there.
func (s *providedByRelease) isPending(ctx context.Context, id object.ID, path ...string) bool {
	provided := s.provided[id]
	if provided == nil {
		return false
	}
	live, err := s.read(ctx, id)
	if err != nil || live == nil {
		return err == nil
	}
	now := live.Field(path...)
	return len(path) > 0 && object.Key(overlay(now, provided.Field(path...))) != object.Key(now)
}

// lacksNamespaceOf reports whether an object lies in a Namespace that the release has yet to create.
func (s *providedByRelease) lacksNamespaceOf(ctx context.Context, id object.ID) bool {
	return id.Namespace != "" && s.isPending(ctx, object.NamespaceID(id.Namespace))
}

// changesCRDOf reports whether the release adds or changes the CRD of an object.
func (s *providedByRelease) changesCRDOf(ctx context.Context, ref object.ID) bool {
	crd := s.crds[ref.GroupKind()]
	return crd != nil && s.isPending(ctx, s.place(crd.Unstructured, ""), "spec", "versions")
}

// grants reports whether the release gives a ServiceAccount new rights where an object lies.
func (s *providedByRelease) grants(ctx context.Context, account, over object.ID) bool {
	namespace := over.Namespace
	if over == object.NamespaceID(over.Name) { // to RBAC, a Namespace lies within itself
		namespace = over.Name
	}
	for id, o := range s.provided {
		reaches := id.Namespace == "" || id.Namespace == namespace
		if id.Group != rbacv1.GroupName || !reaches || !binds(o, id.Namespace, account) {
			continue
		}
		if s.isPending(ctx, id, "subjects") || s.isPending(ctx, roleOf(o, id.Namespace), "rules") {
			return true
		}
	}
	return false
}

// binds reports whether an object is a binding whose subjects include a ServiceAccount.
func binds(o *object.Object, namespace string, account object.ID) bool {
	var binding rbacv1.RoleBinding
	if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &binding) != nil {
		return false
	}
	userAndGroups := []string{userOf(account), "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace}
	return slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		named := object.NewID(subject.Kind, cmp.Or(subject.Namespace, namespace), subject.Name)
		return named == account || slices.Contains(userAndGroups, subject.Name)
	})
}

func roleOf(binding *object.Object, namespace string) object.ID {
	role := object.ID{Group: rbacv1.GroupName, Kind: binding.Text("roleRef", "kind"), Name: binding.Text("roleRef", "name")}
	if role.Kind == "Role" {
		role.Namespace = namespace
	}
	return role
}

// mayMake reports whether the release has a custom resource that is likely to make a Secret
// or a ConfigMap at run time, as an ExternalSecret or a Certificate does.
func (s *providedByRelease) mayMake(needed object.ID) bool {
	for id, o := range s.provided {
		names := []string{id.Name, o.Text("spec", "secretName"), o.Text("spec", "target", "name")}
		if isThirdParty(id) && id.Namespace == needed.Namespace && slices.Contains(names, needed.Name) {
			return true
		}
	}
	return false
}

// isThirdParty reports whether an object's kind is neither Kubernetes' nor Flux's.
func isThirdParty(id object.ID) bool {
	return strings.Contains(id.Group, ".") && !strings.HasSuffix(id.Group, ".k8s.io") && !strings.HasSuffix(id.Group, ".fluxcd.io")
}
