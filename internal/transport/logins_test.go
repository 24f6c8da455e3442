package transport

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// useHome hides the logins and certificates of whoever runs the tests, and gives them these
// files instead. HOST stands for host, in names too. Programs in bin/ are on the PATH.
func useHome(t *testing.T, host string, files map[string]string) {
	t.Helper()
	named := map[string]string{}
	for name, content := range files {
		named[strings.ReplaceAll(name, "HOST", host)] = strings.ReplaceAll(content, "HOST", host)
	}
	home := lab.WriteFiles(t, named)
	for name := range named {
		if err := os.Chmod(filepath.Join(home, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"DOCKER_CONFIG", "DOCKER_AUTH_CONFIG", "REGISTRY_AUTH_FILE", "XDG_CONFIG_HOME", "HELM_REGISTRY_CONFIG"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("XDG_RUNTIME_DIR", filepath.Join(home, "run"))
	t.Setenv("HELM_CONFIG_HOME", filepath.Join(home, "helm"))
	t.Setenv("PATH", filepath.Join(home, "bin"))
}

// auths is a Docker config with a key and a user name for each login.
func auths(pairs ...string) string {
	var entries []string
	for pair := range slices.Chunk(pairs, 2) {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, pair[0], base64.StdEncoding.EncodeToString([]byte(pair[1]+":hunter2"))))
	}
	return `{"auths": {` + strings.Join(entries, ", ") + `}}`
}

func newClient(t *testing.T, opts Options) *Client {
	t.Helper()
	client, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// pull gives the body of a manifest, or the status, or the error.
func pull(t *testing.T, client *Client, host, repository string) string {
	t.Helper()
	req := &http.Request{Method: http.MethodGet, URL: &url.URL{Host: host, Path: "/v2/" + repository + "/manifests/1"}, Header: http.Header{}}
	resp, err := client.Do(req.WithContext(WithRepository(t.Context(), repository)))
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return resp.Status
	}
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

// echoUser is a registry that answers "as USER". It refuses the user "stale", and lets anyone read "public".
func echoUser(withTokens bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		challenge := `Basic realm="lab"`
		if r.URL.Path == "/token" && user != "stale" {
			fmt.Fprintf(w, `{"token": "for-%s"}`, user)
			return
		}
		if withTokens {
			user = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer for-")
			challenge = fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host)
		}
		isPublic := strings.Contains(r.URL.Path, "/public/") && (!withTokens || r.Header.Get("Authorization") != "")
		if r.URL.Path == "/token" || user == "stale" || user == "" && !isPublic {
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, "as %s.", user)
	}
}

