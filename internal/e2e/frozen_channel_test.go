package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// A promotion of format 1 has no number.
func TestAChannelOfFormat1GoesOn(t *testing.T) {
	parallel(t)
	f := frozen(filepath.Join(lab.Root(), "testdata", "registry", "format-1"))
	u, pub, host := newUser(t), f.path("vendor.pub"), f.serve(t)
	shop, tag := "oci://"+host+"/site/shop", host+"/site/shop/channels/stable"
	mentions(t, u.run(t, "emit", shop, "--follow", "stable", "--key", pub), "path: ./shop/stable/default")
	unnumbered := strings.TrimSpace(lab.Run(t, "crane", "digest", "--insecure", tag+":default"))
	promote := func(code int, version string) string {
		t.Helper()
		_, said := u.exits(t, code, "promote", shop+":"+version, "--channel", "stable", "--key", pub, "--sign-key", u.key, "--trust", pub)
		return said
	}

	mentions(t, promote(0, "1.1.0"), "in place of 1.0.0")
	mentions(t, promote(0, "1.1.0"), "Nothing to do")
	lab.Run(t, "crane", "tag", "--insecure", tag+"@"+unnumbered, "default")
	mentions(t, promote(2, "1.0.0"), "points at an earlier promotion, of 1.0.0")
}
