package lab

import (
	"bytes"
	"cmp"
	_ "embed" // for products.yaml
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"
)

//go:embed products.yaml
var productsFile []byte

// habit is an entry of products.yaml.
type habit struct {
	Does, Source string
	Play         string
	Optional     string
	Values       []string
	Limit        int
	Answer       refusal
}

// refusal is an answer with an error. In its texts, {} stands for what was refused.
type refusal struct {
	Status        int
	Code, Message string
	Detail        any
	HangUp        bool
}

// Front plays a registry product, by the habits that products.yaml lists for it.
// distribution stores the content. Fixtures pass all the habits.
type Front struct {
	*Registry
	store http.Handler

	mu sync.Mutex
	// manifests has all that were pushed and not deleted.
	manifests map[place]storedManifest
	created   map[string]bool
	// tokens has the scopes of each token that has not lapsed.
	tokens    map[string][]string
	pulls     int
	collected int
}

// place is a tag or a digest in a repository.
type place struct{ repository, name string }

type storedManifest struct {
	manifestFields
	entry ocispec.Descriptor
	// signs is the digest of the manifest that this one is a signature of, or "".
	signs string
}

// manifestFields are those of a manifest or an index.
type manifestFields struct {
	ocispec.Manifest
	Manifests []ocispec.Descriptor `json:"manifests"`
}

func (m manifestFields) artifactType() string { return cmp.Or(m.ArtifactType, m.Config.MediaType) }

// The login of a played product, and of Gitea.
const productUser, productPassword = "site", "lab-password-1"

// NewFront plays a product with its usual habits, and the optional ones that are named.
func NewFront(t testing.TB, product string, optional ...string) *Front {
	t.Helper()
	var products map[string][]habit
	check(t, yaml.UnmarshalStrict(productsFile, &products))
	habits := products[product]
	if len(habits) == 0 {
		t.Fatalf("products.yaml has no product %q", product)
	}
	for _, name := range optional {
		if !slices.ContainsFunc(habits, func(h habit) bool { return h.Optional == name }) {
			t.Fatalf("%s has no optional habit %q", product, name)
		}
	}
	store, storage := newDistribution(t)
	f := &Front{store: store, manifests: map[place]storedManifest{}, created: map[string]bool{}, tokens: map[string][]string{}}

	handle := handler(f.record)
	for _, h := range slices.Backward(habits) {
		if h.Source == "" || plays[h.Play] == nil {
			t.Fatalf("%s %s: a habit needs a source, and a play from habits.go", product, h.Does)
		}
		if h.Optional == "" || slices.Contains(optional, h.Optional) {
			handle = plays[h.Play](f, h, handle)
		}
	}
	f.Registry = newRegistry(t, handler(f.record), storage, RegistryOptions{})
	f.guarded = handle
	f.Wrap(nil)
	f.Username, f.Password = productUser, productPassword
	return f
}

// Create makes repositories, in a product that wants them made before a push.
func (f *Front) Create(repositories ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range repositories {
		f.created[name] = true
	}
}

// LapseTokens ends the life of every token that was handed out.
func (f *Front) LapseTokens() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.tokens)
}

// Pulls counts the pulls of an allowance that are used.
func (f *Front) Pulls() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pulls
}

// Collected counts the blobs that were removed because no manifest named them.
func (f *Front) Collected() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.collected
}

// call is a request of the distribution protocol.
type call struct {
	*http.Request
	place
	// route is manifests, blobs, uploads, referrers or tags, or "" for any other path.
	route string
	// data and manifest are set for the PUT of a manifest.
	data     []byte
	manifest *manifestFields
}

func (c call) reads() bool         { return c.Method == http.MethodGet || c.Method == http.MethodHead }
func (c call) readsManifest() bool { return c.reads() && c.route == "manifests" }

// handler is an [http.Handler] that gets the request taken apart.
type handler func(http.ResponseWriter, call)

