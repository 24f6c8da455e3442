package serve

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/distribution/distribution/v3/registry/api/errcode"
)

const (
	tokenPath      = "/token"
	anonymousToken = "anonymous"
)

// accessControl decides who may pull and who may push.
//
// Anonymous pulls need a detour. Docker and Podman learn how to log in from the
// answer to /v2/ alone. If that is 200, they never send a password, not even to
// push. If it asks for a password, Docker won't pull without one. So the server
// asks for a token instead, and gives a pull-only token to everybody.
type accessControl struct {
	// logins is nil if no login is needed.
	logins *logins
	// pullLogins may only pull. It is nil if there are none.
	pullLogins    *logins
	anonymousPull bool
	readOnly      bool
	// pushToken is given to everyone who logs in and may push.
	// It is valid until the process ends.
	pushToken string
}

func newAccessControl(opts Options) (*accessControl, error) {
	a := &accessControl{anonymousPull: opts.AnonymousPull, readOnly: opts.ReadOnly, pushToken: rand.Text()}
	restrictsPushes := opts.Htpasswd != "" || opts.ReadOnly
	switch {
	case opts.AnonymousPush && restrictsPushes:
		return nil, errors.New("--anonymous-push contradicts --htpasswd and --read-only; leave one out")
	case opts.AnonymousPull && !restrictsPushes:
		return nil, errors.New("--anonymous-pull needs --htpasswd FILE, with the logins that may push")
	case opts.Htpasswd == "":
		return a, nil
	}
	var err error
	a.logins, err = readLogins(opts.Htpasswd)
	if err == nil && opts.pullHtpasswd != "" {
		a.pullLogins, err = readLogins(opts.pullHtpasswd)
	}
	return a, err
}

func (a *accessControl) guard(registry http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		usesTokens := a.logins != nil && a.anonymousPull
		switch {
		case usesTokens && r.URL.Path == tokenPath:
			a.issueToken(w, r)
		case a.onlyPulls(r) && !isRead(r):
			_ = errcode.ServeJSON(w, errcode.ErrorCodeDenied.WithMessage("this login may only pull; use the one in "+PushFile))
		case !a.admits(r):
			a.challenge(w, r)
		case a.readOnly && !isRead(r):
			_ = errcode.ServeJSON(w, errcode.ErrorCodeUnsupported.WithMessage("this registry is read-only"))
		default:
			registry.ServeHTTP(w, r)
		}
	})
}

// onlyPulls reports whether a request has a valid login that may only pull.
func (a *accessControl) onlyPulls(r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	return a.isPullLogin(user, password)
}

func (a *accessControl) isPullLogin(user, password string) bool {
	return a.pullLogins != nil && a.pullLogins.hashes[user] != nil && a.pullLogins.valid(user, password)
}

func (a *accessControl) admits(r *http.Request) bool {
	if a.logins == nil || a.onlyPulls(r) {
		return true
	}
	if user, password, _ := r.BasicAuth(); user != "" {
		return a.logins.valid(user, password)
	}
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if subtle.ConstantTimeCompare([]byte(token), []byte(a.pushToken)) == 1 {
		return true
	}
	if r.URL.Path == "/v2/" && token != anonymousToken {
		return false // the client must see the challenge here, to learn of tokens
	}
	return a.anonymousPull && isRead(r)
}

func (a *accessControl) challenge(w http.ResponseWriter, r *http.Request) {
	challenge := `Basic realm="bundle"`
	if a.anonymousPull {
		scheme := "http"
		if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
			scheme = "https"
		}
		challenge = fmt.Sprintf(`Bearer realm=%q,service="bundle"`, scheme+"://"+r.Host+tokenPath)
	}
	w.Header().Set("WWW-Authenticate", challenge)
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	_ = errcode.ServeJSON(w, errcode.ErrorCodeUnauthorized)
}

func (a *accessControl) issueToken(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if r.Method == http.MethodPost {
		// containerd and Helm send their login as an OAuth form.
		r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
		user = r.PostFormValue("username")
		password = r.PostFormValue("password")
	}
	token := anonymousToken
	if user != "" && !a.isPullLogin(user, password) {
		if !a.logins.valid(user, password) {
			_ = errcode.ServeJSON(w, errcode.ErrorCodeUnauthorized.WithMessage("wrong user or password"))
			return
		}
		token = a.pushToken
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(map[string]string{"token": token, "access_token": token})
}
