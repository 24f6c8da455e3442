package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/bundle/bundle/internal/memo"
)

// loginCacheTime is how long a stored login is reused. Without the cache, a
// credential helper would run once for each repository. The tokens that helpers
// hand out last much longer than this.
const loginCacheTime = time.Minute

type repositoryKey struct{}

// WithRepository names the repository that a request is about, since a login may be for one
// path of a registry. The URL won't do: a registry may send an upload to any address.
func WithRepository(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, repositoryKey{}, name)
}

// logins sends each request with the login for its repository: the one that the user gave for that
// host, or else those that Docker, Podman and Helm have stored, and after those [Options.OtherLogin].
type logins struct {
	// template is copied for each login, so that each has its own tokens.
	template  auth.Client
	givenHost string
	given     auth.Credential
	other     LoginFunc
	files     func() []loginFile

	byRepository memo.Map[place, *keychain]
	// byKey lets the repositories that have the same logins share their tokens.
	byKey memo.Map[place, *keychain]
	// accepted holds, by repository, the index of the login to try first.
	accepted sync.Map
	// public holds the repositories that were read with no login, after their logins had been refused.
	public sync.Map
}

// place is a registry's host, with a repository or with the key of a stored login.
type place struct{ host, name string }

func newLogins(opts Options, template auth.Client) *logins {
	return &logins{
		template:  template,
		givenHost: DialHost(strings.ToLower(opts.LoginHost)),
		given:     auth.Credential{Username: opts.Username, Password: opts.Password},
		other:     opts.OtherLogin,
		files:     sync.OnceValue(readLoginFiles),
	}
}

// Do reads with no login if the token server refuses the stored ones. A login
// that has lapsed in one tool's file must not stop the pull of a public image.
func (l *logins) Do(req *http.Request) (*http.Response, error) {
	name, _ := req.Context().Value(repositoryKey{}).(string)
	repository := place{req.URL.Host, name}
	keys := l.keychainFor(repository)
	isRead := req.Method == http.MethodGet || req.Method == http.MethodHead
	if _, isPublic := l.public.Load(repository); isPublic && isRead {
		resp, err := keys.client(noLogin).Do(req)
		if refusalStatus(resp, err) == 0 {
			return resp, err
		}
		discardAny(resp)
	}
	resp, err := l.tryEach(req, repository, keys)
	gotNoToken := err != nil && refusalStatus(nil, err) != 0
	if !gotNoToken || !isRead || l.isGiven(repository.host) {
		return resp, err
	}
	if credentials, _ := keys.read(req.Context()); len(credentials) == 0 {
		return nil, err
	}
	// Only content shows that the repository is public. A 404 may hide a private one.
	resp, anonymousErr := keys.client(noLogin).Do(req)
	if anonymousErr != nil || resp.StatusCode >= http.StatusMultipleChoices {
		discardAny(resp)
		return nil, err
	}
	l.public.Store(repository, true)
	return resp, nil
}

// tryEach tries a repository's other logins if the first is refused, so that one tool's stale
// login does not hide another's. If all are refused, it returns the first refusal.
func (l *logins) tryEach(req *http.Request, repository place, keys *keychain) (*http.Response, error) {
	stored, _ := l.accepted.LoadOrStore(repository, int(keys.lastAccepted.Load()))
	first, _ := stored.(int)

	resp, err := keys.client(first).Do(req)
	status := refusalStatus(resp, err)
	if status == 0 {
		return resp, err
	}
	keys.noteRefusal()
	credentials, fault := keys.read(req.Context())
	hasOwnReason := err == nil && status == http.StatusForbidden
	if len(credentials) == 0 && fault != nil && !hasOwnReason {
		discardAny(resp)
		return nil, &LoginError{Host: repository.host, Status: status, Reason: "it needs a login, and " + fault.Error()}
	}
	repeatable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	for step := 1; repeatable && step < len(credentials); step++ {
		index := (first + step) % len(credentials)
		next, nextErr := keys.repeat(req, index)
		if refusalStatus(next, nextErr) == 0 {
			discardAny(resp)
			l.accepted.Store(repository, index)
			keys.lastAccepted.Store(int64(index))
			return next, nextErr
		}
		discardAny(next)
	}
	return resp, err
}

