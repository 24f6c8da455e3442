package emit_test

import (
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
)

func TestAChannelInheritsTheClustersNameForTheRegistry(t *testing.T) {
	inCluster, chosen := oci.Prefix{Registry: "registry.svc"}, oci.Prefix{Registry: "chosen.test"}
	for own, want := range map[oci.Prefix]oci.Prefix{{}: inCluster, sitePrefix: inCluster, inCluster: inCluster, chosen: chosen} {
		site := emit.Site{Registry: own}
		taken := site.Inherit(emit.Site{Registry: inCluster}, sitePrefix).All()
		if site.Registry != want || (len(taken) > 0) != (own != want) {
			t.Errorf("%q became %q, with %q taken; want %q", own, site.Registry, taken, want)
		}
	}
}
