// Package emit makes the objects with which stock Flux verifies and runs a
// release at one site. It needs only the record, so pack can render and prove
// the very objects that a site will apply.
package emit

import (
	"cmp"
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const (
	// DefaultNamespace is where a site keeps the objects unless it says otherwise.
	DefaultNamespace = "flux-system"
	// defaultServiceAccount is bound to cluster-admin in a stock install.
	defaultServiceAccount = "kustomize-controller"

	// BlueprintLabel has the blueprint's name on all that belongs to it alone.
	BlueprintLabel = "bundle/blueprint"
	// VersionAnnotation names the release, on its top-level Kustomizations.
	// Sources lack it, so that an unchanged one stays as it is.
	VersionAnnotation = "bundle/version"
	// DigestAnnotation stands beside VersionAnnotation.
	DigestAnnotation = "bundle/digest"
	// PatchesAnnotation lists, in JSON, the site patches that a top-level
	// Kustomization carries.
	PatchesAnnotation = "bundle/patches"
	// DestroyAnnotation is "false" on a Kustomization that destroy skips, and
	// "only" on one that it runs.
	DestroyAnnotation = "bundle/destroy"
	// DestroyOnlyAnnotation holds, on a source, the Kustomizations that destroy is
	// to run from it, in JSON. So destroy needs neither the release nor a key.
	DestroyOnlyAnnotation = "bundle/destroy-only"
)

// Release is as much of a release as emitting and rendering need.
type Release struct {
	Record release.Record
	// Digest is the manifest's, and Tree the layer's.
	Digest, Tree digest.Digest
	// Layer is [release.Release.Layer].
	Layer func(ctx context.Context, artifact digest.Digest) ([]byte, error)
	// Layout is [release.Release.Layout].
	Layout func(prefix oci.Prefix) release.Layout
}

// Of takes a release apart.
func Of(r release.Unverified) Release {
	return Release{Record: r.Record, Digest: r.Digest, Tree: r.Tree, Layer: r.Layer, Layout: r.Layout}
}

// layout is the nested one for a release that is in no registry yet.
func (r Release) layout(prefix oci.Prefix) release.Layout {
	if r.Layout == nil {
		return release.Layout{Prefix: prefix, Name: r.Record.Name}
	}
	return r.Layout(prefix)
}

// Set holds one cluster's objects, each list in the order in which to apply it.
type Set struct {
	// Setup has the Namespaces, tenants, Secrets and ConfigMaps.
	Setup          []*unstructured.Unstructured
	Sources        []*unstructured.Unstructured
	Kustomizations []Kustomization

	release Release
	cluster release.Cluster
}

// Kustomization is a top-level Kustomization, and what destroy does with it.
type Kustomization struct {
	*kustomizev1.Kustomization
	Keep, DestroyOnly bool
	// carrier is the source that holds one that only destroy runs.
	carrier object.ID
}

// New makes the objects for one of a release's clusters.
func New(r Release, cluster release.Cluster, site Site, keys sign.PublicKeys) *Set {
	site.Namespace = cmp.Or(site.Namespace, DefaultNamespace)
	names := &sources{release: r, site: site, trusted: keys, layout: r.layout(site.Registry), used: map[use]bool{}}
	set := &Set{release: r, cluster: cluster}
	for _, k := range cluster.Kustomizations {
		made := Kustomization{Kustomization: kustomization(k, cluster, names), Keep: k.Keep, DestroyOnly: k.DestroyOnly}
		if k.Keep {
			made.Annotations[DestroyAnnotation] = "false"
		} else if k.DestroyOnly {
			made.Annotations[DestroyAnnotation] = "only"
			ref := names.Source(object.OCIRepository, k.Source, made.Namespace)
			made.carrier = object.NewID(ref.Kind, cmp.Or(ref.Namespace, made.Namespace), ref.Name)
		}
		set.Kustomizations = append(set.Kustomizations, made)
	}
	set.Sources = names.objects()
	set.Setup = setup(set, names)
	return set
}

func kustomization(k release.Kustomization, cluster release.Cluster, names *sources) *kustomizev1.Kustomization {
	record, site := names.release.Record, names.site
	made := &kustomizev1.Kustomization{
		TypeMeta:   metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: object.Kustomization},
		ObjectMeta: names.metadata(cmp.Or(k.Namespace, site.Namespace), k.Name),
		Spec:       PlacedSpec(k, cluster.Kustomizations, site.Namespace),
	}
	made.Annotations = map[string]string{VersionAnnotation: record.Version, DigestAnnotation: names.release.Digest.String()}
	spec := &made.Spec
	if spec.SourceRef.Name == "" {
		ref := names.Source(object.OCIRepository, k.Source, made.Namespace)
		spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: ref.Kind, Name: ref.Name}
		if ref.Namespace != made.Namespace {
			spec.SourceRef.Namespace = ref.Namespace
		}
	}
	spec.Patches = append(spec.Patches, redirect.Patches(record.Redirects[k.Redirects], names)...)
	if spec.ServiceAccountName == "" && record.MultiTenant {
		spec.ServiceAccountName = defaultServiceAccount
	}
	if spec.ServiceAccountName == "" || spec.ServiceAccountName == defaultServiceAccount {
		spec.ServiceAccountName = cmp.Or(site.ServiceAccount, spec.ServiceAccountName)
	}
	return made
}

// PlacedSpec is a copy of a top-level Kustomization's spec, whose dependencies
// on the others follow them to the site's namespace.
func PlacedSpec(k release.Kustomization, all []release.Kustomization, namespace string) kustomizev1.KustomizationSpec {
	spec := *k.Spec.DeepCopy()
	for i, dependency := range spec.DependsOn {
		floats := slices.ContainsFunc(all, func(other release.Kustomization) bool { return other.Name == dependency.Name && other.Namespace == "" })
		if floats && (dependency.Namespace == DefaultNamespace || dependency.Namespace == "" && k.Namespace != "") {
			spec.DependsOn[i].Namespace = namespace
		}
	}
	return spec
}

// Objects lists what installs the release. What only destroy runs is no object
// yet, but an annotation on its source.
func (s *Set) Objects() []*unstructured.Unstructured {
	objects := slices.Clone(s.Setup)
	for _, source := range s.Sources {
		var steps []*unstructured.Unstructured
		for _, k := range s.Kustomizations {
			if k.carrier.String() == object.New(source).Address() {
				steps = append(steps, Unstructured(k.Kustomization))
			}
		}
		if len(steps) > 0 {
			source = source.DeepCopy()
			source.SetAnnotations(map[string]string{DestroyOnlyAnnotation: object.Key(steps)})
		}
		objects = append(objects, source)
	}
	for _, k := range s.Kustomizations {
		if !k.DestroyOnly {
			objects = append(objects, Unstructured(k.Kustomization))
		}
	}
	return objects
}

// Unstructured converts an object of Kubernetes' or Flux's types, less its status.
func Unstructured(typed runtime.Object) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic("emit: an API type does not convert: " + err.Error())
	}
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}
}
