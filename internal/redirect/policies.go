package redirect

import (
	"encoding/json"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// A repository may have an admission policy that lets sources name only the company's
// registries. The sources of the next release name the site's, so the policy would refuse
// them, and with them any release that mends the policy. So it is given one more match
// condition, which passes over the blueprint's own sources.

// PolicyKind is the kind of admission policy that a redirect can change.
const PolicyKind = "ValidatingAdmissionPolicy"

// isSourcePolicy reports whether an object is an admission policy that may judge a release's sources.
func isSourcePolicy(o *object.Object) bool {
	if o.Object["kind"] != PolicyKind || o.GroupVersionKind().Group != admissionv1.GroupName || o.Static || o.Hook {
		return false
	}
	var rules []admissionv1.Rule
	_ = json.Unmarshal([]byte(object.Key(o.Field("spec", "matchConstraints", "resourceRules"))), &rules) // the API server refuses any other shape
	return slices.ContainsFunc(rules, func(rule admissionv1.Rule) bool {
		return hasAny(rule.APIGroups, "*", object.SourceGroup) && hasAny(rule.Resources, "*", "*/*", "ocirepositories", "ocirepositories/*")
	})
}

func hasAny(list []string, wanted ...string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return slices.Contains(wanted, item) })
}

// policyNode wraps a policy that parent applies. A render makes no node for one.
func policyNode(parent *render.Node, policy *object.Object) *render.Node {
	return &render.Node{ID: PolicyID(policy.GetName()), Object: policy, Parent: parent}
}

// PolicyID identifies a ValidatingAdmissionPolicy.
func PolicyID(name string) object.ID {
	return object.ID{Group: admissionv1.GroupName, Kind: PolicyKind, Name: name}
}

// comparePolicies demands that a policy has gained one match condition, and that nothing else about it has changed.
func (p *proof) comparePolicies(before *render.Node, after *object.Object) {
	want, got := before.Object.DeepCopy().Object, after.DeepCopy().Object
	if len(listIn(got, "matchConditions")) != len(listIn(want, "matchConditions"))+1 {
		p.fail(before.Where(), "it would judge the release's own sources")
		return
	}
	ignoreAppended(want, got, "matchConditions")
	p.compareContent(before, want, got)
}
