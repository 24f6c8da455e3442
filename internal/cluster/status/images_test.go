package status

import (
	"testing"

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