var routePattern = regexp.MustCompile(`^/v2/(.+?)/(?:blobs/)?(uploads|manifests|blobs|referrers|tags)/([^/]*)$`)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := call{Request: r}
	if parts := routePattern.FindStringSubmatch(r.URL.Path); parts != nil {
		c.repository, c.route, c.name = parts[1], parts[2], parts[3]
	}
	if c.route == "manifests" && r.Method == http.MethodPut {
		c.data, _ = io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(c.data))
		c.manifest = &manifestFields{}
		_ = json.Unmarshal(c.data, c.manifest) // the store refuses what is malformed
	}
	h(w, c)
}

// pass runs a handler, lets look see the answer, and only then sends that.
func pass(next handler, w http.ResponseWriter, c call, look func(answer *httptest.ResponseRecorder)) {
	answer := httptest.NewRecorder()
	next(answer, c)
	look(answer)
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

var signatureTag = regexp.MustCompile(`^sha256-(\w{64})\.sig$`)

// record passes a request to the store, and keeps track of the manifests there.
func (f *Front) record(w http.ResponseWriter, c call) {
	if c.route != "manifests" || c.reads() {
		f.store.ServeHTTP(w, c.Request)
		return
	}
	toStore := func(w http.ResponseWriter, c call) { f.store.ServeHTTP(w, c.Request) }
	pass(toStore, w, c, func(answer *httptest.ResponseRecorder) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if answer.Code == http.StatusAccepted {
			delete(f.manifests, c.place)
		}
		if answer.Code != http.StatusCreated {
			return
		}
		at := place{c.repository, digest.FromBytes(c.data).String()}
		stored := storedManifest{manifestFields: *c.manifest, signs: f.manifests[at].signs, entry: ocispec.Descriptor{
			MediaType: c.Header.Get("Content-Type"), Digest: digest.Digest(at.name), Size: int64(len(c.data)),
			ArtifactType: c.manifest.artifactType(), Annotations: c.manifest.Annotations,
		}}
		if tag := signatureTag.FindStringSubmatch(c.name); tag != nil {
			stored.signs = "sha256:" + tag[1]
		} else if stored.Subject != nil && strings.HasPrefix(stored.ArtifactType, "application/vnd.dev.sigstore.bundle") {
			stored.signs = stored.Subject.Digest.String()
		}
		f.manifests[at] = stored
	})
}

// manifestsIn lists the manifests of a repository.
func (f *Front) manifestsIn(repository string) (found []storedManifest) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for at, manifest := range f.manifests {
		if at.repository == repository {
			found = append(found, manifest)
		}
	}
	return found
}

// ask sends the store a request of the front's own.
func (f *Front) ask(method, repository, path string) *httptest.ResponseRecorder {
	req, answer := httptest.NewRequest(method, "/v2/"+repository+"/"+path, nil), httptest.NewRecorder()
	req.Header["Accept"] = []string{
		ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex,
		"application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json",
	}
	f.store.ServeHTTP(answer, req)
	return answer
}

// resolve gives the digest of the manifest at a place, or "".
func (f *Front) resolve(at place) string {
	return f.ask(http.MethodHead, at.repository, "manifests/"+at.name).Header().Get("Docker-Content-Digest")
}

func (r refusal) send(w http.ResponseWriter, c call, refused string) {
	if r.HangUp {
		panic(http.ErrAbortHandler)
	}
	// As a buffering proxy does, it reads the whole request first. That is the worse case for a stream.
	_, _ = io.Copy(io.Discard, c.Body)
	w.WriteHeader(r.Status)
	if r.Code != "" {
		body, _ := json.Marshal(map[string]any{"errors": []any{map[string]any{"code": r.Code, "message": r.Message, "detail": r.Detail}}})
		_, _ = w.Write(bytes.ReplaceAll(body, []byte("{}"), []byte(refused)))
	}
}
