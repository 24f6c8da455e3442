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

// pullSecret is the Secret with which Flux logs in to the site's registry.
type pullSecret struct {
	blueprint string
	// name is empty if the registry needs no login.
	name string
	// login is a Docker config. It is nil if the site makes the Secret itself.
	login []byte
}

// defaultPullSecretName is used if the user gives a login and no name.
func defaultPullSecretName(blueprint string) string { return blueprint + "-pull" }

// findPullSecret takes the login from given, the content of --pull-secret. Without that
// it takes the one that an earlier apply wrote, which a source in a new namespace will need.
func findPullSecret(ctx context.Context, s *cluster.Session, target Target, given []byte) (pull pullSecret, err error) {
	pull = pullSecret{blueprint: s.Blueprint, name: target.Site.SecretRef}
	if given != nil {
		pull.name = cmp.Or(pull.name, defaultPullSecretName(s.Blueprint))
		pull.login, err = testLogin(ctx, target, given)
	} else if pull.name != "" {
		pull.login, err = readEarlierLogin(ctx, s, target.Site)
	}
	return pull, err
}

// CheckPullSecret tests the content of --pull-secret as an apply would, and names the Secret that it would write.
func CheckPullSecret(ctx context.Context, target Target, config []byte) (name string, err error) {
	_, err = testLogin(ctx, target, config)
	return cmp.Or(target.Site.SecretRef, defaultPullSecretName(target.Release.Record().Name)), err
}

// readEarlierLogin returns nil if no apply has written the site's pull secret.
func readEarlierLogin(ctx context.Context, s *cluster.Session, site emit.Site) ([]byte, error) {
	// The site's own namespace comes first, because a tenant can change its copy.
	namespaces := []string{site.NamespaceOrDefault()}
	for _, source := range s.Tree.Sources {
		namespaces = append(namespaces, source.ID.Namespace)
	}
	for _, namespace := range slices.Compact(namespaces) {
		secret, err := s.Kube.Read(ctx, object.NewID(object.Secret, namespace, site.SecretRef))
		if err != nil {
			return nil, err
		}
		if secret != nil && secret.GetLabels()[emit.PullSecretLabel] != "" {
			return cluster.SecretValue(secret, corev1.DockerConfigJsonKey), nil
		}
	}
	return nil, nil
}

// testLogin takes the login that fits the release from a Docker config, reads the
// release with it, and returns it as a Docker config of its own.
func testLogin(ctx context.Context, target Target, config []byte) ([]byte, error) {
	site, blueprint := target.Site, target.Release.Record().Name
	// The cluster and this program may know the registry by different names.
	ref := target.Prefix.Repository(blueprint)
	login, err := emit.FindLogin("--pull-secret", config, site.Registry.Repository(blueprint).Name(), ref.Name())
	if err != nil {
		return nil, err
	}
	client, err := oci.NewClient(oci.ClientOptions{
		CA: site.CA, PlainHTTP: site.PlainHTTP || target.Client.AnsweredPlain(ref.Registry),
		LoginHost: ref.Registry, Username: login.Username, Password: login.Password,
	})
	if err != nil {
		return nil, err
	}
	ref.Digest = target.Release.Digest()
	if _, err := release.Open(ctx, client, ref, target.Release.Keys()); err != nil {
		// The error's later lines advise on the operator's own login, which is not at fault.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("the pull secret's login can't read the release, so nothing was changed: %s\nGive --pull-secret a login that may pull %s", cause, ref.Name())
	}
	return login.DockerConfig(site.Registry.Registry), nil
}

// namespacesThatPull lists the namespaces that need the pull secret: those of the sources,
// and that of a FluxInstance, whose operator pulls Flux's manifests itself.
func namespacesThatPull(desired *emit.Desired, rendered *render.Result) []string {
	readers := slices.Clone(desired.Sources)
	for n := range rendered.All() {
		if n.ID.Kind == object.FluxInstance && n.Object.Text("spec", "distribution", "artifactPullSecret") == desired.Site.SecretRef {
			readers = append(readers, n.InNamespace(n.Object))
		}
	}
	return emit.PullSecretNamespaces(readers)
}

// in makes the Secret for some namespaces, or nothing if there is no login to write.
func (p pullSecret) in(namespaces []string) []*unstructured.Unstructured {
	if p.login == nil {
		return nil
	}
	labels := map[string]string{emit.PullSecretLabel: "true"}
	// destroy deletes what has the blueprint's label. A Secret that the user named may serve others too.
	if p.name == defaultPullSecretName(p.blueprint) {
		labels[emit.BlueprintLabel] = p.blueprint
	}
	return emit.NewPullSecrets(p.name, namespaces, labels, p.login)
}
