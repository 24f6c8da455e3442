package transition

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

const (
	withSet  = "Kustomization/a\n ResourceSet/set"
	disabled = " {metadata: {annotations: {fluxcd.controlplane.io/reconcile: disabled}}}"
	// tenant is what a set makes for one input.
	tenant = "\n  Namespace/x\n  ServiceAccount/x/flux\n  Kustomization/x/apps\n   ConfigMap/x/one"
)

func TestResourceSetsInAnUpgrade(t *testing.T) {
	run(t, Apply, []scenario{{
		name:   "a set heeds only the operator's mark",
		before: withSet + "\n  Pod/x/kept {metadata: {annotations: {fluxcd.controlplane.io/prune: disabled}}}\n  Pod/x/one {metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}}",
		after:  withSet,
		want:   "delete Pod/x/one\nleave Pod/x/kept: it has fluxcd.controlplane.io/prune: disabled",
	}, {
		name: "a dropped tenant keeps its account until its Kustomization is gone", before: withSet + tenant, after: withSet,
		want: "drop Kustomization/x/apps\ndelete later Kustomization/x/apps\ndelete ConfigMap/x/one\ndelete later ServiceAccount/x/flux\ndelete later Namespace/x",
	}, {
		name: "a dropped set leaves a Namespace in use", before: withSet + tenant, others: "PersistentVolumeClaim/x/data", after: "Kustomization/a",
		want: "drop ResourceSet/set\ndrop Kustomization/x/apps\ndelete ConfigMap/x/one\ndelete ServiceAccount/x/flux\nprotect Namespace/x: it holds PersistentVolumeClaim/x/data",
	}, {
		name: "a set is renamed", before: withSet + tenant, after: "Kustomization/a\n ResourceSet/new" + tenant,
		want: "drop ResourceSet/set\nmove Namespace/x\nmove ServiceAccount/x/flux\nmove Kustomization/x/apps",
	}, {
		name: "a suspended set deletes nothing", before: withSet + disabled + "\n  Pod/x/one", after: "Kustomization/a",
		want: "drop ResourceSet/set\nleave Pod/x/one: ResourceSet/set is suspended",
	}, {
		name: "a suspended set prunes when someone resumes it", before: withSet + tenant, after: withSet + disabled,
		want: "protect Namespace/x: ResourceSet/set is suspended",
	}, {
		name: "another set has taken an object", before: withSet + "\n  Pod/x/one", after: withSet,
		adjust: func(s *Snapshot, _ *Wanted) {
			s.Objects[object.NewID("Pod", "x", "one")].SetLabels(kube.OwnerLabels(object.NewID(object.ResourceSet, "flux", "other")))
		},
	}, {
		name:   "the operator's chart keeps its values",
		before: withSet + "\n  HelmRelease/operator {spec: {valuesFrom: [{kind: ConfigMap, name: values}]}}\n   Deployment/flux/flux-operator\n ConfigMap/flux/values",
		after:  "Kustomization/a",
		want:   "drop ResourceSet/set\nprotect HelmRelease/operator: " + partOfFlux + "\nprotect ConfigMap/values: " + partOfFlux,
	}})
}

