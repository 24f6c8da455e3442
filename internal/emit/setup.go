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

const (
	tenantLabel = "toolkit.fluxcd.io/tenant"
	// ifNotPresent, under [object.SSAKey], has Flux and apply create an object but never update it.
	ifNotPresent = "IfNotPresent"
)

func coreType(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

// setup makes what must exist before the sources and Kustomizations can run:
// Namespaces, then the tenants' accounts, then Secrets and ConfigMaps.
func (b *builder) setup(cluster release.Cluster, kustomizations []Kustomization) []*unstructured.Unstructured {
	var settings []*unstructured.Unstructured
	inUse := b.sourceNamespaces()
	for _, namespace := range inUse {
		settings = append(settings, b.trustSecrets(namespace)...)
	}
	for _, variables := range cluster.ConfigMaps {
		metadata := b.metadata(variables.Namespace, variables.Name)
		settings = append(settings, Unstructured(&corev1.ConfigMap{TypeMeta: coreType(object.ConfigMap), ObjectMeta: metadata, Data: variables.Data}))
		inUse = append(inUse, variables.Namespace)
	}
	for _, k := range kustomizations {
		inUse = append(inUse, k.Namespace)
	}

	var namespaces, accounts []*unstructured.Unstructured
	exists := map[string]bool{DefaultNamespace: true}
	for _, tenant := range b.release.Record.Tenants {
		for _, namespace := range tenant.Namespaces {
			if !exists[namespace] {
				exists[namespace] = true
				namespaces = append(namespaces, newNamespace(namespace, map[string]string{tenantLabel: tenant.Name}, nil))
			}
			accounts = append(accounts, b.tenantAccount(tenant, namespace)...)
		}
	}
	slices.Sort(inUse)
	for _, namespace := range slices.Compact(inUse) {
		if !exists[namespace] {
			namespaces = append(namespaces, BareNamespace(namespace))
		}
	}
	return slices.Concat(namespaces, accounts, settings)
}

// BareNamespace is a Namespace that is created if it is missing, and is never
// updated or pruned. The release's tree may define the same Namespace, and its
// labels must then be the tree's.
func BareNamespace(name string) *unstructured.Unstructured {
	return newNamespace(name, nil, map[string]string{object.KustomizeGroup + "/prune": "disabled", object.SSAKey: ifNotPresent})
}

// IsBareNamespace reports whether a live Namespace was created as a [BareNamespace].
func IsBareNamespace(o *object.Object) bool {
	return o.GetAnnotations()[object.SSAKey] == ifNotPresent && o.GetLabels()[tenantLabel] == ""
}

func newNamespace(name string, labels, annotations map[string]string) *unstructured.Unstructured {
	metadata := metav1.ObjectMeta{Name: name, Labels: labels, Annotations: annotations}
	namespace := Unstructured(&corev1.Namespace{TypeMeta: coreType("Namespace"), ObjectMeta: metadata})
	delete(namespace.Object, "spec")
	return namespace
}

// ensureNamespace adds a [BareNamespace] unless the set has the Namespace already.
func (s *Set) ensureNamespace(name string) {
	has := slices.ContainsFunc(s.Setup, func(o *unstructured.Unstructured) bool { return object.IDOf(o) == object.NamespaceID(name) })
	if !has && name != DefaultNamespace {
		s.Setup = slices.Insert(s.Setup, 0, BareNamespace(name))
	}
}

// tenantAccount makes the ServiceAccount and RoleBinding that `flux create tenant`
// makes in a namespace. All of a tenant's Kustomizations run as the account in
// its first namespace, so the RoleBinding names that account too.
func (b *builder) tenantAccount(tenant release.Tenant, namespace string) []*unstructured.Unstructured {
	metadata := func(name string) metav1.ObjectMeta {
		m := b.metadata(namespace, name)
		m.Labels[tenantLabel] = tenant.Name
		return m
	}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: "gotk:" + namespace + ":reconciler"}}
	for _, accountNamespace := range slices.Compact([]string{namespace, tenant.Namespaces[0]}) {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: tenant.Name, Namespace: accountNamespace})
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

// trustSecrets makes the Secrets with the public keys and the registry's CA. A
// source can read only Secrets in its own namespace.
func (b *builder) trustSecrets(namespace string) []*unstructured.Unstructured {
	secrets := []*unstructured.Unstructured{newSecret(b.metadata(namespace, b.keySecretName()), b.keyFiles())}
	if len(b.site.CA) > 0 {
		secrets = append(secrets, newSecret(b.metadata(namespace, b.caSecretName()), map[string][]byte{"ca.crt": b.site.CA}))
	}
	return secrets
}

func newSecret(metadata metav1.ObjectMeta, data map[string][]byte) *unstructured.Unstructured {
	return Unstructured(&corev1.Secret{TypeMeta: coreType(object.Secret), ObjectMeta: metadata, Data: data})
}

// keyFiles names each public key after its fingerprint. Flux reads the entries that end in ".pub".
func (b *builder) keyFiles() map[string][]byte {
	files := map[string][]byte{}
	for _, key := range b.keys {
		fingerprint := strings.TrimPrefix(key.Fingerprint(), "sha256:")
		files[fingerprint[:16]+".pub"] = key.PEM()
	}
	return files
}

// keySecretName changes with the keys. Flux verifies a source again when its spec
// changes, and not when a Secret changes in place.
func (b *builder) keySecretName() string {
	return b.release.Record.Name + "-keys-" + shortHash(digest.FromString(object.Key(b.keyFiles())))
}

// caSecretName is empty if the site has no private CA.
func (b *builder) caSecretName() string {
	if len(b.site.CA) == 0 {
		return ""
	}
	return b.release.Record.Name + "-ca-" + shortHash(digest.FromBytes(b.site.CA))
}
