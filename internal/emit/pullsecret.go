package emit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// NewPullSecrets makes a pull secret with a Docker config in each namespace.
func NewPullSecrets(name string, namespaces []string, labels map[string]string, config []byte) []*unstructured.Unstructured {
	var secrets []*unstructured.Unstructured
	for _, namespace := range namespaces {
		secrets = append(secrets, Unstructured(&corev1.Secret{
			TypeMeta:   coreType(object.Secret),
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
			Type:       corev1.SecretTypeDockerConfigJson,
			Data:       map[string][]byte{corev1.DockerConfigJsonKey: config},
		}))
	}
	return secrets
}

// namesPullSecret reports whether an object is a source or a FluxInstance that logs in.
func namesPullSecret(content *unstructured.Unstructured) bool {
	o := object.New(content)
	return o.Text("spec", "secretRef", "name") != "" || o.Text("spec", "distribution", "artifactPullSecret") != ""
}

// PullSecretNamespaces lists the namespaces in which some object names a pull secret.
func PullSecretNamespaces(objects []*unstructured.Unstructured) []string {
	var namespaces []string
	for _, o := range objects {
		if namesPullSecret(o) && !slices.Contains(namespaces, o.GetNamespace()) {
			namespaces = append(namespaces, o.GetNamespace())
		}
	}
	return namespaces
}

// PullSecret describes the Secret that `emit --pull-secret` prints.
type PullSecret struct {
	Site      Site
	Blueprint string
	// Config is the user's Docker config. Only the login that fits the blueprint's
	// repository at the site goes into the Secret.
	Config []byte
}

// AddTo returns objects with a copy of the pull secret for each namespace, placed
// before the first object that needs one.
func (p PullSecret) AddTo(objects []*unstructured.Unstructured, namespaces []string) ([]*unstructured.Unstructured, error) {
	if p.Site.SecretRef == "" {
		return nil, invalidf("the pull secret needs a name: add --secret-ref NAME. For a channel, add it to `bundle promote`")
	}
	registry := p.Site.Registry
	login, err := FindLogin("--pull-secret", p.Config, registry.Repository(p.Blueprint).Name())
	if err != nil {
		return nil, err
	}
	labels := map[string]string{PullSecretLabel: "true"}
	secrets := NewPullSecrets(p.Site.SecretRef, namespaces, labels, login.DockerConfig(registry.Registry))
	first := max(0, slices.IndexFunc(objects, namesPullSecret))
	return slices.Insert(slices.Clone(objects), first, secrets...), nil
}
