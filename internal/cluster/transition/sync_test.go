package transition

import (
	"errors"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestASyncIsEnded(t *testing.T) {
	const (
		ofInstance = "labels: {fluxcd.controlplane.io/name: flux, fluxcd.controlplane.io/namespace: flux}"
		claim      = "adopt Kustomization/synced, which belongs to the sync of FluxInstance/flux\n"
	)
	for _, tt := range []struct{ name, other, after, want, refusal string }{
		{name: "the release has its Kustomization", after: "Kustomization/synced", want: claim + "resume Kustomization/synced\ndelete later GitRepository/synced"},
		{name: "the release has only the instance", after: "Kustomization/a\n FluxInstance/flux", want: claim + "retire Kustomization/synced\ndelete later GitRepository/synced"},
		{name: "the release has neither", after: "Kustomization/a"},
		{
			name: "another reads its source", other: "Kustomization/reader {spec: {sourceRef: {kind: GitRepository, name: synced}}}", after: "Kustomization/synced",
			want: claim + "resume Kustomization/synced\nprotect GitRepository/synced: Kustomization/reader still reads it",
		},
		{name: "another would bring it back", other: "Kustomization/admin", after: "Kustomization/synced", refusal: "flux suspend kustomization admin"},
		{
			name: "that other is suspended", other: "Kustomization/admin {spec: {suspend: true}}", after: "Kustomization/synced",
			want: claim + "resume Kustomization/synced\ndelete later GitRepository/synced",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			nodes := []*object.Object{parseObject(t, "Kustomization/synced {metadata: {"+ofInstance+"}}")}
			if tt.other != "" {
				nodes = append(nodes, parseObject(t, tt.other))
			}
			s, wanted := running(t, "", ""), parseRelease(t, tt.after)
			withNodes(s, nodes...)
			instance := parseObject(t, "FluxInstance/flux {spec: {sync: {name: synced, kind: GitRepository}}, "+
				"metadata: {labels: {kustomize.toolkit.fluxcd.io/name: admin, kustomize.toolkit.fluxcd.io/namespace: flux}}}")
			for _, root := range s.SyncRootsAtStake(Decide(s, wanted)) {
				s.Syncs = append(s.Syncs, Sync{Instance: instance, Root: root, Source: parseObject(t, "GitRepository/synced")})
			}
			if tt.refusal == "" {
				assertOutcome(t, s, wanted, tt.want)
			}
			err := Decide(s, wanted).Refusal(true)
			if refused := errors.Is(err, ErrOwned); refused != (tt.refusal != "") || refused && !strings.Contains(err.Error(), tt.refusal) {
				t.Errorf("with --adopt: %v, want %q", err, tt.refusal)
			}
		})
	}
}
