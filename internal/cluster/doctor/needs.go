package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// need is a Secret or a ConfigMap that something can't start without.
type need struct {
	id object.ID
	// key is empty if any content will do.
	key string
	by  object.ID
}

// checkNeeds looks for the Secrets, ConfigMaps and storage classes that the release names and does not bring.
func (e *examination) checkNeeds(ctx context.Context, s *subject) {
	found := s.preflight
	for _, id := range slices.SortedFunc(maps.Keys(found.Lacks), object.ID.Compare) {
		for _, reader := range found.Lacks[id] {
			e.add(missing(id, "", found.Hide), found.Hide(reader.String())+" takes values from it")
		}
	}

	needs := slices.DeleteFunc(needsOf(found.Objects), func(n need) bool { return found.Objects[n.id] != nil })
	if s.toInstall && s.site.SecretRef != "" && e.PullSecret == nil {
		needs = append(needs, need{id: object.NewID(object.Secret, s.site.NamespaceOrDefault(), s.site.SecretRef), by: object.ID{Kind: "Flux"}})
	}
	live := e.readNeeded(ctx, needs)
	var madeLater []string
	for _, n := range needs {
		o, wasRead := live[n.id]
		reader := found.Hide(strings.TrimSuffix(n.by.String(), "/")) + " needs it"
		switch {
		case !wasRead, o != nil && hasKey(o, n.key):
		case found.Incomplete || mayMake(found.Objects, n.id):
			addOnce(&madeLater, found.Hide(n.id.String()))
		case o != nil:
			e.add(missing(n.id, n.key, found.Hide), reader)
		default:
			e.add(missing(n.id, "", found.Hide), reader)
		}
	}
	if len(madeLater) > 0 {
		e.skipf("these, which are absent or incomplete now, and which a part of the release may make once it runs: %s", strings.Join(madeLater, ", "))
	}
	e.checkStorage(ctx, s)
}

// readNeeded has nil for an object that is absent, and no entry for one that could not be read.
func (e *examination) readNeeded(ctx context.Context, needs []need) map[object.ID]*object.Object {
	live := map[object.ID]*object.Object{}
	for _, n := range needs {
		live[n.id] = nil
	}
	ids := slices.Collect(maps.Keys(live))
	objects, errs := make([]*object.Object, len(ids)), make([]error, len(ids))
	_ = kube.Each(ids, func(i int, id object.ID) error {
		objects[i], errs[i] = e.cluster.Kube.Read(ctx, id)
		return nil
	})
	for i, id := range ids {
		live[id] = objects[i]
		if errs[i] != nil {
			delete(live, id)
		}
	}
	if len(live) < len(ids) {
		e.skipf("some Secrets or ConfigMaps that Pods need, since you may not read them, or the cluster did not answer")
	}
	return live
}

func hasKey(o *object.Object, key string) bool {
	return key == "" || o.Field("data", key) != nil || o.Field("binaryData", key) != nil
}

// missing is the finding for a Secret or ConfigMap that is absent or, with a key, lacks that.
func missing(id object.ID, key string, hide func(string) string) Finding {
	f, kind := Finding{Problem: ConfigMap}, "configmap"
	create := "kubectl create configmap"
	if id.Kind == object.Secret {
		f.Problem, kind, create = Secret, "secret", "kubectl create secret generic"
	}
	name, namespace := hide(id.Name), hide(id.Namespace)
	if key != "" {
		f.Cause = fmt.Sprintf("The %s %s in the namespace %s lacks the key %s.", id.Kind, name, namespace, hide(key))
		f.Cure = fmt.Sprintf("Add the key, with the value that the publisher's instructions give: `kubectl edit %s %s -n %s`.", kind, name, namespace)
		return f
	}
	f.Cause = fmt.Sprintf("The %s %s is missing from the namespace %s. The release expects the site to supply it.", id.Kind, name, namespace)
	f.Cure = fmt.Sprintf("Create it, with the keys and values that the publisher's instructions give: `%s %s -n %s --from-literal KEY=VALUE`. "+
		"If the namespace is missing too, first run `kubectl create namespace %[3]s`.", create, name, namespace)
	return f
}

// needsOf lists, in a fixed order, what the Pods of some objects need, and the keys with which Flux decrypts.
func needsOf(objects map[object.ID]*object.Object) (needs []need) {
	for _, id := range slices.SortedFunc(maps.Keys(objects), object.ID.Compare) {
		o := objects[id]
		if name := o.Text("spec", "decryption", "secretRef", "name"); name != "" && id.Kind == object.Kustomization {
			needs = append(needs, need{id: object.NewID(object.Secret, id.Namespace, name), by: id})
		}
		if spec := podSpecOf(id, o); spec != nil {
			needs = append(needs, podNeeds(id, spec)...)
		}
	}
	// Kubernetes puts the first into every namespace. The second has a variable that only Flux can fill.
	return slices.DeleteFunc(needs, func(n need) bool {
		return n.id.Name == "kube-root-ca.crt" || strings.Contains(n.id.String()+n.key, "${") || n.id.Name == ""
	})
}

