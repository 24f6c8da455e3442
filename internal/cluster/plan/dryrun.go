package plan

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// fieldOwners has the field manager and the label prefix of each kind's controller. The empty kind is apply itself.
var fieldOwners = map[string]ssa.Owner{
	"":                   kube.Owner,
	object.Kustomization: kube.Owner,
	object.HelmRelease:   {Field: "helm-controller", Group: object.HelmGroup},
	object.ResourceSet:   {Field: "flux-operator", Group: "resourceset." + object.OperatorGroup},
}

// write is one object that an owner will send to the API server.
type write struct {
	owner  *owner
	id     object.ID
	wanted *object.Object
	// live is nil if the object does not exist, or is deleted first.
	live *object.Object
	// stored is a chart's object as the manifest has it from which Helm upgrades. It may be nil.
	stored *object.Object
}

// asApplied returns a copy of an object as the owner's controller would send it, with the controller's labels.
func (w write) asApplied(content *object.Object) *unstructured.Unstructured {
	o, applied := w.owner, []*unstructured.Unstructured{content.DeepCopy()}
	applied[0].SetNamespace(w.id.Namespace)
	if o.isCommand() {
		return applied[0]
	}
	ssa.NewResourceManager(nil, nil, fieldOwners[o.ID.Kind]).SetOwnerLabels(applied, o.ID.Name, o.ID.Namespace)
	switch {
	case o.helm == nil:
		_ = normalize.UnstructuredList(applied) // the dry run reports an object that can't be normalized
	case !content.Static:
		ssautils.SetCommonMetadata(applied, map[string]string{"app.kubernetes.io/managed-by": "Helm"}, helmAnnotations(o))
	}
	return applied[0]
}

// dryRun asks the API server what a write would do. It impersonates the owner's
// ServiceAccount, as Flux will. If that lacks a right which the release itself grants, it
// asks again as the user.
func (p *planner) dryRun(ctx context.Context, w write) (ssa.Action, diff.Pair, error) {
	if !p.serves(w.wanted.GroupVersionKind()) {
		return "", diff.Pair{}, errNotServed
	}
	o := w.owner
	runAs := func(account object.ID) (ssa.Action, diff.Pair, error) {
		c, err := p.clientFor(account)
		if err != nil {
			return "", diff.Pair{}, err
		}
		c = clientWithLive{c, w.live}
		if o.helm != nil {
			return helmDryRun(ctx, c, w)
		}
		entry, before, after, err := ssa.NewResourceManager(c, nil, fieldOwners[o.ID.Kind]).Diff(ctx, w.asApplied(w.wanted), diffOptions(o, w.live))
		if err != nil {
			return "", diff.Pair{}, err
		}
		return entry.Action, diff.Pair{Old: before, New: after}, nil
	}

	var user, account object.ID
	if !o.isCommand() {
		account = p.accountOf(o.ID, o.Object)
	}
	action, pair, err := runAs(account)
	isAccountRefused := account.Name != "" && apierrors.IsForbidden(err)
	if isAccountRefused && p.grants(ctx, account, w.id) {
		return runAs(user)
	}
	return action, pair, err
}

// diffOptions passes on a Kustomization's spec.ignore and spec.force, and a ResourceSet's mark for force.
func diffOptions(o *owner, live *object.Object) (opts ssa.DiffOptions) {
	if o.ID.Kind == object.ResourceSet && live != nil {
		const force = object.OperatorGroup + "/force"
		return ssa.DiffOptions{Force: kube.Marked(o.Object, force, "enabled"), ForceSelector: map[string]string{force: "enabled"}}
	}
	if o.ID.Kind != object.Kustomization || live == nil {
		return opts
	}
	rules, _ := o.Object.Field("spec", "ignore").([]any)
	for _, entry := range rules {
		var rule struct {
			Paths  []string
			Target *jsondiff.Selector
		}
		_ = json.Unmarshal([]byte(object.Key(entry)), &rule) // the render has already decoded the spec
		opts.DriftIgnoreRules = append(opts.DriftIgnoreRules, jsondiff.IgnoreRule{Paths: rule.Paths, Selector: rule.Target})
	}
	opts.Force = o.Object.Field("spec", "force") == true
	opts.ForceSelector = map[string]string{object.KustomizeGroup + "/force": kustomizev1.EnabledValue}
	return opts
}

// clientWithLive answers the Get with which a dry run begins from an object that has been read already.
type clientWithLive struct {
	client.Client
	live *object.Object
}

func (c clientWithLive) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	switch content := into.(*unstructured.Unstructured); {
	case c.live == nil:
		return nil
	case c.live.GetAPIVersion() == content.GetAPIVersion():
		c.live.DeepCopyInto(content)
		return nil
	}
	return c.Client.Get(ctx, key, into, opts...)
}

// estimate guesses at an update without the API server: it lays the wanted fields over the
// live ones. It can't tell which fields the update would remove.
func (w write) estimate() diff.Pair {
	return diff.Pair{Old: w.live.Unstructured, New: overlaid(w.live.Unstructured, w.asApplied(w.wanted))}
}

// estimateAfterFailure prefers Helm's two manifests, which also show the fields that go.
func (w write) estimateAfterFailure() diff.Pair {
	if w.stored == nil {
		return w.estimate()
	}
	return diff.Pair{Old: w.asApplied(w.stored), New: w.asApplied(w.wanted)}
}

func overlaid(live, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: overlay(live.Object, wanted.Object).(map[string]any)}
}

func overlay(live, wanted any) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		merged := map[string]any{}
		maps.Copy(merged, fields)
		for key, value := range wanted {
			merged[key] = overlay(fields[key], value)
		}
		return merged
	case []any:
		items, _ := live.([]any)
		merged := slices.Clone(wanted)
		for i := range min(len(items), len(wanted)) {
			merged[i] = overlay(items[i], wanted[i])
		}
		return merged
	case nil:
		return live
	}
	return wanted
}
