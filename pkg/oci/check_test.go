package oci

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

func TestASharedLayerIsCheckedInItsRepositoriesSideBySide(t *testing.T) {
	t.Parallel()
	upstream, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	images, base := sharingABase(t, upstream)
	mirror(t, site, images...)
	var items []Item
	for i := range images {
		to := Reference{Registry: site.Host, Repository: fmt.Sprint("app", i), Tag: "1"}
		items = append(items, Item{Artifact: must(resolve(t, clientVia(), to.String())), Name: to.Repository, To: to})
	}
	// No request for the layer is answered before each repository has had its own.
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		var waiting atomic.Int32
		allHaveAsked := make(chan struct{})
		intercept(site, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if r.Method != method || !strings.HasSuffix(r.URL.Path, base) {
				return false
			}
			if int(waiting.Add(1)) == len(items) {
				close(allHaveAsked)
			}
			select {
			case <-allHaveAsked:
			case <-r.Context().Done():
			}
			return false
		})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		t.Cleanup(cancel)
		if method == http.MethodGet {
			var progress tally
			checked, err := Check(ctx, items, CheckOptions{Progress: &progress})
			if err != nil || len(checked.Faults) > 0 || progress.done.Load() != checked.Bytes {
				t.Errorf("Check: %v, %+v, with a progress of %d", err, checked, progress.done.Load())
			}
		} else if missing, err := clientVia().Missing(ctx, items, MissingOptions{}); err != nil || len(missing) > 0 {
			t.Errorf("Missing: %v, %v", err, missing)
		}
		if int(waiting.Load()) != len(items) {
			t.Errorf("%d requests to %s the layer, want one for each of %d repositories", waiting.Load(), method, len(items))
		}
	}
}
