package serve

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

// initClient has only what `serve --init` hands out on its first run.
type initClient struct {
	roots      *x509.CertPool
	push, pull string
}

func newInitClient(t *testing.T, folder, host string) initClient {
	t.Helper()
	files := lab.ReadFiles(t, folder)
	login := func(name string) string {
		var config dockerConfig
		if err := json.Unmarshal([]byte(files[name]), &config); err != nil {
			t.Fatal(err)
		}
		return config.Auths[host].Username + ":" + config.Auths[host].Password
	}
	c := initClient{roots: x509.NewCertPool(), push: login(PushFile), pull: login(PullFile)}
	c.roots.AppendCertsFromPEM([]byte(files[CAFile]))
	return c
}

type initAnswer struct {
	status      int
	token       string
	certificate *x509.Certificate
}

// ask wants a certificate for the name, whatever the URL's host.
func (c initClient) ask(t *testing.T, name, method, url, login string) initAnswer {
	t.Helper()
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.roots, ServerName: name}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(newRequest(t, method, "https://"+url, login))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var body struct{ Token string }
	_ = json.NewDecoder(response.Body).Decode(&body) // most answers have none
	return initAnswer{response.StatusCode, body.Token, response.TLS.PeerCertificates[0]}
}

func (c initClient) gets(t *testing.T, name, address, login string, read, write int) {
	t.Helper()
	gotRead := c.ask(t, name, http.MethodGet, address+"/v2/_catalog", login).status
	gotWrite := c.ask(t, name, http.MethodPost, address+"/v2/app/blobs/uploads/", login).status
	if gotRead != read || gotWrite != write {
		t.Errorf("%.4s may read with %d and write with %d, want %d and %d", login, gotRead, gotWrite, read, write)
	}
}

const testHost = "registry.example.test"

