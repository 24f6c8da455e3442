package upstream_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

// TestMain hides the logins of whoever runs the tests.
func TestMain(m *testing.M) {
	home := must(os.MkdirTemp("", "home"))
	defer os.RemoveAll(home)
	for _, name := range []string{"HOME", "USERPROFILE", "DOCKER_CONFIG", "HELM_CONFIG_HOME"} {
		_ = os.Setenv(name, home)
	}
	for _, name := range []string{"NETRC", "HELM_REPOSITORY_CONFIG", "SSH_AUTH_SOCK", "SSH_KNOWN_HOSTS",
		"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_ASKPASS", "SSH_ASKPASS", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSL_CAINFO", "GIT_SSL_CERT", "GIT_SSL_KEY"} {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	if address := os.Getenv(tunnelVariable); address != "" {
		tunnel(address)
		return
	}
	m.Run()
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// fetcher trusts the lab's CA, and has a cold cache unless opts name one.
func fetcher(t *testing.T, opts upstream.Options, via ...string) *upstream.Fetcher {
	t.Helper()
	client := oci.ClientOptions{CA: lab.NewCertificate(t).CAPEM}
	for _, rule := range via {
		client.Via = append(client.Via, must(oci.ParseVia(rule)))
	}
	if opts.CacheDir == "" {
		opts.CacheDir = t.TempDir()
	}
	return upstream.New(must(oci.NewClient(client)), opts)
}

// saved takes a run's pins through a file, and returns them with its text.
func saved(t *testing.T, f *upstream.Fetcher) (*lock.Lock, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), lock.FileName)
	if err := f.Lock().Write(path); err != nil {
		t.Fatal(err)
	}
	return must(lock.Read(path)), string(must(os.ReadFile(path)))
}

// fails checks an error's kind, unless that is nil, and its words.
func fails(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error of kind %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("no %q in: %v", word, err)
		}
	}
	if strings.Contains(err.Error(), password) {
		t.Errorf("a password is in: %v", err)
	}
}

const password = "hunter2"

func app(t *testing.T, version string) lab.Chart {
	t.Helper()
	return lab.NewChart(t, lab.ChartFiles(t, "app", version))
}

func setFile(t *testing.T, variable, content string) {
	t.Helper()
	t.Setenv(variable, filepath.Join(lab.WriteFiles(t, map[string]string{"file": content}), "file"))
}
