package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/bundle/bundle/internal/yamlfile"
)

// DefaultComponents are those of a FluxInstance that lists none.
var DefaultComponents = []string{"source-controller", "kustomize-controller", "helm-controller", "notification-controller"}

// Instance is a FluxInstance.
type Instance struct {
	// Artifact is the oci:// URL of the manifests. If it is empty, the operator
	// reads the same layout from /data in its own image.
	Artifact string
	// Sync is nil if the instance syncs nothing.
	Sync *Sync

	namespace string
	spec      instanceSpec
	// deleted has the targets of the patches that delete whole objects.
	deleted []types.Selector
}

// Sync is what an instance makes in order to sync the cluster: a source and a
// Kustomization, which have the same name.
type Sync struct {
	Kind, Name, Namespace, Path string
	// Source and Kustomization have the instance's patches applied, which is how
	// users add decryption and substitution. Either is nil if a patch deletes it.
	Source, Kustomization *unstructured.Unstructured
}

type instanceSpec struct {
	Distribution struct {
		Version  string `json:"version"`
		Registry string `json:"registry"`
		Variant  string `json:"variant"`
		Artifact string `json:"artifact"`
	} `json:"distribution"`
	Components []string `json:"components"`
	Cluster    struct {
		Multitenant bool `json:"multitenant"`
	} `json:"cluster"`
	Sharding struct {
		Shards []string `json:"shards"`
	} `json:"sharding"`
	Kustomize struct {
		Patches []kustomize.Patch `json:"patches"`
	} `json:"kustomize"`
	Sync *syncSpec `json:"sync"`
}

type syncSpec struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	URL        string `json:"url"`
	Ref        string `json:"ref"`
	Path       string `json:"path"`
	Interval   string `json:"interval"`
	PullSecret string `json:"pullSecret"`
	Provider   string `json:"provider"`
}

// ParseInstance reads a FluxInstance.
func ParseInstance(obj *unstructured.Unstructured) (*Instance, error) {
	instance := &Instance{namespace: obj.GetNamespace()}
	spec := &instance.spec
	if err := readSpec(obj, spec); err != nil {
		return nil, err
	}
	if spec.Distribution.Version == "" || spec.Distribution.Registry == "" {
		return nil, errors.New("spec.distribution needs a version and a registry, such as 2.x and ghcr.io/fluxcd")
	}
	instance.Artifact = spec.Distribution.Artifact
	if instance.Artifact != "" && !strings.HasPrefix(instance.Artifact, "oci://") {
		return nil, errors.New("spec.distribution.artifact must start with oci://")
	}
	for i, patch := range spec.Kustomize.Patches {
		if err := yamlfile.Check([]byte(patch.Patch)); err != nil {
			return nil, fmt.Errorf("spec.kustomize.patches[%d]: %w", i, err)
		}
	}
	instance.deleted = deletedBy(targeted(spec.Kustomize.Patches))
	if len(spec.Components) == 0 {
		spec.Components = DefaultComponents
	}
	if spec.Sync != nil {
		var err error
		instance.Sync, err = spec.buildSync(obj.GetNamespace())
		if err != nil {
			return nil, err
		}
	}
	return instance, nil
}

// buildSync makes the objects of spec.sync as the operator does, with the instance's patches.
func (s *instanceSpec) buildSync(namespace string) (*Sync, error) {
	sync := &Sync{Kind: s.Sync.Kind, Name: cmp.Or(s.Sync.Name, namespace), Namespace: namespace, Path: s.Sync.Path}
	sourceSpec, err := s.Sync.sourceSpec()
	if err != nil {
		return nil, err
	}
	spec := map[string]any{
		"interval": "10m0s", "path": sync.Path, "prune": true,
		"sourceRef": map[string]any{"kind": sync.Kind, "name": sync.Name},
	}
	if s.Cluster.Multitenant {
		spec["serviceAccountName"] = "kustomize-controller"
	}
	object := func(apiVersion, kind string, spec map[string]any) *unstructured.Unstructured {
		metadata := map[string]any{"name": sync.Name, "namespace": namespace}
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": spec}}
	}
	objects, err := build([]*unstructured.Unstructured{
		object("source.toolkit.fluxcd.io/v1", sync.Kind, sourceSpec),
		object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", spec),
	}, nil, types.Kustomization{Namespace: namespace, Patches: targeted(s.Kustomize.Patches)})
	if err != nil {
		return nil, err
	}
	for _, obj := range objects {
		if obj.GetKind() == "Kustomization" {
			sync.Kustomization = obj
			sync.Path, _, _ = unstructured.NestedString(obj.Object, "spec", "path")
		} else {
			sync.Source = obj
		}
	}
	return sync, nil
}

func (s *syncSpec) sourceSpec() (map[string]any, error) {
	if slices.Contains([]string{s.URL, s.Ref}, "") {
		return nil, errors.New("spec.sync needs a url and a ref")
	}
	spec := map[string]any{"interval": cmp.Or(s.Interval, "1m0s")}
	switch s.Kind {
	case "GitRepository":
		spec["url"], spec["ref"] = s.URL, map[string]any{"name": s.Ref}
	case "OCIRepository":
		spec["url"], spec["ref"] = s.URL, map[string]any{"tag": s.Ref}
	case "Bucket":
		spec["endpoint"], spec["bucketName"] = s.URL, s.Ref
	default:
		return nil, fmt.Errorf("spec.sync.kind is %q: use GitRepository, OCIRepository or Bucket", s.Kind)
	}
	if s.PullSecret != "" {
		spec["secretRef"] = map[string]any{"name": s.PullSecret}
	}
	if s.Provider != "" {
		spec["provider"] = s.Provider
	}
	return spec, nil
}
