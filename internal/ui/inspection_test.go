package ui

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/pkg/release"
)

func TestInspectShowsWhatWasCheckedAndWaived(t *testing.T) {
	packed := release.Unverified{Record: release.Record{
		Images: []release.Image{{Attachments: make([]release.Attachment, 2)}},
		Checks: []release.Check{
			{Subject: "image docker.io/library/redis:8", Method: "cosign key", Signer: "sha256:" + strings.Repeat("8", 64)},
			{Subject: "GitRepository/flux-system/more", Waived: "signed\nwith SSH"},
		},
	}}
	text := Inspection(inspect.Summarize(packed, release.Sizes{}, true))
	t.Log("\n" + text)
	for _, want := range []string{
		"checked image docker.io/library/redis:8 cosign key sha256:8888", "waived GitRepository/flux-system/more signed with SSH",
		"Upstream evidence: 2 attachments, 1 check passed, 1 waived",
	} {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) || strings.Contains(text, "\nwith SSH") {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
