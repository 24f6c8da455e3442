package oci

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
)

func TestReadReason(t *testing.T) {
	for body, want := range map[string]string{
		`{"errors":[{"code":"X","message":"manifest invalid","detail":"unknown media type: a/b"}]}`:          "manifest invalid (unknown media type: a/b)",
		`{"errors":[{"code":"X","message":"bad","detail":{"description":"a long text","type":"a","n":{}}}]}`: "bad (type: a, description: a long text)",
		`{"errors":[{"code":"X","message":"one","detail":[{"a":1}]},{"code":"Y"},{"code":"Y"}]}`:             "one (a: 1); Y",
		`{"details":"incorrect username or password"}`:                                                       "incorrect username or password",
		"Too Many\x1b[2J\r\nRequests.\n":                                                                     "Too Many [2J Requests",
		"\n<html>a proxy's page</html>":                                                                      "",
		strings.Repeat("é", 1000):                                                                            strings.Repeat("é", maxReason) + "…",
	} {
		if _, got := readReason([]byte(body)); got != want {
			t.Errorf("%.60s gives %q, want %q", body, got, want)
		}
	}
}

func TestARefusedHeadIsAskedForItsReason(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	intercept(c.site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		return strings.Contains(r.URL.Path, "/blobs/") && refuse(w, r, http.StatusBadRequest, "NAME_INVALID", "project site not found")
	})
	wantError(t, c.push(t.Context(), clientVia()), nil, "project site not found")
}

func TestAForbiddenTagIsMissingOnlyIfTheListSaysSo(t *testing.T) {
	t.Parallel()
	registry := lab.NewRegistry(t, lab.RegistryOptions{})
	registry.PushImage(t, "app:listed", lab.ImageOptions{})
	intercept(registry, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		return r.URL.Path != "/v2/app/tags/list" && refuse(w, r, http.StatusForbidden, "UNAUTHORIZED", "no permission")
	})
	for ref, want := range map[string]error{"app:listed": ErrDenied, "app:unlisted": ErrNotFound, "private:unlisted": ErrDenied} {
		_, err := resolve(t, clientVia(), registry.Host+"/"+ref)
		wantError(t, err, want, ref)
	}
}

func TestNoLoginIsAdvisedForARegistrysStorage(t *testing.T) {
	t.Parallel()
	storage := lab.NewServer(t, http.NotFoundHandler(), lab.ServerOptions{Username: "other", Password: "secret"})
	registry := lab.NewServer(t, http.RedirectHandler(storage.URL+"/1", http.StatusFound), lab.ServerOptions{})
	_, err := resolve(t, clientVia(), registry.Host+"/app:1")
	wantError(t, err, ErrDenied, "no login goes along")
}

func TestAnUploadOutlastsMoreThrottlingThanFailures(t *testing.T) {
	c := newCrossing(t, lab.NewRegistry)
	var refusals atomic.Int32
	c.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		return refusals.Add(1) <= maxResumes && refuse(w, r, http.StatusTooManyRequests, "TOOMANYREQUESTS", "Rate exceeded")
	})
	mirror(t, c.site, c.artifact)
}

func TestASurveyBelievesNoRefusalOfItsMadeUpDigest(t *testing.T) {
	t.Parallel()
	quay := lab.NewFront(t, "Quay")
	client := must(NewClient(ClientOptions{LoginHost: quay.Host, Username: quay.Username, Password: quay.Password}))
	ref := must(ParseReference(quay.PushImage(t, "vendor/app:1", lab.ImageOptions{}).Ref))
	subject, empty := must(client.Resolve(t.Context(), ref)).Descriptor, Blob{ocispec.MediaTypeEmptyJSON, []byte("{}")}
	referrer := must(Assemble(ocispec.Manifest{Config: empty.Descriptor(), Layers: []ocispec.Descriptor{}, Subject: &subject}, []Blob{empty}))
	must(0, client.Put(t.Context(), ref.WithTag(""), referrer))
	if found := must(client.Survey(t.Context(), ref).Referrers(t.Context(), subject.Digest)); !lists(found, referrer.Descriptor) {
		t.Errorf("the referrers are %v", found)
	}
}

func TestTheBlobsOfAManifestGoTogether(t *testing.T) {
	t.Parallel()
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	names := map[string]string{}
	item := func(tag string, blobs ...string) Item {
		var layers []Blob
		for _, name := range blobs {
			layers = append(layers, Blob{ocispec.MediaTypeImageLayer, make([]byte, must(strconv.Atoi(name))<<10)})
			names["digest="+url.QueryEscape(layers[len(layers)-1].Descriptor().Digest.String())] = name
		}
		return Item{Artifact: must(NewArtifact(layers[0], layers[1:], nil)), To: Reference{Registry: site.Host, Repository: "app", Tag: tag}}
	}
	// The names are sizes in KiB. The caller writes the untagged manifest later.
	graph := must(Walk(t.Context(), []Item{item("", "1", "1500"), item("a", "2", "1100", "1300"), item("b", "3", "1200", "1400"), item("c", "4", "5")}))
	must(clientVia().Push(WithJobs(t.Context(), 1), graph, PushOptions{}))
	var order []string
	for _, write := range site.Writes() {
		if at := strings.Index(write.Query, "digest="); at >= 0 {
			order = append(order, names[write.Query[at:]])
		}
	}
	if got, want := strings.Join(order, " "), "5 4 1400 1200 3 1300 1100 2 1500 1"; got != want {
		t.Errorf("the blobs went as %s, want %s", got, want)
	}
}
