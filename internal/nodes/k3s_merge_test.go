package nodes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/release"
)

func TestTwoReleasesShareK3sOneFile(t *testing.T) {
	for _, tt := range []struct {
		flat bool
		want []string
	}{
		{false, []string{"p/docker.io/$1", "p/quay.io/$1", "p/ghcr.io/$1", "password: secret"}},
		{true, []string{"p/docker.io__library__redis", "p/docker.io__library__nginx", "p/quay.io__shop__web", "p/ghcr.io__billing__api", "password: secret"}},
	} {
		path := filepath.Join(t.TempDir(), "registries.yaml")
		write := func(login *emit.Login, images ...string) {
			settings, err := Generate(recordOf(t, images...), K3s, Site{Layout: release.Layout{Prefix: prefix, Flat: tt.flat}, Login: login})
			if err == nil {
				_, err = settings.Write(path, nil)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		write(&emit.Login{Username: "node", Password: "secret"}, "redis:8", "quay.io/shop/web:1")
		write(nil, "nginx:1", "ghcr.io/billing/api:1")
		content, _ := os.ReadFile(path)
		for _, want := range tt.want {
			if !strings.Contains(string(content), want) {
				t.Errorf("want %q in:\n%s", want, content)
			}
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file with the login: %v, %v", info, err)
		}
	}
}
