package transport

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// loginCacheTime is how long a stored login is reused. Without the cache, a
// credential helper would run once for each repository. The tokens that helpers
// hand out last much longer than this.
const loginCacheTime = time.Minute

// logins finds the login for a registry: the one that the user gave for that
// host, or else the one that Docker or Podman has stored, or else [Options.OtherLogin].
type logins struct {
	givenHost string
	given     auth.Credential
	other     LoginFunc

	mu    sync.Mutex
	cache map[string]cachedLogin
}

type cachedLogin struct {
	credential auth.Credential
	readAt     time.Time
}

func newLogins(opts Options) *logins {
	return &logins{
		givenHost: DialHost(strings.ToLower(opts.LoginHost)),
		given:     auth.Credential{Username: opts.Username, Password: opts.Password},
		other:     opts.OtherLogin,
		cache:     map[string]cachedLogin{},
	}
}

func (l *logins) lookUp(ctx context.Context, host string) (auth.Credential, error) {
	if host == l.givenHost && l.given != auth.EmptyCredential {
		return l.given, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	cached := l.cache[host]
	if time.Since(cached.readAt) < loginCacheTime {
		return cached.credential, nil
	}
	credential, err := storedLogin(ctx, host)
	if err != nil {
		return auth.EmptyCredential, fmt.Errorf("read the login for %s from Docker's config: %w", host, err)
	}
	if credential == auth.EmptyCredential && l.other != nil {
		credential.Username, credential.Password = l.other(ctx, host)
	}
	l.cache[host] = cachedLogin{credential: credential, readAt: time.Now()}
	return credential, nil
}

func storedLogin(ctx context.Context, host string) (auth.Credential, error) {
	if host == dockerHub {
		host = name.DefaultRegistry
	}
	registry, err := name.NewRegistry(host)
	if err != nil {
		return auth.EmptyCredential, err
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return auth.EmptyCredential, err
	}
	config, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return auth.EmptyCredential, err
	}
	return auth.Credential{
		Username:     config.Username,
		Password:     config.Password,
		RefreshToken: config.IdentityToken,
		AccessToken:  config.RegistryToken,
	}, nil
}
