package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/internal/nodes"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// claimlessPolicy pins a tag in every namespace and leaves no claim on the Pod, as the policies of format 1 do.
const claimlessPolicy = `
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: claimless}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, c, c.image in ["nginx:1", "claimless:1"],
          JSONPatch{op: "replace", path: "/spec/containers/" + string(i) + "/image", value: "registry.internal/old/docker.io/library/" + c.image + "@%s"})
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: claimless}, spec: {policyName: claimless}}
`

// policiesShareATag gives several releases each its own digest for the same tags.
func policiesShareATag(t *testing.T, c *cluster.Cluster) {
	manifests := namespaceDoc("billing") + namespaceDoc("store") + namespaceDoc("shared") + namespaceDoc("elsewhere") + "---" + fmt.Sprintf(claimlessPolicy, digest.FromString("claimless"))
	store := nodes.Workloads{"store": nil, "shared": {"app=store,tier=cache"}}
	for _, r := range []struct {
		name, version, prefix string
		flat                  bool
		workloads             nodes.Workloads
	}{
		{"billing", "1.0.0", "money/eu", true, nodes.Workloads{"billing": nil, "shared": {"app=billing"}}},
		{"store", "1.9.0", "site", false, store},
		{"store", "v1.10", "site", false, store},
	} {
		owner := r.name + " " + r.version
		record := release.Record{Name: r.name, Version: r.version, Clusters: []release.Cluster{{}}}
		for _, image := range []string{"memcached:1", "nginx:1", "up.test:5000/team/app:1", "only/" + r.name + r.version + ":1"} {
			ref, err := oci.ParseImage(image)
			if err != nil {
				t.Fatal(err)
			}
			record.Images = append(record.Images, release.Image{Ref: ref, Manifest: release.Manifest{Digest: digest.FromString(owner)}})
		}
		layout := release.Layout{Prefix: oci.Prefix{Registry: "registry.internal", Path: r.prefix}, Name: r.name, Flat: r.flat}
		settings, err := nodes.Generate(record, nodes.AdmissionPolicy, nodes.Site{Layout: layout, Workloads: r.workloads})
		if err != nil {
			t.Fatal(err)
		}
		manifests += "---\n" + settings.Files[0].Content
	}
	c.Kubectl(t, manifests, "apply", "--server-side", "-f", "-")

	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:billing:operator", Groups: []string{"system:masters"}}
	operator, err := client.New(config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	admit := func(creator client.Client, namespace string, labels map[string]string, images ...string) ([]corev1.Container, error) {
		pod := podOf(images...)
		pod.Namespace, pod.Labels = namespace, labels
		err := creator.Create(t.Context(), pod, client.DryRunAll)
		return pod.Spec.Containers, err
	}
	c.Eventually(t, func() error {
		containers, err := admit(c.Client, "elsewhere", nil, "claimless:1", "only/billing1.0.0:1", "only/store1.9.0:1", "only/storev1.10:1")
		for _, container := range containers {
			if err == nil && !strings.Contains(container.Image, "@") {
				err = fmt.Errorf("the policy for %s is not in force yet", container.Image)
			}
		}
		return err
	})

	shared := []string{"memcached:1", "nginx:1", "up.test:5000/team/app:1"}
	for _, tt := range []struct {
		name      string
		creator   client.Client
		namespace string
		labels    map[string]string
		images    []string
		want      string
	}{
		{"a blueprint's own namespace", c.Client, "billing", nil, shared, "billing 1.0.0"},
		{"the higher of two versions", c.Client, "store", nil, shared, "store v1.10"},
		{"one workload in a shared namespace", c.Client, "shared", map[string]string{"app": "billing", "hash": "x"}, shared, "billing 1.0.0"},
		{"another workload there", c.Client, "shared", map[string]string{"app": "store", "tier": "cache"}, shared, "store v1.10"},
		{"an operator's Pod elsewhere", operator, "elsewhere", nil, shared, "billing 1.0.0"},
		{"an image that only another release has", c.Client, "billing", nil, []string{"only/store1.9.0:1"}, "store 1.9.0"},
		{"a digest that the Pod asks for", c.Client, "store", nil, []string{"memcached:1@" + digest.FromString("store 1.9.0").String()}, "store 1.9.0"},
	} {
		containers, err := admit(tt.creator, tt.namespace, tt.labels, tt.images...)
		if err != nil {
			t.Fatalf("%s: %v", tt.name, err)
		}
		for i, container := range containers {
			if !strings.HasPrefix(container.Image, "registry.internal/") || !strings.HasSuffix(container.Image, digest.FromString(tt.want).String()) {
				t.Errorf("%s: %s became %s, want the digest of %s", tt.name, tt.images[i], container.Image, tt.want)
			}
		}
	}

	// The order in which policies run is not ours to choose, so this Pod arrives as
	// it would be after another policy had gone first.
	for _, pinned := range []string{"registry.internal/old/docker.io/library/memcached:1", "registry.internal/a/b/up.test_5000__team__app:1"} {
		containers, err := admit(c.Client, "store", nil, pinned+"@"+digest.FromString("claimless").String())
		if err != nil || !strings.HasSuffix(containers[0].Image, digest.FromString("store v1.10").String()) {
			t.Errorf("%s became %v, %v", pinned, containers, err)
		}
	}
}
