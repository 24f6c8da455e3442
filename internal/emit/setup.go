package emit

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

const tenantLabel = "toolkit.fluxcd.io/tenant"

func coreType(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

// setup makes what the sources and Kustomizations need before they can run.
func setup(set *Set, names *sources) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	namespaces := names.namespaces()
	for _, namespace := range namespaces {
		objects = append(objects, names.trust(namespace)...)
	}
	for _, settings := range set.cluster.ConfigMaps {
		objects = append(objects, Unstructured(&corev1.ConfigMap{
			TypeMeta: coreType(object.ConfigMap), ObjectMeta: names.metadata(settings.Namespace, settings.Name), Data: settings.Data,
		}))
		namespaces = append(namespaces, settings.Namespace)
	}
	for _, k := range set.Kustomizations {
		namespaces = append(namespaces, k.Namespace)
	}

	var homes, accounts []*unstructured.Unstructured
	exists := map[string]bool{DefaultNamespace: true}
	for _, tenant := range names.release.Record.Tenants {
		for _, namespace := range tenant.Namespaces {
			if !exists[namespace] {
				homes, exists[namespace] = append(homes, newNamespace(namespace, map[string]string{tenantLabel: tenant.Name}, nil)), true
			}
			accounts = append(accounts, names.account(tenant, namespace)...)
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		if !exists[namespace] {
			homes = append(homes, BareNamespace(namespace))
		}
	}
	return slices.Concat(homes, accounts, objects)
}

// BareNamespace only makes room. The tree may well define the Namespace, and then
// it is the tree's.
func BareNamespace(name string) *unstructured.Unstructured {
	return newNamespace(name, nil, map[string]string{object.KustomizeGroup + "/prune": "disabled", object.SSAKey: "IfNotPresent"})
}

// trust makes the Secrets by which a namespace's sources know the registry and the signer.
func (s *sources) trust(namespace string) []*unstructured.Unstructured {
	secrets := []*unstructured.Unstructured{s.secret(namespace, s.keySecretName(), s.keys())}
	if len(s.site.CA) > 0 {
		secrets = append(secrets, s.secret(namespace, s.caSecretName(), map[string][]byte{"ca.crt": s.site.CA}))
	}
	return secrets
}

func newNamespace(name string, labels, annotations map[string]string) *unstructured.Unstructured {
	namespace := Unstructured(&corev1.Namespace{TypeMeta: coreType("Namespace"), ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: annotations}})
	delete(namespace.Object, "spec")
	return namespace
}

// account is what `flux create tenant` makes in a namespace. The tenant's
// Kustomizations all run as the account in its first one, so that is bound too.
func (s *sources) account(tenant release.Tenant, namespace string) []*unstructured.Unstructured {
	metadata := func(name string) metav1.ObjectMeta {
		m := s.metadata(namespace, name)
		m.Labels[tenantLabel] = tenant.Name
		return m
	}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: "gotk:" + namespace + ":reconciler"}}
	for _, home := range slices.Compact([]string{namespace, tenant.Namespaces[0]}) {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: tenant.Name, Namespace: home})
	}
	return []*unstructured.Unstructured{
		Unstructured(&corev1.ServiceAccount{TypeMeta: coreType(rbacv1.ServiceAccountKind), ObjectMeta: metadata(tenant.Name)}),
		Unstructured(&rbacv1.RoleBinding{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"},
			ObjectMeta: metadata(tenant.Name + "-reconciler"),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects:   subjects,
		}),
	}
}

func (s *sources) secret(namespace, name string, data map[string][]byte) *unstructured.Unstructured {
	return Unstructured(&corev1.Secret{TypeMeta: coreType(object.Secret), ObjectMeta: s.metadata(namespace, name), Data: data})
}

func (s *sources) keys() map[string][]byte {
	keys := map[string][]byte{}
	for _, key := range s.trusted {
		keys[strings.TrimPrefix(key.Fingerprint(), "sha256:")[:16]+".pub"] = key.PEM()
	}
	return keys
}

// keySecretName changes with the keys. Flux would not verify a source again for
// a Secret that changed in place.
func (s *sources) keySecretName() string {
	return s.named(digest.FromString(object.Key(s.keys())), "keys")
}

func (s *sources) caSecretName() string {
	if len(s.site.CA) == 0 {
		return ""
	}
	return s.named(digest.FromBytes(s.site.CA), "ca")
}
