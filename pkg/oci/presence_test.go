package oci

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func pushTo(t *testing.T, site *lab.Registry, artifact Artifact, repositories ...string) error {
	t.Helper()
	var items []Item
	for _, name := range repositories {
		items = append(items, Item{Artifact: artifact, Name: name, To: Reference{Registry: site.Host, Repository: name, Tag: "1"}})
	}
	_, err := clientVia().Push(t.Context(), must(Walk(t.Context(), items)), PushOptions{})
	return err
}

func oneLayerImage(text string) (image Artifact, layer string) {
	blob := Blob{MediaType: octetStream, Data: []byte(strings.Repeat(text, 1000))}
	return must(NewArtifact(Blob{MediaType: octetStream, Data: []byte("{}")}, []Blob{blob}, nil)), blob.Descriptor().Digest.String()
}

func refuse(w http.ResponseWriter, r *http.Request, status int, code, detail string) bool {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":"refused","detail":%q}]}`, code, detail)
	return true
}

// distribution keeps the file that it has, whatever is uploaded, so these pushes must fail.
func TestAPushFailsOverABlobOfTheWrongSize(t *testing.T) {
	t.Parallel()
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	for name, tt := range map[string]struct {
		size int64
		to   []string
	}{
		"cut short":                  {10, []string{"old"}},
		"empty":                      {0, []string{"old"}},
		"too long":                   {1 << 20, []string{"old"}},
		"through another repository": {10, []string{"new"}},
		"through several":            {10, []string{"new", "newer"}},
	} {
		t.Run(name, func(t *testing.T) {
			image, layer := oneLayerImage(name)
			must(0, pushTo(t, site, image, "old"))
			must(0, os.Truncate(site.BlobFile(layer), tt.size))
			wantError(t, pushTo(t, site, image, tt.to...), ErrCorrupt, layer)
		})
	}
}

func TestAMountOfTheWrongSizeIsReplacedByAnUpload(t *testing.T) {
	t.Parallel()
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	image, layer := oneLayerImage("layer")
	must(0, pushTo(t, site, image, "old"))
	// This registry keeps a copy for each repository, and the mounted one is cut short.
	var cut atomic.Bool
	intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		switch {
		case r.URL.Query().Get("mount") == layer:
			cut.Store(true)
		case r.URL.Query().Get("digest") == layer:
			cut.Store(false)
		case cut.Load() && r.URL.Path == "/v2/new/blobs/"+layer:
			_, _ = w.Write([]byte("cut"))
			return true
		}
		return false
	})
	must(0, pushTo(t, site, image, "old", "new"))
	if cut.Load() || count(site, "POST", layer) != 1 {
		t.Errorf("the mounted copy was not replaced: %v", site.Writes())
	}
}

func TestAHeadWithoutALengthCausesNoUpload(t *testing.T) {
	t.Parallel()
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	image, _ := oneLayerImage("layer")
	must(0, pushTo(t, site, image, "app"))
	intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == http.MethodHead {
			w.Header().Set("Content-Length", "0")
		}
		return r.Method == http.MethodHead
	})
	site.ResetRequests()
	if err := pushTo(t, site, image, "app"); err != nil || len(site.Writes()) > 0 {
		t.Errorf("wrote %v (%v)", site.Writes(), err)
	}
}

func TestDigestInvalidIsRetried(t *testing.T) {
	for _, path := range []string{"/manifests/", "/blobs/uploads/"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			site := lab.NewRegistry(t, lab.RegistryOptions{})
			var refusals atomic.Int32
			intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				matches := r.Method == http.MethodPut && strings.Contains(r.URL.Path, path)
				return matches && refusals.Add(-1) >= 0 && refuse(w, r, http.StatusBadRequest, "DIGEST_INVALID", "")
			})
			image, _ := oneLayerImage("layer")
			refusals.Store(2)
			if err := pushTo(t, site, image, "passing"); err != nil {
				t.Errorf("two refusals ended the push: %v", err)
			}
			refusals.Store(100)
			if err := pushTo(t, site, image, "lasting"); err == nil || errors.Is(err, ErrUnsupported) {
				t.Errorf("a lasting refusal gave %v, want an error that does not blame the repository's name", err)
			}
		})
	}
}

func TestAFullRegistryIsNamedAndNotRetried(t *testing.T) {
	t.Parallel()
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	for status, detail := range map[int]string{http.StatusInsufficientStorage: "", http.StatusInternalServerError: "write /data: no space left on device"} {
		image, layer := oneLayerImage(fmt.Sprint(status))
		var attempts atomic.Int32
		intercept(site, func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			return r.URL.Query().Get("digest") == layer && attempts.Add(1) > 0 && refuse(w, r, status, "UNKNOWN", detail)
		})
		wantError(t, pushTo(t, site, image, "app"), nil, "has no space left")
		if attempts.Load() != 1 {
			t.Errorf("after a %d, the layer was sent %d times", status, attempts.Load())
		}
	}
}
