package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// defaultPullSecret names the pull secret if the user names none.
func (ro *rollout) defaultPullSecret() string { return ro.Blueprint + "-pull" }

// pullLogin returns the Docker config to write beside every source, or nil. Without
// --pull-secret it is the one that an earlier apply wrote, which a source in a new
// namespace will need.
func (ro *rollout) pullLogin(ctx context.Context) ([]byte, error) {
	if ro.opts.PullSecret != nil {
		ro.site.SecretRef = cmp.Or(ro.site.SecretRef, ro.defaultPullSecret())
		return ro.testedLogin(ctx)
	}
	if ro.site.SecretRef == "" {
		return nil, nil
	}
	// The site's own namespace comes first, because a tenant can change its copy.
	namespaces := []string{ro.site.NamespaceOrDefault()}
	for _, source := range ro.Tree.Sources {
		namespaces = append(namespaces, source.ID.Namespace)
	}
	for _, namespace := range slices.Compact(namespaces) {
		secret, err := ro.Kube.Read(ctx, object.NewID(object.Secret, namespace, ro.site.SecretRef))
		if err != nil {
			return nil, err
		}
		if secret != nil && secret.GetLabels()[emit.PullSecretLabel] != "" {
			return cluster.SecretValue(secret, corev1.DockerConfigJsonKey), nil
		}
	}
	return nil, nil
}

// testedLogin takes the login that fits the release from --pull-secret, reads the
// release with it, and returns it as a Docker config.
func (ro *rollout) testedLogin(ctx context.Context) ([]byte, error) {
	// The cluster and this program may know the registry by different names.
	ownPrefix := cmp.Or(ro.opts.Prefix, ro.site.Registry)
	ref := ownPrefix.Repository(ro.Blueprint)
	login, err := emit.FindLogin("--pull-secret", ro.opts.PullSecret, ro.site.Registry.Repository(ro.Blueprint).Name(), ref.Name())
	if err != nil {
		return nil, err
	}
	answeredPlain := ro.opts.Client != nil && ro.opts.Client.AnsweredPlain(ownPrefix.Registry)
	client, err := oci.NewClient(oci.ClientOptions{
		CA: ro.site.CA, PlainHTTP: ro.site.PlainHTTP || answeredPlain,
		LoginHost: ownPrefix.Registry, Username: login.Username, Password: login.Password,
	})
	if err != nil {
		return nil, err
	}
	ref.Digest = ro.release.Digest()
	if _, err := release.Open(ctx, client, ref, ro.release.Keys()); err != nil {
		// The error's later lines advise on the operator's own login, which is not at fault.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("the pull secret's login can't read the release, so nothing was changed: %s\nGive --pull-secret a login that may pull %s", cause, ref.Name())
	}
	return login.DockerConfig(ro.site.Registry.Registry), nil
}

// placeLogin adds the pull secret to the objects to apply, in each namespace that
// has a source. A FluxInstance needs it too: its operator pulls Flux's manifests itself.
func (ro *rollout) placeLogin(result *render.Result) {
	readers := slices.Clone(ro.want.Sources)
	for n := range result.All() {
		if n.ID.Kind == object.FluxInstance && n.Object.Text("spec", "distribution", "artifactPullSecret") == ro.site.SecretRef {
			readers = append(readers, n.InNamespace(n.Object))
		}
	}
	ro.pullFrom = emit.PullSecretNamespaces(readers)
	ro.base = slices.Insert(ro.base, len(ro.want.Setup), ro.pullSecrets(ro.pullFrom)...)
}

// pullSecrets makes the pull secret for some namespaces, or nothing if there is no login.
func (ro *rollout) pullSecrets(namespaces []string) []*unstructured.Unstructured {
	if ro.login == nil {
		return nil
	}
	labels := map[string]string{emit.PullSecretLabel: "true"}
	// destroy deletes what has the blueprint's label. A Secret that the user named may serve others too.
	if ro.site.SecretRef == ro.defaultPullSecret() {
		labels[emit.BlueprintLabel] = ro.Blueprint
	}
	return emit.NewPullSecrets(ro.site.SecretRef, namespaces, labels, ro.login)
}
