package upstream_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/transport"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// countLogins counts the requests that bring a password.
func countLogins(count *atomic.Int32) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				count.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	}
}

// trustingNoCA is a fetcher that has to find the lab's CA by itself.
func trustingNoCA(t *testing.T) *upstream.Fetcher {
	return upstream.New(must(oci.NewClient(oci.ClientOptions{})), upstream.Options{CacheDir: t.TempDir()})
}

func TestHelmsCertificatesAreUsed(t *testing.T) {
	storage := lab.NewHelmRepository(t, lab.ServerOptions{TLS: true, ClientCertificate: true})
	storage.Add(t, app(t, "2.0.0"))
	repository := lab.NewHelmRepository(t, lab.ServerOptions{TLS: true, ClientCertificate: true})
	repository.Add(t, app(t, "1.0.0"))
	repository.ChartPrefix = storage.URL + "/"
	repository.Add(t, app(t, "2.0.0"))
	get := func(version string, flags ...string) error {
		config := filepath.Join(t.TempDir(), "repositories.yaml")
		t.Setenv("HELM_REPOSITORY_CONFIG", config)
		lab.Run(t, "helm", append([]string{"repo", "add", "shop", repository.URL, "--repository-config", config,
			"--ca-file", repository.CAFile, "--cert-file", repository.CertFile, "--key-file", repository.KeyFile}, flags...)...)
		_, err := trustingNoCA(t).Chart(t.Context(), "shop", helmSpec(repository.URL), "app", version)
		return err
	}
	if err := get("1.0.0"); err != nil {
		t.Error(err)
	}
	fails(t, get("2.0.0"), transport.ErrSetup, "client certificate")
	if err := get("2.0.0", "--pass-credentials"); err != nil {
		t.Error(err)
	}
}

func TestPassCredentialsIsForTheLinksOfTheIndex(t *testing.T) {
	private := lab.ServerOptions{Username: "me", Password: password}
	var leaks atomic.Int32
	storage, repository := lab.NewHelmRepository(t, private), lab.NewHelmRepository(t, private)
	other := lab.NewHelmRepository(t, lab.ServerOptions{Wrap: countLogins(&leaks)})
	storage.Add(t, app(t, "1.0.0"))
	other.Add(t, app(t, "1.0.0"))
	repository.ChartPrefix = storage.URL + "/"
	repository.Add(t, app(t, "1.0.0"))
	get := func(pass bool, opts upstream.Options, via ...string) (*upstream.Fetcher, error) {
		setFile(t, "HELM_REPOSITORY_CONFIG", fmt.Sprintf("repositories: [{url: %q, username: me, password: %s, pass_credentials_all: %t}]", repository.URL, password, pass))
		f := fetcher(t, opts, via...)
		_, err := f.Chart(t.Context(), "shop", helmSpec(repository.URL), "app", "")
		return f, err
	}
	_, err := get(false, upstream.Options{})
	fails(t, err, oci.ErrDenied, "--pass-credentials")
	pins, _ := saved(t, must(get(true, upstream.Options{})))

	pins.Pins[0].Archive = other.URL + "/app-1.0.0.tgz"
	must(get(true, upstream.Options{Lock: pins}))
	must(get(true, upstream.Options{}, storage.URL+"="+other.URL))
	storage.Wrap(func(http.Handler) http.Handler {
		return http.RedirectHandler(other.URL+"/app-1.0.0.tgz", http.StatusFound)
	})
	must(get(true, upstream.Options{}))
	if leaks.Load() > 0 || len(other.Requests()) != 2 {
		t.Errorf("a host that the index does not name got %d logins in %v", leaks.Load(), other.Requests())
	}
}

func TestASignInPageIsNamedForEachKindOfUpstream(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/", http.RedirectHandler("/users/sign_in", http.StatusFound))
	mux.HandleFunc("/users/sign_in", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/html") })
	server, f := lab.NewServer(t, mux, lab.ServerOptions{}), fetcher(t, upstream.Options{})

	_, err := f.Chart(t.Context(), "shop", helmSpec(server.URL), "app", "")
	fails(t, err, transport.ErrSignIn, "/users/sign_in")
	_, err = f.Git(t.Context(), "app", gitSpec(server.URL+"/app", gitRef{}))
	fails(t, err, transport.ErrSignIn, "/users/sign_in")
	_, err = f.File(t.Context(), server.URL+"/app.yaml")
	fails(t, err, transport.ErrSignIn, "/users/sign_in")
	_, err = f.Image(t.Context(), must(oci.ParseReference(server.Host+"/app:1")), true)
	fails(t, err, oci.ErrDenied, "/users/sign_in")
	if pins := f.Lock().Pins; len(pins) > 0 {
		t.Errorf("a page has decided these pins: %v", pins)
	}
}

func TestAForbiddenGuessIsNotAbsentForBeingUnlisted(t *testing.T) {
	t.Parallel()
	cache := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/tags/list") {
			fmt.Fprint(w, `{"tags": ["cached"]}`)
			return
		}
		http.Error(w, "blocked by a policy", http.StatusForbidden)
	}), lab.ServerOptions{})
	f, ref := fetcher(t, upstream.Options{}), must(oci.ParseReference(cache.Host+"/app:1"))
	_, err := f.Image(t.Context(), ref, true)
	fails(t, err, oci.ErrDenied, "blocked by a policy")
	if pins := f.Lock().Pins; len(pins) > 0 {
		t.Errorf("a refusal has decided these pins: %v", pins)
	}
	_, err = f.Image(t.Context(), ref, false)
	fails(t, err, oci.ErrNotFound, "blocked by a policy")
}

