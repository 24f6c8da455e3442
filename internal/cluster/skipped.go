package cluster

import (
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
)

// CheckNoChildIsSkipped refuses a release that would not reach some live Kustomization
// or HelmRelease, because that is marked for its parent to skip. next is the
// release's render.
func CheckNoChildIsSkipped(tree *kube.Tree, next *render.Result) error {
	return redirect.CheckUpgrade(next, func(id object.ID) *object.Object {
		if live := tree.Find(id); live != nil {
			return live.Object
		}
		return nil
	})
}
