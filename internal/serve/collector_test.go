package serve

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestDeletesFreeTheDiskBesideARunningPush(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	host, stop := start(t, folder, Options{})
	layer := func(text string) v1.Layer { return static.NewLayer(bytes.Repeat([]byte(text), 999), types.OCILayer) }
	image := func(layers ...v1.Layer) v1.Image { return must(mutate.AppendLayers(empty.Image, layers...)) }
	ref := func(path string) name.Reference { return must(name.ParseReference(host + "/" + path)) }
	stored := func(l v1.Layer) bool {
		_, err := os.Stat(newStorage(folder, true, nil).blobFolder(digest.Digest(must(l.Digest()).String())))
		return !errors.Is(err, fs.ErrNotExist)
	}
	awaitGone := func(l v1.Layer) {
		t.Helper()
		for deadline := time.Now().Add(lab.Patience); stored(l); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("a deleted layer stays on the disk")
			}
		}
	}
	connections := &http.Transport{}
	pusher := remote.WithTransport(connections)
	unused, shared, asked, abandoned, unfinished := layer("unused"), layer("shared"), layer("asked"), layer("abandoned"), layer("unfinished")
	old := image(unused, shared, asked, abandoned)
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: old})
	must(0, remote.WriteIndex(ref("app:old"), index, pusher))
	must(0, remote.Write(ref("other:1"), image(shared), pusher))

	// A push finds two layers in place and uploads a third, and then the old image goes.
	for _, l := range []v1.Layer{asked, abandoned, unfinished} {
		must(0, remote.WriteLayer(ref("app").Context(), l, pusher))
	}
	must(0, remote.Delete(ref("app@"+must(index.Digest()).String())))
	must(0, remote.Delete(ref("app@"+must(old.Digest()).String())))
	awaitGone(unused)
	next := image(asked, unfinished)
	must(0, remote.WriteLayer(ref("app").Context(), static.NewLayer(must(next.RawConfigFile()), types.DockerConfigJSON), pusher))
	must(0, remote.Put(ref("app:new"), rawManifest{next}, pusher))
	if !stored(abandoned) {
		t.Error("a layer went while a push could still name it")
	}
	connections.CloseIdleConnections()
	awaitGone(abandoned)

	// What a stop cuts off is collected at the next start.
	must(0, remote.Delete(ref("other@"+must(image(shared).Digest()).String())))
	stop()
	host, _ = start(t, folder, Options{})
	awaitGone(shared)
	lab.Run(t, "crane", "pull", host+"/app:new", filepath.Join(t.TempDir(), "new.tar"))
}

// rawManifest keeps remote.Put from uploading a layer that has gone.
type rawManifest struct{ image v1.Image }

func (r rawManifest) RawManifest() ([]byte, error)        { return r.image.RawManifest() }
func (r rawManifest) MediaType() (types.MediaType, error) { return r.image.MediaType() }
