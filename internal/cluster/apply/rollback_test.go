package apply

import (
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
)

// attemptOf reads "RELEASE[+PATCH] [OUTCOME [rollback]]".
func attemptOf(text string) cluster.Attempt {
	words := append(strings.Fields(text), "", "")
	names := strings.Split(words[0], "+")
	return cluster.Attempt{Version: words[0], Digest: digest.FromString(names[0]), Patches: names[1:], Outcome: words[1], Rollback: words[2] != ""}
}

func TestLastReady(t *testing.T) {
	for _, tt := range []struct {
		history, installed string
		isWell             bool
		want               string
	}{
		{history: "1 ready", installed: "1"},
		{history: "1 failed, 2 failed", installed: "2"},
		{history: "1 ready, 2 failed", installed: "2", want: "1"},
		{history: "1 ready, 2 unfinished", installed: "2", want: "1"},
		{history: "1 ready, 2 failed, 3 failed", installed: "3", want: "1"},
		{history: "1 ready, 2 ready", installed: "2", isWell: true, want: "1"},
		{history: "1 ready, 2 ready, 2 failed", installed: "2", want: "1"},
		{history: "1 ready, 2 ready, 2+fix failed", installed: "2+fix", want: "2"},
		// The last apply never got past its sources.
		{history: "1 ready, 2 ready, 3 failed", installed: "2", isWell: true, want: "2"},
		{history: "1 ready, 2 ready, 3 failed", installed: "2", want: "1"},
		{history: "1 ready, 2 ready, 1 failed", installed: "2", want: "1"},
		// Something other than apply has installed a release.
		{history: "1 ready, 2 ready", installed: "3", isWell: true, want: "2"},
		// A rollback is only ever finished.
		{history: "0 ready, 1 ready, 2 ready, 1 unfinished rollback", installed: "2", isWell: true, want: "1"},
		{history: "0 ready, 1 ready, 2 ready, 1 ready rollback", installed: "1", isWell: true, want: "1"},
		{history: "0 ready, 1 ready, 2 ready, 1 ready rollback, 1 ready", installed: "1", want: "1"},
		{history: "1 ready, 2 ready, 1 ready rollback, 2 failed", installed: "2", want: "1"},
	} {
		var history []cluster.Attempt
		for text := range strings.SplitSeq(tt.history, ",") {
			history = append(history, attemptOf(text))
		}
		installed := attemptOf(tt.installed)
		got, found := lastReady(history, cluster.Installed{Digest: installed.Digest, Patches: installed.Patches}, tt.isWell)
		if got.Version != tt.want || found != (tt.want != "") {
			t.Errorf("after %s, with %s installed, a rollback goes to %q, want %q", tt.history, tt.installed, got.Version, tt.want)
		}
	}
}

func TestPatchesOfARollback(t *testing.T) {
	patch := func(name, body string) emit.Patch {
		return emit.Patch{Name: name, Entries: []kustomize.Patch{{Patch: body}}, HasSecrets: body == "secret"}
	}
	labels := func(patches ...emit.Patch) (labels []string) {
		for _, p := range patches {
			labels = append(labels, p.String())
		}
		return labels
	}
	dropped, before, after := patch("dropped", "a"), patch("edited", "b"), patch("edited", "c")
	added, rotated, untried := patch("added", "d"), patch("rotated", "secret"), patch("untried", "secret")
	ready := func(version string, patches ...emit.Patch) cluster.Attempt {
		return cluster.Attempt{Digest: digest.FromString(version), Outcome: cluster.OutcomeReady, Patches: labels(patches...), Prefix: oci.Prefix{Registry: "site.test"}}
	}
	state := &cluster.SiteState{Site: emit.Site{Patches: []emit.Patch{dropped, before}}, History: []cluster.Attempt{ready("1", dropped, before)}}
	next := emit.Site{Patches: []emit.Patch{after, added, rotated, untried}}
	state.EarlierPatches = patchesForRollback(state, next)
	state.Site = next
	state.History = append(state.History, ready("2", after, added, rotated))

	got, warnings := patchesOf(state.History[0], next.Patches, state)
	if want := labels(dropped, before, rotated); !slices.Equal(labels(got...), want) {
		t.Errorf("the patches are %v, want %v", labels(got...), want)
	}
	if len(warnings) != 1 || !strings.HasSuffix(warnings[0], ": added, untried") {
		t.Errorf("the warnings are %q", warnings)
	}

	state.History = append(state.History, ready("3", after, added, rotated))
	state.EarlierPatches = patchesForRollback(state, next)
	got, warnings = patchesOf(state.History[0], next.Patches, state)
	if !slices.Equal(labels(got...), labels(after, rotated)) || len(warnings) != 2 {
		t.Errorf("two releases later, the patches are %v, with the warnings %q", labels(got...), warnings)
	}
}
