package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// planPatchedSecrets adds what apply itself does to Secrets for site patches. The
// comparison so far covers what Flux applies, which lacks the patched keys.
func (p *planner) planPatchedSecrets(ctx context.Context, c *cluster.Cluster) error {
	if !p.hasFlux {
		return nil
	}
	state, err := c.ReadState(ctx, p.plan.Name)
	if err != nil {
		return err
	}
	written := map[object.ID]map[string][]byte{}
	for _, id := range state.PatchedSecrets {
		written[id] = map[string][]byte{}
	}
	for _, secret := range p.want.PatchedSecrets {
		written[secret.ID] = maps.Clone(secret.Values)
	}
	for id, values := range written {
		o := p.wantedBy[id]
		live, err := p.existing(ctx, id)
		if err != nil {
			return err
		}
		if o == nil || live == nil { // it is created or deleted as a whole
			continue
		}
		_, deleted := cluster.DroppedKeys(live, p.want, p.result)
		for _, key := range deleted {
			values[key] = nil
		}
		o.row.addSecretKeys(o.ID, live, values)
	}
	return nil
}

// addSecretKeys works new values into the row's update of a Secret, and leaves the
// row with such an update only if something changes. A nil value deletes its key.
func (r *row) addSecretKeys(by object.ID, live *object.Object, values map[string][]byte) {
	id := object.IDOf(live.Unstructured)
	update := step{ref: id, action: Update, by: by, pair: diff.Pair{Old: live.Unstructured, New: live.Unstructured}}
	i := slices.IndexFunc(r.steps, func(s step) bool { return s.ref == id && s.action == Update })
	if i >= 0 {
		update = r.steps[i]
		r.steps = slices.Delete(r.steps, i, i+1)
	}
	current := map[string][]byte{}
	for key := range values {
		current[key] = cluster.SecretValue(live, key)
	}
	update.pair.Old = emit.WithSecretData(update.pair.Old, current)
	update.pair.New = emit.WithSecretData(update.pair.New, values)
	if update.pair.Differs() {
		r.steps = append(r.steps, update)
	}
}