// refusalStatus is the status with which a registry or its token server has refused a login, or 0.
func refusalStatus(resp *http.Response, err error) int {
	var status int
	if err == nil {
		status = resp.StatusCode
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		status = http.StatusUnauthorized
	} else if tokenRefusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		status = tokenRefusal.StatusCode
	}
	if status != http.StatusUnauthorized && status != http.StatusForbidden {
		return 0
	}
	return status
}

func discardAny(resp *http.Response) {
	if resp != nil {
		Discard(resp)
	}
}

func (l *logins) keychainFor(repository place) *keychain {
	keys, _ := l.byRepository.Get(repository, func() (*keychain, error) {
		longest := place{host: repository.host}
		if stored := loginsFor(l.files(), repository.host, repository.name); len(stored) > 0 && !l.isGiven(repository.host) {
			longest.name = stored[0].key
		}
		return l.byKey.Get(longest, func() (*keychain, error) { return &keychain{logins: l, repository: repository}, nil })
	})
	return keys
}

func (l *logins) isGiven(host string) bool {
	return host == l.givenHost && l.given != auth.EmptyCredential
}

// lookUp finds the distinct credentials for a repository. A file or a helper that fails is
// passed over, since the repository may be public. fault is the first such failure.
// [Options.OtherLogin] may have to ask a cluster, so it waits until the stored logins are lacking or wasRefused.
func (l *logins) lookUp(ctx context.Context, repository place, wasRefused bool) (found []auth.Credential, fault error) {
	if l.isGiven(repository.host) {
		return []auth.Credential{l.given}, nil
	}
	note := func(credential auth.Credential, err error) {
		if fault == nil {
			fault = err
		}
		if credential != auth.EmptyCredential && !slices.Contains(found, credential) {
			found = append(found, credential)
		}
	}
	files := readLoginFiles() // again, since a long transfer may outlast a login that is being renewed
	for _, stored := range loginsFor(files, repository.host, repository.name) {
		note(stored.read(ctx))
	}
	for _, file := range files {
		note(auth.EmptyCredential, file.fault)
	}
	if l.other != nil && (len(found) == 0 || wasRefused) {
		username, password := l.other(ctx, repository.host)
		note(auth.Credential{Username: username, Password: password}, nil)
	}
	return found, fault
}

// keychain holds the logins that fit a repository. No helper runs until the registry asks for one.
type keychain struct {
	logins     *logins
	repository place
	clients    memo.Map[int, *auth.Client]
	// lastAccepted is the index that a new repository starts with. Sending a
	// stale password for each repository could get its account locked.
	lastAccepted atomic.Int64

	mu          sync.Mutex
	credentials []auth.Credential
	fault       error
	readAt      time.Time
	wasRefused  bool
}

// noteRefusal has the next read add [Options.OtherLogin].
func (k *keychain) noteRefusal() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.wasRefused && k.logins.other != nil {
		k.wasRefused, k.readAt = true, time.Time{}
	}
}

func (k *keychain) read(ctx context.Context) ([]auth.Credential, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.readAt) < loginCacheTime {
		return k.credentials, k.fault
	}
	k.credentials, k.fault = k.logins.lookUp(ctx, k.repository, k.wasRefused)
	if ctx.Err() == nil { // or a helper may have been cut short
		k.readAt = time.Now()
	}
	return k.credentials, k.fault
}

// noLogin is the index of a keychain's client that sends none.
const noLogin = -1

// client sends requests with the login at an index, or with none if the keychain is empty.
func (k *keychain) client(index int) *auth.Client {
	client, _ := k.clients.Get(index, func() (*auth.Client, error) {
		client := k.logins.template
		client.Cache = newTokenCache()
		client.Credential = func(ctx context.Context, _ string) (auth.Credential, error) {
			credentials, _ := k.read(ctx) // the fault matters only once the registry has refused
			if len(credentials) == 0 || index == noLogin {
				return auth.EmptyCredential, nil
			}
			return credentials[index%len(credentials)], nil
		}
		return &client, nil
	})
	return client
}

func (k *keychain) repeat(req *http.Request, index int) (*http.Response, error) {
	req, err := rewind(req)
	if err != nil {
		return nil, err
	}
	return k.client(index).Do(req)
}
