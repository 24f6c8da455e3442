package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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

// asApplied returns an object as its owner's controller would send it, with the controller's labels.
func asApplied(o *owner, id object.ID, wanted *object.Object) *unstructured.Unstructured {
	applied := []*unstructured.Unstructured{wanted.DeepCopy()}
	applied[0].SetNamespace(id.Namespace)
	if !o.isCommand() {
		ssa.NewResourceManager(nil, nil, fieldOwners[o.ID.Kind]).SetOwnerLabels(applied, o.ID.Name, o.ID.Namespace)
		_ = normalize.UnstructuredList(applied) // the dry run reports an object that can't be normalized
	}
	if o.helm != nil && !wanted.Static {
		ssautils.SetCommonMetadata(applied, map[string]string{"app.kubernetes.io/managed-by": "Helm"},
			map[string]string{"meta.helm.sh/release-name": o.helm.name, "meta.helm.sh/release-namespace": o.DefaultNamespace()})
	}
	return applied[0]
}

// dryRun asks the API server what applying an object would do. It impersonates the owner's
// ServiceAccount, as Flux will. If that lacks a right which the release itself grants, it
// asks again as the user.
func (p *planner) dryRun(ctx context.Context, o *owner, applied *unstructured.Unstructured, live *object.Object) (ssa.Action, diff.Pair, error) {
	if !p.serves(applied.GroupVersionKind()) {
		return "", diff.Pair{}, fmt.Errorf("the cluster does not serve %s in %s: add its CRD to the release; if a controller installs that, plan again once it runs",
			applied.GetKind(), applied.GetAPIVersion())
	}
	runAs := func(account object.ID) (ssa.Action, diff.Pair, error) {
		c, err := p.clientFor(account)
		if err != nil {
			return "", diff.Pair{}, err
		}
		manager := ssa.NewResourceManager(clientWithLive{c, live}, nil, fieldOwners[o.ID.Kind])
		entry, before, after, err := manager.Diff(ctx, applied.DeepCopy(), diffOptions(o, live))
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
	if isAccountRefused && p.grants(ctx, account, object.IDOf(applied)) {
		return runAs(user)
	}
	return action, pair, err
}

// diffOptions passes on a Kustomization's spec.ignore and spec.force.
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

// immutableMessage matches the API server's ways to refuse a change to an immutable field.
var immutableMessage = regexp.MustCompile(`(?i)immutable|may not (be )?change|can(not|'t) (be )?change|updates to .* are forbidden|only dynamically provisioned`)

// explainFailure puts on a row what a failed dry run means, and reports whether the change
// should still be shown. Many such failures are none that Flux will meet, because by then
// the release has made what the object needs.
func (p *planner) explainFailure(ctx context.Context, o *owner, id object.ID, live *object.Object, failure error, out *row) bool {
	status := metav1.Status{Message: failure.Error()}
	if refusal, ok := errors.AsType[*apierrors.StatusError](failure); ok {
		status = refusal.ErrStatus
	}
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	switch exists := live != nil; {
	case p.lacksOnlyWhatIsProvided(ctx, id, exists, status):
		return true
	case exists && !apierrors.IsForbidden(failure) && p.changesCRDOf(ctx, id):
		out.notef("the API server could not check %s, as its CRD changes too; fields that it loses are not shown", id)
		return true
	case exists && immutableMessage.MatchString(status.Message):
		var fields []string
		for _, cause := range status.Details.Causes {
			fields = append(fields, cause.Field)
		}
		out.warnf("%s changes an immutable field (%s), on which Flux will fail: delete the object first, or set force", id, strings.Join(slices.Compact(fields), ", "))
		return true
	case o.helm != nil: // one of the chart's hooks may make what the object needs
		return true
	case id.Namespace == "" && p.namespaced[id.GroupKind().WithVersion("")]:
		out.failf("%s has no namespace: give it one, or give its Kustomization a targetNamespace", id)
	default:
		out.failf("%s: %s", id, status.Message)
	}
	return false
}

// lacksOnlyWhatIsProvided reports whether an object was refused for lack of a Namespace,
// a CRD, a ServiceAccount or a role that the release will create.
func (p *planner) lacksOnlyWhatIsProvided(ctx context.Context, id object.ID, exists bool, status metav1.Status) bool {
	isNotFound := status.Reason == metav1.StatusReasonNotFound
	switch {
	case isNotFound && status.Details.Kind == "namespaces" && p.isPending(ctx, object.NamespaceID(status.Details.Name)):
		return true
	case !exists && p.changesCRDOf(ctx, id):
		return true
	case !exists && id.Kind == "Pod" && strings.Contains(status.Message, "service account"):
		return p.isPending(ctx, object.NewID("ServiceAccount", id.Namespace, p.provided[id].Text("spec", "serviceAccountName")))
	}
	return isNotFound && id.Group == rbacv1.GroupName && p.isPending(ctx, roleOf(p.provided[id], id.Namespace))
}

// overlaid estimates an apply without the API server: it lays the wanted fields over the
// live ones. It can't tell which fields the apply would remove.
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
