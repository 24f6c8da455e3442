package release_test

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/release"
)

// Distribution 2.8 can't delete a tag alone, so the first release's tag for its HelmChart outlives it.
func TestAChartAndItsCopyStayAndGoTogether(t *testing.T) {
	h := newHistory(t, lab.NewDebianRegistry, release.PublishOptions{}, "1.0.0")
	publish := func(version string) {
		h.draft.Record.Version = version
		h.releases[version] = h.seal()
		h.publish(h.releases[version], h.site, release.PublishOptions{})
	}
	chart := &h.draft.Record.Charts[0]
	chart.ByVersion = false
	chart.PlainCopy = h.hold(must(release.NewSource([]byte("a copy"))))
	original, plainCopy := chart.Digest, chart.PlainCopy.Digest
	publish("2.0.0")
	wantInRegistry := func(want bool) {
		t.Helper()
		for _, sum := range []digest.Digest{original, plainCopy} {
			if isThere := h.site.Digest(t, "site/shop/charts/app@"+sum.String()) != ""; isThere != want {
				t.Errorf("%s is in the registry: %t", sum, isThere)
			}
		}
	}

	h.prune(release.PruneOptions{Keep: 1}, "1.0.0")
	wantInRegistry(true)
	if got := h.site.Digest(t, "site/shop/charts/app:1.0.0"); !strings.Contains(got, original.Encoded()) {
		t.Errorf("the version's tag leads to %s, and not to the original", got)
	}

	h.draft.Record.Charts = nil
	publish("3.0.0")
	h.prune(release.PruneOptions{Keep: 1}, "2.0.0")
	wantInRegistry(false)
}
