package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/diff"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// fieldOwners are the names under which each controller applies and labels.
var fieldOwners = map[string]ssa.Owner{
	"":                   kube.Owner,
	object.Kustomization: kube.Owner,
	object.HelmRelease:   {Field: "helm-controller", Group: object.HelmGroup},
	object.ResourceSet:   {Field: "flux-operator", Group: "resourceset." + object.OperatorGroup},
}

// task compares one object. Tasks run side by side, each with a row of its own.
type task struct {
	row *row
	run func(out *row) error
}

func (p *planner) tasksOf(ctx context.Context, o *owner) (tasks []task) {
	if o.helm != nil {
		return p.helmTasks(ctx, o)
	}
	for i, wanted := range o.Objects {
		if ref, first := o.refs[i], p.wantedBy[o.refs[i]]; first == o || first.helm != nil {
			tasks = append(tasks, task{o.row, func(out *row) error { return p.compare(ctx, o, ref, wanted, out) }})
		}
	}
	return tasks
}

// existing gives the live object that an owner will meet, if any.
func (p *planner) existing(ctx context.Context, ref object.ID) (*object.Object, error) {
	if p.gone[ref] {
		return nil, nil
	}
	live, err := p.read(ctx, ref)
	if live != nil {
		p.live.secrets.AddSecret(live.Unstructured)
	}
	return live, err
}

// opaque reports whether only the cluster can know what an object will hold.
func opaque(o *owner, wanted *object.Object) bool {
	return wanted.Encrypted() || object.IsCiphertext(wanted.JSON()) || wanted.Text("metadata", "annotations", "fluxcd.controlplane.io/copyFrom") != "" ||
		wanted.GetKind() == object.Secret && redact.HoldsCiphertext(wanted.Unstructured) ||
		o.blind && o.helm != nil || o.Undecided("", wanted.JSON()) != nil
}

// compare asks the API server what an apply would do.
func (p *planner) compare(ctx context.Context, o *owner, ref object.ID, wanted *object.Object, out *row) error {
	live, err := p.existing(ctx, ref)
	if err != nil || o.helm == nil && transition.SkipsApply(wanted, live) {
		return err
	}
	change := step{ref: ref, action: Create, by: o.ID}
	switch {
	case live != nil && opaque(o, wanted):
		out.opaque = append(out.opaque, ref)
		return nil
	case !p.hasFlux, p.gone[ref], opaque(o, wanted):
		out.steps = append(out.steps, change)
		return nil
	}
	applied := asApplied(o, ref, wanted)
	result, pair, err := p.dryRun(ctx, o, applied, live)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && !p.excuse(ctx, o, ref, live, err, out):
		return nil
	case live == nil:
		out.steps = append(out.steps, change)
		return nil
	case err != nil:
		pair = diff.Pair{Old: live.Unstructured, New: overlaid(live.Unstructured, applied)}
	case result == ssa.CreatedAction:
		out.warnf("%s is deleted and made anew, as force is set and it can't be changed in place", ref)
		out.steps = append(out.steps, step{ref: ref, action: Delete, by: o.ID, note: "made anew"}, change)
		return nil
	case result != ssa.ConfiguredAction:
		return nil
	}
	if change.action, change.pair = Update, pair; err == nil || pair.Differs() {
		if from := kube.OwnerOf(live); from.Name != "" && from != o.ID && o.ID.Name != "" {
			change.note = "taken over from " + from.String()
		}
		out.steps = append(out.steps, change)
	}
	return nil
}

// asApplied is an object as its controller sends it.
func asApplied(o *owner, ref object.ID, wanted *object.Object) *unstructured.Unstructured {
	applied := []*unstructured.Unstructured{wanted.DeepCopy()}
	applied[0].SetNamespace(ref.Namespace)
	if o.ID.Name != "" {
		ssa.NewResourceManager(nil, nil, fieldOwners[o.ID.Kind]).SetOwnerLabels(applied, o.ID.Name, o.ID.Namespace)
		_ = normalize.UnstructuredList(applied) // what it can't read, the API server refuses
	}
	if o.helm != nil && !wanted.Static {
		ssautils.SetCommonMetadata(applied, map[string]string{"app.kubernetes.io/managed-by": "Helm"},
			map[string]string{"meta.helm.sh/release-name": o.helm.name, "meta.helm.sh/release-namespace": o.DefaultNamespace()})
	}
	return applied[0]
}

