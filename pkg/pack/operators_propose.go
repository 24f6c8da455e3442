package pack

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/operators"
	"github.com/bundle/bundle/pkg/oci"
)

// Started is an image that a cluster runs for a custom resource.
type Started struct {
	Image oci.Reference
	// Owners are the custom resources above its pod, the topmost first.
	Owners []object.ID
}

// ProposeRules writes a rule for each kind of which a cluster runs an image that the release
// would lack, or whose images are unknown. running is all that the cluster's operators have started.
// It also gives the images that those rules cover.
func (l *ImageList) ProposeRules(running []Started, lacks func(oci.Reference) bool) (rules []operators.Rule, covered []oci.Reference) {
	byID := map[object.ID]customResource{}
	for _, resource := range l.resources {
		kind := kindOf(resource)
		byID[object.ID{Group: kind.Group, Kind: kind.Kind, Namespace: resource.Resource.Namespace, Name: resource.Resource.GetName()}] = resource
	}
	type proposal struct {
		operators.Rule
		images   []oci.Reference
		isNeeded bool
	}
	proposals := map[schema.GroupKind]*proposal{}
	for _, started := range running {
		resource, inRepository := ownerIn(byID, started.Owners)
		if !inRepository {
			continue
		}
		kind := kindOf(resource)
		found := cmp.Or(proposals[kind], &proposal{Rule: operators.Rule{Kind: kind}})
		proposals[kind] = found
		found.Expressions = append(found.Expressions, operators.Generalize(started.Image, resource.Result))
		found.images = append(found.images, started.Image)
		found.isNeeded = found.isNeeded || lacks(started.Image) || resource.Unanswered()
	}
	for _, kind := range slices.SortedFunc(maps.Keys(proposals), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) }) {
		if found := proposals[kind]; found.isNeeded {
			var names []string
			for _, image := range found.images {
				names = append(names, "runs "+image.String())
			}
			found.Comment = strings.Join(sortedSet(names), "\n")
			rules = append(rules, found.Rule)
			covered = append(covered, found.images...)
		}
	}
	return rules, covered
}

// ownerIn finds the topmost owner that the repository has. A cluster-wide one is listed with its pod's namespace.
func ownerIn(resources map[object.ID]customResource, owners []object.ID) (customResource, bool) {
	for _, owner := range owners {
		for _, namespace := range []string{owner.Namespace, ""} {
			owner.Namespace = namespace
			if resource, found := resources[owner]; found {
				return resource, true
			}
		}
	}
	return customResource{}, false
}
