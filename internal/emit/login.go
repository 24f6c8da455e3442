package emit

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/bundle/bundle/internal/object"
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
			if fit := fitOf(key, address); isComplete && fit > bestFit {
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

// fitOf says how closely a key of a Docker config fits an address: 0 for not at
// all, and more for each path segment. At equal length, a host that is spelled out
// beats a pattern such as *.example.com.
func fitOf(key, address string) int {
	keyHost, keyPath := splitKey(key)
	host, segments := splitKey(address)
	if len(keyPath) > len(segments) || !slices.Equal(keyPath, segments[:len(keyPath)]) {
		// Docker once wrote keys as URLs of the API, such as https://HOST/v1/.
		isAPIPath := keyPath[0] == "v1" || keyPath[0] == "v2"
		if !isAPIPath {
			return 0
		}
		return fitOf(path.Join(keyHost, path.Join(keyPath[1:]...)), address)
	}
	if keyHost == host {
		return 2*len(keyPath) + 2
	}
	// As for the kubelet, a * stands for one part of the host's name.
	matches, _ := path.Match(strings.ReplaceAll(keyHost, ".", "/"), strings.ReplaceAll(host, ".", "/"))
	if matches && strings.Contains(keyHost, "*") {
		return 2*len(keyPath) + 1
	}
	return 0
}

// splitKey takes a key apart, and drops its scheme, its case and the default port of HTTPS.
func splitKey(key string) (host string, segments []string) {
	key = strings.ToLower(key)
	if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = rest
	}
	host, rest, _ := strings.Cut(key, "/")
	return strings.TrimSuffix(host, ":443"), strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
}

// DockerConfig returns a Docker config that holds only this login. Its key is the
// bare host, because source-controller looks a HelmRepository's login up by host alone.
func (l Login) DockerConfig(host string) []byte {
	entry := authn.AuthConfig{Username: l.Username, Password: l.Password}
	return []byte(object.Key(dockerConfig{Auths: map[string]authn.AuthConfig{host: entry}}))
}
