package serve

import (
	"bytes"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// logBuffer collects a server's log.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) logger() *log.Logger { return log.New(b, "", 0) }

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(lab.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

var signer = sync.OnceValue(func() *sign.Signer {
	return must(sign.LoadSigner(must(sign.GenerateKeyPair(nil)).Private, nil))
})

func layerOf(text string, size int) oci.Blob {
	return oci.Blob{MediaType: ocispec.MediaTypeImageLayer, Data: []byte(strings.Repeat(text, size/len(text)))}
}

func imageOf(layers ...oci.Blob) oci.Artifact {
	return must(oci.NewArtifact(oci.Blob{MediaType: ocispec.MediaTypeImageConfig, Data: []byte("{}")}, layers, nil))
}

// releaseOf makes a signed release with one image, which has the release's version as its tag.
func releaseOf(t testing.TB, version string, layers ...oci.Blob) *release.Release {
	image := imageOf(layers...)
	desc := image.Descriptor
	record := release.Record{Name: "shop", Version: version, Clusters: []release.Cluster{{}}, Images: []release.Image{{
		Ref:      must(oci.ParseImage("ghcr.io/shop/web:" + version)),
		Manifest: release.Manifest{MediaType: desc.MediaType, Digest: desc.Digest, Size: desc.Size},
	}}}
	draft := release.Draft{Record: record, Tree: []byte(version), Content: map[digest.Digest]oci.Artifact{desc.Digest: image}}
	return must(release.Seal(t.Context(), draft, signer()))
}

var client = must(oci.NewClient(oci.ClientOptions{}))

func publish(t testing.TB, host string, r *release.Release, opts release.PublishOptions) (release.Published, error) {
	return release.Publish(t.Context(), r, client, oci.Prefix{Registry: host, Path: "site"}, opts)
}

func prune(t testing.TB, host string) {
	t.Helper()
	lab.Run(t, lab.Binary(t), "prune", "oci://"+host+"/site/shop", "--keep", "1", "--yes")
}

// filesUnder lists the files below a folder.
func filesUnder(folder string) []string {
	var files []string
	must(0, filepath.WalkDir(folder, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}))
	return files
}
