// Package serve runs a registry for a site that has none.
//
// [Listen] serves a folder. It is built on the distribution registry and keeps
// distribution's layout on the disk. Since nobody administers such a site's
// registry, it adds what distribution leaves to an administrator: it frees the
// space of deleted and abandoned content while it runs, lets a push replace a
// damaged file, and reports a full disk.
//
// [ListenRelease] serves one verified release, read-only, from where it is.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ErrInvalidOptions marks settings that are unusable or unsafe.
var ErrInvalidOptions = errors.New("can't serve")

// DefaultAddress is reachable from this host only.
const DefaultAddress = "127.0.0.1:5000"

const (
	headerTimeout   = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 10 * time.Second
)

// Options say where a registry listens and whom it lets in.
type Options struct {
	// Address is HOST:PORT, by default [DefaultAddress]. Port 0 picks a free one.
	Address string
	// TLSCert and TLSKey name PEM files. They are read again when they change.
	TLSCert, TLSKey string
	// Htpasswd names a file of logins with bcrypt hashes.
	Htpasswd string
	// AnonymousPull asks for a login only to push and delete.
	AnonymousPull bool
	// AnonymousPush allows a writable registry with no login beyond loopback.
	AnonymousPush bool
	// ReadOnly refuses pushes and deletes.
	ReadOnly bool
	// Init has [Listen] make a CA, a certificate and two logins in the folder, or keep those
	// that are there, and serve with them. The default address then follows from the hosts.
	Init bool
	// Hosts are the names or IP addresses, each with an optional port, by which clients reach
	// the server. Init adds them to those of earlier runs.
	Hosts []string
	// ErrorLog gets what an operator should know of: failed connections, damaged
	// files, a full disk, and a certificate near its end.
	ErrorLog *log.Logger

	// pullHtpasswd is like Htpasswd, for logins that may only pull.
	pullHtpasswd string
}

// SetsAccess reports whether the options bring a certificate or logins of their own, or waive them.
func (o Options) SetsAccess() bool {
	return o.TLSCert+o.TLSKey+o.Htpasswd != "" || o.AnonymousPush
}

// Server is a registry that listens, and answers once [Server.Serve] runs.
type Server struct {
	// Registry is the host by which clients reach it, and Written has the files in the
	// folder that were made or renewed. Only [Options.Init] sets them.
	Registry string
	Written  []string

	address  *net.TCPAddr
	listener net.Listener
	// tls is nil for plain HTTP.
	tls  *tls.Config
	http *http.Server
	log  *log.Logger
	// background has the jobs that run beside the server, until their context ends.
	background []func(context.Context)
	// unlock lets another server write to the folder.
	unlock func()
}

// Listen opens the folder, creating it if need be, and binds the address.
func Listen(ctx context.Context, folder string, opts Options) (*Server, error) {
	if !opts.Init {
		return listen(ctx, opts, func(s *Server) error {
			return s.setUp(opts, func() (http.Handler, error) { return s.openFolder(ctx, folder, opts.ReadOnly) })
		})
	}
	files, err := newInitializer(folder, &opts)
	if err != nil {
		return nil, invalid(err)
	}
	return listen(ctx, opts, func(s *Server) error {
		// The folder's lock comes first, so that two servers don't each make a CA.
		registry, err := s.openFolder(ctx, folder, opts.ReadOnly)
		if err != nil {
			return err
		}
		if err := files.run(s); err != nil {
			return err
		}
		return s.setUp(opts, func() (http.Handler, error) { return registry, nil })
	})
}

func (s *Server) openFolder(ctx context.Context, folder string, readOnly bool) (http.Handler, error) {
	if err := prepareFolder(folder, readOnly); err != nil {
		return nil, err
	}
	registry := newFolderRegistry(ctx, folder, readOnly, s.log)
	if readOnly {
		return registry, nil
	}
	unlock, err := lockFolder(folder)
	if err != nil {
		return nil, err
	}
	s.unlock = unlock
	registry.collector.leases.trackConnections(s.http)
	s.background = append(s.background, registry.collector.run)
	return registry, nil
}

func invalid(err error) error { return fmt.Errorf("%w: %w", ErrInvalidOptions, err) }

