package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

func TestAnInterruptedImportFinishesOnTheNextRun(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process can't be sent an interrupt")
	}
	frozen := filepath.Join(lab.Root(), "testdata", "registry", "format-1")
	archive, key := filepath.Join(frozen, "shop-1.0.0.tar"), filepath.Join(frozen, "vendor.pub")
	uploading := make(chan struct{}, 1)
	site := lab.NewRegistry(t, lab.RegistryOptions{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost {
				next.ServeHTTP(w, r)
				return
			}
			select {
			case uploading <- struct{}{}:
			default:
			}
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		})
	}})
	var stderr strings.Builder
	cmd := lab.Command(t, lab.Binary(t), "import", archive, site.Host, "--key", key)
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	select {
	case <-uploading:
	case <-time.After(lab.Patience):
		t.Error("no upload began")
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); exitCodeOf(err) != exitFailed || site.Digest(t, "shop:1.0.0") != "" {
		t.Errorf("got %v, and the tag %q", err, site.Digest(t, "shop:1.0.0"))
	}
	if !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("the error does not say that it was interrupted:\n%s", &stderr)
	}

	site.Wrap(nil)
	lab.Run(t, lab.Binary(t), "import", archive, site.Host, "--key", key)
	lab.Run(t, lab.Binary(t), "verify", site.Host+"/shop:1.0.0", "--key", key)
}
