package transport

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"time"
)

// stallDetector cancels a request when its answer stops arriving.
type stallDetector struct {
	next    http.RoundTripper
	timeout time.Duration
}

// bytesPerTimeout is how much of a blob earns a registry one more stall timeout.
const bytesPerTimeout = 256 << 20

type blobSizeKey struct{}

// WithBlobSize gives the requests under ctx longer to be answered, since a
// registry may hash and move the whole blob before it replies to an upload.
func WithBlobSize(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, blobSizeKey{}, size)
}

type stallError struct{ after time.Duration }

func (e stallError) Error() string { return "nothing arrived for " + e.after.String() }
func (stallError) Unwrap() error   { return os.ErrDeadlineExceeded }

func (d *stallDetector) RoundTrip(req *http.Request) (*http.Response, error) {
	blobSize, _ := req.Context().Value(blobSizeKey{}).(int64)
	headerTimeout := d.timeout * time.Duration(1+blobSize/bytesPerTimeout)
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(headerTimeout, func() { cancel(stallError{headerTimeout}) })

	// The timer runs only once the request is sent. Waiting for a free
	// connection is no stall, and [uploadConn] detects one while sending.
	timer.Stop()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { timer.Reset(headerTimeout) },
	})
	resp, err := d.next.RoundTrip(req.WithContext(ctx))
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = &timedBody{ReadCloser: resp.Body, timer: timer, timeout: d.timeout, cancel: cancel}
	return resp, nil
}

// timedBody runs the stall timer only during Read, so that a caller who reads
// slowly is not mistaken for a stalled connection.
type timedBody struct {
	io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *timedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