func useGitConfig(t *testing.T, format string, args ...any) {
	t.Helper()
	setFile(t, "GIT_CONFIG_GLOBAL", fmt.Sprintf(format, args...))
}

func readsApp(t *testing.T, f *upstream.Fetcher, url, commit string) {
	t.Helper()
	snapshot, err := f.Git(t.Context(), "app", gitSpec(url, gitRef{}))
	if err != nil || snapshot.Commit != commit {
		t.Fatalf("got %v, %v; want the commit %s", snapshot, err, commit)
	}
	if _, text := saved(t, f); !strings.Contains(text, "from: "+url+"\n") || strings.Contains(text, password) {
		t.Errorf("the lock is:\n%s", text)
	}
}

func TestGitsSettingsOverHTTP(t *testing.T) {
	server := lab.NewGitServer(t, lab.ServerOptions{TLS: true, Username: "me", Password: password})
	commit := server.Commit(t, "org/app", "master", map[string]string{"a": "b"})
	url := server.URL + "/org/app"
	calls := filepath.Join(t.TempDir(), "calls")
	helper := fmt.Sprintf(`"!f() { echo $1 >>%s; echo username=me; echo password=%s; }; f"`, calls, password)

	t.Run("a helper is asked once, after a stale .netrc", func(t *testing.T) {
		setFile(t, "NETRC", "machine 127.0.0.1 login me password stale")
		useGitConfig(t, "[credential %q]\nhelper = %s", server.URL, helper)
		readsApp(t, fetcher(t, upstream.Options{}), url, commit)
		if got := string(must(os.ReadFile(calls))); got != "get\n" {
			t.Errorf("the helper was told %q", got)
		}
	})
	t.Run("a mirror or a redirect gets no login of the upstream", func(t *testing.T) {
		var leaks atomic.Int32
		other := lab.NewGitServer(t, lab.ServerOptions{TLS: true, Username: "me", Password: password, Wrap: countLogins(&leaks)})
		useGitConfig(t, "[credential %q]\nhelper = %s", server.URL, helper)
		_, err := fetcher(t, upstream.Options{}, server.URL+"="+other.URL).Git(t.Context(), "app", gitSpec(url, gitRef{}))
		fails(t, err, oci.ErrDenied, "credential helper")
		server.Wrap(func(http.Handler) http.Handler {
			return http.RedirectHandler(other.URL+"/org/app/info/refs?service=git-upload-pack", http.StatusFound)
		})
		defer server.Wrap(nil)
		_, err = fetcher(t, upstream.Options{}).Git(t.Context(), "app", gitSpec(url, gitRef{}))
		fails(t, err, oci.ErrDenied)
		if leaks.Load() > 0 {
			t.Errorf("it got %d", leaks.Load())
		}
	})
	t.Run("the longest insteadOf", func(t *testing.T) {
		for _, base := range []string{"https://me:" + password + "@" + server.Host + "/org/", "file://" + filepath.Dir(server.Dir("org/app")) + "/"} {
			useGitConfig(t, "[url %q]\ninsteadOf = ssh://git@localhost:1/team/\n[url %q]\ninsteadOf = ssh://git@localhost:1/", base, server.URL+"/wrong/")
			readsApp(t, fetcher(t, upstream.Options{}), "ssh://git@localhost:1/team/app", commit)
		}
	})
	t.Run("certificates", func(t *testing.T) {
		mutual := lab.NewGitServer(t, lab.ServerOptions{TLS: true, ClientCertificate: true})
		commit := mutual.Commit(t, "app", "master", map[string]string{"a": "b"})
		useGitConfig(t, "[http %q]\nsslCAInfo = %s\nsslCert = %s\nsslKey = %s\nsslVerify\n", mutual.URL, mutual.CAFile, mutual.CertFile, mutual.KeyFile)
		readsApp(t, trustingNoCA(t), mutual.URL+"/app", commit)

		// This host lists its references to anyone, and takes a certificate if it gets one.
		var leaks atomic.Int32
		other := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			leaks.Add(int32(len(r.TLS.PeerCertificates)))
			if r.Method == http.MethodGet {
				ref := commit + " HEAD\x00shallow\n"
				branch := commit + " refs/heads/master\n"
				fmt.Fprintf(w, "001e# service=git-upload-pack\n0000%04x%s%04x%s0000", len(ref)+4, ref, len(branch)+4, branch)
				return
			}
			w.WriteHeader(http.StatusTeapot)
		}))
		pair := must(tls.LoadX509KeyPair(mutual.CertFile, mutual.KeyFile))
		other.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert}
		other.StartTLS()
		defer other.Close()
		mutual.Wrap(func(http.Handler) http.Handler {
			return http.RedirectHandler(other.URL+"/app/info/refs?service=git-upload-pack", http.StatusFound)
		})
		_, err := trustingNoCA(t).Git(t.Context(), "app", gitSpec(mutual.URL+"/app", gitRef{}))
		fails(t, err, nil, "418")
		if leaks.Load() > 0 {
			t.Error("the certificate followed a redirect")
		}
	})
	t.Run("a server that insists on multi_ack, and no git", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		setFile(t, "NETRC", "machine 127.0.0.1 login me password "+password)
		server.Wrap(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body := string(must(io.ReadAll(r.Body)))
				if r.Method == http.MethodPost && !strings.Contains(body, "multi_ack") {
					w.WriteHeader(http.StatusBadRequest)
					return
				}
				r.Body = io.NopCloser(strings.NewReader(body))
				next.ServeHTTP(w, r)
			})
		})
		defer server.Wrap(nil)
		readsApp(t, fetcher(t, upstream.Options{}), url, commit)
	})
	t.Run("damaged settings", func(t *testing.T) {
		useGitConfig(t, "[url")
		_, err := fetcher(t, upstream.Options{}).Git(t.Context(), "app", gitSpec(url, gitRef{}))
		fails(t, err, nil, "git's settings", os.Getenv("GIT_CONFIG_GLOBAL"))
	})
}

