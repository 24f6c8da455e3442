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
	entries, _ := fs.ReadDir(manifests, "flux") // a missing folder holds no versions
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, entry.Name())
		}
	}
	return i.newestAllowed(folders, "the artifact")
}

// newestAllowed picks among the folders in flux/. holder says what has them, for messages.
func (i *Instance) newestAllowed(folders []string, holder string) (string, error) {
	wanted := i.spec.Distribution.Version
	allowed, err := semver.NewConstraint(wanted)
	if err != nil {
		return "", fmt.Errorf("spec.distribution.version %q is no version or range, such as 2.x: %w", wanted, err)
	}
	var versions []*semver.Version
	for _, folder := range folders {
		if version, err := semver.NewVersion(folder); err == nil {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "", fmt.Errorf("%s has no flux/<version> folder: point spec.distribution.artifact at the operator's manifests", cmp.Or(i.Artifact, holder))
	}
	slices.SortFunc(versions, (*semver.Version).Compare)
	for _, version := range slices.Backward(versions) {
		if allowed.Check(version) {
			return version.Original(), nil
		}
	}
	return "", fmt.Errorf("no Flux in %s matches %q (it has %s to %s): change spec.distribution.version, or use a newer artifact",
		holder, wanted, versions[0].Original(), versions[len(versions)-1].Original())
}

func componentFile(version, component string) string {
	return path.Join("flux", version, component+".yaml")
}

// digestsFile lists the tag and digest of each image of the instance's variant.
func (i *Instance) digestsFile(version string) string {
	variant := cmp.Or(i.spec.Distribution.Variant, variants[i.registry()])
	return path.Join("flux-images", version, variant+".yaml")
}

func (i *Instance) registry() string { return strings.TrimSuffix(i.spec.Distribution.Registry, "/") }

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
	digests, _ := yamlfile.ReadFileFS(manifests, i.digestsFile(version)) // the operator does without it too
	return i.imagesOf(deployments, digests)
}

// imagesOf lists the images of the components' Deployments once the operator has patched and renamed them.
func (i *Instance) imagesOf(deployments []*unstructured.Unstructured, digests []byte) ([]string, error) {
	deployments, err := build(deployments, i.spec.Sharding.Shards, types.Kustomization{
		Patches: onlyImageChanges(targeted(i.spec.Kustomize.Patches)),
		Images:  i.renames(digests),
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
		file := componentFile(version, component)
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
// if the text of the [Instance.digestsFile] lists every one; else they keep the manifests' tags.
func (i *Instance) renames(digests []byte) []types.Image {
	var listed types.Kustomization
	if yamlfile.Unmarshal(digests, &listed) != nil {
		listed.Images = nil
	}
	var plain, pinned []types.Image
	for _, component := range i.spec.Components {
		rename := types.Image{Name: "fluxcd/" + component, NewName: i.registry() + "/" + component}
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
