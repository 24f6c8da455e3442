package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/cluster/status"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// subject is one blueprint under examination. The checks fill it in, and a field
// stays empty if its check has failed or was skipped.
type subject struct {
	// name is empty if there is only a registry to examine.
	name string
	// toInstall says that the user has asked about a release, and not about what runs.
	toInstall bool
	ref       oci.Reference
	keys      sign.PublicKeys
	site      emit.Site
	tree      *kube.Tree
	// client is set once the registry has answered.
	client    *oci.Client
	release   *release.Release
	preflight *plan.Preflight
}

func (s *subject) prefix() oci.Prefix { return release.LayoutOf(s.ref).Prefix }

func (s *subject) String() string {
	if s.release == nil {
		return s.name
	}
	return s.name + " " + s.release.Record().Version
}

// findSubjects reads what the cluster knows of each blueprint that is to be examined.
func (e *examination) findSubjects(ctx context.Context) {
	switch {
	case e.Ref.Registry != "":
		e.subjects = []*subject{{name: release.LayoutOf(e.Ref).Name, ref: e.Ref, toInstall: true}}
	case e.Blueprint != "":
		e.subjects = []*subject{{name: e.Blueprint}}
	default:
		for _, name := range e.installedBlueprints(ctx) {
			e.subjects = append(e.subjects, &subject{name: name})
		}
	}
	for _, s := range e.subjects {
		s.keys = e.Keys
		if e.cluster != nil {
			e.readInstalled(ctx, s)
		}
	}
	switch {
	case slices.ContainsFunc(e.subjects, func(s *subject) bool { return s.ref.Registry != "" }):
	case e.Prefix.Registry != "":
		e.subjects = append(e.subjects, &subject{ref: e.Prefix.Repository(cmp.Or(e.Blueprint, "bundles")).WithTag("latest")})
	default:
		e.skipf("the registry, since no installed blueprint leads to it: give a REF and --key, or --registry oci://HOST/PATH")
	}
}

// installedBlueprints goes by the sources, which an apply writes first.
func (e *examination) installedBlueprints(ctx context.Context) []string {
	if e.cluster == nil {
		return nil
	}
	names, err := status.Blueprints(ctx, e.cluster, object.OCIRepository)
	e.failed("which blueprints are installed", err)
	return names
}

// readInstalled reads the site's stored settings. For what is installed, it also finds
// the release, and takes the CA, the login and the keys from Flux's source.
func (e *examination) readInstalled(ctx context.Context, s *subject) {
	tree, err := e.cluster.Kube.ReadTree(ctx, s.name)
	if e.failed("what is installed of "+s.name, err) {
		return
	}
	s.tree = tree
	s.site, err = e.cluster.Followed(ctx, s.name)
	e.failed("the stored settings of "+s.name, err)
	source := releaseSource(tree)
	if s.toInstall || source == nil {
		return
	}
	s.ref, err = oci.ParseReference(strings.TrimPrefix(source.Text("spec", "url"), sourcev1.OCIRepositoryPrefix) + "@" + source.Text("spec", "ref", "digest"))
	if err != nil {
		e.skipf("the release of %s, since %s does not name one: %v", s.name, source.ID, err)
		return
	}
	s.site.Registry = s.prefix()
	s.site.Namespace = cmp.Or(s.site.Namespace, source.ID.Namespace)
	s.site.PlainHTTP = source.Field("spec", "insecure") == true
	s.site.SecretRef = source.Text("spec", "secretRef", "name")
	if provider := source.Text("spec", "provider"); provider != sourcev1.GenericOCIProvider {
		s.site.Provider = provider
	}
	for _, id := range source.Secrets() {
		e.readSourceSecret(ctx, s, source.ID, id)
	}
	// This machine may know the registry by another name than the cluster does.
	history, _ := e.cluster.History(ctx, s.name) // a failure to read it has been noted above
	if repository, err := cluster.ReleaseRepository(tree, history); err == nil {
		repository.Digest = s.ref.Digest
		s.ref = repository
	}
}

// releaseSource is the source of the installed release, or else of a first apply that got no further than its sources.
func releaseSource(tree *kube.Tree) *kube.Node {
	if source := cluster.ReleaseSource(tree); source != nil {
		return source
	}
	var newest *kube.Node
	for _, source := range tree.Sources {
		url := source.Text("spec", "url")
		isRelease := strings.HasSuffix(url, "/"+tree.Blueprint) && !strings.HasSuffix(url, "/charts/"+tree.Blueprint)
		if isRelease && (newest == nil || source.GetCreationTimestamp().After(newest.GetCreationTimestamp().Time)) {
			newest = source
		}
	}
	return newest
}

func (e *examination) readSourceSecret(ctx context.Context, s *subject, source, id object.ID) {
	secret, err := e.cluster.Kube.Read(ctx, id)
	if e.failed(id.String(), err) {
		return
	}
	if secret == nil {
		e.add(Finding{
			Problem: Secret,
			Cause:   fmt.Sprintf("%s is missing, and Flux can't read or verify the release without it.", id),
			Cure:    "Run `bundle apply` again, with --ca and --pull-secret as at the first install.",
		}, source.String()+" names it")
		return
	}
	if ca := cluster.SecretValue(secret, "ca.crt"); len(ca) > 0 {
		s.site.CA = ca
	}
	data, _ := secret.Field("data").(map[string]any)
	for name := range data {
		if !strings.HasSuffix(name, ".pub") || len(e.Keys) > 0 {
			continue
		}
		if key, err := sign.ParsePublicKey(cluster.SecretValue(secret, name)); err == nil {
			s.keys = append(s.keys, key)
		}
	}
}
