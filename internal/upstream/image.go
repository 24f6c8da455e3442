package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/transport"
	"github.com/bundle/bundle/pkg/oci"
)

// guessConnectTimeout is how long a guessed host has to take a connection.
const guessConnectTimeout = 10 * time.Second

// ErrBlocked marks the [oci.ErrDenied] of an image whose host a proxy does not allow.
var ErrBlocked = transport.ErrBlocked

// Image pins an image. Its blobs stay in its registry, and only its manifests are cached.
//
// A guess fails with [ErrSkipped], and is pinned so, where the registry lacks it or its
// host is no registry. One that the registry or a proxy refuses fails with both [ErrSkipped] and
// [oci.ErrDenied], and gets no pin, since a refusal does not show that it is absent. So
// even a frozen run looks up a guess that has no pin. A busy or failing registry is an error.
func (f *Fetcher) Image(ctx context.Context, ref oci.Reference, guess bool) (oci.Artifact, error) {
	request := lock.Request{Kind: lock.Image, From: ref.String()}
	pin, kept := f.lockedPin("", request)
	switch {
	case kept && !pin.Skipped:
		ref.Tag, ref.Digest = "", pin.Digest
		artifact, err := f.resolve(ctx, ref)
		if err != nil {
			return artifact, fmt.Errorf("%s: %w", request, f.withUpdateAdvice(pin, err))
		}
		f.recordPin("", pin)
		return artifact, nil
	case kept && guess && pin.Absent:
		f.recordPin("", pin)
		return oci.Artifact{}, fmt.Errorf("%w: %s says so; `bundle lock --update %s` looks again", ErrSkipped, lock.FileName, shortName(pin))
	case f.opts.Frozen && !guess:
		return oci.Artifact{}, fmt.Errorf("%s: %w", request, errUnpinned)
	}

	outcome, err := f.images.GetContext(ctx, imageKey{ref, guess}, func() (lookup, error) {
		return withSlot(ctx, f, func() (lookup, error) { return f.lookUpImage(ctx, ref, guess) })
	})
	switch {
	case err == nil && f.opts.Frozen:
		return oci.Artifact{}, fmt.Errorf("%s: %w", request, errUnpinned)
	case err == nil:
		f.roots.Store(request, outcome.artifact)
		f.recordPin("", lock.Pin{Request: request, Digest: outcome.artifact.Descriptor.Digest})
		return outcome.artifact, nil
	case !guess:
		return oci.Artifact{}, f.withAvailableTags(ctx, ref, registryError(err))
	case errors.Is(err, oci.ErrDenied):
		if kept && f.opts.Frozen { // an older lock's pin, which must not count as unused
			f.recordPin("", pin)
		}
		return oci.Artifact{}, skipError{err}
	case outcome.absent:
		f.recordPin("", lock.Pin{Request: request, Skipped: true, Absent: true})
		return oci.Artifact{}, skipError{err}
	}
	return oci.Artifact{}, fmt.Errorf("%w\nThis may be an image, and its registry did not say. Try again, or list it under `images.ignore`", err)
}

// skipError is an [ErrSkipped] that prints as its cause.
type skipError struct{ error }

func (e skipError) Unwrap() []error { return []error{e.error, ErrSkipped} }

type imageKey struct {
	ref   oci.Reference
	guess bool
}

type lookup struct {
	artifact oci.Artifact
	// absent tells a failure that means "there is no such image" from one that leaves it open.
	absent bool
}

// lookUpImage resolves an image, and on failure says whether the image is absent.
// A guess may name a host that is no registry, so one that takes no connection
// counts as absent, unless that host is a mirror from --via.
func (f *Fetcher) lookUpImage(ctx context.Context, ref oci.Reference, guess bool) (lookup, error) {
	attempt, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var connected, mirrored atomic.Bool
	timer := time.AfterFunc(guessConnectTimeout, func() {
		if guess && !connected.Load() {
			cancel(fmt.Errorf("no connection after %s", guessConnectTimeout))
		}
	})
	defer timer.Stop()
	artifact, err := f.client.Resolve(httptrace.WithClientTrace(attempt, &httptrace.ClientTrace{
		GetConn: func(hostPort string) {
			if !connected.Load() { // later ones are for a token, or follow a redirect
				mirrored.Store(!isOwnHost(ref.Registry, hostPort))
			}
		},
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}), ref)

	switch {
	case err == nil:
		return lookup{artifact: artifact}, nil
	case guess && errors.Is(err, oci.ErrUnlisted):
		// A pull-through cache lists only what it has cached, and so never an image that it blocks.
		return lookup{}, fmt.Errorf("%w, or %s", oci.ErrDenied, strings.TrimPrefix(err.Error(), ref.String()+": "))
	case errors.Is(err, oci.ErrNotFound), errors.Is(err, oci.ErrInvalidReference):
		return lookup{absent: true}, err
	case guess && errors.Is(err, transport.ErrSignIn):
		return lookup{}, fmt.Errorf("%w: %w", oci.ErrDenied, err)
	case ctx.Err() != nil, errors.Is(err, transport.ErrSetup), mirrored.Load(), isLocalFailure(err):
		return lookup{}, err
	case errors.Is(err, ErrBlocked):
		return lookup{}, fmt.Errorf("%w: %w", oci.ErrDenied, err)
	}
	return lookup{absent: errors.Is(err, oci.ErrUnsupported) || !connected.Load()}, err
}

// isOwnHost reports whether a connection is to a registry, or the proxy for it, and not to a mirror.
func isOwnHost(registry, hostPort string) bool {
	if registry == "docker.io" {
		registry = "registry-1.docker.io"
	}
	if hostPort == registry || hostPort == registry+":443" || hostPort == registry+":80" {
		return true
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: registry}})
	return proxy != nil && strings.HasPrefix(hostPort, proxy.Host)
}

// isLocalFailure recognises a proxy that is down and a CA that is not trusted.
// Both lie in this machine's set-up, so neither shows that the image is absent.
func isLocalFailure(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "proxyconnect" {
		return true
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, otherName := errors.AsType[x509.HostnameError](err)
	return untrusted && !otherName
}
