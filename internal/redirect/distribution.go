package redirect

import (
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/operator"
	"github.com/bundle/bundle/pkg/release"
)

// The Flux Operator pulls a FluxInstance's artifact itself, and has no setting for a private
// CA or for plain HTTP. At such a site the instance takes the manifests in the operator's own
// image. Where those are of another Flux, the operator's Pod is given the CA instead.

const (
	caVolume     = "bundle-site-ca"
	caAnnotation = "bundle/site-ca"
	// caFile is in a folder from which a Go program reads every file.
	caFile = "/etc/ssl/certs/" + caVolume + ".pem"
)

// addDistribution makes a FluxInstance install Flux from the release, and sync nothing.
func addDistribution(patch *jsonPatch, spec string, r release.Redirect, site Site) {
	if r.DropSync {
		patch.removeIfPresent(spec + "/sync")
	}
	if r.Artifact == "" {
		return
	}
	if r.EmbeddedVersion != "" && !site.OperatorCanPull() {
		patch.removeIfPresent(spec + "/distribution/artifact")
		patch.removeIfPresent(spec + "/distribution/artifactPullSecret")
		patch.add(spec+"/distribution/version", r.EmbeddedVersion)
		return
	}
	url, pullSecret := site.Distribution(r.Artifact)
	patch.add(spec+"/distribution/artifact", url)
	patch.removeIfPresent(spec + "/distribution/artifactPullSecret")
	if pullSecret != "" {
		patch.add(spec+"/distribution/artifactPullSecret", pullSecret)
	}
}

// operatorPod describes the Pod of the operator's Deployment.
func operatorPod(deployment *object.Object) release.Pod {
	container, _ := operator.Container(deployment)
	return release.Pod{
		Container:      container,
		HasAnnotations: deployment.Field("spec", "template", "metadata", "annotations") != nil,
		HasVolumes:     deployment.Field("spec", "template", "spec", "volumes") != nil,
		HasMounts:      operator.ContainerField(deployment, "volumeMounts") != nil,
	}
}

// addCA mounts the site's CA in the operator's container. It comes from an annotation of
// the Pod, so no Secret has to be there first, and a new CA restarts the operator.
func addCA(patch *jsonPatch, spec string, pod release.Pod, ca []byte) {
	if len(ca) == 0 {
		return
	}
	annotations := spec + "/template/metadata/annotations"
	if !pod.HasAnnotations {
		patch.add(annotations, map[string]any{})
	}
	patch.add(annotations+"/"+strings.ReplaceAll(caAnnotation, "/", "~1"), string(ca))

	file := map[string]any{"path": "ca.pem", "fieldRef": map[string]any{"fieldPath": "metadata.annotations['" + caAnnotation + "']"}}
	volume := map[string]any{"name": caVolume, "downwardAPI": map[string]any{"items": []any{file}}}
	patch.appendItem(spec+"/template/spec/volumes", pod.HasVolumes, volume)

	mount := map[string]any{"name": caVolume, "mountPath": caFile, "subPath": "ca.pem", "readOnly": true}
	patch.appendItem(fmt.Sprintf("%s/template/spec/containers/%d/volumeMounts", spec, pod.Container), pod.HasMounts, mount)
}
