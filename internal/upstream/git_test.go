package upstream_test

import (
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/crypto/ssh/agent"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

type gitRef = sourcev1.GitRepositoryRef

func gitSpec(url string, ref gitRef) sourcev1.GitRepositorySpec {
	return sourcev1.GitRepositorySpec{URL: url, Reference: &ref}
}

func useSSH(t *testing.T, server *lab.SSHServer, withKeyFile bool) {
	t.Helper()
	files := map[string]string{".ssh/known_hosts": string(must(os.ReadFile(server.KnownHostsFile)))}
	if withKeyFile {
		files[".ssh/id_ed25519"] = string(must(os.ReadFile(server.KeyFile)))
	}
	t.Setenv("HOME", lab.WriteFiles(t, files))
}

func TestGitReferences(t *testing.T) {
	server := lab.NewGitServer(t, lab.ServerOptions{TLS: true})
	commits := map[string]string{}
	for _, c := range [][2]string{{"main", "one"}, {"main", "untagged"}, {"main", "two"}, {"main", "rc"}, {"main", "tip"}, {"master", "master"}, {"v1.0.0", "branch"}} {
		commits[c[1]] = server.Commit(t, "org/app", c[0], map[string]string{"dir/is": c[1], "link": lab.Symlink("dir/is")})
	}
	server.Tag(t, "org/app", "v1.0.0", commits["one"])
	server.Git(t, "org/app", "tag", "v1.10.0", commits["two"])
	server.Tag(t, "org/app", "v1.11.0-rc.1", commits["rc"])
	server.Tag(t, "org/app", "v1.12", commits["tip"])
	server.Git(t, "org/app", "update-ref", "refs/pull/7/head", commits["two"])
	useSSH(t, server.SSH, true)
	clone := filepath.Join(t.TempDir(), "app")
	lab.Run(t, "git", "clone", server.Dir("org/app"), clone)
	lab.Run(t, "git", "-C", clone, "update-ref", "refs/pull/7/head", commits["two"])

	const url = "https://git.example.test/org/app.git"
	for way, mirror := range map[string]string{"https": server.URL + "/org/app", "ssh": server.SSH.URL + "/org/app", "bare": server.Dir("org/app"), "clone": clone} {
		t.Run(way, func(t *testing.T) {
			f := fetcher(t, upstream.Options{}, url+"="+mirror)
			for ref, want := range map[gitRef]string{
				{}:                                          "master",
				{Branch: "main"}:                            "tip",
				{Branch: "main", Tag: "v1.0.0"}:             "one",
				{Branch: "main", SemVer: "1.x"}:             "two",
				{SemVer: ">=1.0.0-0"}:                       "rc",
				{SemVer: "1.x", Tag: "v1.0.0"}:              "one",
				{Name: "HEAD", Tag: "v1.0.0"}:               "tip",
				{Name: "v1.0.0"}:                            "one",
				{Name: "master"}:                            "master",
				{Name: "refs/heads/v1.0.0"}:                 "branch",
				{Name: "refs/tags/v1.0.0^{}"}:               "one",
				{Name: "refs/pull/7/head"}:                  "two",
				{Name: "HEAD", Commit: commits["untagged"]}: "untagged",
			} {
				snapshot, err := f.Git(t.Context(), "app", gitSpec(url, ref))
				if err != nil {
					t.Fatal(err)
				}
				got, link := must(fs.ReadFile(snapshot.Files, "dir/is")), must(snapshot.Files.ReadLink("link"))
				if string(got) != want || snapshot.Commit != commits[want] || link != "dir/is" {
					t.Errorf("%+v: got %s at %s, want %s", ref, got, snapshot.Commit, want)
				}
			}
			for want, ref := range map[string]gitRef{"main, master": {Branch: "mian"}, "v1.10.0": {SemVer: "2.x"}, "no commit": {Commit: strings.Repeat("a", 40)}} {
				_, err := f.Git(t.Context(), "app", gitSpec(url, ref))
				fails(t, err, source.ErrNoMatch, want)
			}
			_, err := f.Git(t.Context(), "app", gitSpec(url, gitRef{Commit: "abc123"}))
			fails(t, err, blueprint.ErrInvalid, "40 hex")
		})
	}

	t.Run("no history is fetched", func(t *testing.T) {
		server.Wrap(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body := string(must(io.ReadAll(r.Body)))
				if r.Method == http.MethodPost && !strings.Contains(body, "deepen 1\n") {
					t.Errorf("asked for:\n%s", body)
				}
				r.Body = io.NopCloser(strings.NewReader(body))
				next.ServeHTTP(w, r)
			})
		})
		defer server.Wrap(nil)
		for _, ref := range []gitRef{{Branch: "main"}, {Tag: "v1.0.0"}, {Commit: commits["untagged"]}} {
			must(fetcher(t, upstream.Options{}).Git(t.Context(), "app", gitSpec(server.URL+"/org/app", ref)))
		}
	})

	t.Run("a server that gives no commit by its hash", func(t *testing.T) {
		server.Git(t, "org/app", "config", "uploadpack.allowAnySHA1InWant", "false")
		snapshot := must(fetcher(t, upstream.Options{}).Git(t.Context(), "app", gitSpec(server.URL+"/org/app", gitRef{Commit: commits["untagged"]})))
		if got := must(fs.ReadFile(snapshot.Files, "dir/is")); string(got) != "untagged" {
			t.Errorf("got %s", got)
		}
	})
}

