package apply

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

func (ro *rollout) ownPullSecret() string { return ro.Blueprint + "-pull" }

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
	namespaces := []string{ro.site.NamespaceOrDefault()}
	for _, source := range ro.Tree.Sources {
		namespaces = append(namespaces, source.ID.Namespace)
	}
	for _, namespace := range slices.Compact(namespaces) {
		if ro.site.SecretRef == "" {
			break
		}
		secret, err := ro.Kube.Read(ctx, object.ID{Kind: object.Secret, Namespace: namespace, Name: ro.site.SecretRef})
		if err != nil {
			return nil, err
		}
		if secret != nil && secret.GetLabels()[emit.PullSecretLabel] != "" {
			return base64.StdEncoding.DecodeString(secret.Text("data", corev1.DockerConfigJsonKey))
		}
	}
	return nil, nil
}

func (ro *rollout) testedLogin(ctx context.Context) ([]byte, error) {
	host, from := ro.site.Registry.Registry, cmp.Or(ro.opts.Prefix, ro.site.Registry)
	login, err := emit.LoginIn(ro.opts.PullSecret, host, from.Registry)
	if err != nil {
		return nil, err
	}
	plain := ro.site.PlainHTTP || ro.opts.Client != nil && ro.opts.Client.AnsweredPlain(from.Registry)
	client, err := oci.NewClient(oci.ClientOptions{CA: ro.site.CA, PlainHTTP: plain, LoginHost: from.Registry, Username: login.Username, Password: login.Password})
	if err != nil {
		return nil, err
	}
	ref := from.Repository(ro.Blueprint)
	ref.Digest = ro.release.Digest()
	if _, err := release.Open(ctx, client, ref, ro.release.Keys()); err != nil {
		// The cause is not wrapped, as its advice is for the operator's own login.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("the pull secret's login can't read the release, so nothing was changed: %s", cause)
	}
	return json.Marshal(emit.DockerConfig{Auths: map[string]authn.AuthConfig{host: login}})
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
	ro.pullFrom = emit.PullSecretNamespaces(readers)
	ro.base = slices.Insert(ro.base, len(ro.want.Setup), ro.pullSecrets(ro.pullFrom)...)
}

func (ro *rollout) pullSecrets(namespaces []string) []*unstructured.Unstructured {
	if ro.login == nil {
		return nil
	}
	labels := map[string]string{emit.PullSecretLabel: "true"}
	// One that the operator named may serve others too, so destroy must leave it.
	if ro.site.SecretRef == ro.ownPullSecret() {
		labels[emit.BlueprintLabel] = ro.Blueprint
	}
	return emit.NewPullSecrets(ro.site.SecretRef, namespaces, labels, ro.login)
}
