package operators

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
)

// grant is a rule of a role that is bound to a ServiceAccount.
type grant struct {
	rbacv1.PolicyRule
	// namespace is that of a RoleBinding, and empty for a ClusterRoleBinding.
	namespace string
}

// stockRoles are the ClusterRoles that Kubernetes comes with, cut down to what matters here.
var stockRoles = map[string][]rbacv1.PolicyRule{
	"cluster-admin": {{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}}},
	"admin":         {{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"pods"}}},
	"edit":          {{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"pods"}}},
}

// decodeAll reads the objects of one RBAC kind. A malformed one is the API server's to refuse, and grants nothing.
func decodeAll[T any](c *cluster, kind string, use func(o *Object, typed *T)) {
	for _, o := range c.byKind[schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}] {
		typed := new(T)
		if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object.Object, typed) == nil {
			use(o, typed)
		}
	}
}

// grantsByAccount follows each binding from its role to its ServiceAccounts.
func (c *cluster) grantsByAccount() map[object.ID][]grant {
	roles := c.rulesByRole()
	grants := map[object.ID][]grant{}
	bind := func(o *Object, binding *rbacv1.RoleBinding) {
		role := object.ID{Kind: binding.RoleRef.Kind, Name: binding.RoleRef.Name}
		if role.Kind == "Role" {
			role.Namespace = o.Namespace
		}
		scope := ""
		if o.GetKind() == "RoleBinding" {
			scope = o.Namespace
		}
		for _, subject := range binding.Subjects {
			account := object.ID{Kind: subject.Kind, Namespace: cmp.Or(subject.Namespace, o.Namespace), Name: subject.Name}
			for _, rule := range roles[role] {
				grants[account] = append(grants[account], grant{rule, scope})
			}
		}
	}
	decodeAll(c, "RoleBinding", bind)
	decodeAll(c, "ClusterRoleBinding", bind) // it has the same fields
	return grants
}

// rulesByRole has the rules of each role, with those that a ClusterRole aggregates.
func (c *cluster) rulesByRole() map[object.ID][]rbacv1.PolicyRule {
	roles := map[object.ID][]rbacv1.PolicyRule{}
	for name, rules := range stockRoles {
		roles[object.ID{Kind: "ClusterRole", Name: name}] = rules
	}
	decodeAll(c, "Role", func(o *Object, role *rbacv1.Role) {
		roles[object.ID{Kind: "Role", Namespace: o.Namespace, Name: role.Name}] = role.Rules
	})
	var all []*rbacv1.ClusterRole
	decodeAll(c, "ClusterRole", func(_ *Object, role *rbacv1.ClusterRole) { all = append(all, role) })
	for _, role := range all {
		roles[object.ID{Kind: "ClusterRole", Name: role.Name}] = slices.Concat(role.Rules, aggregated(role, all))
	}
	return roles
}

func aggregated(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	if role.AggregationRule == nil {
		return nil
	}
	for _, written := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&written)
		for _, other := range all {
			if err == nil && selector.Matches(labels.Set(other.Labels)) {
				rules = append(rules, other.Rules...)
			}
		}
	}
	return rules
}

// covers reports whether a list in a rule has one of the values, or the wildcard.
func covers(list []string, values ...string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return entry == "*" || slices.Contains(values, entry) })
}

// may reports whether the controller may use a verb on one of some resources of a group.
func (c *controller) may(verb, group string, resources ...string) bool {
	return slices.ContainsFunc(c.grants, func(g grant) bool {
		return covers(g.Verbs, verb) && covers(g.APIGroups, group) && covers(g.Resources, resources...)
	})
}

func (c *controller) createsPods() bool {
	return c.may("create", "", "pods") ||
		c.may("create", "apps", "deployments", "statefulsets", "daemonsets", "replicasets") ||
		c.may("create", "batch", "jobs", "cronjobs")
}

// accessTo goes by the rules that name the group. With none for the kind, the result has no namespaces.
func (c *controller) accessTo(group, plural string) access {
	found := access{controller: c}
	status := plural + "/status"
	for _, g := range c.grants {
		if !slices.Contains(g.APIGroups, group) || !covers(g.Resources, plural, status, "*/status") {
			continue
		}
		updates := covers(g.Verbs, "update", "patch")
		found.namespaces = append(found.namespaces, g.namespace)
		found.updates = found.updates || updates
		found.ownsStatus = found.ownsStatus || updates && slices.Contains(g.Resources, status)
	}
	return found
}