func TestGitSubmodules(t *testing.T) {
	server := lab.NewGitServer(t)
	module := func(path, url string) string {
		return "[submodule \"m\"]\n\tpath = " + path + "\n\turl = " + url + "\n"
	}
	leaf := server.Commit(t, "other/leaf", "main", map[string]string{"is": "pinned"})
	server.Commit(t, "other/leaf", "main", map[string]string{"is": "later"})
	lib := server.Commit(t, "org/lib", "main", map[string]string{".gitmodules": module("leaf", "git@git.example.test:other/leaf.git"), "leaf": lab.Submodule(leaf)})
	server.Commit(t, "org/app", "master", map[string]string{".gitmodules": module("vendor/lib", "../lib.git"), "vendor/lib": lab.Submodule(lib)})
	server.Commit(t, "org/app", "local", map[string]string{".gitmodules": module("lib", server.Dir("org/lib")), "lib": lab.Submodule(lib)})

	f := fetcher(t, upstream.Options{}, "https://git.example.test="+server.URL, "git@git.example.test:="+server.URL)
	spec := sourcev1.GitRepositorySpec{URL: "https://git.example.test/org/app"}
	if entries := must(fs.ReadDir(must(f.Git(t.Context(), "app", spec)).Files, "vendor/lib")); len(entries) != 0 {
		t.Errorf("without recurseSubmodules: %v", entries)
	}
	spec.RecurseSubmodules = true
	if got := must(fs.ReadFile(must(f.Git(t.Context(), "app", spec)).Files, "vendor/lib/leaf/is")); string(got) != "pinned" {
		t.Errorf("got %s", got)
	}
	spec.Reference = &gitRef{Branch: "local"}
	_, err := fetcher(t, upstream.Options{}, "https://git.example.test="+server.URL).Git(t.Context(), "app", spec)
	fails(t, err, nil, "submodule lib", "--via")
}

func TestGitOverHTTPSLogsIn(t *testing.T) {
	server := lab.NewGitServer(t, lab.ServerOptions{TLS: true, Username: "me", Password: password})
	server.Commit(t, "app", "master", map[string]string{"a": "b"})
	get := func(url string) (*upstream.Fetcher, error) {
		f := fetcher(t, upstream.Options{})
		_, err := f.Git(t.Context(), "app", gitSpec(url, gitRef{}))
		return f, err
	}
	_, err := get("https://me:not-" + password + "@" + server.Host + "/app")
	fails(t, err, oci.ErrDenied, ".netrc")
	if _, text := saved(t, must(get("https://me:"+password+"@"+server.Host+"/app"))); !strings.Contains(text, "from: "+server.URL+"/app\n") {
		t.Errorf("the lock is:\n%s", text)
	}
	setFile(t, "NETRC", "default login me password "+password)
	_, err = get(server.URL + "/app")
	fails(t, err, oci.ErrDenied)
	setFile(t, "NETRC", "# machine 127.0.0.1 login old\nmacdef init\nmachine 127.0.0.1 login macro\n\nmachine 127.0.0.1\n login me password \""+password+"\"\ndefault login other")
	must(get(server.URL + "/app"))
	_, err = get(server.URL + "/absent")
	fails(t, err, source.ErrNoMatch, "no such repository")
}

func TestGitOverSSHChecksBothKeys(t *testing.T) {
	server := lab.NewGitServer(t)
	commit := server.Commit(t, "app", "master", map[string]string{"a": "b"})
	get := func() (*source.Snapshot, error) {
		return fetcher(t, upstream.Options{}).Git(t.Context(), "app", gitSpec(server.SSH.URL+"/app", gitRef{}))
	}
	useSSH(t, server.SSH, false)
	_, err := get()
	fails(t, err, nil, "ssh-add")

	keys := agent.NewKeyring()
	if err := keys.Add(agent.AddedKey{PrivateKey: server.SSH.Key}); err != nil {
		t.Fatal(err)
	}
	listener := must(net.Listen("unix", filepath.Join(t.TempDir(), "a")))
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
	if got := must(get()).Commit; got != commit {
		t.Errorf("got %s", got)
	}

	other := string(must(os.ReadFile(lab.NewGitServer(t).SSH.KnownHostsFile)))
	setFile(t, "SSH_KNOWN_HOSTS", other)
	_, err = get()
	fails(t, err, nil, "not in known_hosts")
	host, _, _ := strings.Cut(string(must(os.ReadFile(server.SSH.KnownHostsFile))), " ")
	_, otherKey, _ := strings.Cut(other, " ")
	setFile(t, "SSH_KNOWN_HOSTS", host+" "+otherKey)
	_, err = get()
	fails(t, err, nil, "is not the one in")
}
