package operators

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/oci"
)

// inquiry is the work on one custom resource.
type inquiry struct {
	Result
	cluster  *cluster
	registry *registry
	kind     schema.GroupKind
	// owner is nil if the cluster has no controller for the resource.
	owner *controller
	// schema is nil if the cluster has no CRD for the resource.
	schema *field
	// missing is an expression for the image that could not be found, if something is known of it.
	missing string
	// content is the resource as its operator sees it. See [inquiry.resource].
	content map[string]any
}

// answer tries each kind of evidence in turn.
func (c *cluster) answer(resource *Object, owner *controller, source *registry) *Result {
	gvk := resource.GroupVersionKind()
	q := &inquiry{
		Result:  Result{Resource: resource, Inputs: []*Object{resource}},
		cluster: c, registry: source, kind: gvk.GroupKind(), schema: c.schemaOf(gvk),
	}
	if crd := c.crds[q.kind]; crd != nil {
		q.Inputs = append(q.Inputs, crd) // for its defaults
	}
	q.setOwner(owner)
	source.failure = nil

	switch {
	case q.answerByBlueprint():
	case q.owner == nil && q.schema == nil: // the platform provides the operator, and we know nothing of it
	case q.answerByBuiltIn():
	case q.StartsPods: // a built-in rule fits, and can't tell
		q.answerByInclude()
	case q.startsPods():
		q.StartsPods = true
		q.search()
	}
	if source.failure != nil {
		q.Err = source.failure
	}
	if !q.Unanswered() {
		return &q.Result
	}
	if q.owner != nil && len(q.owner.grants) == 0 {
		q.Controller = nil // only its image's name made it the operator, which is too little to fail on
	}
	// A rule ends the search, so it must also give what has been found.
	for _, name := range q.workedOut() {
		if image, err := oci.ParseImage(name); err == nil && image != q.OperatorImage {
			q.Suggestions = append(q.Suggestions, Generalize(image, &q.Result))
		}
	}
	q.Suggestions = append(q.Suggestions, cmp.Or(q.missing, q.suggest("")))
	return &q.Result
}

func (q *inquiry) setOwner(owner *controller) {
	q.owner = owner
	if owner != nil {
		q.Controller, q.OperatorImage = owner.Object, owner.image()
		q.Inputs = slices.Concat(q.Inputs, []*Object{owner.Object}, owner.settings().configMaps)
	}
}

// resource is the resource with its schema's defaults, and without empty values.
func (q *inquiry) resource() map[string]any {
	if q.content == nil {
		q.content = normalize(q.Resource, q.schema)
	}
	return q.content
}

// answerByBlueprint reports whether a rule of the blueprint fits. A fault in one is the user's to mend.
func (q *inquiry) answerByBlueprint() bool {
	for _, r := range q.cluster.rules {
		if r.kind != q.kind {
			continue
		}
		fits, err := q.apply(r, q.owner)
		if err != nil {
			q.StartsPods = true
			q.Err = err
			return true
		}
		if fits {
			q.AnsweredBy = BlueprintRule
		}
	}
	return q.AnsweredBy != ""
}

// answerByBuiltIn reports whether the built-in rules settle the matter. If one fits and
// can't tell the images, it reports false and leaves StartsPods set.
func (q *inquiry) answerByBuiltIn() bool {
	anyFits := false
	for _, r := range builtInFor(q.kind) {
		// Several operators run a Gateway, so each rule has its own controller.
		owner := q.cluster.controllerOf(q.Resource, r.operator)
		fits, err := q.apply(r, owner)
		if err != nil && len(r.images) > 0 {
			q.StartsPods = true
			q.tried("%v", err)
		}
		if fits && err == nil && owner != nil {
			q.setOwner(owner)
		}
		anyFits = anyFits || fits
	}
	q.dropAbsent()
	if !anyFits || len(q.Tried) > 0 {
		return false
	}
	q.AnsweredBy = BuiltInRule
	return true
}

// apply adds the images of a rule, and reports whether its condition holds.
func (q *inquiry) apply(r *rule, owner *controller) (fits bool, err error) {
	fits, err = r.fits(q, owner)
	if !fits || len(r.images) == 0 {
		return fits, err
	}
	q.StartsPods = true
	var faults []error
	for _, e := range r.images {
		names, err := e.names(q, owner)
		faults = append(faults, err)
		for _, name := range names {
			q.add(Image{Name: name, Why: e.where})
		}
	}
	return true, errors.Join(faults...)
}

// dropAbsent takes back what a built-in rule gave and no registry has. The rule then
// does not hold for this version of the operator. An image that the resource spells out
// stays: if that is absent, the fault is the resource's, and pack says so.
func (q *inquiry) dropAbsent() {
	absent := q.registry.absent(q.workedOut())
	q.Images = slices.DeleteFunc(q.Images, func(image Image) bool {
		if absent[image.Name] != nil {
			q.tried("%s gives %s, which is %v", image.Why, image.Name, absent[image.Name])
		}
		return absent[image.Name] != nil
	})
}

// workedOut lists the images found so far that the resource does not spell out.
func (q *inquiry) workedOut() (names []string) {
	if len(q.Images) == 0 {
		return nil
	}
	spelledOut := map[string]bool{}
	for _, mention := range images.Find(q.Resource.Unstructured) {
		name, _ := fullName(mention.Text)
		spelledOut[name] = images.HasVersion(mention.Text) && !mention.Guess
	}
	for _, image := range q.Images {
		if !spelledOut[image.Name] {
			names = append(names, image.Name)
		}
	}
	return names
}

const gatewayGroup = "gateway.networking.k8s.io"

// startsPods judges a resource that no rule fits: its controller must have the
// rights to start pods, and its kind must look as if it does.
func (q *inquiry) startsPods() bool {
	if !q.cluster.mayStartPods(q.kind) {
		return false
	}
	switch {
	case q.kind.Group == gatewayGroup:
		return q.kind.Kind == "Gateway"
	case builtInFor(q.kind).startPods():
		return true
	case q.schema != nil:
		return q.schema.suggestsPods()
	}
	// With no CRD, the resource's own fields are all that there is to go by. But if an
	// operator that no rule knows installs its CRDs itself, none of its kinds can be ruled out.
	installsCRDs := q.owner.may("create", "apiextensions.k8s.io", "customresourcedefinitions")
	return installsCRDs && len(builtInGroup(q.kind.Group)) == 0 || schemaLike(q.resource()).suggestsPods()
}

func (q *inquiry) add(found Image) {
	if !slices.ContainsFunc(q.Images, func(image Image) bool { return image.Name == found.Name }) {
		q.Images = append(q.Images, found)
	}
}

func (q *inquiry) tried(format string, args ...any) {
	q.Tried = append(q.Tried, strings.Split(fmt.Sprintf(format, args...), "\n")...)
}
