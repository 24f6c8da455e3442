package plan

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// worthAList is the number of objects from which one list costs less than a request for each.
const worthAList = 8

// readInBulk lists the objects that the picked Kustomizations have applied, where many share
// a kind and a namespace. It only saves requests: what it misses is read by itself later.
func (p *planner) readInBulk(ctx context.Context) {
	// A key is an ID with no name. Its value has the Kustomization of each such object.
	appliers := map[object.ID][]string{}
	for _, o := range p.owners {
		if !o.row.picked || !o.runs || o.live == nil || o.ID.Kind != object.Kustomization {
			continue
		}
		for _, id := range o.ids {
			id.Name = ""
			appliers[id] = append(appliers[id], o.ID.Name)
		}
	}
	maps.DeleteFunc(appliers, func(_ object.ID, names []string) bool { return len(names) < worthAList })
	_ = kube.Each(slices.Collect(maps.Keys(appliers)), func(_ int, kind object.ID) error {
		owned, err := labels.NewRequirement(object.KustomizeGroup+"/name", selection.In, slices.Compact(appliers[kind]))
		if err != nil {
			return err
		}
		found, err := p.kube.Find(ctx, kind, client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*owned)})
		for _, live := range found {
			_, _ = p.objects.Get(object.IDOf(live.Unstructured), func() (*object.Object, error) { return live, nil })
		}
		return err
	})
}
