package emit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

// PullSecretLabel marks a pull secret that apply wrote. No other is ever copied.
const PullSecretLabel = "bundle/pull-secret"

type DockerConfig struct {
	Auths map[string]authn.AuthConfig `json:"auths"`
}

// LoginIn takes the one login that Flux needs from a file that may hold others:
// that for the host or else for its alias.
func LoginIn(data []byte, host, alias string) (authn.AuthConfig, error) {
	var config DockerConfig
	if json.Unmarshal(data, &config) != nil { // the parser's words may quote the password
		return authn.AuthConfig{}, fmt.Errorf(`%w: the pull secret is no Docker config, such as {"auths": {"HOST": {"username": "…", "password": "…"}}}`, blueprint.ErrInvalid)
	}
	logins := map[string]authn.AuthConfig{}
	for _, address := range slices.Sorted(maps.Keys(config.Auths)) {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
		logins[strings.ToLower(host)] = config.Auths[address]
	}
	login := logins[host]
	if login.Password == "" {
		login = logins[alias]
	}
	if login.Username == "" || login.Password == "" {
		return login, fmt.Errorf("%w: the pull secret has no user name and password for %s under `auths`", blueprint.ErrInvalid, host)
	}
	return authn.AuthConfig{Username: login.Username, Password: login.Password}, nil
}

func NewPullSecrets(name string, namespaces []string, labels map[string]string, login []byte) (secrets []*unstructured.Unstructured) {
	for _, namespace := range namespaces {
		secrets = append(secrets, Unstructured(&corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.Secret},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
			Type:       corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: login},
		}))
	}
	return secrets
}

func needsLogin(content *unstructured.Unstructured) bool {
	o := object.New(content)
	return o.Text("spec", "secretRef", "name") != "" || o.Text("spec", "distribution", "artifactPullSecret") != ""
}

// PullSecretNamespaces lists the namespaces in which objects name a pull secret.
func PullSecretNamespaces(objects []*unstructured.Unstructured) (namespaces []string) {
	for _, o := range objects {
		if needsLogin(o) && !slices.Contains(namespaces, o.GetNamespace()) {
			namespaces = append(namespaces, o.GetNamespace())
		}
	}
	return namespaces
}

// WithPullSecret adds to what [Emit] made the Secret of [Site.SecretRef], beside
// every source. It holds the login that a Docker config has for the site's registry.
func WithPullSecret(objects []*unstructured.Unstructured, site Site, config []byte) ([]*unstructured.Unstructured, error) {
	return WithPullSecretIn(objects, PullSecretNamespaces(objects), site, config)
}

func WithPullSecretIn(objects []*unstructured.Unstructured, namespaces []string, site Site, config []byte) ([]*unstructured.Unstructured, error) {
	if site.SecretRef == "" {
		return nil, fmt.Errorf("%w: the pull secret needs a name: add --secret-ref, which for a channel belongs to `bundle promote`", blueprint.ErrInvalid)
	}
	host := site.Registry.Registry
	login, err := LoginIn(config, host, host)
	if err != nil {
		return nil, err
	}
	secrets := NewPullSecrets(site.SecretRef, namespaces, map[string]string{PullSecretLabel: "true"}, []byte(object.Key(DockerConfig{map[string]authn.AuthConfig{host: login}})))
	return slices.Insert(slices.Clone(objects), max(0, slices.IndexFunc(objects, needsLogin)), secrets...), nil
}