// tunnelVariable makes the test program a ProxyCommand that connects to the address in it.
const tunnelVariable = "TEST_TUNNEL"

func tunnel(address string) {
	conn := must(net.Dial("tcp", address))
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn)
}

func TestGitThroughAnSSHProxy(t *testing.T) {
	server := lab.NewGitServer(t)
	commit := server.Commit(t, "org/app", "master", map[string]string{"a": "b"})
	address := strings.TrimPrefix(server.SSH.URL, "ssh://git@")
	_, port, _ := strings.Cut(address, ":")
	// Nothing listens on this port, so only the proxy leads to the server.
	const url = "ssh://git@localhost:1/org/app"
	config := lab.WriteFiles(t, map[string]string{"config": fmt.Sprintf(
		"ProxyCommand env %s=%s %s\nHostKeyAlias [127.0.0.1]:%s\nIdentityFile %s\nIdentityAgent none\nUserKnownHostsFile %s\nBatchMode yes\n",
		tunnelVariable, address, must(os.Executable()), port, server.SSH.KeyFile, server.SSH.KnownHostsFile)})
	command := lab.Tool(t, "ssh") + " -F " + filepath.Join(config, "config")

	t.Run("in ssh's own config", func(t *testing.T) {
		// ssh ignores $HOME, so a script on the PATH gives it the config.
		bin := t.TempDir()
		if err := os.WriteFile(filepath.Join(bin, "ssh"), []byte("#!/bin/sh\nexec "+command+` "$@"`), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
		readsApp(t, fetcher(t, upstream.Options{}), url, commit)
	})
	t.Run("in core.sshCommand, after insteadOf", func(t *testing.T) {
		useGitConfig(t, "[core]\nsshCommand = %s\n[url \"git@localhost:\"]\ninsteadOf = https://localhost:1/", command)
		readsApp(t, fetcher(t, upstream.Options{}), "https://localhost:1/org/app", commit)
	})
	t.Run("failures", func(t *testing.T) {
		t.Setenv("GIT_SSH_COMMAND", command)
		for url, want := range map[string]string{
			"ssh://git@localhost:1/absent":    "does not appear to be a git repository",
			"ssh://-v@localhost:1/org/app":    "correct the URL",
			"ssh://a%20b@localhost:1/org/app": "correct the URL",
		} {
			_, err := fetcher(t, upstream.Options{}).Git(t.Context(), "app", gitSpec(url, gitRef{}))
			fails(t, err, nil, want)
		}
	})
}
