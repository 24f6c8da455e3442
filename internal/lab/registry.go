package lab

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry/handlers"
	_ "github.com/distribution/distribution/v3/registry/storage/driver/filesystem" // the driver that registryConfig names
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/sirupsen/logrus"
)

// RegistryOptions sets up a registry's TLS, login and faults.
type RegistryOptions = ServerOptions

// Registry is an OCI registry on loopback. Its methods take a path with a tag
// or digest, and no host. To stand in for an upstream, begin the path with the
// upstream's host, as in docker.io/library/redis:8, and use Via.
type Registry struct {
	*Server

	// backDoor is the host through which fixtures pass the log, faults and login.
	backDoor string
	storage  string
}

const registryConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage:
  filesystem: {rootdirectory: %q}
  delete: {enabled: true}
  maintenance: {uploadpurging: {enabled: false}}
http: {addr: %q, secret: lab, relativeurls: %t}
catalog: {maxentries: 1000}
`

// NewRegistry starts distribution v3 in process. It allows deletes, and has no
// referrers API.
func NewRegistry(t testing.TB, options RegistryOptions) *Registry {
	t.Helper()
	handler, storage := newDistribution(t)
	return newRegistry(t, handler, storage, options)
}

func newDistribution(t testing.TB) (handler http.Handler, storage string) {
	t.Helper()
	logrus.SetOutput(io.Discard) // distribution logs through the global logger
	storage = t.TempDir()
	config, err := configuration.Parse(strings.NewReader(fmt.Sprintf(registryConfig, storage, "", false)))
	check(t, err)
	return handlers.NewApp(context.Background(), config), storage
}

// NewReferrersRegistry starts go-containerregistry's in-memory registry, which
// has the referrers API. It is lax: repositories share their blobs, and a
// manifest may lack its layers.
func NewReferrersRegistry(t testing.TB, options RegistryOptions) *Registry {
	t.Helper()
	return newRegistry(t, registry.New(registry.WithReferrersSupport(true), registry.Logger(log.New(io.Discard, "", 0))), "", options)
}

// NewDebianRegistry starts Debian's docker-registry, which is distribution 2.8.
func NewDebianRegistry(t testing.TB, options RegistryOptions) *Registry {
	t.Helper()
	storage, address := t.TempDir(), FreeAddress(t)
	dir := WriteFiles(t, map[string]string{"config.yml": fmt.Sprintf(registryConfig, storage, address, true)})
	StartProcess(t, Command(t, "docker-registry", "serve", filepath.Join(dir, "config.yml"))).Await(t, Listening(address))
	return newRegistry(t, proxyTo(address), storage, options)
}

func proxyTo(address string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return proxy
}

func newRegistry(t testing.TB, handler http.Handler, storage string, options RegistryOptions) *Registry {
	t.Helper()
	backDoor := httptest.NewServer(handler)
	t.Cleanup(backDoor.Close)
	return &Registry{Server: NewServer(t, handler, options), backDoor: backDoor.Listener.Addr().String(), storage: storage}
}

// Via is the value of --via that maps every upstream registry to this one.
func (r *Registry) Via() string { return "*=" + r.Host }

// DockerConfig is a Docker config.json that holds the registry's login. It is
// also the content of a pull secret.
func (r *Registry) DockerConfig() string {
	auth := base64.StdEncoding.EncodeToString([]byte(r.Username + ":" + r.Password))
	return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, r.Host, auth)
}

// Env returns the variables, as NAME=value, with which a Command logs in to the
// registry and, on Linux, trusts its CA.
func (r *Registry) Env(t testing.TB) []string {
	t.Helper()
	dir := WriteFiles(t, map[string]string{"config.json": r.DockerConfig()})
	file := filepath.Join(dir, "config.json")
	return []string{"DOCKER_CONFIG=" + dir, "REGISTRY_AUTH_FILE=" + file, "HELM_REGISTRY_CONFIG=" + file, "SSL_CERT_FILE=" + r.CAFile}
}

// Reference names path for go-containerregistry's remote package, which then
// needs no options: its requests pass the log, faults and login, and work
// after Stop.
func (r *Registry) Reference(t testing.TB, path string) name.Reference {
	t.Helper()
	ref, err := name.ParseReference(r.backDoor + "/" + path)
	check(t, err)
	return ref
}

// BlobFile is where the registry keeps a blob or manifest, for a test to damage
// or remove. The referrers registry has no files.
func (r *Registry) BlobFile(digest string) string {
	algorithm, hex, _ := strings.Cut(digest, ":")
	return filepath.Join(r.storage, "docker", "registry", "v2", "blobs", algorithm, hex[:2], hex, "data")
}
