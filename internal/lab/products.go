package lab

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NewServedRegistry starts `bundle serve` on an empty folder.
func NewServedRegistry(t testing.TB) *Registry {
	t.Helper()
	address := FreeAddress(t)
	StartProcess(t, Command(t, Binary(t), "serve", t.TempDir(), "--listen", address)).Await(t, Listening(address))
	return newRegistry(t, proxyTo(address), "", RegistryOptions{})
}

const giteaConfig = `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = %t
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// NewGitea starts a real Gitea, offline. Its one user owns the paths that begin with site/.
func NewGitea(t testing.TB) *Registry {
	t.Helper()
	address := FreeAddress(t)
	proxy := proxyTo(address)
	backDoor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.SetBasicAuth(productUser, productPassword)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(backDoor.Close)
	r := &Registry{Server: NewServer(t, proxy, ServerOptions{}), backDoor: backDoor.Listener.Addr().String()}
	r.Username, r.Password = productUser, productPassword

	home := WriteFiles(t, map[string]string{"app.ini": fmt.Sprintf(giteaConfig, os.Geteuid() == 0, portOf(t, address), r.URL)})
	gitea := func(args ...string) *exec.Cmd {
		return Command(t, "gitea", append([]string{"--config", filepath.Join(home, "app.ini"), "--work-path", home}, args...)...)
	}
	StartProcess(t, gitea("web")).Await(t, Listening(address))
	_, err := Output(gitea("admin", "user", "create", "--username", productUser, "--password", productPassword,
		"--email", "site@example.test", "--must-change-password=false"))
	check(t, err)
	return r
}

const zotConfig = `{
	"storage": {"rootDirectory": %q},
	"http": {"address": "127.0.0.1", "port": %q, "compat": ["docker2s2"]},
	"log": {"level": "error"}
}`

// NewZot starts a real zot that takes Docker's manifests too.
func NewZot(t testing.TB) *Registry {
	t.Helper()
	address := FreeAddress(t)
	dir := WriteFiles(t, map[string]string{"zot.json": fmt.Sprintf(zotConfig, t.TempDir(), portOf(t, address))})
	StartProcess(t, Command(t, "zot", "serve", filepath.Join(dir, "zot.json"))).Await(t, Listening(address))
	return newRegistry(t, proxyTo(address), "", RegistryOptions{})
}

func portOf(t testing.TB, address string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(address)
	check(t, err)
	return port
}