// listen makes a server. prepare must end with [Server.setUp].
func listen(ctx context.Context, opts Options, prepare func(*Server) error) (*Server, error) {
	s := &Server{log: opts.ErrorLog, unlock: func() {}}
	if s.log == nil {
		s.log = log.New(io.Discard, "", 0)
	}
	s.http = &http.Server{ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: log.New(connectionLog{s.log}, "", 0)}

	address, err := opts.resolveAddress()
	if err != nil {
		return nil, invalid(err)
	}
	s.address = address
	if err := s.prepareAndBind(ctx, prepare); err != nil {
		s.unlock()
		if s.listener != nil {
			_ = s.listener.Close()
		}
		return nil, err
	}
	if s.tls != nil {
		// This offers only HTTP/1.1, which moves large blobs faster than streams that share a connection.
		s.listener = tls.NewListener(s.listener, s.tls)
	}
	return s, nil
}

// prepareAndBind binds last, so that whoever waits for the port then finds the files that prepare
// writes. A port of 0 is bound first, since those files name the port.
func (s *Server) prepareAndBind(ctx context.Context, prepare func(*Server) error) error {
	if s.address.Port == 0 {
		if err := s.bind(ctx); err != nil {
			return err
		}
	}
	if err := prepare(s); err != nil {
		return invalid(err)
	}
	if s.listener != nil {
		return nil
	}
	return s.bind(ctx)
}

func (s *Server) bind(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address.String())
	if err != nil {
		return listenError(s.address, err)
	}
	s.listener = listener
	s.address, _ = listener.Addr().(*net.TCPAddr)
	return nil
}

func listenError(address *net.TCPAddr, err error) error {
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return fmt.Errorf("this machine does not have the address %s; give --listen one of its own, or :%d for all of them", address.IP, address.Port)
	}
	return fmt.Errorf("%w; choose another address with --listen", err)
}

// setUp puts the certificate and the logins before a registry. It calls openRegistry
// only after it has read those, so that bad options leave no new folder behind.
func (s *Server) setUp(opts Options, openRegistry func() (http.Handler, error)) error {
	certificate, err := loadCertificate(opts.TLSCert, opts.TLSKey, s.log)
	if err != nil {
		return err
	}
	access, err := newAccessControl(opts)
	if err != nil {
		return err
	}
	registry, err := openRegistry()
	if err != nil {
		return err
	}
	s.http.Handler = access.guard(registry)
	if certificate != nil {
		s.tls = &tls.Config{GetCertificate: certificate.forHandshake, MinVersion: tls.VersionTLS12}
		s.background = append(s.background, certificate.watchExpiry)
	}
	return nil
}

// connectionLog passes on what net/http logs, except for a handshake that the
// client simply left. Every command that exits leaves a few spare connections
// so, and those entries would bury the warnings that matter.
type connectionLog struct{ to *log.Logger }

func (l connectionLog) Write(entry []byte) (int, error) {
	text := strings.TrimSpace(string(entry))
	clientLeft := strings.HasSuffix(text, "EOF") || strings.HasSuffix(text, "connection reset by peer") || strings.HasSuffix(text, "broken pipe")
	if !clientLeft || !strings.Contains(text, "TLS handshake") {
		l.to.Print(text)
	}
	return len(entry), nil
}

// resolveAddress resolves a host name once, so that the address that is checked is the one that is bound.
func (o Options) resolveAddress() (*net.TCPAddr, error) {
	if o.Address == "" {
		o.Address = DefaultAddress
	}
	address, err := net.ResolveTCPAddr("tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("--listen takes HOST:PORT, such as %s: %w", DefaultAddress, err)
	}
	anyoneMayWrite := o.Htpasswd == "" && !o.ReadOnly
	accepted := address.IP.IsLoopback() || o.AnonymousPush
	if anyoneMayWrite && !accepted {
		return nil, fmt.Errorf("anyone who reaches %s could push and delete; add --init, --htpasswd FILE or --read-only, or accept that with --anonymous-push", o.Address)
	}
	return address, nil
}

// Address is where the server listens, with the port that it was given.
func (s *Server) Address() *net.TCPAddr { return s.address }

// Serve answers until ctx ends, and then gives running requests a while to finish.
func (s *Server) Serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var jobs sync.WaitGroup
	defer func() {
		stop()
		jobs.Wait()
		s.unlock()
	}()
	for _, job := range s.background {
		jobs.Go(func() { job(ctx) })
	}
	failed := make(chan error, 1)
	go func() { failed <- s.http.Serve(s.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve on %s: %w", s.Address(), err)
	case <-ctx.Done():
	}
	shutdown, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := s.http.Shutdown(shutdown); err != nil {
		return s.http.Close()
	}
	return nil
}
