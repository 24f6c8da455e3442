package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// requiredKeys are the keys without which the API server refuses a Secret of each type.
var requiredKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
}

// CheckPatchedKeysSurviveHelm refuses a site patch on which a Helm upgrade would fail. Without
// server-side apply, Helm deletes a key that its last manifest had and the new one
// lacks, whoever owns it. That fails if the Secret's type requires the key.
func (c *Cluster) CheckPatchedKeysSurviveHelm(ctx context.Context, tree *kube.Tree, want *emit.Desired, next *render.Result) error {
	for _, secret := range want.PatchedSecrets {
		installed, wanted := tree.Find(secret.Owner), next.Find(secret.Owner)
		isHelmUpgrade := secret.Owner.Kind == object.HelmRelease && installed != nil && wanted != nil
		if !isHelmUpgrade || wanted.Object.Text("spec", "upgrade", "serverSideApply") == "enabled" {
			continue
		}
		key, err := c.requiredKeyThatHelmDeletes(ctx, installed, secret)
		if err != nil {
			return err
		}
		if key != "" {
			return fmt.Errorf("a site patch sets %s in %s, and %s would fail to hand that key over, because it upgrades without server-side apply.\n"+
				"Patch the chart's value for that key instead. With Flux 2.8 or later, you can also patch spec.upgrade.serverSideApply of the HelmRelease to `enabled`",
				key, secret.ID, secret.Owner)
		}
	}
	return nil
}

// requiredKeyThatHelmDeletes returns "" if there is none.
func (c *Cluster) requiredKeyThatHelmDeletes(ctx context.Context, helmRelease *kube.Node, secret emit.PatchedSecret) (string, error) {
	required := requiredKeys[corev1.SecretType(object.New(secret.Merged).Text("type"))]
	patched := slices.DeleteFunc(slices.Clone(required), func(key string) bool { return secret.Values[key] == nil })
	if len(patched) == 0 {
		return "", nil
	}
	live, err := c.Kube.Read(ctx, secret.ID)
	if live == nil {
		return "", err
	}
	appliedServerSide := slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "helm-controller" && entry.Operation == metav1.ManagedFieldsOperationApply
	})
	if appliedServerSide {
		return "", nil
	}
	record, err := c.Kube.HelmRecord(ctx, kube.InstalledHelmName(helmRelease.Object))
	if err != nil {
		return "", err
	}
	manifest, err := c.Kube.Manifest(record.UpgradeBase())
	i := slices.IndexFunc(manifest, func(o *unstructured.Unstructured) bool { return object.IDOf(o) == secret.ID })
	if i < 0 {
		return "", err
	}
	for _, key := range patched {
		if object.New(manifest[i]).Field("data", key) != nil {
			return key, nil
		}
	}
	return "", nil
}
