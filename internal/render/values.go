package render

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	"helm.sh/helm/v4/pkg/chart/common"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// values merges a HelmRelease's values with Flux's own code. It leaves out each entry of
// valuesFrom that only the site can read, and describes those in unavailable.
func (p *pass) values(ctx context.Context, n *Node, release *helmv2.HelmRelease) (values common.Values, unavailable []string, err error) {
	available := valuesReader{data: map[object.ID]map[string]string{}}
	var refs []helmv2.ValuesReference
	for _, ref := range release.Spec.ValuesFrom {
		id := object.NewID(ref.Kind, release.Namespace, ref.Name)
		found, err := p.settings(ctx, id)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("valuesFrom: %w", err)
		case found == nil && ref.Optional && p.in.againstCluster():
			// The cluster lacks it too, so Flux passes over it.
		case found == nil:
			if !ref.Optional {
				n.Lacks = append(n.Lacks, id)
			}
			unavailable = append(unavailable, id.String()+", which is not in the blueprint")
		case slices.Contains(found.encrypted, ref.GetValuesKey()):
			n.Encrypted = append(n.Encrypted, id)
			unavailable = append(unavailable, id.String()+", which is encrypted")
		default:
			if err := checkValues(ref, found); err != nil {
				return nil, nil, fmt.Errorf("valuesFrom: the key %s of %s: %w", ref.GetValuesKey(), id, err)
			}
			available.data[id] = found.values
			refs = append(refs, ref)
		}
	}

	values, err = chartutil.ChartValuesFromReferences(ctx, logr.Discard(), available, release.Namespace, release.GetValues(), refs...)
	if bad, ok := errors.AsType[*chartutil.ErrValuesReference](err); ok {
		if bad.Kind == object.Secret {
			bad.Err = nil // the parser's words may quote a part of the value
		}
		return nil, nil, fmt.Errorf("valuesFrom: %w: correct the entry's valuesKey or targetPath, or the data", bad)
	}
	return values, slices.Compact(unavailable), err
}

// checkValues keeps the YAML that an entry of valuesFrom names within the limits. With a
// targetPath, the value is not parsed as YAML.
func checkValues(ref helmv2.ValuesReference, from *settings) error {
	if ref.TargetPath != "" {
		return nil
	}
	return yamlfile.Check([]byte(from.values[ref.GetValuesKey()]))
}

// valuesReader stands in for the cluster in Flux's merge, which only calls Get.
type valuesReader struct {
	client.Client
	data map[object.ID]map[string]string
}

func (r valuesReader) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch into := into.(type) {
	case *corev1.ConfigMap:
		into.Data = r.data[object.NewID(object.ConfigMap, key.Namespace, key.Name)]
	case *corev1.Secret:
		into.Data = map[string][]byte{}
		for name, value := range r.data[object.NewID(object.Secret, key.Namespace, key.Name)] {
			into.Data[name] = []byte(value)
		}
	default:
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return nil
}
