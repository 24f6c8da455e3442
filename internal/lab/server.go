package lab

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// ServerOptions sets up the front of any of the lab's HTTP servers. The zero
// value is plain HTTP that is open to all.
type ServerOptions struct {
	TLS bool
	// ClientCertificate, with TLS, demands one that the lab has issued, such as the server's own.
	ClientCertificate bool
	// Username and Password, if set, are demanded of every request as basic auth.
	Username, Password string
	// Wrap is the first argument of Server.Wrap.
	Wrap func(next http.Handler) http.Handler
}

// Request is an entry in a Server's log.
type Request struct {
	Method, Path, Query string
	// Range is the header of that name.
	Range string
}

// Server is the front that registries, Helm repositories and Git servers share:
// a log, then faults, then the login, then the real handler.
type Server struct {
	// Certificate is empty without TLS.
	Certificate
	// Host is 127.0.0.1:port, and URL is the same with its scheme.
	Host, URL          string
	Username, Password string

	listener *httptest.Server
	guarded  http.Handler

	mu       sync.Mutex
	handler  http.Handler
	requests []Request
}

// NewServer serves handler on loopback until the test ends.
func NewServer(t testing.TB, handler http.Handler, options ServerOptions) *Server {
	t.Helper()
	s := &Server{Username: options.Username, Password: options.Password}
	s.guarded = s.requireLogin(handler)
	s.Wrap(options.Wrap)
	s.listener = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.listener.Config.ErrorLog = log.New(io.Discard, "", 0)
	if options.TLS {
		s.Certificate = NewCertificate(t)
		pair, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
		check(t, err)
		s.listener.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
		if options.ClientCertificate {
			s.listener.TLS.ClientAuth = tls.RequireAndVerifyClientCert
			s.listener.TLS.ClientCAs = x509.NewCertPool()
			s.listener.TLS.ClientCAs.AppendCertsFromPEM(s.CAPEM)
		}
		s.listener.StartTLS()
	} else {
		s.listener.Start()
	}
	s.Host, s.URL = s.listener.Listener.Addr().String(), s.listener.URL
	t.Cleanup(s.Stop)
	return s
}

// Stop drops every connection and refuses new ones. It may be called again.
func (s *Server) Stop() {
	s.listener.CloseClientConnections()
	s.listener.Close()
}

// Wrap puts a handler in front of the server to inject faults, in place of any
// earlier one. Nil takes it away.
func (s *Server) Wrap(wrap func(next http.Handler) http.Handler) {
	handler := s.guarded
	if wrap != nil {
		handler = wrap(handler)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Requests returns what has arrived since the start or the last ResetRequests,
// refused or not. Publishing fixtures leaves no entry.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Writes returns the Requests that are neither GET nor HEAD.
func (s *Server) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool {
		return r.Method == http.MethodGet || r.Method == http.MethodHead
	})
}

// ResetRequests empties the log.
func (s *Server) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Header.Get("Range")})
	handler := s.handler
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

func (s *Server) requireLogin(next http.Handler) http.Handler {
	if s.Username == "" && s.Password == "" {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username == s.Username && password == s.Password {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
	})
}
