// Package operators works out which images an operator starts for a custom resource.
// Often no manifest names them: the operator has them in its program, or joins them
// from a version that the resource gives.
//
// [Finder.Find] takes the objects of one cluster, and does two things for each custom
// resource. First it decides whether the resource starts pods at all, from the rights of
// its controller (rights.go) and the schema of its kind (schema.go). Then it looks for the
// images: in the blueprint's rules, in the built-in ones (rule.go, builtin.go and the
// rules folder), and else in the manifests and the operator's own image (search.go).
// Where none of these answers, the result is a question for the user.
//
// No program from an image is ever run.
package operators

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// ErrAbsent marks an image or a repository that its registry does not serve.
var ErrAbsent = errors.New("not in its registry")

// ErrOutOfReach is an [ErrAbsent] for a host that takes no connection, and so may be no registry.
var ErrOutOfReach = fmt.Errorf("%w, or out of reach", ErrAbsent)

// Upstream is the way to registries. Its methods fail with [ErrAbsent] for what is
// not there. Any other error leaves that open, and is never turned into a question.
type Upstream interface {
	// Check gives nil if an image exists.
	Check(ctx context.Context, image oci.Reference) error
	// Pin gives an image's name with its digest.
	Pin(ctx context.Context, image oci.Reference) (oci.Reference, error)
	// Read lists what an image holds.
	Read(ctx context.Context, image oci.Reference) (*imagescan.Contents, error)
	Tags(ctx context.Context, repository oci.Reference) ([]string, error)
	// Remember gives the lock's answer to a question about an image or a repository.
	// If the lock has none, it calls find, and notes the answer for the next lock.
	Remember(subject oci.Reference, question string, find func() ([]string, error)) ([]string, error)
}

// Object is a rendered object in its place.
type Object struct {
	*object.Object
	// Namespace is the object's own, or else the one that Flux gives it.
	Namespace string
	// AppliedBy is the Kustomization or HelmRelease that applies the object.
	AppliedBy object.ID
}

// Address is Kind/namespace/name.
func (o *Object) Address() string {
	return object.ID{Kind: o.GetKind(), Namespace: o.Namespace, Name: o.GetName()}.String()
}

// Evidence says where the images of a resource were found.
type Evidence string

// The kinds of evidence, in the order in which they are tried.
const (
	BlueprintRule Evidence = "blueprint rule"
	BuiltInRule   Evidence = "built-in rule"
	Manifests     Evidence = "manifests"
	OperatorImage Evidence = "operator's image"
	Include       Evidence = "images.include"
)

// Result is what is known of one custom resource.
type Result struct {
	Resource *Object
	// Controller is the workload that runs the resource. It is nil if the cluster has none.
	Controller    *Object
	OperatorImage oci.Reference
	// Inputs are the objects whose values may have gone into the names of Images.
	Inputs     []*Object
	StartsPods bool
	// AnsweredBy is empty if nothing answered, or if there was nothing to answer.
	AnsweredBy Evidence
	// Images may be a part only, if nothing answered.
	Images []Image
	// Tried says why each kind of evidence gave no answer.
	Tried []string
	// Suggestions are expressions for the user to start a rule from.
	Suggestions []string
	// Err is a fault in a rule of the blueprint, or a registry's failure.
	Err error
}

// Image is an image that a resource needs.
type Image struct {
	// Name is in full, unless it holds a variable that only the site can fill.
	Name string
	// Why names the rule, the setting or the file that gave it.
	Why string
}

// Unanswered reports whether the resource starts pods whose images are not known.
func (r *Result) Unanswered() bool { return r.StartsPods && r.AnsweredBy == "" && r.Err == nil }

// Finder finds operators' images for one blueprint. It is safe for concurrent use.
type Finder struct {
	upstream Upstream
	settings blueprint.Images
	rules    []*rule
	// schemas has each CRD that has been read. Clusters share their objects.
	schemas memo.Map[*object.Object, *definition]
}

// New compiles the blueprint's rules. Its error lists each slip with its line.
func New(settings blueprint.Images, upstream Upstream) (*Finder, error) {
	rules, err := compileRules(settings.Rules)
	return &Finder{upstream: upstream, settings: settings, rules: rules}, err
}

// maxParallel is how many operators are looked into at once. Each may hold the strings of its program.
const maxParallel = 4

// Find gives a result for each custom resource among the objects of one cluster, in their
// order. isPrivate tells a name that may hold a secret value. Unless a rule gives
// such a name, it is not sent to a registry.
func (f *Finder) Find(ctx context.Context, objects []*Object, isPrivate func(string) bool) []*Result {
	c := f.newCluster(objects, isPrivate)
	results := make([]*Result, len(c.resources))
	// The resources of one controller go together, so that its image is opened once.
	byController := map[*controller][]int{}
	for i, resource := range c.resources {
		owner := c.controllerOf(resource, builtInFor(resource.GroupVersionKind().GroupKind()).patterns()...)
		byController[owner] = append(byController[owner], i)
	}
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for owner, indexes := range byController {
		group.Go(func() error {
			source := &registry{ctx: ctx, upstream: f.upstream, ignores: f.settings.Ignores}
			for _, i := range indexes {
				results[i] = c.answer(c.resources[i], owner, source)
			}
			return nil
		})
	}
	_ = group.Wait() // each error is in its result
	return results
}
