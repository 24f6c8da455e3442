package operator

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// dataFolder is where the operator's image has the manifests, laid out as in the artifact.
const dataFolder = "/data/"

// ErrNoManifests says that an image has no manifests where the operator's has them.
var ErrNoManifests = errors.New("it has no manifests of Flux in " + dataFolder + "flux")

// Image gives the files of the operator's image. Each method takes a regular expression for whole paths.
type Image interface {
	Paths(pattern string) ([]string, error)
	// Files gives the beginning of each file.
	Files(pattern string) (map[string]string, error)
	// FileImages gives the images that each file names, in full.
	FileImages(pattern string) (map[string][]string, error)
}

// IsImage reports whether a repository is named as the operator's is.
func IsImage(repository string) bool { return path.Base(repository) == "flux-operator" }

// EmbeddedImages is [Instance.Images] for the manifests in the operator's own image,
// which the operator uses for an instance that names no artifact.
func (i *Instance) EmbeddedImages(image Image) ([]string, error) {
	files, err := image.Paths(dataFolder + `flux/[^/]+/source-controller\.yaml`)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, ErrNoManifests
	}
	var folders []string
	for _, file := range files {
		folders = append(folders, path.Base(path.Dir(file)))
	}
	version, err := i.newestAllowed(folders, "the operator's image")
	if err != nil {
		return nil, err
	}

	var deployments []*unstructured.Unstructured
	for _, component := range i.spec.Components {
		file := dataFolder + componentFile(version, component)
		named, err := image.FileImages(regexp.QuoteMeta(file))
		if err != nil {
			return nil, err
		}
		own := slices.IndexFunc(named[file], func(name string) bool { return strings.Contains(name, "/fluxcd/"+component+":") })
		if own < 0 {
			return nil, fmt.Errorf("the operator's image has no %s for Flux %s: take it out of spec.components, or change the version", component, version)
		}
		ref, _ := oci.ParseImage(named[file][own])
		deployments = append(deployments, outline(component, version, ref.Tag))
	}
	file := dataFolder + i.digestsFile(version)
	digests, err := image.Files(regexp.QuoteMeta(file))
	if err != nil {
		return nil, err
	}
	return i.imagesOf(deployments, []byte(digests[file]))
}

// Container returns the index of the operator's container, if an object is the operator's Deployment.
func Container(o *object.Object) (index int, isOperator bool) {
	if o.Object["kind"] != "Deployment" {
		return 0, false
	}
	const name = "flux-operator"
	containers, _ := o.Field("spec", "template", "spec", "containers").([]any)
	isNamed := strings.HasSuffix(o.GetName(), name) || o.GetLabels()["app.kubernetes.io/name"] == name
	manager := slices.IndexFunc(containers, func(container any) bool {
		fields, _ := container.(map[string]any)
		return fields["name"] == "manager"
	})
	return max(manager, 0), isNamed && len(containers) > 0
}

// ContainerField returns a field of the operator's container, or nil for any other object.
func ContainerField(o *object.Object, field string) any {
	index, isOperator := Container(o)
	if !isOperator {
		return nil
	}
	fields, _ := o.Field("spec", "template", "spec", "containers").([]any)[index].(map[string]any)
	return fields[field]
}
