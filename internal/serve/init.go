package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/outfile"
)

// This file is `serve --init`. A folder then holds its own certificates and logins, beside the content:
//
//	hosts                 the names by which clients reach the server, one a line
//	ca.pem, ca.key        the certificate authority: see authority.go
//	tls.crt, tls.key      the server's certificate
//	push.json, pull.json  the logins, as Docker configs: see initlogins.go
//	*.htpasswd            their hashes
//
// Each file is written whole or not at all, and only if it is missing or out of
// date. So a second run keeps what the first has made, and finishes what it has not.

// The files in the folder that clients need.
const (
	CAFile   = "ca.pem"
	PushFile = "push.json"
	PullFile = "pull.json"
)

const (
	hostsFile   = "hosts"
	publicMode  = 0o644
	privateMode = 0o600
	defaultPort = "5000"
)

// IsInitialized reports whether a folder has been served with [Options.Init].
// It stays so while a login is deleted, to have it made anew.
func IsInitialized(folder string) bool {
	return hasAny(folder, pushUser+hashSuffix, pullUser+hashSuffix) || hasAny(folder, hostsFile) && hasAny(folder, keyFile)
}

func hasAny(folder string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Stat(filepath.Join(folder, name))
		return err == nil
	})
}

// host is a name or an IP address by which clients reach the server.
type host struct {
	name string
	// port is empty for the one that the server listens on.
	port string
}

func parseHost(text string) (host, error) {
	bare := strings.TrimSuffix(strings.ToLower(text), "/")
	bare = strings.TrimPrefix(strings.TrimPrefix(bare, "https://"), "oci://")
	name, port, err := net.SplitHostPort(bare)
	if err != nil {
		name, port = strings.Trim(bare, "[]"), ""
	}
	number, err := strconv.ParseUint(port, 10, 16)
	isPort := port == "" || err == nil && number > 0

	ip, err := netip.ParseAddr(name)
	isAddress := err == nil && !ip.IsUnspecified() && ip.Zone() == ""
	// A name of digits alone is a mistyped address.
	isName := len(validation.IsDNS1123Subdomain(name)) == 0 && strings.Trim(name, "0123456789.") != ""
	if isPort && (isAddress || isName) {
		return host{name, port}, nil
	}
	return host{}, fmt.Errorf("%q is no name by which nodes can reach this machine: give --host one such as registry.internal, 192.168.1.10 or 192.168.1.10:443", text)
}

func (h host) String() string { return strings.TrimSuffix(net.JoinHostPort(h.name, h.port), ":") }

func (h host) isLoopback() bool { return h.name == "localhost" || net.ParseIP(h.name).IsLoopback() }

// registry spells the host as a reference does.
func (h host) registry(listening int) string {
	if h.port == "" {
		h.port = strconv.Itoa(listening)
	}
	return strings.TrimSuffix(h.String(), ":443")
}

// readHosts gives the hosts of this run, and then those of earlier runs, which nodes may still use.
func readHosts(folder string, given []string) ([]host, error) {
	file := filepath.Join(folder, hostsFile)
	stored, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && !IsInitialized(folder) {
		return nil, fmt.Errorf("%s was not made by --init, and is left as it is: move it away, or choose another folder", file)
	}
	var hosts []host
	for i, text := range slices.Concat(given, strings.Fields(strings.TrimPrefix(string(stored), "\ufeff"))) {
		parsed, err := parseHost(text)
		if err != nil && i >= len(given) {
			return nil, fmt.Errorf("%s is no list of this registry's hosts, since it has %q: correct it, or choose another folder", file, text)
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(hosts, parsed) {
			hosts = append(hosts, parsed)
		}
	}
	if len(hosts) == 0 {
		return nil, errors.New("--init needs --host NAME, the name or IP address by which the nodes reach this machine")
	}
	return hosts, nil
}

// initializer keeps the files of one folder up to date.
type initializer struct {
	folder string
	hosts  []host
	// written lists the files that were made or replaced.
	written []string
}

// newInitializer fills in the options that [Options.Init] stands for. It writes nothing.
func newInitializer(folder string, opts *Options) (*initializer, error) {
	if opts.SetsAccess() {
		return nil, errors.New("--init makes its own certificate and logins, so it goes with none of --tls-cert, --tls-key, --htpasswd and --anonymous-push")
	}
	hosts, err := readHosts(folder, opts.Hosts)
	if err != nil {
		return nil, err
	}
	in := &initializer{folder: folder, hosts: hosts}
	opts.TLSCert, opts.TLSKey = in.path(certFile), in.path(keyFile)
	opts.Htpasswd, opts.pullHtpasswd = in.path(pushUser+hashSuffix), in.path(pullUser+hashSuffix)
	if opts.Address == "" {
		opts.Address = defaultAddressFor(hosts)
	}
	return in, nil
}

// defaultAddressFor listens beyond loopback only if one of the hosts lies there.
func defaultAddressFor(hosts []host) string {
	address := host{port: cmp.Or(hosts[0].port, defaultPort)}
	if slices.ContainsFunc(hosts, func(h host) bool { return !h.isLoopback() }) {
		return address.String()
	}
	address.name = hosts[0].name
	return address.String()
}

// run makes what is missing, and has the server renew the certificate from then on.
func (in *initializer) run(s *Server) error {
	var names, registries []string
	for _, h := range in.hosts {
		names = append(names, h.String())
		registries = append(registries, h.registry(s.Address().Port))
	}
	if err := in.ensureCertificate(s.log); err != nil {
		return err
	}
	if err := in.update(hostsFile, []byte(strings.Join(names, "\n")+"\n"), publicMode); err != nil {
		return err
	}
	for _, user := range []string{pullUser, pushUser} {
		if err := in.ensureLogin(user, registries, s.log); err != nil {
			return err
		}
	}
	// A copy or a restored backup may have opened these to others.
	for _, name := range []string{caKeyFile, keyFile, PushFile, PullFile, pushUser + hashSuffix, pullUser + hashSuffix} {
		_ = os.Chmod(in.path(name), privateMode) // it may be missing, or on a disk that is read-only
	}
	s.Registry = registries[0]
	s.Written = in.written
	s.background = append(s.background, func(ctx context.Context) { in.renewDaily(ctx, s.log) })
	return nil
}

func (in *initializer) path(name string) string { return filepath.Join(in.folder, name) }

// read gives nil for a file that is missing.
func (in *initializer) read(name string) ([]byte, error) {
	data, err := os.ReadFile(in.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// update writes a file, unless it has that content.
func (in *initializer) update(name string, data []byte, mode fs.FileMode) error {
	if old, err := in.read(name); err != nil || slices.Equal(old, data) {
		return err
	}
	if err := outfile.Replace(in.path(name), data, mode); err != nil {
		return err
	}
	in.written = append(in.written, name)
	return nil
}