func TestStoredLogins(t *testing.T) {
	const (
		docker, podman, helm = ".docker/config.json", "run/containers/auth.json", "helm/registry/config.json"
		helper               = "#!/bin/sh\nread key\n[ \"$key\" = HOST ] && echo '{\"Username\": \"helped\", \"Secret\": \"hunter2\"}'\n"
	)
	type files = map[string]string
	for name, tt := range map[string]struct {
		files files
		// want has what pulling each repository gives.
		want map[string]string
	}{
		"Podman's beside Docker's": {files{docker: auths("other.test", "docker"), podman: auths("HOST", "podman")}, files{"app": "as podman."}},
		"Podman's lasting file":    {files{podman: auths("other.test", "other"), ".config/containers/auth.json": auths("HOST", "podman")}, files{"app": "as podman."}},
		"Helm's, with a BOM":       {files{docker: "", helm: "\ufeff" + auths("HOST", "helm")}, files{"app": "as helm."}},
		"Docker's first":           {files{docker: auths("http://HOST/api/", "docker"), helm: auths("HOST", "helm")}, files{"app": "as docker."}},
		"a stale one hides none":   {files{docker: auths("HOST", "stale"), helm: auths("HOST", "helm")}, files{"app": "as helm.", "web": "as helm."}},
		"all are stale":            {files{docker: auths("HOST", "stale"), helm: auths("HOST", "stale")}, files{"app": "401"}},
		"the longest path": {
			files{docker: auths("HOST", "all", "HOST/red", "red"), podman: auths("HOST/red/web", "web", "HOST/blue", "blue")},
			files{"red/web": "as web.", "red/db": "as red.", "blue/web": "as blue.", "redder/web": "as all."},
		},
		"another path's, host's or pattern's": {files{docker: auths("HOST/red", "red", "127.0.0.1", "port", "*.*.*.*", "any")}, files{"blue/web": "401"}},
		"a helper":                            {files{docker: `{"credsStore": "absent", "credHelpers": {"HOST": "lab"}}`, "bin/docker-credential-lab": helper}, files{"app": "as helped."}},
		"a store":                             {files{helm: `{"credsStore": "lab", "auths": {"HOST": {}}}`, "bin/docker-credential-lab": helper}, files{"app": "as helped."}},
		"an absent helper":                    {files{docker: `{"credsStore": "absent"}`}, files{"public": "as .", "app": "docker-credential-absent"}},
		"an absent helper hides none":         {files{docker: `{"credsStore": "absent"}`, podman: auths("HOST", "podman")}, files{"app": "as podman."}},
		"a damaged file":                      {files{helm: `{"auths": hunter2`}, files{"public": "as .", "app": "config.json is not a Docker config"}},
	} {
		for _, withTokens := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", tokens ", withTokens), func(t *testing.T) {
				registry := lab.NewServer(t, echoUser(withTokens), lab.ServerOptions{})
				useHome(t, registry.Host, tt.files)
				client := newClient(t, Options{})
				for range 2 { // the second time with the tokens of the first
					for repository, want := range tt.want {
						if got := pull(t, client, registry.Host, repository); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
							t.Errorf("%s: got %q, want %q", repository, got, want)
						}
					}
				}
			})
		}
	}
}

func TestAStaleLoginStopsOnlyAPrivatePull(t *testing.T) {
	registry := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer for-" && !strings.Contains(r.URL.Path, "/public/") {
			http.NotFound(w, r)
			return
		}
		echoUser(true)(w, r)
	}), lab.ServerOptions{})
	useHome(t, registry.Host, map[string]string{".docker/config.json": auths("HOST", "stale")})
	client := newClient(t, Options{})
	for range 2 {
		for repository, want := range map[string]string{"public": "as .", "private": "401"} {
			if got := pull(t, client, registry.Host, repository); !strings.Contains(got, want) {
				t.Errorf("%s: got %q, want %q", repository, got, want)
			}
		}
	}
}

func TestTheOtherLoginComesAfterTheStoredOnes(t *testing.T) {
	for _, withTokens := range []bool{false, true} {
		for stored, want := range map[string]string{"stale": "as other.", "docker": "as docker."} {
			registry := lab.NewServer(t, echoUser(withTokens), lab.ServerOptions{})
			useHome(t, registry.Host, map[string]string{".docker/config.json": auths("HOST", stored)})
			asked := false
			client := newClient(t, Options{OtherLogin: func(context.Context, string) (string, string) {
				asked = true
				return "other", "hunter2"
			}})
			for _, repository := range []string{"app", "web"} {
				if got := pull(t, client, registry.Host, repository); got != want || asked != (stored == "stale") {
					t.Errorf("with %s stored: got %q, want %q; asked for the other: %v", stored, got, want, asked)
				}
			}
		}
	}
}

func TestAGivenLoginIsTheOnlyOneTried(t *testing.T) {
	registry := lab.NewServer(t, echoUser(false), lab.ServerOptions{})
	useHome(t, registry.Host, map[string]string{".docker/config.json": auths("HOST/app", "docker")})
	client := newClient(t, Options{LoginHost: registry.Host, Username: "stale", Password: "hunter2"})
	if got := pull(t, client, registry.Host, "app"); !strings.Contains(got, "401") {
		t.Errorf("got %q", got)
	}
}