// initialized is a folder that has been served once.
func initialized(t *testing.T) (string, initClient) {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "registry")
	_, stop := start(t, folder, Options{Init: true, Hosts: []string{testHost + ":443"}})
	stop()
	return folder, newInitClient(t, folder, testHost)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInitKeepsWhatItMade(t *testing.T) {
	folder, client := initialized(t)
	before := lab.ReadFiles(t, folder)
	check(t, os.Chmod(filepath.Join(folder, PushFile), 0o644))

	address, _ := start(t, folder, Options{Init: true})
	if !maps.Equal(lab.ReadFiles(t, folder), before) {
		t.Error("the second run has changed a file")
	}
	for _, name := range []string{"ca.key", "tls.key", "push.json", "pull.json", "push.htpasswd", "pull.htpasswd"} {
		info, err := os.Stat(filepath.Join(folder, name))
		check(t, err)
		if info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
	client.gets(t, testHost, address, client.push, 200, 202)
	client.gets(t, testHost, address, client.pull, 200, 403)
	client.gets(t, testHost, address, "", 401, 401)
	client.gets(t, testHost, address, "pull:wrong", 401, 401)
	client.gets(t, testHost, address, strings.Replace(client.pull, "pull:", "push:", 1), 401, 401)
}

func TestThePullLoginGetsNoTokenToPush(t *testing.T) {
	folder, client := initialized(t)
	address, _ := start(t, folder, Options{Init: true, AnonymousPull: true})
	for login, write := range map[string]int{client.pull: 401, client.push: 202} {
		token := client.ask(t, testHost, http.MethodGet, address+tokenPath, login).token
		client.gets(t, testHost, address, token, 200, write)
	}
}

// Whatever has happened to the folder, nodes go on with the CA and the login that they have.
func TestInitMendsAFolderForItsOldClients(t *testing.T) {
	remove := func(names ...string) func(*testing.T, string) {
		return func(t *testing.T, folder string) {
			for _, name := range names {
				check(t, os.Remove(filepath.Join(folder, name)))
			}
		}
	}
	validFor := func(from, until time.Duration) func(*testing.T, string) {
		return func(t *testing.T, folder string) {
			in := &initializer{folder: folder}
			ca, caErr := in.readCertificate(CAFile)
			caKey, keyErr := in.readKey(caKeyFile)
			certificate, err := in.readCertificate(certFile)
			check(t, errors.Join(caErr, keyErr, err))
			certificate.NotBefore, certificate.NotAfter = time.Now().Add(from), time.Now().Add(until)
			check(t, in.writeCertificate(certFile, certificate, ca, certificate.PublicKey, caKey))
		}
	}
	for name, happen := range map[string]func(*testing.T, string){
		"the certificate is near its end":   validFor(-day, 20*day),
		"the certificate has expired":       validFor(-9*day, -day),
		"the clock was ahead":               validFor(900*day, 1000*day),
		"the certificate is gone":           remove(certFile),
		"its key is gone":                   remove(keyFile),
		"the CA's key was locked away":      remove(caKeyFile),
		"the clients' files were moved":     remove(CAFile, PushFile, PullFile),
		"the CA was moved, then a renewal":  remove(CAFile, certFile),
		"the first run ended before a hash": remove("push.htpasswd"),
	} {
		t.Run(name, func(t *testing.T) {
			folder, client := initialized(t)
			happen(t, folder)
			address, _ := start(t, folder, Options{Init: true})
			client.gets(t, testHost, address, client.push, 200, 202)
			client.gets(t, testHost, address, client.pull, 200, 403)
			served := client.ask(t, testHost, http.MethodGet, address+"/v2/", "").certificate
			if time.Until(served.NotAfter) < 365*day {
				t.Errorf("the certificate ends on %v", served.NotAfter)
			}
		})
	}
}

func TestInitAddsAHostAndRotatesALogin(t *testing.T) {
	folder, old := initialized(t)
	check(t, errors.Join(os.Remove(filepath.Join(folder, PullFile)), os.Remove(filepath.Join(folder, "pull.htpasswd"))))
	address, _ := start(t, folder, Options{Init: true, Hosts: []string{"127.0.0.1"}})
	renewed := newInitClient(t, folder, address)
	old.gets(t, testHost, address, old.push, 200, 202)
	old.gets(t, "127.0.0.1", address, renewed.push, 200, 202)
	old.gets(t, "127.0.0.1", address, renewed.pull, 200, 403)
	old.gets(t, testHost, address, old.pull, 401, 401)
}

func TestInitReplacesNoFileOfTheUsers(t *testing.T) {
	own, err := os.ReadFile(lab.NewCertificate(t).CertFile)
	check(t, err)
	for name, content := range map[string]string{certFile: string(own), CAFile: "notes", caKeyFile: "notes", PushFile: `{"auths": {}}`, hostsFile: "10.0.0.5 db.internal\n"} {
		folder := lab.WriteFiles(t, map[string]string{name: content})
		_, err := Listen(t.Context(), folder, Options{Address: "127.0.0.1:0", Init: true, Hosts: []string{testHost}})
		if !errors.Is(err, ErrInvalidOptions) || !strings.Contains(err.Error(), name) || lab.ReadFiles(t, folder)[name] != content {
			t.Errorf("over %s: %v", name, err)
		}
	}
}

func TestInitLeavesTheModeOfTheUsersKey(t *testing.T) {
	own, err := os.ReadFile(lab.NewCertificate(t).CertFile)
	check(t, err)
	folder := lab.WriteFiles(t, map[string]string{certFile: string(own), keyFile: "shared with a group"})
	check(t, os.Chmod(filepath.Join(folder, keyFile), 0o640))
	_, refusal := Listen(t.Context(), folder, Options{Address: "127.0.0.1:0", Init: true, Hosts: []string{testHost}})
	info, err := os.Stat(filepath.Join(folder, keyFile))
	check(t, err)
	if refusal == nil || info.Mode().Perm()&0o040 == 0 {
		t.Errorf("got %v, and the mode %v", refusal, info.Mode())
	}
}

func TestANewCertificateKeepsTheOldNames(t *testing.T) {
	folder, client := initialized(t)
	check(t, os.Remove(filepath.Join(folder, hostsFile)))
	address, _ := start(t, folder, Options{Init: true, Hosts: []string{"127.0.0.1"}})
	client.gets(t, testHost, address, client.pull, 200, 403)
	client.gets(t, "127.0.0.1", address, client.pull, 200, 403)
}

func TestAFolderStaysClosedWhileItsLoginsAreDeleted(t *testing.T) {
	folder, _ := initialized(t)
	for _, name := range []string{PushFile, "push.htpasswd", PullFile, "pull.htpasswd"} {
		check(t, os.Remove(filepath.Join(folder, name)))
		if !IsInitialized(folder) {
			t.Errorf("without %s it would be served with no login", name)
		}
	}
}

func TestHosts(t *testing.T) {
	for _, tt := range []struct{ given, registry, listen string }{
		{"Registry.Internal", "registry.internal:5000", ":5000"},
		{"https://registry.internal:443/", "registry.internal", ":443"},
		{"192.0.2.1:8443", "192.0.2.1:8443", ":8443"},
		{"2001:db8::1", "[2001:db8::1]:5000", ":5000"},
		{"[::1]:6000", "[::1]:6000", "[::1]:6000"},
		{"localhost", "localhost:5000", "localhost:5000"},
	} {
		h, err := parseHost(tt.given)
		check(t, err)
		if registry, listen := h.registry(5000), defaultAddressFor([]host{h}); registry != tt.registry || listen != tt.listen {
			t.Errorf("%s is the registry %s on %s", tt.given, registry, listen)
		}
		if stored, _ := parseHost(h.String()); stored != h {
			t.Errorf("%s is read back as %s", h, stored)
		}
	}
	for _, given := range []string{"0.0.0.0", "192.168.1.300", "a b", "host/site", "*.internal", ":5000", "host:0", "host:99999", "user@host"} {
		if _, err := parseHost(given); err == nil {
			t.Errorf("%q was accepted", given)
		}
	}
}