func TestWhatAnInstanceDrops(t *testing.T) {
	const installed = `
		Kustomization/a
		 FluxInstance/flux {spec: {storage: {size: 1Gi}, sharding: {shards: [one]}}}
		  Deployment/flux/source-controller
		  Deployment/flux/source-controller-one
		  Deployment/flux/helm-controller
		  PersistentVolumeClaim/flux/source-controller
		  NetworkPolicy/flux/allow-egress
		  OCIRepository/sync
		  CustomResourceDefinition/helmreleases.helm.toolkit.fluxcd.io {spec: {group: helm.toolkit.fluxcd.io, names: {kind: HelmRelease}}}`
	next := func(spec string) string { return "Kustomization/a\n FluxInstance/flux {spec: {" + spec + "}}" }
	const same, withoutHelm = "storage: {size: 1Gi}, sharding: {shards: [one]}", ", components: [source-controller]"
	patched := func(patch string) string {
		return next(same + ", distribution: {version: 2.x, registry: ghcr.io/fluxcd}, kustomize: {patches: [" + patch + "]}")
	}
	deleting := func(target string) string {
		return patched("{target: " + target + ", patch: '{apiVersion: v1, kind: any, metadata: {name: any}, $patch: delete}'}")
	}
	run(t, Apply, []scenario{
		{
			name: "a patch deletes by name, also in a shard", before: installed, after: deleting("{kind: Deployment, name: source-.*r}"),
			want: "delete Deployment/source-controller\ndelete Deployment/source-controller-one",
		},
		{
			name: "a patch deletes by label", before: installed, others: "HelmRelease/x/theirs", after: deleting("{labelSelector: app.kubernetes.io/component=helm-controller}"),
			want: "delete Deployment/helm-controller\nprotect CustomResourceDefinition/helmreleases.helm.toolkit.fluxcd.io: it holds HelmRelease/x/theirs",
		},
		{
			name: "a patch with no target deletes", before: installed, want: "delete NetworkPolicy/allow-egress",
			after: patched("{patch: '{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: allow-egress}, $patch: delete}'}"),
		},
		{
			name: "a patch deletes only a field", before: installed,
			after: patched("{patch: '{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: allow-egress}, spec: {podSelector: {$patch: delete}}}'}"),
		},
		{name: "nothing", before: installed, after: next(same)},
		{name: "the instance itself stays", before: installed, after: "Kustomization/a", want: "protect FluxInstance/flux: " + partOfFlux},
		{
			name: "a component", before: installed, after: next(same + withoutHelm),
			want: "delete Deployment/helm-controller\ndelete CustomResourceDefinition/helmreleases.helm.toolkit.fluxcd.io",
		},
		{
			name: "a component that is in use", before: installed, others: "HelmRelease/x/theirs", after: next(same + withoutHelm),
			want: "delete Deployment/helm-controller\nprotect CustomResourceDefinition/helmreleases.helm.toolkit.fluxcd.io: it holds HelmRelease/x/theirs",
		},
		{
			name:   "the storage of a shard",
			before: next("storage: {size: 1Gi}, sharding: {shards: [one], storage: persistent}") + "\n  PersistentVolumeClaim/flux/source-controller\n  PersistentVolumeClaim/flux/source-controller-one",
			after:  next(same), want: "delete PersistentVolumeClaim/source-controller-one",
		},
		{
			name: "storage, a shard and policies", before: installed, after: next("cluster: {networkPolicy: false}"),
			want: "delete PersistentVolumeClaim/source-controller\ndelete Deployment/source-controller-one\ndelete NetworkPolicy/allow-egress",
		},
	})
}

func TestResourceSetsInAPromotion(t *testing.T) {
	noCluster := func(s *Snapshot, _ *Wanted) { clear(s.Occupants) }
	run(t, Promote, []scenario{{
		name: "a set drops a Namespace", before: withSet + "\n  Namespace/x", after: withSet, adjust: noCluster,
		want: "refuse Namespace/x: it may be in use in a cluster",
	}, {
		name: "a dropped set has a Namespace", before: withSet + "\n  Namespace/x", after: "Kustomization/a", adjust: noCluster,
		want: "delete ResourceSet/set\nrefuse Namespace/x: it may be in use in a cluster",
	}, {
		name: "a set below a held Kustomization would take its objects back", before: withSet + "\n  Pod/x/one", after: "Kustomization/b\n Pod/x/one",
		want: "retire Kustomization/a\nretire ResourceSet/set",
	}})
}

func TestAnotherSetIsRetiredForItsObjects(t *testing.T) {
	s := running(t, "", "")
	withNodes(s, parseObject(t, "ResourceSet/old {status: {inventory: {entries: [{id: x_one__Pod}]}}}"))
	s.Unowned = parseObjects(t, "Pod/x/one {metadata: {labels: {resourceset.fluxcd.controlplane.io/name: old, resourceset.fluxcd.controlplane.io/namespace: flux}}}")
	wanted := parseRelease(t, "Kustomization/a\n Pod/x/one")
	assertOutcome(t, s, wanted, "adopt Pod/x/one, which belongs to ResourceSet/old\nretire ResourceSet/old")
	if err := Decide(s, wanted).Refusal(true); err != nil {
		t.Error(err)
	}
}

func TestSetsAreTornDownAfterWhatDependsOnThem(t *testing.T) {
	s := running(t, `
		Kustomization/root
		 ResourceSet/a-infra
		  Kustomization/x/b-operators
		 ResourceSet/c-apps {spec: {dependsOn: [{kind: Kustomization, namespace: x, name: b-operators}]}}
		  Kustomization/y/d-shop`, "")
	decisions := Decide(s, Nothing(s.Tree.Roots, true))
	var names []string
	for _, n := range TeardownOrder(s, decisions, Deletions(s, decisions)) {
		names = append(names, n.ID.Name)
	}
	if got := strings.Join(names, " "); got != "d-shop c-apps b-operators a-infra root" {
		t.Errorf("the order is %s", got)
	}
}
