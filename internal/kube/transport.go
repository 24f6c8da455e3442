package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// requestTimeout limits one attempt at a request, its response's body included.
	requestTimeout = 30 * time.Second
	// retryPause is the time between two attempts while the API server is away.
	retryPause = 500 * time.Millisecond
	// attemptsWhenReady is how often a request gets a server error from an API
	// server that says it is ready, before that error counts as the answer.
	attemptsWhenReady = 3
)

// OutagePolicy says how long a [Client] repeats a request while the API server
// is away, as it is during a restart. The zero value repeats nothing.
type OutagePolicy struct {
	// KeepWaiting, if set, has requests repeated for as long as it returns true,
	// even if the outage began before the first one.
	KeepWaiting func() bool
	// Grace is how long a request is repeated in any case, provided that the
	// server has answered an earlier one. So a wrong address still fails at once.
	Grace time.Duration
	// Waiting, if set, is called before each repeat, from any goroutine.
	Waiting func()
}

// WaitThroughOutages sets the policy for all later requests. It lasts until ctx ends.
func (c *Client) WaitThroughOutages(ctx context.Context, policy OutagePolicy) {
	c.transport.policy.Store(&activePolicy{OutagePolicy: policy, ended: ctx.Done()})
}

type activePolicy struct {
	OutagePolicy
	// ended stops the requests for API discovery, which have no context of their own.
	ended <-chan struct{}
}

// transport carries every request of a [Client]. It repeats a request while the
// API server is away, and stops a write whose run no longer has its Lease.
type transport struct {
	next http.RoundTripper
	// readyURL is the API server's /readyz.
	readyURL    string
	policy      atomic.Pointer[activePolicy]
	hasAnswered atomic.Bool
}

// RoundTrip implements [http.RoundTripper].
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, began := request.Context(), time.Now()
	errorsWhenReady := 0
	for {
		response, err := t.attempt(request)
		policy := t.policy.Load()
		if policy == nil || ctx.Err() != nil || !looksLikeOutage(response, err) {
			return response, err
		}
		// A server that is up also gives server errors, for a broken webhook or
		// an aggregated API that is down. Waiting does not mend those.
		if err == nil && t.serverIsReady(ctx) {
			errorsWhenReady++
		}
		inGrace := t.hasAnswered.Load() && time.Since(began) < policy.Grace
		mayWait := inGrace || policy.KeepWaiting != nil && policy.KeepWaiting()
		if !mayWait || errorsWhenReady == attemptsWhenReady {
			return response, err
		}
		if policy.Waiting != nil {
			policy.Waiting()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-policy.ended:
			return response, err
		case <-time.After(retryPause):
		}
	}
}

// attempt sends a request once. It reads the whole response, so that a connection
// that breaks halfway through fails here, where the request can be repeated.
func (t *transport) attempt(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := confirmLease(request.Context()); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	request = request.Clone(ctx)
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			return nil, err
		}
		request.Body = body
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("read the API server's response: %w", err)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	if response.StatusCode < http.StatusInternalServerError {
		t.hasAnswered.Store(true)
	}
	return response, nil
}

func (t *transport) serverIsReady(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.readyURL, nil)
	if err != nil {
		return false
	}
	response, err := t.attempt(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusInternalServerError
}

// errUnconfirmed stops a write for now: the Lease could not be renewed, and may still be ours.
var errUnconfirmed = errors.New("the Lease could not be renewed")

// looksLikeOutage reports whether an attempt failed as it would with the API
// server down. A certificate or a login that is refused is no outage.
func looksLikeOutage(response *http.Response, err error) bool {
	if err == nil {
		return slices.Contains([]int{
			http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		}, response.StatusCode)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" // which is a TLS alert
	}
	connectionBroke := utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return connectionBroke || utilnet.IsTimeout(err) || errors.Is(err, errUnconfirmed)
}
