package transport

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"oras.land/oras-go/v2/registry/remote/auth"
)

// A registry's challenge may name other scopes than a request asks for: Gitea's
// names "*", and Artifactory's the repository without the first part of its path.
// oras files the token under all of those scopes, and so would not find it for the
// next request. That request would be challenged too, which an upload can't survive,
// since its body is sent only once. So later requests ask for the challenge's scopes too.

// challengeScopes has a *scopeSet for each host and list of scopes that a request has asked for.
type challengeScopes struct{ sets sync.Map }

// scopeSet is the scopes of the tokens that one kind of request has needed so far.
type scopeSet struct {
	mu     sync.Mutex
	scopes []string
}

type scopeSetKey struct{}

// addTo adds to a request's scopes those that the host has named for such requests before.
func (c *challengeScopes) addTo(ctx context.Context, host string) context.Context {
	asked := auth.GetScopesForHost(ctx, host)
	stored, _ := c.sets.LoadOrStore(host+" "+strings.Join(asked, " "), &scopeSet{scopes: asked})
	set, _ := stored.(*scopeSet)
	set.mu.Lock()
	defer set.mu.Unlock()
	ctx = auth.WithScopesForHost(ctx, host, slices.Clone(set.scopes)...)
	return context.WithValue(ctx, scopeSetKey{}, set)
}

// rememberScopes adds the scopes of a token to the set of the request that needed it.
func rememberScopes(ctx context.Context, scopes string) {
	set, ok := ctx.Value(scopeSetKey{}).(*scopeSet)
	if !ok {
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	set.scopes = slices.Compact(auth.CleanScopes(slices.Concat(set.scopes, strings.Fields(scopes))))
}

// withoutRepeats drops what oras leaves in a sorted list of scopes: a second "*".
func withoutRepeats(scopes string) string {
	return strings.Join(slices.Compact(strings.Fields(scopes)), " ")
}

type newTokenKey struct{}

// WithNewToken makes the requests under ctx fetch a token, in place of one that may be about to lapse.
func WithNewToken(ctx context.Context) context.Context {
	return context.WithValue(ctx, newTokenKey{}, true)
}

var errNewTokenWanted = errors.New("a new token is wanted")

// tokenCache is oras's cache, with [challengeScopes] and [WithNewToken]. A token's key is its scopes.
type tokenCache struct{ auth.Cache }

func newTokenCache() auth.Cache { return tokenCache{auth.NewCache()} }

func (c tokenCache) GetToken(ctx context.Context, host string, scheme auth.Scheme, key string) (string, error) {
	if scheme == auth.SchemeBearer && ctx.Value(newTokenKey{}) != nil {
		return "", errNewTokenWanted
	}
	token, err := c.Cache.GetToken(ctx, host, scheme, withoutRepeats(key))
	if err == nil {
		rememberScopes(ctx, key)
	}
	return token, err
}

func (c tokenCache) Set(ctx context.Context, host string, scheme auth.Scheme, key string, fetch func(context.Context) (string, error)) (string, error) {
	token, err := c.Cache.Set(ctx, host, scheme, withoutRepeats(key), fetch)
	if err == nil {
		rememberScopes(ctx, key)
	}
	return token, err
}
