package oci

import (
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestPulledBy(t *testing.T) {
	parse := func(text string) (all []ocispec.Platform) {
		for name := range strings.SplitSeq(text, ", ") {
			parts := strings.Split(name+"//", "/")
			all = append(all, ocispec.Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2], OSVersion: parts[3]})
		}
		return all
	}
	for _, test := range []struct{ node, built, want string }{
		{"linux/arm/v7", "linux/arm/v5, linux/arm/v6, linux/arm64", "linux/arm/v6"},
		{"linux/arm/v7", "linux/arm/v6, linux/arm", "linux/arm"},
		{"linux/arm/v6", "linux/arm/v7", ""},
		{"linux/arm", "linux/arm/v6, linux/arm/v7, linux/arm64", "linux/arm/v6, linux/arm/v7"},
		{"linux/arm64/v8", "linux/arm/v7, linux/arm64", "linux/arm64"},
		{"linux/arm64/v9", "linux/aarch64, linux/amd64", "linux/aarch64"},
		{"linux/arm64", "linux/amd64, linux/arm/v7", "linux/arm/v7"},
		{"linux/amd64", "linux/386, linux/amd64, linux/amd64/v3", "linux/amd64, linux/amd64/v3"},
		{"linux/amd64/v3", "linux/amd64, linux/amd64/v2, linux/amd64/v4", "linux/amd64, linux/amd64/v2"},
		{"linux/amd64", "windows/amd64, linux/arm64", ""},
		{"windows/amd64", "linux/amd64, windows/amd64//10.0.17763", "windows/amd64"},
	} {
		if got := PlatformNames(PulledBy(parse(test.node)[0], parse(test.built))...); got != test.want {
			t.Errorf("of %s, %s pulls %q, want %q", test.built, test.node, got, test.want)
		}
	}
}
