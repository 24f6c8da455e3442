package emit

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/transport"
)

// Login is a user name and password for a registry.
type Login struct{ Username, Password string }

type dockerConfig struct {
	Auths map[string]authn.AuthConfig `json:"auths"`
}

// FindLogin takes one login from a Docker config that may hold many: the one
// whose key is the longest prefix of an address, such as "registry.internal/site/shop".
// Further addresses are other names for the same place, and are tried in turn.
//
// It runs no credential helper, which would hand out the operator's own login.
// flag names the file in errors.
func FindLogin(flag string, config []byte, addresses ...string) (Login, error) {
	var parsed dockerConfig
	if json.Unmarshal(bytes.TrimPrefix(config, []byte("\ufeff")), &parsed) != nil {
		// The parser's own message is left out, because it may quote the password.
		host, _, _ := strings.Cut(addresses[0], "/")
		return Login{}, invalidf(`%s: the file is not a Docker config: write {"auths": {%q: {"username": "...", "password": "..."}}}`, flag, host)
	}
	keys := slices.Sorted(maps.Keys(parsed.Auths))
	for _, address := range addresses {
		var best Login
		bestFit := 0
		for _, key := range keys {
			entry := parsed.Auths[key]
			isComplete := entry.Username != "" && entry.Password != ""
			if fit := transport.KeyFit(key, address); isComplete && fit > bestFit {
				best, bestFit = Login{Username: entry.Username, Password: entry.Password}, fit
			}
		}
		if bestFit == 0 {
			continue
		}
		if !utf8.ValidString(best.Username + best.Password) {
			return Login{}, invalidf("%s: the login for %s is not UTF-8 text: write it as `username` and `password`", flag, address)
		}
		return best, nil
	}
	for i, key := range keys {
		keys[i] = key[strings.LastIndex(key, "@")+1:] // a URL may have a password in it
	}
	return Login{}, invalidf("%s: the file has no user name and password for %s among %q: add them under `auths`. A credential helper's entry or a token won't do",
		flag, addresses[0], keys)
}

// DockerConfig returns a Docker config that holds only this login. Its key is the
// bare host, because source-controller looks a HelmRepository's login up by host alone.
func (l Login) DockerConfig(host string) []byte {
	entry := authn.AuthConfig{Username: l.Username, Password: l.Password}
	return []byte(object.Key(dockerConfig{Auths: map[string]authn.AuthConfig{host: entry}}))
}
