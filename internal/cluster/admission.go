package cluster

import (
	"regexp"
	"slices"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/internal/render"
)

// policyDenial matches the API server's message, which is all that names the policy.
var policyDenial = regexp.MustCompile(`\.` + regexp.QuoteMeta(object.SourceGroup) + ` "[^"]*" is forbidden: ` + redirect.PolicyKind + ` '([^']+)'`)

// OwnPolicyBehind returns the admission policy that has refused a source, if it is the
// repository's own: the release has it, or the installed release does.
//
// A release's policies let its sources pass, but only once Flux has applied them. Until
// then the cluster has the policy as Git or an earlier release had it.
func OwnPolicyBehind(refusal error, tree *kube.Tree, rendered *render.Result) (object.ID, bool) {
	found := policyDenial.FindStringSubmatch(refusal.Error())
	if found == nil {
		return object.ID{}, false
	}
	id := redirect.PolicyID(found[1])
	isPolicy := func(o *object.Object) bool { return o.GetKind() == id.Kind && o.GetName() == id.Name }
	for n := range rendered.All() {
		if slices.ContainsFunc(n.Objects, isPolicy) {
			return id, true
		}
	}
	for n := range tree.All() {
		if slices.Contains(kube.Inventory(n.Object), id) {
			return id, true
		}
	}
	return object.ID{}, false
}
