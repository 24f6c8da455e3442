package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/memo"
)

// Certificates names the PEM files with which one server is reached.
type Certificates struct {
	// CAFiles are trusted besides the system's authorities and [Options.CA].
	CAFiles []string
	// Clients are offered to a server that asks for a certificate.
	Clients []ClientCertificate
}

// ClientCertificate is the files of a certificate and its key, which may be the same file.
type ClientCertificate struct{ CertFile, KeyFile string }

type certificatesKey struct{}

// attachTo adds the certificates to a request, and to those that are made on its behalf, such as the
// one for a registry's token. The client certificates do not follow a redirect to another host.
func (c Certificates) attachTo(req *http.Request) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), certificatesKey{}, c))
}

// Client copies a client from [Client.HTTP], and gives the copy the certificates. Only
// host gets the client certificates: after a redirect, Git sends its next request elsewhere.
func (c Certificates) Client(client *http.Client, host string) *http.Client {
	copied := *client
	copied.Transport = withCertificates{next: client.Transport, certificates: c, host: host}
	return &copied
}

type withCertificates struct {
	next         http.RoundTripper
	certificates Certificates
	host         string
}

func (w withCertificates) RoundTrip(req *http.Request) (*http.Response, error) {
	certificates := w.certificates
	if !strings.EqualFold(req.URL.Host, w.host) {
		certificates.Clients = nil
	}
	return w.next.RoundTrip(certificates.attachTo(req))
}

// pools keeps a pool of connections for each set of certificates, so that a
// server never gets a connection or a TLS session that was made with another's.
type pools struct {
	base   *http.Transport
	byHost memo.Map[string, Certificates]
	byName memo.Map[string, *http.Transport]
}

func (p *pools) RoundTrip(req *http.Request) (*http.Response, error) {
	pool, err := p.poolFor(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, setupError{err}
	}
	resp, err := pool.RoundTrip(req)
	if err != nil {
		return nil, explainFailure(req, err)
	}
	if err := checkIntercepted(req, resp); err != nil {
		Discard(resp)
		return nil, err
	}
	return resp, nil
}

func (p *pools) poolFor(req *http.Request) (*http.Transport, error) {
	if req.URL.Scheme != "https" {
		return p.base, nil
	}
	given, _ := req.Context().Value(certificatesKey{}).(Certificates)
	if !strings.EqualFold(beforeRedirects(req).URL.Host, req.URL.Host) {
		given.Clients = nil
	}
	stored := p.stored(req.URL.Host)
	all := Certificates{CAFiles: slices.Concat(given.CAFiles, stored.CAFiles), Clients: slices.Concat(given.Clients, stored.Clients)}
	if len(all.CAFiles) == 0 && len(all.Clients) == 0 {
		return p.base, nil
	}
	return p.byName.Get(fmt.Sprintf("%q", all), func() (*http.Transport, error) {
		pool := p.base.Clone()
		pool.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(0)
		return pool, all.addTo(pool.TLSClientConfig)
	})
}

func (c Certificates) addTo(config *tls.Config) error {
	config.RootCAs = copyOfRoots(config)
	for _, file := range c.CAFiles {
		data, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("read its CA: %w", err)
		}
		if !config.RootCAs.AppendCertsFromPEM(withoutBOM(data)) {
			return fmt.Errorf("its CA file %s holds no PEM certificate; repair or remove it", file)
		}
	}
	for _, client := range c.Clients {
		pair, err := client.load()
		if err != nil {
			return fmt.Errorf("read the client certificate %s with the key %s: %w", client.CertFile, client.KeyFile, err)
		}
		config.Certificates = append(config.Certificates, pair)
	}
	return nil
}

func (c ClientCertificate) load() (tls.Certificate, error) {
	certificate, err := os.ReadFile(c.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := os.ReadFile(c.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(withoutBOM(certificate), withoutBOM(key))
}

// copyOfRoots gives the authorities that a config trusts, in a pool that can be added to.
func copyOfRoots(config *tls.Config) *x509.CertPool {
	if config.RootCAs != nil {
		return config.RootCAs.Clone()
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return x509.NewCertPool()
	}
	return roots
}

// stored finds a host's files in the certs.d folders of Podman and Docker: NAME.crt is a
// CA, and NAME.cert with NAME.key a client certificate.
func (p *pools) stored(host string) Certificates {
	found, _ := p.byHost.Get(host, func() (found Certificates, _ error) {
		for _, folder := range certificateFolders(host) {
			entries, _ := os.ReadDir(folder) // most hosts have none
			for _, entry := range entries {
				file := filepath.Join(folder, entry.Name())
				key := strings.TrimSuffix(file, ".cert") + ".key"
				switch extension := filepath.Ext(file); {
				case extension == ".crt" && !isForbidden(file):
					found.CAFiles = append(found.CAFiles, file)
				case extension == ".cert" && !isForbidden(file) && !isForbidden(key):
					found.Clients = append(found.Clients, ClientCertificate{CertFile: file, KeyFile: key})
				}
			}
		}
		return found, nil
	})
	return found
}

func certificateFolders(host string) []string {
	name := strings.TrimSuffix(strings.ToLower(host), ":443")
	names := []string{name}
	if name == dockerHub {
		names = append(names, "docker.io")
	} else if !strings.Contains(name, ":") {
		names = append(names, name+":443")
	}
	parents := []string{
		filepath.Join(configFolder(), "containers"), filepath.Join(configFolder(), "docker"), dockerFolder(), "/etc/containers", "/etc/docker",
	}
	var folders []string
	for _, parent := range parents {
		for _, name := range names {
			folders = append(folders, filepath.Join(parent, "certs.d", name))
		}
	}
	return folders
}

// isForbidden recognises another user's file, such as the key of Docker's daemon.
func isForbidden(name string) bool {
	file, err := os.Open(name)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, fs.ErrPermission)
}
