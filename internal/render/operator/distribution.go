package operator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// variants gives the variant that the operator assumes for each well-known registry.
var variants = map[string]string{
	"fluxcd":                                        "upstream-alpine",
	"ghcr.io/fluxcd":                                "upstream-alpine",
	"ghcr.io/controlplaneio-fluxcd/alpine":          "enterprise-alpine",
	"ghcr.io/controlplaneio-fluxcd/distroless":      "enterprise-distroless",
	"ghcr.io/controlplaneio-fluxcd/distroless-fips": "enterprise-distroless-fips",

	"709825985650.dkr.ecr.us-east-1.amazonaws.com/controlplane/fluxcd": "enterprise-distroless",
}

// Version is the newest Flux in the extracted artifact that the instance allows.
// An operator that is older than the artifact may choose an older Flux, since it skips
// the minor versions that its own image lacks. The artifact can't tell us which those are.
func (i *Instance) Version(manifests fs.FS) (string, error) {
	wanted := i.spec.Distribution.Version
	allowed, err := semver.NewConstraint(wanted)
	if err != nil {
		return "", fmt.Errorf("spec.distribution.version %q is no version or range, such as 2.x: %w", wanted, err)
	}
	folders, _ := fs.ReadDir(manifests, "flux") // a missing folder holds no versions
	var versions []*semver.Version
	for _, folder := range folders {
		if version, err := semver.NewVersion(folder.Name()); err == nil && folder.IsDir() {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "", fmt.Errorf("%s has no flux/<version> folder: point spec.distribution.artifact at the operator's manifests", cmp.Or(i.Artifact, "the artifact"))
	}
	slices.SortFunc(versions, (*semver.Version).Compare)
	for _, version := range slices.Backward(versions) {
		if allowed.Check(version) {
			return version.Original(), nil
		}
	}
	return "", fmt.Errorf("no Flux in the artifact matches %q (it has %s to %s): change spec.distribution.version, or use a newer artifact",
		wanted, versions[0].Original(), versions[len(versions)-1].Original())
}

// CRDs are the definitions that the instance's components install, unpatched.
func (i *Instance) CRDs(manifests fs.FS) ([]*unstructured.Unstructured, error) {
	version, err := i.Version(manifests)
	if err != nil {
		return nil, err
	}
	return i.objects(manifests, version, "CustomResourceDefinition")
}

// Images lists, sorted, the images that the operator would deploy from the extracted artifact.
func (i *Instance) Images(manifests fs.FS) ([]string, error) {
	version, err := i.Version(manifests)
	if err != nil {
		return nil, err
	}
	deployments, err := i.objects(manifests, version, "Deployment")
	if err != nil {
		return nil, err
	}
	deployments, err = build(deployments, i.spec.Sharding.Shards, types.Kustomization{
		Patches: onlyImageChanges(targeted(i.spec.Kustomize.Patches)),
		Images:  i.renames(manifests, version),
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, deployment := range deployments {
		for _, mention := range images.Find(deployment) {
			if !mention.Guess {
				names = append(names, mention.Text)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// objects reads the objects of one kind from the manifests of the instance's components.
func (i *Instance) objects(manifests fs.FS, version, kind string) ([]*unstructured.Unstructured, error) {
	var found []*unstructured.Unstructured
	for _, component := range i.spec.Components {
		file := path.Join("flux", version, component+".yaml")
		data, err := yamlfile.ReadFileFS(manifests, file)
		if errors.Is(err, yamlfile.ErrLimit) {
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("the artifact has no %s for Flux %s: take it out of spec.components, or change the version", component, version)
		}
		objects, err := object.Parse(bytes.NewReader(data))
		if err != nil {
			return nil, fmt.Errorf("read %s in the artifact: %w", file, err)
		}
		found = append(found, slices.DeleteFunc(objects, func(obj *unstructured.Unstructured) bool { return obj.GetKind() != kind })...)
	}
	return found, nil
}

// renames moves the components to the instance's registry. They get digests only
// if the artifact lists every one for the variant; else they keep the manifests' tags.
func (i *Instance) renames(manifests fs.FS, version string) []types.Image {
	registry := strings.TrimSuffix(i.spec.Distribution.Registry, "/")
	variant := cmp.Or(i.spec.Distribution.Variant, variants[registry])
	var listed types.Kustomization
	data, err := yamlfile.ReadFileFS(manifests, path.Join("flux-images", version, variant+".yaml"))
	if err != nil || yamlfile.Unmarshal(data, &listed) != nil {
		listed.Images = nil
	}
	var plain, pinned []types.Image
	for _, component := range i.spec.Components {
		rename := types.Image{Name: "fluxcd/" + component, NewName: registry + "/" + component}
		plain = append(plain, rename)
		for _, image := range listed.Images {
			if path.Base(image.Name) == component {
				rename.NewTag, rename.Digest = image.NewTag, image.Digest
				pinned = append(pinned, rename)
			}
		}
	}
	if len(pinned) == len(plain) {
		return pinned
	}
	return plain
}