// dryRun acts as the owner's account, unless the release itself brings that
// account the rights which it lacks.
func (p *planner) dryRun(ctx context.Context, o *owner, applied *unstructured.Unstructured, live *object.Object) (ssa.Action, diff.Pair, error) {
	if !p.serves(applied.GroupVersionKind()) {
		return "", diff.Pair{}, fmt.Errorf("the cluster does not serve %s in %s: add its CRD to the release; if a controller installs that, plan again once it runs", applied.GetKind(), applied.GetAPIVersion())
	}
	var account object.ID
	if o.ID.Name != "" {
		account = p.accountOf(o.ID, o.Object)
	}
	for {
		c, err := p.as(account)
		if err != nil {
			return "", diff.Pair{}, err
		}
		entry, before, after, err := ssa.NewResourceManager(knowing{c, live}, nil, fieldOwners[o.ID.Kind]).Diff(ctx, applied.DeepCopy(), diffOptions(o, live))
		if err == nil {
			return entry.Action, diff.Pair{Old: before, New: after}, nil
		}
		if account.Name == "" || !apierrors.IsForbidden(err) || !p.grants(ctx, account, object.IDOf(applied)) {
			return "", diff.Pair{}, err
		}
		account = object.ID{}
	}
}

func diffOptions(o *owner, live *object.Object) (opts ssa.DiffOptions) {
	if o.ID.Kind != object.Kustomization || live == nil {
		return opts
	}
	rules, _ := o.Object.Field("spec", "ignore").([]any)
	for _, entry := range rules {
		var rule struct {
			Paths  []string
			Target *jsondiff.Selector
		}
		_ = json.Unmarshal([]byte(object.Key(entry)), &rule) // the render has read it
		opts.DriftIgnoreRules = append(opts.DriftIgnoreRules, jsondiff.IgnoreRule{Paths: rule.Paths, Selector: rule.Target})
	}
	opts.Force, opts.ForceSelector = o.Object.Field("spec", "force") == true, map[string]string{object.KustomizeGroup + "/force": kustomizev1.EnabledValue}
	return opts
}

// knowing spares a dry run the reading of an object that was just read.
type knowing struct {
	client.Client
	live *object.Object
}

func (k knowing) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	switch content := into.(*unstructured.Unstructured); {
	case k.live == nil:
		return nil
	case k.live.GetAPIVersion() == content.GetAPIVersion():
		k.live.DeepCopyInto(content)
		return nil
	}
	return k.Client.Get(ctx, key, into, opts...)
}

var immutable = regexp.MustCompile(`(?i)immutable|may not (be )?change|can(not|'t) (be )?change|updates to .* are forbidden|only dynamically provisioned`)

// excuse reports whether a failed dry run still leaves a change to show.
func (p *planner) excuse(ctx context.Context, o *owner, ref object.ID, live *object.Object, err error, out *row) bool {
	status := &apierrors.StatusError{ErrStatus: metav1.Status{Message: err.Error()}}
	errors.As(err, &status)
	details := status.ErrStatus.Details
	if details == nil {
		details = &metav1.StatusDetails{}
	}
	switch {
	case apierrors.IsNotFound(err) && details.Kind == "namespaces" && p.pending(ctx, object.NamespaceID(details.Name)),
		live == nil && p.changesType(ctx, ref):
		return true
	case live == nil && ref.Kind == "Pod" && strings.Contains(err.Error(), "service account") &&
		p.pending(ctx, object.ID{Kind: "ServiceAccount", Namespace: ref.Namespace, Name: p.provided[ref].Text("spec", "serviceAccountName")}),
		ref.Group == rbacv1.GroupName && apierrors.IsNotFound(err) && p.pending(ctx, roleOf(p.provided[ref], ref.Namespace)):
		return true
	case live != nil && !apierrors.IsForbidden(err) && p.changesType(ctx, ref):
		out.notef("the API server could not check %s, as its CRD changes too; fields that it loses are not shown", ref)
		return true
	case live != nil && immutable.MatchString(status.ErrStatus.Message):
		var fields []string
		for _, cause := range details.Causes {
			fields = append(fields, cause.Field)
		}
		out.warnf("%s changes an immutable field (%s), on which Flux will fail: delete the object first, or set force", ref, strings.Join(slices.Compact(fields), ", "))
		return true
	case o.helm != nil:
		return true // a hook may bring what it lacks
	case ref.Namespace == "" && p.namespaced[ref.GroupKind().WithVersion("")]:
		out.failf("%s has no namespace: give it one, or give its Kustomization a targetNamespace", ref)
	default:
		out.failf("%s: %s", ref, status.ErrStatus.Message)
	}
	return false
}
