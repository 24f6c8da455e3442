package status

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// registryLimit keeps a registry that is away from holding up status.
const registryLimit = 10 * time.Second

// siteRegistry reads the installed release, with Flux's own login and CA. It needs no
// key: it asks for the digest that Flux has verified, and all else hangs from that.
type siteRegistry struct {
	session *cluster.Session
	state   *cluster.SiteState

	once    sync.Once
	client  *oci.Client
	release release.Unverified
	layout  release.Layout
	// err is that of the first request that failed. No further one is made.
	err error
}

func (r *siteRegistry) signedImages(ctx context.Context) (*cluster.SignedImages, error) {
	if r.open(ctx) != nil {
		return nil, r.err
	}
	return cluster.SignedImagesOf(r.release), nil
}

// isSameImage reports whether a digest is that of a signed image's manifest or config for some platform.
//
// A node that has an image under two indexes, which differ only in other platforms,
// may report either. So with pulledByDigest, an index that shares a manifest passes too.
func (r *siteRegistry) isSameImage(ctx context.Context, signed cluster.SignedImage, running digest.Digest, pulledByDigest bool) (bool, error) {
	if r.open(ctx) != nil {
		return false, r.err
	}
	ctx, cancel := context.WithTimeout(ctx, registryLimit)
	defer cancel()
	repository := r.layout.Image(release.Image{Ref: signed.Ref}).WithTag("")
	manifests, blobs, err := r.digestsOf(ctx, repository, signed.Digest)
	if err != nil {
		r.err = err
		return false, err
	}
	if slices.Contains(manifests, running) || slices.Contains(blobs, running) {
		return true, nil
	}
	if !pulledByDigest {
		return false, nil
	}
	others, _, err := r.digestsOf(ctx, repository, running)
	if errors.Is(err, oci.ErrNotFound) {
		return false, nil
	}
	return slices.ContainsFunc(others, func(other digest.Digest) bool { return slices.Contains(manifests, other) }), err
}

// digestsOf lists an image's manifests, and its blobs, among which are the configs.
func (r *siteRegistry) digestsOf(ctx context.Context, repository oci.Reference, image digest.Digest) (manifests, blobs []digest.Digest, err error) {
	repository.Digest = image
	artifact, err := r.client.Resolve(ctx, repository)
	if err != nil {
		return nil, nil, err
	}
	graph, err := oci.Walk(ctx, []oci.Item{{Artifact: artifact, Name: repository.Name()}})
	if err != nil {
		return nil, nil, err
	}
	for _, manifest := range graph.Manifests() {
		manifests = append(manifests, manifest.Descriptor.Digest)
	}
	for _, blob := range graph.Blobs() {
		blobs = append(blobs, blob.Digest)
	}
	return manifests, blobs, nil
}

func (r *siteRegistry) open(ctx context.Context) error {
	r.once.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, registryLimit)
		defer cancel()
		r.err = r.readRelease(ctx)
	})
	return r.err
}

func (r *siteRegistry) readRelease(ctx context.Context) error {
	tree := r.session.Tree
	ref, err := cluster.ReleaseRepository(tree, r.state.History)
	if err != nil {
		return err
	}
	ref.Digest = cluster.InstalledIn(tree).Digest
	if err := ref.Digest.Validate(); err != nil {
		return errors.New("no top-level Kustomization has the release's digest")
	}
	r.client, err = oci.NewClient(r.clientOptions(ctx, ref, cluster.ReleaseSource(tree)))
	if err != nil {
		return err
	}
	r.release, err = release.InRegistry(r.client, ref).Inspect(ctx)
	if err != nil {
		return err
	}
	r.layout = r.release.Layout(release.LayoutOf(ref).Prefix)
	return nil
}

// clientOptions takes what it can from the release's source, which may be nil. A user
// who may not read its Secrets is left with the stored CA, and the login in Docker's config.
func (r *siteRegistry) clientOptions(ctx context.Context, ref oci.Reference, source *kube.Node) oci.ClientOptions {
	opts := oci.ClientOptions{CA: r.state.Site.CA, PlainHTTP: r.state.Site.PlainHTTP}
	if source == nil {
		return opts
	}
	opts.PlainHTTP = source.Field("spec", "insecure") == true
	if ca := r.secretValue(ctx, source, "certSecretRef", "ca.crt"); ca != nil {
		opts.CA = ca
	}
	config := r.secretValue(ctx, source, "secretRef", corev1.DockerConfigJsonKey)
	if login, err := emit.FindLogin("the pull secret", config, ref.Name(), r.state.Site.Registry.Repository(r.session.Blueprint).Name()); err == nil {
		opts.LoginHost = ref.Registry
		opts.Username = login.Username
		opts.Password = login.Password
	}
	return opts
}

// secretValue reads a key of the Secret that a field of a source's spec names. It is nil if that fails.
func (r *siteRegistry) secretValue(ctx context.Context, source *kube.Node, field, key string) []byte {
	name := source.Text("spec", field, "name")
	if name == "" {
		return nil
	}
	secret, _ := r.session.Kube.Read(ctx, object.NewID(object.Secret, source.ID.Namespace, name))
	if secret == nil {
		return nil
	}
	return cluster.SecretValue(secret, key)
}
