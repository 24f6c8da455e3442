package status

import (
	"errors"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/oci"
)

func TestAnImageIsKnownUnderItsNameAtTheSite(t *testing.T) {
	signed, err := oci.ParseImage("docker.io/library/redis:8")
	if err != nil {
		t.Fatal(err)
	}
	for image, want := range map[string]bool{
		"redis:7": true,
		"registry.internal/site/docker.io/library/redis:8":   true,
		"registry.internal/site/docker.io__library__redis:8": true,
		"quay.io/library/redis:8":                            false,
		"registry.internal/notdocker.io/library/redis:8":     false,
		"redis-exporter:8":                                   false,
	} {
		ref, err := oci.ParseImage(image)
		if err != nil || isRepositoryOf(signed, ref) != want {
			t.Errorf("%s: want %t (%v)", image, want, err)
		}
	}
}

func TestBuildsOfOneTag(t *testing.T) {
	parse := func(image string) oci.Reference {
		ref, err := oci.ParseImage(image)
		if err != nil {
			t.Fatal(err)
		}
		return ref
	}
	current, earlier, patched, other := digest.FromString("current"), digest.FromString("earlier"), digest.FromString("patched"), digest.FromString("other")
	pinned := func(build digest.Digest) string { return "web:1@" + build.String() }
	check := &imageCheck{
		installed: cluster.Installed{Patches: []string{"fix.yaml"}},
		patches:   pinned(current) + pinned(patched),
		signed:    &cluster.SignedImages{Images: []cluster.SignedImage{{Ref: parse(pinned(earlier)), Digest: earlier}, {Ref: parse("web:1"), Digest: current}}},
		registry:  &siteRegistry{},
	}
	check.registry.once.Do(func() { check.registry.err = errors.New("it is away") })
	for _, tt := range []struct {
		name, image string
		running     digest.Digest
		passes      bool
	}{
		{"the tag's build", "web:1", current, true},
		{"the earlier build, by its digest", pinned(earlier), earlier, true},
		{"the earlier build, from the node's cache", "web:1", earlier, false},
		{"the build that a patch names", pinned(patched), patched, true},
		{"a build that no patch names", pinned(other), other, false},
		{"other content under a pin", pinned(current), other, false},
	} {
		if fault := check.fault(t.Context(), parse(tt.image), tt.image, tt.running); (fault == "") != tt.passes {
			t.Errorf("%s: got %q", tt.name, fault)
		}
	}
}
