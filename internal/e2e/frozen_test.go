package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// frozen is a folder that a released version wrote. It is never written anew.
type frozen string

func (f frozen) path(name string) string { return filepath.Join(string(f), name) }

// serve runs a registry on a copy of the frozen one's folder, and gives its host.
func (f frozen) serve(t *testing.T) string {
	t.Helper()
	return serveFolder(t, string(f.unpack(t, "registry.tar.gz")))
}

// assertEmits compares with what the released version printed: other objects
// for the same release would make a running cluster change by itself.
func (f frozen) assertEmits(t *testing.T, u *user, prefix string) {
	t.Helper()
	want, err := os.ReadFile(f.path("emitted.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	got := u.run(t, "emit", prefix+"/shop:1.0.0", "--key", f.path("vendor.pub"), "--registry", "oci://registry.internal/site")
	if got != string(want) {
		t.Errorf("emit printed:\n%s\nwant:\n%s", got, want)
	}
}

func TestFormat1StillOpens(t *testing.T) {
	parallel(t)
	f := frozen(filepath.Join(lab.Root(), "testdata", "registry", "format-1"))
	u, pub, host := newUser(t), f.path("vendor.pub"), f.serve(t)
	site := "oci://" + lab.NewRegistry(t, lab.RegistryOptions{}).Host + "/site"

	t.Run("an archive, and a delta in parts", func(t *testing.T) {
		u.run(t, "verify", f.path("shop-1.0.0.tar"), "--key", pub)
		for _, archive := range []string{"shop-1.0.0.tar", "shop-1.1.0.tar.001"} {
			u.run(t, "verify", strings.TrimSpace(u.run(t, "import", f.path(archive), site, "--key", pub)), "--key", pub)
		}
		f.assertEmits(t, u, site)
		mentions(t, u.run(t, "render", site+"/shop:1.1.0", "--helm"), "Welcome back", "registry.example.test/shop/web:2.1.0")
	})

	t.Run("a release and a channel in a registry", func(t *testing.T) {
		kept := "oci://" + host + "/site"
		u.run(t, "verify", kept+"/shop:1.0.0", "--key", pub)
		f.assertEmits(t, u, kept)
		_, said := u.exits(t, 1, "verify", kept+"/shop:1.2.0", "--key", pub)
		mentions(t, said, "the newest versions there are 1.1.0, 1.0.0")
		mentions(t, u.run(t, "prune", kept+"/shop", "--keep", "1", "--dry-run", "--json"), "the channel stable:default points at it")
	})

	t.Run("a blueprint, its lock and a receipt", func(t *testing.T) {
		// The upstream has moved on since: it has a newer chart, and another redis:8.
		packed := func(flags ...string) string {
			archive, _ := u.pack(t, f.path("shop"), append(flags, "--locked", "--via", "*="+host+"/upstream")...)
			return archive
		}
		got, want := u.inspect(t, packed()), (&user{pub: pub}).inspect(t, f.path("shop-1.0.0.tar"))
		assertEqual(t, "images", got.Images, want.Images)
		assertEqual(t, "charts", got.Charts, want.Charts)

		_, said := u.exits(t, 2, "import", packed("--since", f.path("site.receipt")), site+"-empty", "--key", u.pub)
		mentions(t, said, "shop 1.0.0", "redis:8")
	})

	t.Run("a newer format asks for an upgrade", func(t *testing.T) {
		files := lab.ReadFiles(t, string(f))
		files["site.receipt"] = strings.Replace(files["site.receipt"], "receipt 1", "receipt 3", 1)
		files["shop/blueprint.lock"] = strings.Replace(files["shop/blueprint.lock"], "bundle/v1", "bundle/v2", 1)
		newer := frozen(lab.WriteFiles(t, files))
		for _, args := range [][]string{{newer.path("shop")}, {f.path("shop"), "--since", newer.path("site.receipt")}} {
			_, said := u.exits(t, 2, append([]string{"pack", "--key", u.key, "-o", newer.path("new.tar")}, args...)...)
			mentions(t, said, "upgrade bundle")
		}
	})
}
