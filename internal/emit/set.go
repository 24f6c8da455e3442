package emit

import (
	"cmp"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const (
	// DefaultNamespace is where a site keeps the objects unless it says otherwise.
	DefaultNamespace = "flux-system"
	// fluxServiceAccount is bound to cluster-admin in a stock install of Flux.
	fluxServiceAccount = "kustomize-controller"
)

// Set holds the objects for one cluster. Each list is in the order in which to apply it.
type Set struct {
	// Setup holds what must exist first: Namespaces, tenants' accounts, Secrets
	// and ConfigMaps.
	Setup          []*unstructured.Unstructured
	Sources        []*unstructured.Unstructured
	Kustomizations []Kustomization
	// PatchedSecrets are the release's Secrets in which a site patch sets values.
	// They are not among [Set.Objects]: Flux applies them, less those values.
	PatchedSecrets []PatchedSecret

	release Release
	cluster release.Cluster
}

// Kustomization is a top-level Kustomization.
type Kustomization struct {
	*kustomizev1.Kustomization
	// DestroyOnly says that only destroy runs it.
	DestroyOnly bool
	// stepsSource is the source whose annotation stores it, if it is DestroyOnly.
	stepsSource object.ID
}

// NewSet makes the objects for one of a release's clusters. Flux will verify the
// sources with the given keys. The site's patches are ignored: see [NewDesired].
func NewSet(r Release, cluster release.Cluster, site Site, keys sign.PublicKeys) *Set {
	b := newBuilder(r, site, keys)
	set := &Set{release: r, cluster: cluster}
	for _, k := range cluster.Kustomizations {
		made := b.kustomization(k, cluster)
		entry := Kustomization{Kustomization: made, DestroyOnly: k.DestroyOnly}
		if k.DestroyOnly {
			ref := b.Source(object.OCIRepository, k.Source, made.Namespace)
			entry.stepsSource = object.NewID(ref.Kind, cmp.Or(ref.Namespace, made.Namespace), ref.Name)
		}
		set.Kustomizations = append(set.Kustomizations, entry)
	}
	set.protectFromOperator()
	set.Sources = b.sources()
	set.Setup = b.setup(cluster, set.Kustomizations)
	return set
}

func (b *builder) kustomization(k release.Kustomization, cluster release.Cluster) *kustomizev1.Kustomization {
	record := b.release.Record
	made := &kustomizev1.Kustomization{
		TypeMeta:   metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: object.Kustomization},
		ObjectMeta: b.metadata(cmp.Or(k.Namespace, b.site.Namespace), k.Name),
		Spec:       PlacedSpec(k, cluster.Kustomizations, b.site.Namespace),
	}
	made.Annotations = map[string]string{VersionAnnotation: record.Version, DigestAnnotation: b.release.Digest.String()}
	if record.CopyOf != "" {
		made.Annotations[CopyOfAnnotation] = record.CopyOf
	}
	switch {
	case k.Keep:
		made.Annotations[DestroyAnnotation] = "false"
	case k.DestroyOnly:
		made.Annotations[DestroyAnnotation] = "only"
	}

	spec := &made.Spec
	if spec.DeletionPolicy == kustomizev1.DeletionPolicyOrphan { // it replaces any policy that [ForIaC] has left there
		made.Annotations[DeletionPolicyAnnotation] = spec.DeletionPolicy
	}
	if spec.SourceRef.Name == "" { // it has one only if the site serves the source itself
		ref := b.Source(object.OCIRepository, k.Source, made.Namespace)
		spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: ref.Kind, Name: ref.Name}
		if ref.Namespace != made.Namespace {
			spec.SourceRef.Namespace = ref.Namespace
		}
	}
	spec.Patches = append(spec.Patches, redirect.Patches(record.Redirects[k.Redirects], b)...)

	// A multi-tenant Flux runs a Kustomization that names no account with no rights.
	if spec.ServiceAccountName == "" && record.MultiTenant {
		spec.ServiceAccountName = fluxServiceAccount
	}
	if spec.ServiceAccountName == "" || spec.ServiceAccountName == fluxServiceAccount {
		spec.ServiceAccountName = cmp.Or(b.site.ServiceAccount, spec.ServiceAccountName)
	}
	return made
}

// PlacedSpec returns a top-level Kustomization's spec for a site. A top-level
// Kustomization that names no namespace goes into the site's, so the dependsOn
// entries that refer to one are given that namespace too.
func PlacedSpec(k release.Kustomization, all []release.Kustomization, siteNamespace string) kustomizev1.KustomizationSpec {
	spec := *k.Spec.DeepCopy()
	for i, dependency := range spec.DependsOn {
		inSiteNamespace := slices.ContainsFunc(all, func(other release.Kustomization) bool {
			return other.Name == dependency.Name && other.Namespace == ""
		})
		// An entry with no namespace means k's own, which may be the site's already.
		pointsElsewhere := dependency.Namespace == DefaultNamespace || dependency.Namespace == "" && k.Namespace != ""
		if inSiteNamespace && pointsElsewhere {
			spec.DependsOn[i].Namespace = siteNamespace
		}
	}
	return spec
}

// Objects lists the objects that install the release, in the order in which to
// apply them. A Kustomization that only destroy runs is not among them. It is
// stored in [DestroyOnlyAnnotation] on its source.
func (s *Set) Objects() []*unstructured.Unstructured {
	var kustomizations []*unstructured.Unstructured
	destroySteps := map[object.ID][]*unstructured.Unstructured{}
	for _, k := range s.Kustomizations {
		if !k.DestroyOnly {
			kustomizations = append(kustomizations, Unstructured(k.Kustomization))
			continue
		}
		destroySteps[k.stepsSource] = append(destroySteps[k.stepsSource], Unstructured(k.Kustomization))
	}
	objects := slices.Clone(s.Setup)
	for _, source := range s.Sources {
		if steps := destroySteps[object.IDOf(source)]; len(steps) > 0 {
			source = Annotated(source, DestroyOnlyAnnotation, object.Key(steps))
		}
		objects = append(objects, source)
	}
	return append(objects, kustomizations...)
}

// Input describes the cluster once the set is applied, for a renderer that has
// the release's [Fetcher]. Its roots include those that only destroy runs.
func (s *Set) Input() render.Input {
	in := render.Input{KubeVersion: s.cluster.KubeVersion, FluxVersion: s.cluster.FluxVersion, APIVersions: s.cluster.APIVersions, Charts: render.AsWritten}
	for _, k := range s.Kustomizations {
		in.Roots = append(in.Roots, render.Root{Namespace: k.Namespace, Name: k.Name, Spec: k.Spec})
	}
	for _, given := range slices.Concat(s.Setup, s.Sources) {
		in.Given = append(in.Given, object.New(given))
	}
	// A given object wins over the tree's, so whatever reads values from a patched
	// Secret finds the site's values in it.
	for _, secret := range s.PatchedSecrets {
		in.Given = append(in.Given, object.New(secret.Merged))
	}
	for _, ref := range s.release.Record.External {
		in.External = append(in.External, ref.ID())
	}
	return in
}

// Unstructured converts one of Kubernetes' or Flux's typed objects, and leaves out its status.
func Unstructured(typed runtime.Object) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic("emit: an API type does not convert: " + err.Error())
	}
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}
}
