package transport

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// LoginError says that a request was not sent, because logging in to its registry failed.
type LoginError struct {
	Host string
	// Status is the HTTP status with which the registry or its token server refused.
	Status int
	Reason string
}

func (e *LoginError) Error() string {
	return fmt.Sprintf("log in to %s: %s (status %d)", e.Host, e.Reason, e.Status)
}

// explain adds the likely fix to the error of a request. It drops the request's
// URL, which may hold a token.
func explain(host string, err error) error {
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return &LoginError{Host: host, Status: http.StatusUnauthorized, Reason: "it needs a login"}
	}
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok && refusal.StatusCode != http.StatusNotFound {
		reason := "it gave no token"
		if len(refusal.Errors) > 0 {
			reason += ": " + refusal.Errors[0].Message
		}
		return &LoginError{Host: host, Status: refusal.StatusCode, Reason: reason}
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("reach %s: %w; give its CA with --ca", host, err)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("reach %s: %w; check the address, and that the registry runs", host, err)
	}
	return fmt.Errorf("reach %s: %w", host, err)
}

// Dropped reports whether err is a connection that broke or timed out, so that
// another attempt may succeed.
func Dropped(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		// A "remote error" is a TLS alert, which the next attempt would get too.
		return failed.Op != "remote error"
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return true
	}
	endedEarly := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return endedEarly || errors.Is(err, os.ErrDeadlineExceeded)
}

// unreachable reports whether no connection could be made at all.
func unreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && (failed.Op == "dial" || failed.Op == "proxyconnect")
}
