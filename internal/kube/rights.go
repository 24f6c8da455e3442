package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/bundle/bundle/internal/object"
)

// errMissingRights says that the user may not do all that a command has to.
var errMissingRights = errors.New("rights are missing")

// Right is the permission to use one RBAC verb on an object. An Object with no
// name stands for all of its kind, and one with no namespace for all namespaces.
type Right struct {
	Verb   string
	Object object.ID
}

// RightsTo lists the rights to use some verbs on one object.
func RightsTo(id object.ID, verbs ...string) []Right {
	rights := make([]Right, len(verbs))
	for i, verb := range verbs {
		rights[i] = Right{Verb: verb, Object: id}
	}
	return rights
}

// IsAdministrator reports whether the user may do everything. Only the first call makes a request.
func (c *Client) IsAdministrator(ctx context.Context) (bool, error) {
	if known := c.isAdmin.Load(); known != nil {
		return *known, nil
	}
	isAdmin, err := c.allows(ctx, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"})
	if err == nil {
		c.isAdmin.Store(&isAdmin)
	}
	return isAdmin, err
}

// CheckRights asks the API server whether the user has some rights, and writes
// nothing. It fails with errMissingRights and a list of all that are missing.
func (c *Client) CheckRights(ctx context.Context, rights []Right) error {
	isAdmin, err := c.IsAdministrator(ctx)
	if err != nil || isAdmin {
		return err
	}
	// Most roles name no objects, so ask about whole resources before single names.
	namesByResource := map[authorizationv1.ResourceAttributes][]string{}
	for _, right := range rights {
		resource, err := c.resourceOf(right)
		if err != nil {
			return err
		}
		namesByResource[resource] = append(namesByResource[resource], right.Object.Name)
	}
	resources := slices.Collect(maps.Keys(namesByResource))
	missing := make([]bool, len(resources))
	err = Each(resources, func(i int, resource authorizationv1.ResourceAttributes) error {
		allowed, err := c.allowsAll(ctx, resource, namesByResource[resource])
		missing[i] = !allowed
		return err
	})
	if err != nil || !slices.Contains(missing, true) {
		return err
	}
	verbsByTarget := map[string][]string{}
	for i, resource := range resources {
		if missing[i] {
			target := describeResource(resource)
			verbsByTarget[target] = append(verbsByTarget[target], resource.Verb)
		}
	}
	var lines strings.Builder
	for _, target := range slices.Sorted(maps.Keys(verbsByTarget)) {
		slices.Sort(verbsByTarget[target])
		fmt.Fprintf(&lines, "  %s %s\n", strings.Join(verbsByTarget[target], ", "), target)
	}
	return fmt.Errorf("%w, so nothing was changed. %s is forbidden to:\n%sHave these granted, or pick another user with --context or --kubeconfig",
		errMissingRights, c.User(ctx), &lines)
}

// resourceOf translates a right into RBAC's terms, without the object's name.
func (c *Client) resourceOf(right Right) (authorizationv1.ResourceAttributes, error) {
	id := right.Object
	// A kind whose CRD is still to be installed gets the usual plural.
	resource, _ := meta.UnsafeGuessKindToResource(id.GroupKind().WithVersion(""))
	mapping, err := c.RESTMapper().RESTMapping(id.GroupKind())
	if err == nil {
		resource = mapping.Resource
	} else if !absent(err) {
		return authorizationv1.ResourceAttributes{}, fmt.Errorf("check the right to %s %s: %w", right.Verb, id, err)
	}
	return authorizationv1.ResourceAttributes{Verb: right.Verb, Group: id.Group, Resource: resource.Resource, Namespace: id.Namespace}, nil
}

// allowsAll reports whether the user has a right on a whole resource, or else on each of the named objects.
func (c *Client) allowsAll(ctx context.Context, resource authorizationv1.ResourceAttributes, names []string) (bool, error) {
	allowed, err := c.allows(ctx, resource)
	if allowed || err != nil {
		return allowed, err
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		named := resource
		named.Name = name
		if named.Group == "" && named.Resource == "namespaces" {
			named.Namespace = name // to RBAC, a Namespace lies within itself
		}
		allowed, err := c.allows(ctx, named)
		if !allowed || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *Client) allows(ctx context.Context, attributes authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &attributes}}
	if err := c.Create(ctx, &review); err != nil {
		return false, fmt.Errorf("ask the cluster at %s what you may do: %w", c.Config.Host, err)
	}
	return review.Status.Allowed, nil
}

// describeResource names a resource as `kubectl auth can-i` takes it.
func describeResource(resource authorizationv1.ResourceAttributes) string {
	name := strings.TrimSuffix(resource.Resource+"."+resource.Group, ".")
	if resource.Namespace == "" {
		return name + " in the whole cluster"
	}
	return name + " in the namespace " + resource.Namespace
}
