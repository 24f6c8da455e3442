package nodes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Workloads has an entry for each namespace in which a release has objects. The
// entry lists the labels of the Pods of each workload there, as "key=value,key=value".
type Workloads map[string][]string

// FindWorkloads renders a release for one of its clusters, or for all if the name
// is empty. What can't be rendered without the site's own values is left out.
func FindWorkloads(ctx context.Context, r *release.Release, cluster string) (Workloads, OLM, error) {
	clusters, err := pickClusters(r.Record(), cluster)
	if err != nil {
		return nil, OLM{}, err
	}
	contents := emit.ReleaseOf(r.Claims())
	site := emit.Site{Registry: oci.Prefix{Registry: "site.invalid"}} // the render only needs some name
	renderer := render.New(emit.NewFetcher(contents, site.Registry))
	workloads, ofOLM := Workloads{}, OLM{}
	for _, c := range clusters {
		result, err := renderer.Render(ctx, emit.NewSet(contents, c, site, nil).Input())
		if err != nil {
			return nil, OLM{}, err
		}
		for n := range result.All() {
			for _, o := range n.Objects {
				workloads.add(o, n.DefaultNamespace())
				ofOLM.add(o, n)
			}
		}
	}
	for namespace, selectors := range workloads {
		slices.Sort(selectors)
		workloads[namespace] = slices.Compact(selectors)
	}
	return workloads, ofOLM, nil
}

// pickClusters returns all of a record's clusters if the name is empty.
func pickClusters(record release.Record, name string) ([]release.Cluster, error) {
	if name == "" {
		return record.Clusters, nil
	}
	cluster, err := emit.ClusterOf(record, name)
	return []release.Cluster{cluster}, err
}

func (w Workloads) add(o *object.Object, defaultNamespace string) {
	namespace := cmp.Or(o.GetNamespace(), defaultNamespace)
	if o.GetKind() == "Namespace" {
		namespace = o.GetName()
	}
	// Flux's own objects say nothing of where Pods run, and every blueprint has some in flux-system.
	isFluxObject := strings.HasSuffix(o.GroupVersionKind().Group, ".toolkit.fluxcd.io")
	if namespace == "" || isFluxObject {
		return
	}
	selectors := w[namespace]
	if podLabels := podLabelsOf(o); len(podLabels) > 0 {
		selectors = append(selectors, podLabels.String())
	}
	w[namespace] = selectors
}

// podLabelsOf returns labels that all of an object's Pods have, or nil if it is no workload.
func podLabelsOf(o *object.Object) labels.Set {
	var path []string
	group, kind := o.GroupVersionKind().Group, o.GetKind()
	switch {
	case group == "apps":
		path = []string{"spec", "selector", "matchLabels"}
	case group == "batch" && kind == "Job" && o.GetName() != "":
		return labels.Set{"job-name": o.GetName()} // the API server adds it to the template
	case group == "batch" && kind == "CronJob":
		path = []string{"spec", "jobTemplate", "spec", "template", "metadata", "labels"}
	case group == "" && kind == "Pod":
		path = []string{"metadata", "labels"}
	default:
		return nil
	}
	found, _, _ := unstructured.NestedStringMap(o.Object, path...)
	return found
}
