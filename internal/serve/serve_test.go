package serve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"golang.org/x/crypto/bcrypt"

	"github.com/bundle/bundle/internal/lab"
)

// start returns the server's address, and a function that stops it and waits.
func start(t *testing.T, folder string, opts Options) (host string, stop func()) {
	t.Helper()
	opts.Address = "127.0.0.1:0"
	ctx, cancel := context.WithCancel(t.Context())
	server, err := Listen(ctx, folder, opts)
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := server.Serve(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-stopped }
	t.Cleanup(stop)
	return server.Address().String(), stop
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	return filepath.Join(lab.WriteFiles(t, map[string]string{"file": content}), "file")
}

func htpasswd(t *testing.T) string {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	return writeFile(t, "# operators\r\nann:"+string(hash)+"\r\n")
}

// newRequest takes a login that is USER:PASSWORD or a token.
func newRequest(t *testing.T, method, url, login string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if user, password, basic := strings.Cut(login, ":"); basic {
		request.SetBasicAuth(user, password)
	} else if login != "" {
		request.Header.Set("Authorization", "Bearer "+login)
	}
	return request
}

func ask(t *testing.T, method, url, login string) int {
	t.Helper()
	response, err := http.DefaultClient.Do(newRequest(t, method, url, login))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestWhoMayDoWhat(t *testing.T) {
	users := htpasswd(t)
	private, public := Options{Htpasswd: users}, Options{Htpasswd: users, AnonymousPull: true}
	for _, tt := range []struct {
		name        string
		opts        Options
		login       string
		read, write int
	}{
		{"open", Options{}, "", 200, 202},
		{"read-only", Options{ReadOnly: true}, "", 200, 405},
		{"read-only with a login", Options{Htpasswd: users, ReadOnly: true}, "ann:secret", 200, 405},
		{"private", private, "ann:secret", 200, 202},
		{"private, no login", private, "", 401, 401},
		{"private, unknown user", private, "bob:secret", 401, 401},
		{"private, anonymous token", private, anonymousToken, 401, 401},
		{"anonymous pull", public, "ann:secret", 200, 202},
		{"anonymous pull, no login", public, "", 200, 401},
		{"anonymous pull, anonymous token", public, anonymousToken, 200, 401},
		{"anonymous pull, wrong password", public, "ann:guess", 401, 401},
	} {
		t.Run(tt.name, func(t *testing.T) {
			host, _ := start(t, t.TempDir(), tt.opts)
			// A login that passed before must not let the next one through.
			ask(t, http.MethodGet, "http://"+host+"/v2/", "ann:secret")
			read := ask(t, http.MethodGet, "http://"+host+"/v2/_catalog", tt.login)
			write := ask(t, http.MethodPost, "http://"+host+"/v2/app/blobs/uploads/", tt.login)
			if read != tt.read || write != tt.write {
				t.Errorf("read %d and write %d, want %d and %d", read, write, tt.read, tt.write)
			}
		})
	}
}

// Clients differ in when they send a login, so real ones judge the mixed mode.
func TestClientsPushWithALoginAndPullWithout(t *testing.T) {
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	image := upstream.PushImage(t, "app:1", lab.ImageOptions{})
	certificate := lab.NewCertificate(t)
	host, _ := start(t, t.TempDir(), Options{Htpasswd: htpasswd(t), AnonymousPull: true, TLSCert: certificate.CertFile, TLSKey: certificate.KeyFile})
	certificates := lab.WriteFiles(t, map[string]string{"ca.crt": string(certificate.CAPEM)})

	for _, client := range []struct {
		name              string
		push, login, pull []string
	}{
		{
			"oras",
			[]string{"cp", "--from-plain-http", "--to-ca-file", certificate.CAFile, image.Ref, host + "/oras:1"},
			[]string{"--to-username", "ann", "--to-password", "secret"},
			[]string{"manifest", "fetch", "--ca-file", certificate.CAFile, host + "/oras:1"},
		},
		{
			"skopeo",
			[]string{"--insecure-policy", "copy", "--src-tls-verify=false", "--dest-cert-dir", certificates, "docker://" + image.Ref, "docker://" + host + "/skopeo:1"},
			[]string{"--dest-creds", "ann:secret"},
			[]string{"inspect", "--raw", "--cert-dir", certificates, "docker://" + host + "/skopeo:1"},
		},
	} {
		t.Run(client.name, func(t *testing.T) {
			if _, err := lab.Try(t, client.name, client.push...); err == nil {
				t.Error("pushed with no login")
			}
			lab.Run(t, client.name, append(client.push, client.login...)...)
			if got := digest.FromString(lab.Run(t, client.name, client.pull...)); got.String() != image.Digest {
				t.Errorf("pulled %s, want %s", got, image.Digest)
			}
		})
	}
}

func TestContentOutlivesTheServerUntilItIsDeleted(t *testing.T) {
	image := lab.NewRegistry(t, lab.RegistryOptions{}).PushImage(t, "app:1", lab.ImageOptions{})
	folder := filepath.Join(t.TempDir(), "not there yet")
	host, stop := start(t, folder, Options{})
	lab.Run(t, "crane", "copy", image.Ref, host+"/app:1")
	stop()

	host, _ = start(t, folder, Options{})
	if got := lab.Run(t, "crane", "ls", host+"/app"); got != "1\n" {
		t.Errorf("tags: %q", got)
	}
	lab.Run(t, "crane", "delete", host+"/app@"+image.Digest)
	if status := ask(t, http.MethodGet, "http://"+host+"/v2/app/manifests/"+image.Digest, ""); status != http.StatusNotFound {
		t.Errorf("after the delete: %d", status)
	}
}

func TestStopLetsAnUploadFinish(t *testing.T) {
	host, stop := start(t, t.TempDir(), Options{})
	opened, err := http.Post("http://"+host+"/v2/app/blobs/uploads/", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Body.Close()
	body, feed := io.Pipe()
	request, err := http.NewRequest(http.MethodPut, "http://"+host+opened.Header.Get("Location")+"&digest="+digest.FromString("ab").String(), body)
	if err != nil {
		t.Fatal(err)
	}
	// With this, the first write returns only once the server reads the body.
	request.Header.Set("Expect", "100-continue")
	go func() {
		_, _ = feed.Write([]byte("a"))
		go stop()
		for listening := lab.Listening(host); listening() == nil; {
			continue
		}
		_, _ = feed.Write([]byte("b"))
		_ = feed.Close()
	}()
	response, err := (&http.Client{Transport: &http.Transport{ExpectContinueTimeout: lab.Patience}}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		t.Errorf("got %s", response.Status)
	}
}

func TestOnlyLoopbackIsOpenUnasked(t *testing.T) {
	for _, tt := range []struct {
		opts    Options
		allowed bool
	}{
		{Options{}, true},
		{Options{Address: "[::1]:5000"}, true},
		{Options{Address: ":5000"}, false},
		{Options{Address: "0.0.0.0:5000"}, false},
		{Options{Address: ":5000", Htpasswd: "users"}, true},
		{Options{Address: ":5000", ReadOnly: true}, true},
		{Options{Address: ":5000", AnonymousPush: true}, true},
	} {
		if _, err := tt.opts.resolveAddress(); (err == nil) != tt.allowed {
			t.Errorf("%+v: %v", tt.opts, err)
		}
	}
}

func TestBadOptionsLeaveNoFolder(t *testing.T) {
	for want, opts := range map[string]Options{
		"takes HOST:PORT":  {Address: "5000"},
		"go together":      {TLSCert: "tls.crt"},
		"load ":            {TLSCert: writeFile(t, "x"), TLSKey: writeFile(t, "x")},
		"needs --htpasswd": {AnonymousPull: true},
		"contradicts":      {AnonymousPush: true, Htpasswd: htpasswd(t)},
		"absent-users":     {Htpasswd: "absent-users"},
		"names no user":    {Htpasswd: writeFile(t, "\n")},
		":2 is not a user": {Htpasswd: writeFile(t, "\nann:$apr1$abc$def\n")},
		"new-folder":       {ReadOnly: true},
	} {
		folder := filepath.Join(t.TempDir(), "new-folder")
		if _, err := Listen(t.Context(), folder, opts); !errors.Is(err, ErrInvalidOptions) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := os.Stat(folder); err == nil {
			t.Errorf("%s: the folder was made", want)
		}
	}
}

func TestAFolderHasOneWriter(t *testing.T) {
	folder := t.TempDir()
	_, stop := start(t, folder, Options{})
	if _, err := Listen(t.Context(), folder, Options{Address: "127.0.0.1:0"}); !errors.Is(err, ErrInvalidOptions) || !strings.Contains(err.Error(), "another `bundle serve`") {
		t.Errorf("a second writer: %v", err)
	}
	start(t, folder, Options{ReadOnly: true})
	stop()
	start(t, folder, Options{})
}
