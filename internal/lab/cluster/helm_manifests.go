package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/kustomize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	helmchartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// postRenderer runs a HelmRelease's postRenderers in order, then adds its
// common metadata and the labels that name it as the origin.
type postRenderer struct{ hr *helmv2.HelmRelease }

func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	manifests := rendered.Bytes()
	for _, renderer := range p.hr.Spec.PostRenderers {
		if k := renderer.Kustomize; k != nil {
			var err error
			if manifests, err = build(manifests, map[string]any{"patches": k.Patches, "images": k.Images}); err != nil {
				return nil, err
			}
		}
	}
	objects, err := ssautils.ReadObjects(bytes.NewReader(manifests))
	if err != nil {
		return nil, err
	}
	if common := p.hr.Spec.CommonMetadata; common != nil {
		ssautils.SetCommonMetadata(objects, common.Labels, common.Annotations)
	}
	ssautils.SetCommonMetadata(objects, originLabels(p.hr), nil)
	text, err := ssautils.ObjectsToYAML(objects)
	return bytes.NewBufferString(text), err
}

func originLabels(hr *helmv2.HelmRelease) map[string]string {
	return map[string]string{helmv2.GroupVersion.Group + "/name": hr.Name, helmv2.GroupVersion.Group + "/namespace": hr.Namespace}
}

func build(manifests []byte, kustomization map[string]any) ([]byte, error) {
	kustomization["resources"] = []string{"manifests.yaml"}
	encoded, err := json.Marshal(kustomization)
	files := filesys.MakeFsInMemory()
	if err := errors.Join(err, files.WriteFile("kustomization.yaml", encoded), files.WriteFile("manifests.yaml", manifests)); err != nil {
		return nil, err
	}
	built, err := kustomize.Build(files, ".")
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}

// applyCRDs installs the CRDs under crds/ in the chart and its enabled subcharts.
// Flux does this itself, since Helm never updates them. With server-side apply,
// even the policy Create updates those that exist.
func (h *helmController) applyCRDs(ctx context.Context, hr *helmv2.HelmRelease, source chartSource, values map[string]any, policy helmv2.CRDsPolicy, serverSide bool) error {
	if policy == helmv2.Skip {
		return nil
	}
	// Dropping the disabled subcharts edits a chart, so this takes its own copy.
	enabled, _, err := loadChart(ctx, source)
	if err != nil {
		return err
	}
	if err := helmchartutil.ProcessDependencies(enabled, values); err != nil {
		return err
	}
	account, err := client.New(h.configFor(hr), client.Options{Mapper: h.Client.RESTMapper(), FieldOwner: helmManager})
	if err != nil {
		return err
	}
	var crds []string
	for _, file := range enabled.CRDObjects() {
		objects, err := ssautils.ReadObjects(bytes.NewReader(file.File.Data))
		if err != nil {
			return err
		}
		ssautils.SetCommonMetadata(objects, originLabels(hr), nil)
		for _, object := range objects {
			if object.GetKind() != crdKind {
				continue
			}
			if policy == helmv2.CreateReplace || serverSide {
				err = account.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.ForceOwnership)
			} else {
				err = client.IgnoreAlreadyExists(account.Create(ctx, object))
			}
			if err != nil {
				return err
			}
			crds = append(crds, object.GetName())
		}
	}
	return h.awaitCRDs(ctx, crds)
}