func TestDockerHubHasManyNames(t *testing.T) {
	for _, key := range []string{"https://index.docker.io/v1/", "docker.io", "docker.io/library", "registry-1.docker.io"} {
		file := parseLoginFile("", []byte(auths(key, "me")))
		if found := file.loginsFor(dockerHub, "library/redis"); len(found) != 1 {
			t.Errorf("%s gives %d logins", key, len(found))
		}
	}
}

func TestCertificatesInCertsD(t *testing.T) {
	mutual := lab.ServerOptions{TLS: true, ClientCertificate: true}
	tokens := lab.NewServer(t, echoUser(true), mutual)
	answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "stored") })
	storage, nosyStorage := lab.NewServer(t, answer, lab.ServerOptions{TLS: true}), lab.NewServer(t, answer, mutual)
	registry := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+tokens.URL+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "nosy"):
			http.Redirect(w, r, nosyStorage.URL, http.StatusFound)
		default:
			http.Redirect(w, r, storage.URL, http.StatusFound)
		}
	}), mutual)
	issued := lab.ReadFiles(t, filepath.Dir(registry.CertFile))
	ca, certificate, key := issued["ca/ca.crt"], issued["tls.crt"], issued["tls.key"]

	for _, parent := range []string{".config/containers", ".config/docker", ".docker"} {
		folder := parent + "/certs.d/HOST/"
		useHome(t, registry.Host, map[string]string{folder + "ca.crt": "\ufeff" + ca, folder + "me.cert": certificate, folder + "me.key": key})
		client := newClient(t, Options{})
		if got := pull(t, client, registry.Host, "app"); got != "stored" {
			t.Errorf("%s: %s", parent, got)
		}
		if got := pull(t, client, storage.Host, "app"); !strings.Contains(got, "unknown authority") {
			t.Errorf("the CA serves for another host: %s", got)
		}
	}
	if got := pull(t, newClient(t, Options{}), registry.Host, "nosy"); !strings.Contains(got, "redirects to "+nosyStorage.Host) || len(nosyStorage.Requests()) > 0 {
		t.Errorf("the certificate followed a redirect: %s", got)
	}

	const folder = ".docker/certs.d/HOST/"
	for want, files := range map[string]map[string]string{
		"as client.cert and client.key": {folder + "ca.crt": ca},
		"me.key: no such file":          {folder + "ca.crt": ca, folder + "me.cert": certificate},
		"ca.crt holds no PEM":           {folder + "ca.crt": "text"},
	} {
		useHome(t, registry.Host, files)
		if err := get(t, newClient(t, Options{}), registry.Host); !errors.Is(err, ErrSetup) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASignInPageIsNamed(t *testing.T) {
	page := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>a page") }), lab.ServerOptions{})
	for path, want := range map[string]string{
		"/oauth2/v1/authorize?rd=/1&state=hunter2": "redirects to a sign-in page, " + page.URL + "/oauth2/v1/authorize,",
		"/storage/1/data":                          "<html>a page",
	} {
		registry := lab.NewServer(t, http.RedirectHandler(page.URL+path, http.StatusFound), lab.ServerOptions{})
		if got := pull(t, newClient(t, Options{}), registry.Host, "app"); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAProxysRefusalIsNamed(t *testing.T) {
	for _, tt := range []struct {
		scheme string
		status int
		want   string
	}{
		{"https", http.StatusForbidden, "NO_PROXY"},
		{"https", http.StatusProxyAuthRequired, "USER:PASSWORD"},
		{"http", http.StatusProxyAuthRequired, "USER:PASSWORD"},
	} {
		proxy := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(tt.status) }), lab.ServerOptions{})
		client := newClient(t, Options{})
		client.pools.base.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.Host, User: url.UserPassword("me", "hunter2")})
		client.schemes.Store("site.test", tt.scheme)
		got := pull(t, client, "site.test", "app")
		if !strings.Contains(got, "refuses to connect to site.test") || !strings.Contains(got, tt.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s, %d: %s", tt.scheme, tt.status, got)
		}
	}
}
