//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

// product is a registry that the suite runs against. It is both the upstream and the site.
type product struct {
	name string
	// real starts the product itself. If it is nil, the lab plays the product, with the optional habits.
	real     func(testing.TB) *lab.Registry
	optional []string

	// pullOnly products are only the upstream. A product that withholds what is unsigned needs signedImages.
	pullOnly, signedImages bool
	// needsFlat and needsRepositories say what the first import must fail for, and advise.
	needsFlat, needsRepositories bool
}

func products() []product {
	open := func(start func(testing.TB, lab.RegistryOptions) *lab.Registry) func(testing.TB) *lab.Registry {
		return func(t testing.TB) *lab.Registry { return start(t, lab.RegistryOptions{}) }
	}
	return []product{
		{name: "Gitea", real: lab.NewGitea},
		{name: "distribution 2", real: open(lab.NewDebianRegistry)},
		{name: "distribution 3", real: open(lab.NewRegistry)},
		{name: "bundle serve", real: lab.NewServedRegistry},
		{name: "zot", real: lab.NewZot},
		{name: "Harbor", optional: []string{"signed only"}, signedImages: true},
		{name: "Quay"},
		{name: "GitLab", needsFlat: true},
		{name: "Artifactory"},
		{name: "ECR", needsRepositories: true},
		{name: "Google Artifact Registry"},
		{name: "Docker Hub", optional: []string{"throttled"}},
		{name: "registry.k8s.io", pullOnly: true, signedImages: true},
	}
}

func TestEveryRegistry(t *testing.T) {
	parallel(t)
	c, keys := cluster.Start(t, cluster.Options{}), newUser(t)
	for i, p := range products() {
		t.Run(p.name, func(t *testing.T) {
			parallel(t)
			r := &registryRun{product: p, blueprint: fmt.Sprint("shop", i), cluster: c, user: *keys}
			r.start(t)
			first, ref := r.packAndImport(t)
			r.haveFluxPull(t, ref)
			next := r.takeDelta(t, first)
			r.promote(t, next)
			r.prune(t, next)
		})
	}
}

// registryRun is the suite for one product. Each has a blueprint of its own, since all share a cluster.
type registryRun struct {
	product
	user
	blueprint string
	cluster   *cluster.Cluster

	front          *lab.Front
	upstream, site *lab.Registry
	// images has the upstream's image for each version.
	images map[string]lab.Artifact
	// secretRef and pullSecret are the flags with which Flux logs in, if it has to.
	secretRef, pullSecret []string
}

func (r *registryRun) prefix() string { return "oci://" + r.site.Host + "/site" }

func (r *registryRun) start(t *testing.T) {
	if r.real != nil {
		r.upstream = r.real(t)
	} else {
		r.front = lab.NewFront(t, r.name, r.optional...)
		r.front.Create("site/up/web", "site/up/db", "site/up/settings")
		r.upstream = r.front.Registry
	}
	r.site = r.upstream
	if r.pullOnly {
		r.site = lab.NewRegistry(t, lab.RegistryOptions{})
	}
	r.env = slices.Concat(r.env, r.upstream.Env(t), []string{"BUNDLE_CACHE=" + t.TempDir()})
	if r.site.Username != "" {
		login := filepath.Join(lab.WriteFiles(t, map[string]string{"pull.json": r.site.DockerConfig()}), "pull.json")
		r.secretRef = []string{"--secret-ref", r.blueprint + "-pull"}
		r.pullSecret = []string{"--pull-secret", login}
	}

	web := lab.ImageOptions{Base: "debian", LayerSize: 64 << 10, Platforms: []string{"linux/amd64", "linux/arm64"}, Attestations: true}
	r.images = map[string]lab.Artifact{
		"1.0.0": r.upstream.PushImage(t, "site/up/web:1.0.0", web),
		"2.0.0": r.upstream.PushImage(t, "site/up/web:2.0.0", web),
	}
	db := r.upstream.PushImage(t, "site/up/db:1", lab.ImageOptions{Base: "debian", LayerSize: 64 << 10, Docker: true})
	chart := r.upstream.PushChart(t, "site/up", lab.NewChart(t, map[string]string{
		"Chart.yaml":       "apiVersion: v2\nname: settings\nversion: 1.0.0\n",
		"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-chart}\ndata: {value: pulled}\n",
	}))
	if r.signedImages {
		for _, artifact := range []lab.Artifact{r.images["1.0.0"], r.images["2.0.0"], db, chart} {
			signUpstream(t, r.upstream, artifact)
		}
	}
}

const suiteObjects = `apiVersion: v1
kind: Namespace
metadata: {name: NAME}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: version, namespace: NAME}
data: {value: VERSION}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: NAME}
spec: {type: oci, url: "oci://HOST/site/up", insecure: true, interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: settings, namespace: NAME}
spec: {interval: 1h, chart: {spec: {chart: settings, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}}
`

const suiteBlueprint = `apiVersion: bundle/v1
kind: Blueprint
metadata: {name: NAME, version: VERSION}
kustomize: [{name: NAME-apps, path: ./apps}]
images: {include: ["HOST/site/up/web:VERSION", "HOST/site/up/db:1"]}
`

func (r *registryRun) packVersion(t *testing.T, version string, flags ...string) string {
	t.Helper()
	fill := strings.NewReplacer("NAME", r.blueprint, "VERSION", version, "HOST", r.upstream.Host).Replace
	archive, _ := r.pack(t, lab.WriteFiles(t, map[string]string{"blueprint.yaml": fill(suiteBlueprint), "apps/all.yaml": fill(suiteObjects)}), flags...)
	return archive
}

