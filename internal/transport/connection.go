package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// MaxConnections bounds the requests to one host. It must stay above the number
// of blobs that move at once, since each may hold a download open while it
// waits for a connection to upload on.
const MaxConnections = 192

const writeSize = 256 << 10

var writeBuffers = sync.Pool{New: func() any { return new([writeSize]byte) }}

// newConnectionPool speaks HTTP/1.1 only. HTTP/2 would put every blob into one
// connection, and so under one congestion window.
func newConnectionPool(ca []byte, stallTimeout time.Duration) (*http.Transport, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if len(ca) > 0 {
		roots := copyOfRoots(config)
		if !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("the CA file holds no PEM certificate; give --ca a file with BEGIN CERTIFICATE in it")
		}
		config.RootCAs = roots
	}
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return uploadConn{Conn: conn, stallTimeout: stallTimeout}, nil
	}
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: checkTunnel,
		DialContext:            dial,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    30 * time.Second,
		ExpectContinueTimeout:  2 * time.Second,
		IdleConnTimeout:        time.Minute,
		MaxConnsPerHost:        MaxConnections,
		MaxIdleConnsPerHost:    MaxConnections,
		DisableCompression:     true, // a digest is of the bytes as they are stored
	}, nil
}

// uploadConn is a connection that is tuned for sending large bodies.
type uploadConn struct {
	net.Conn
	stallTimeout time.Duration
}

// Write fails if the peer takes nothing for the stall timeout. A peer that is
// merely slow gets as long as it needs.
func (c uploadConn) Write(p []byte) (written int, err error) {
	for {
		if err := c.SetWriteDeadline(time.Now().Add(c.stallTimeout)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(p[written:])
		written += n
		slowButMoving := n > 0 && errors.Is(err, os.ErrDeadlineExceeded)
		if !slowButMoving {
			return written, err
		}
	}
}

// ReadFrom makes net/http send a body in large writes, and not in ones of 32 KiB.
func (c uploadConn) ReadFrom(body io.Reader) (int64, error) {
	buffer, _ := writeBuffers.Get().(*[writeSize]byte)
	defer writeBuffers.Put(buffer)
	// The wrapper hides this method from CopyBuffer, which would call it again.
	return io.CopyBuffer(struct{ io.Writer }{c}, body, buffer[:])
}
