package flux

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// writtenLabel marks a pull secret that apply wrote. No other is ever copied.
const writtenLabel = "bundle/pull-secret"

func (s *session) ownPullSecret() string { return s.blueprint + "-pull" }

// pullLogin gives the Docker config to write beside every source: the given one,
// or else the one of an earlier apply, which a source in a new namespace needs.
func (ro *rollout) pullLogin(ctx context.Context) ([]byte, error) {
	if ro.opts.PullSecret != nil {
		if ro.site.SecretRef == "" {
			ro.site.SecretRef = ro.ownPullSecret()
		}
		return ro.testedLogin(ctx)
	}
	// The site's own namespace comes first: a tenant can change its copy.
	namespaces := []string{ro.site.namespace()}
	for _, source := range ro.tree.Sources {
		namespaces = append(namespaces, source.ID.Namespace)
	}
	for _, namespace := range slices.Compact(namespaces) {
		if ro.site.SecretRef == "" {
			break
		}
		secret, err := ro.kube.Read(ctx, object.ID{Kind: object.Secret, Namespace: namespace, Name: ro.site.SecretRef})
		if err != nil {
			return nil, err
		}
		if secret != nil && secret.GetLabels()[writtenLabel] != "" {
			return base64.StdEncoding.DecodeString(secret.Text("data", corev1.DockerConfigJsonKey))
		}
	}
	return nil, nil
}

type dockerConfig struct {
	Auths map[string]authn.AuthConfig `json:"auths"`
}

// loginIn takes the one login that Flux needs from a file that may hold others:
// that for the host or else for its alias.
func loginIn(data []byte, host, alias string) (authn.AuthConfig, error) {
	var config dockerConfig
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

func (ro *rollout) testedLogin(ctx context.Context) ([]byte, error) {
	host, from := ro.site.Registry.Registry, cmp.Or(ro.opts.Prefix, ro.site.Registry)
	login, err := loginIn(ro.opts.PullSecret, host, from.Registry)
	if err != nil {
		return nil, err
	}
	plain := ro.site.PlainHTTP || ro.opts.Client != nil && ro.opts.Client.AnsweredPlain(from.Registry)
	client, err := oci.NewClient(oci.ClientOptions{CA: ro.site.CA, PlainHTTP: plain, LoginHost: from.Registry, Username: login.Username, Password: login.Password})
	if err != nil {
		return nil, err
	}
	ref := from.Repository(ro.blueprint)
	ref.Digest = ro.release.Digest()
	if _, err := release.Open(ctx, client, ref, ro.release.Keys()); err != nil {
		// The cause is not wrapped, as its advice is for the operator's own login.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("the pull secret's login can't read the release, so nothing was changed: %s", cause)
	}
	return json.Marshal(dockerConfig{map[string]authn.AuthConfig{host: login}})
}

// placeLogin puts the pull secret beside the sources, and beside a FluxInstance,
// whose operator pulls Flux's manifests itself.
func (ro *rollout) placeLogin(result *render.Result) {
	readers := slices.Clone(ro.want.Sources)
	for n := range result.All() {
		if n.ID.Kind == object.FluxInstance && n.Object.Text("spec", "distribution", "artifactPullSecret") == ro.site.SecretRef {
			instance := n.Object.DeepCopy()
			instance.SetNamespace(n.ID.Namespace)
			readers = append(readers, instance)
		}
	}
	ro.pullFrom = pullers(readers)
	ro.base = slices.Insert(ro.base, len(ro.want.Setup), ro.pullSecrets(ro.pullFrom)...)
}

func (ro *rollout) pullSecrets(namespaces []string) []*unstructured.Unstructured {
	if ro.login == nil {
		return nil
	}
	labels := map[string]string{writtenLabel: "true"}
	// One that the operator named may serve others too, so destroy must leave it.
	if ro.site.SecretRef == ro.ownPullSecret() {
		labels[emit.BlueprintLabel] = ro.blueprint
	}
	return newPullSecrets(ro.site.SecretRef, namespaces, labels, ro.login)
}

func newPullSecrets(name string, namespaces []string, labels map[string]string, login []byte) (secrets []*unstructured.Unstructured) {
	for _, namespace := range namespaces {
		secrets = append(secrets, emit.Unstructured(&corev1.Secret{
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

// pullers lists the namespaces in which objects name a pull secret.
func pullers(objects []*unstructured.Unstructured) (namespaces []string) {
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
	return withPullSecret(objects, pullers(objects), site, config)
}

func withPullSecret(objects []*unstructured.Unstructured, namespaces []string, site Site, config []byte) ([]*unstructured.Unstructured, error) {
	if site.SecretRef == "" {
		return nil, fmt.Errorf("%w: the pull secret needs a name: add --secret-ref, which for a channel belongs to `bundle promote`", blueprint.ErrInvalid)
	}
	host := site.Registry.Registry
	login, err := loginIn(config, host, host)
	if err != nil {
		return nil, err
	}
	secrets := newPullSecrets(site.SecretRef, namespaces, map[string]string{writtenLabel: "true"}, []byte(object.Key(dockerConfig{map[string]authn.AuthConfig{host: login}})))
	return slices.Insert(slices.Clone(objects), max(0, slices.IndexFunc(objects, needsLogin)), secrets...), nil
}