var listedRepository = regexp.MustCompile(`(?m)^\s+(site/\S+)$`)

// createNamedRepositories runs a command that must fail, and does what it asks of the administrator.
func (r *registryRun) createNamedRepositories(t *testing.T, args []string) {
	t.Helper()
	_, stderr := r.exits(t, 1, args...)
	for _, line := range listedRepository.FindAllStringSubmatch(stderr, -1) {
		r.front.Create(line[1])
	}
}

func (r *registryRun) packAndImport(t *testing.T) (archive, ref string) {
	archive = r.packVersion(t, "1.0.0")
	args := []string{"import", archive, r.prefix(), "--key", r.pub}
	if r.needsRepositories {
		r.createNamedRepositories(t, args)
	}
	if r.needsFlat {
		_, stderr := r.exits(t, 1, args...)
		mentions(t, stderr, "add --flat")
		args = append(args, "--flat")
	}
	ref = strings.TrimSpace(r.run(t, args...))

	r.site.ResetRequests()
	r.run(t, args...)
	if writes := r.site.Writes(); len(writes) > 0 {
		t.Errorf("the second import wrote %v", writes)
	}
	r.run(t, "verify", ref, "--key", r.pub)
	signatureTag := strings.Replace(r.images["1.0.0"].Digest, ":", "-", 1) + ".sig"
	if r.signedImages && r.site.Digest(t, r.webAtSite()+":"+signatureTag) == "" {
		t.Error("the upstream's signature was left behind")
	}
	return archive, ref
}

// webAtSite is the repository to which the image is imported.
func (r *registryRun) webAtSite() string {
	path := strings.Replace(r.upstream.Host, ":", "_", 1) + "/site/up/web"
	if r.needsFlat {
		path = strings.ReplaceAll(path, "/", "__")
	}
	return "site/" + path
}

func (r *registryRun) haveFluxPull(t *testing.T, ref string) {
	r.install(t, r.cluster, ref, slices.Concat(r.secretRef, r.pullSecret)...)
	awaitValue(t, r.cluster, r.blueprint+"/version", "1.0.0")
	awaitValue(t, r.cluster, r.blueprint+"/from-chart", "pulled")
	verified := 0
	for _, source := range r.cluster.List(t, "OCIRepository") {
		if strings.HasPrefix(cluster.Field(&source, "spec", "url"), r.prefix()+"/") {
			r.cluster.WaitCondition(t, "OCIRepository/"+source.GetNamespace()+"/"+source.GetName(), "SourceVerified", metav1.ConditionTrue)
			verified++
		}
	}
	if verified != 2 {
		t.Errorf("Flux verified %d sources, want the release and its chart", verified)
	}
}

func (r *registryRun) takeDelta(t *testing.T, base string) (ref string) {
	delta := r.packVersion(t, "2.0.0", "--since", base)
	var report struct{ Omitted int }
	if err := json.Unmarshal([]byte(r.run(t, "verify", delta, "--key", r.pub, "--json")), &report); err != nil || report.Omitted == 0 {
		t.Errorf("the delta leaves out %d blobs (%v)", report.Omitted, err)
	}
	stdout, stderr := r.exits(t, 0, "import", delta, r.prefix(), "--key", r.pub)
	if strings.Contains(strings.ToLower(stderr), "waiting") {
		t.Error("the import waited for a command that had ended")
	}
	return strings.TrimSpace(stdout)
}

func (r *registryRun) promote(t *testing.T, ref string) {
	args := slices.Concat([]string{"promote", ref, "--channel", "stable", "--key", r.pub, "--sign-key", r.key}, r.secretRef)
	if r.needsRepositories {
		r.createNamedRepositories(t, args)
	}
	r.run(t, args...)
	r.install(t, r.cluster, r.prefix()+"/"+r.blueprint, "--follow", "stable")
	awaitValue(t, r.cluster, r.blueprint+"/version", "2.0.0")
}

func (r *registryRun) prune(t *testing.T, ref string) {
	mentions(t, r.run(t, "prune", r.prefix()+"/"+r.blueprint, "--keep", "1", "--yes"), "Deleted 1 release")
	r.run(t, "verify", ref, "--key", r.pub)
	for _, gone := range []string{"site/" + r.blueprint + ":1.0.0", r.webAtSite() + "@" + r.images["1.0.0"].Digest} {
		if r.site.Digest(t, gone) != "" {
			t.Errorf("prune left %s", gone)
		}
	}
}

// signUpstream signs an artifact in cosign's tag format, and each image of an index too.
func signUpstream(t *testing.T, upstream *lab.Registry, artifact lab.Artifact) {
	t.Helper()
	ctx, client := t.Context(), sure(oci.NewClient(oci.ClientOptions{}))
	ref := sure(oci.ParseReference(upstream.Reference(t, strings.TrimPrefix(artifact.Ref, upstream.Host+"/")).String()))
	for _, subject := range sure(oci.Walk(ctx, []oci.Item{{Artifact: sure(client.Resolve(ctx, ref))}})).Manifests() {
		signatures := sure(sigset.Sign(upstreamSigner(), subject.Descriptor.Digest))
		tagged := sure(sigset.Build(subject.Descriptor, signatures, nil)).Tagged
		item := oci.Item{Artifact: *tagged, To: ref.WithTag(sigset.Tag(subject.Descriptor.Digest))}
		sure(client.Push(ctx, sure(oci.Walk(ctx, []oci.Item{item})), oci.PushOptions{}))
	}
}

var upstreamSigner = sync.OnceValue(func() *sign.Signer { return sure(sign.LoadSigner(sure(sign.GenerateKeyPair(nil)).Private, nil)) })
