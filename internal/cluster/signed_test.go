package cluster

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/pkg/oci"
)

func TestAPrefixThatNeverWorkedIsPassedOver(t *testing.T) {
	attempt := func(release digest.Digest, outcome, registry string) Attempt {
		return Attempt{Digest: release, Outcome: outcome, Prefix: oci.Prefix{Registry: registry}}
	}
	ready, failed := attempt("1", OutcomeReady, "old.test"), attempt("2", OutcomeFailed, "new.test")
	for _, tt := range []struct {
		name      string
		history   []Attempt
		installed digest.Digest
		want      string
	}{
		{"its sources failed", []Attempt{ready, failed}, "1", "old.test"},
		{"its workloads failed", []Attempt{ready, failed}, "2", "new.test"},
		{"no other was noted", []Attempt{attempt("1", OutcomeReady, ""), failed}, "1", "new.test"},
	} {
		if got := lastPrefix(tt.history, tt.installed).Registry; got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}