// podSpecPaths says where each of Kubernetes' workloads has its Pods' spec.
var podSpecPaths = map[string][]string{
	"Pod": {"spec"}, "CronJob": {"spec", "jobTemplate", "spec", "template", "spec"},
	"Deployment": inTemplate, "StatefulSet": inTemplate, "DaemonSet": inTemplate, "ReplicaSet": inTemplate, "Job": inTemplate,
}

var inTemplate = []string{"spec", "template", "spec"}

// podSpecOf returns nil unless an install starts Pods for the object.
func podSpecOf(id object.ID, o *object.Object) *corev1.PodSpec {
	path, isWorkload := podSpecPaths[id.Kind]
	hook := o.GetAnnotations()["helm.sh/hook"]
	runsAtInstall := hook == "" || strings.Contains(hook, "install")
	isIdle := o.Field("spec", "replicas") == int64(0) || o.Field("spec", "suspend") == true
	if !isWorkload || images.IsCustom(id.Group) || !runsAtInstall || isIdle {
		return nil
	}
	var spec corev1.PodSpec
	content, _ := o.Field(path...).(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &spec) != nil {
		return nil // the plan's dry run reports it
	}
	return &spec
}

// podNeeds leaves out what is optional, and pull secrets, without which a Pod still starts.
func podNeeds(by object.ID, spec *corev1.PodSpec) (needs []need) {
	for _, ref := range referencesOf(by.Namespace, spec) {
		if !ref.optional {
			needs = append(needs, need{id: ref.id, key: ref.key, by: by})
		}
	}
	return needs
}

// reference is a place where a Pod reads a Secret or a ConfigMap.
type reference struct {
	id       object.ID
	key      string
	optional bool
}

func referencesOf(namespace string, spec *corev1.PodSpec) (refs []reference) {
	add := func(kind, name string, optional *bool, items ...corev1.KeyToPath) {
		if len(items) == 0 {
			items = []corev1.KeyToPath{{}}
		}
		for _, item := range items {
			refs = append(refs, reference{object.NewID(kind, namespace, name), item.Key, *cmp.Or(optional, new(false))})
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, from := range container.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				add(object.Secret, ref.Name, ref.Optional)
			}
			if ref := from.ConfigMapRef; ref != nil {
				add(object.ConfigMap, ref.Name, ref.Optional)
			}
		}
		for _, variable := range container.Env {
			from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				add(object.Secret, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				add(object.ConfigMap, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
			}
		}
	}
	for _, volume := range spec.Volumes {
		if ref := volume.Secret; ref != nil {
			add(object.Secret, ref.SecretName, ref.Optional, ref.Items...)
		}
		if ref := volume.ConfigMap; ref != nil {
			add(object.ConfigMap, ref.Name, ref.Optional, ref.Items...)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if ref := source.Secret; ref != nil {
				add(object.Secret, ref.Name, ref.Optional, ref.Items...)
			}
			if ref := source.ConfigMap; ref != nil {
				add(object.ConfigMap, ref.Name, ref.Optional, ref.Items...)
			}
		}
	}
	return refs
}

// companionKinds are custom kinds that charts name after their application, and for which nothing makes a Secret.
var companionKinds = []string{
	"ServiceMonitor", "PodMonitor", "PrometheusRule", "HTTPRoute", "GRPCRoute", "IngressRoute", "Middleware",
	"VirtualService", "DestinationRule", "CiliumNetworkPolicy", "ScaledObject", "VerticalPodAutoscaler",
}

// mayMake reports whether one of a release's objects is likely to make a Secret or a ConfigMap at run time.
func mayMake(objects map[object.ID]*object.Object, needed object.ID) bool {
	for id, o := range objects {
		isBeside := id.Namespace == needed.Namespace
		var makes bool
		switch {
		case slices.Contains(companionKinds, id.Kind):
		case images.IsCustom(id.Group):
			// A Certificate names its Secret. A database called db has its operator make db-app.
			makes = strings.Contains(o.JSON(), `"`+needed.Name+`"`) || isBeside && strings.Contains(needed.Name, id.Name)
		case !isBeside:
		case id.Kind == "Role": // as that of a Job which makes a webhook's certificate
			makes = mayCreate(o, strings.ToLower(needed.Kind)+"s")
		case id.Kind == "Ingress", id.Kind == "Service": // an annotation asks cert-manager or OpenShift for a certificate
			makes = len(o.GetAnnotations()) > 0 && strings.Contains(object.Key(o.GetAnnotations(), o.Field("spec", "tls")), `"`+needed.Name+`"`)
		}
		if makes {
			return true
		}
	}
	return false
}

func mayCreate(role *object.Object, resource string) bool {
	rules, _ := role.Field("rules").([]any)
	return slices.ContainsFunc(rules, func(entry any) bool {
		rule, _ := entry.(map[string]any)
		covers := func(field, name string) bool {
			names, _ := rule[field].([]any)
			return slices.Contains(names, any(name)) || slices.Contains(names, any("*"))
		}
		return covers("resources", resource) && covers("verbs", "create")
	})
}
