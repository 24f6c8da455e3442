package channel

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/pkg/release"
)

// checkNoChildIsSkipped refuses a new release with a Kustomization or HelmRelease that
// is marked for its parent to skip. With no cluster to ask, it assumes that the
// followers already have each of them, at the previous release.
func (p *promoter) checkNoChildIsSkipped(ctx context.Context, r *release.Release) error {
	isUpgrade := p.opts.Previous != nil && p.opts.Previous.releases[0] != p.Digest
	if !isUpgrade || len(r.Record().Redirects) == 0 {
		return nil
	}
	next, err := p.want.Render(ctx)
	if err != nil {
		return err
	}
	outdated := object.New(&unstructured.Unstructured{})
	return redirect.CheckUpgrade(next, func(object.ID) *object.Object { return outdated })
}
