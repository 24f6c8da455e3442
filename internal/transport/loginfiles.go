package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// loginFile is where Docker, Podman or Helm keeps its logins. All three use Docker's format.
type loginFile struct {
	Auths       map[string]authn.AuthConfig `json:"auths"`
	CredHelpers map[string]string           `json:"credHelpers"`
	CredsStore  string                      `json:"credsStore"`

	name string
	// fault says why the file could not be read.
	fault error
}

// readLoginFiles gives the files in the order in which their logins are tried.
func readLoginFiles() []loginFile {
	files := []loginFile{parseLoginFile("$DOCKER_AUTH_CONFIG", []byte(os.Getenv("DOCKER_AUTH_CONFIG")))}
	paths := []string{filepath.Join(dockerFolder(), "config.json")}
	paths = append(paths, podmanLoginFiles()...)
	paths = append(paths, cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")))
	for _, file := range paths {
		data, err := os.ReadFile(file)
		if err == nil {
			files = append(files, parseLoginFile(file, data))
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			files = append(files, loginFile{fault: err})
		}
	}
	return files
}

func dockerFolder() string { return cmp.Or(os.Getenv("DOCKER_CONFIG"), inHome(".docker")) }

func configFolder() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")) }

// inHome never gives a relative path, which would lead into the repository that is being packed.
func inHome(name string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "/"), name)
}

func podmanLoginFiles() []string {
	if file := os.Getenv("REGISTRY_AUTH_FILE"); file != "" {
		return []string{file}
	}
	runtimeFolder := filepath.Join("/run/containers", strconv.Itoa(os.Getuid()))
	if folder := os.Getenv("XDG_RUNTIME_DIR"); folder != "" {
		runtimeFolder = filepath.Join(folder, "containers")
	}
	return []string{filepath.Join(runtimeFolder, "auth.json"), filepath.Join(configFolder(), "containers", "auth.json")}
}

func parseLoginFile(name string, data []byte) loginFile {
	file := loginFile{name: name}
	data = bytes.TrimSpace(withoutBOM(data))
	if len(data) > 0 && json.Unmarshal(data, &file) != nil {
		// The parser's own message may quote a password.
		return loginFile{fault: fmt.Errorf("%s is not a Docker config; repair or remove it", name)}
	}
	return file
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// storedLogin is an entry of a [loginFile]: a credential, or the helper that has it.
type storedLogin struct {
	// key is the place that the login is for, and fit is its [KeyFit].
	key string
	fit int

	credential   auth.Credential
	helper, file string
}

// loginsFor lists the entries that fit a repository, those with the longest path first.
func loginsFor(files []loginFile, host, repository string) []storedLogin {
	var found []storedLogin
	for _, file := range files {
		found = append(found, file.loginsFor(host, repository)...)
	}
	slices.SortStableFunc(found, func(a, b storedLogin) int { return b.fit - a.fit })
	return found
}

func (f loginFile) loginsFor(host, repository string) []storedLogin {
	var found []storedLogin
	add := func(login storedLogin) {
		login.fit, login.file = KeyFit(login.key, host+"/"+repository), f.name
		if keyHost, _ := splitKey(login.key); login.fit == 0 && strings.Contains(login.key, "://") {
			login.fit = KeyFit(keyHost, host) // Docker and Podman both ignore the path of a URL
		}
		isPattern := strings.Contains(login.key, "*") // only the kubelet takes those
		if login.fit > 0 && !isPattern {
			found = append(found, login)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f.CredHelpers)) {
		add(storedLogin{key: key, helper: f.CredHelpers[key]})
	}
	if len(found) == 0 && f.CredsStore != "" {
		key := host
		if host == dockerHub {
			key = authn.DefaultAuthKey
		}
		add(storedLogin{key: key, helper: f.CredsStore})
	}
	for _, key := range slices.Sorted(maps.Keys(f.Auths)) {
		entry := f.Auths[key]
		add(storedLogin{key: key, credential: auth.Credential{
			Username: entry.Username, Password: entry.Password, RefreshToken: entry.IdentityToken, AccessToken: entry.RegistryToken,
		}})
	}
	return found
}

// read runs the login's helper, if it has one.
func (s storedLogin) read(ctx context.Context) (auth.Credential, error) {
	if s.helper == "" {
		return s.credential, nil
	}
	credential, err := credentials.NewNativeStore(s.helper).Get(ctx, s.key)
	if err != nil {
		return credential, fmt.Errorf("the credential helper %q, which %s names, gave none: %w", s.helper, s.file, err)
	}
	return credential, nil
}

// KeyFit says how closely a key of a Docker config fits an address: 0 for not at
// all, and more for each path segment. At equal length, a host that is spelled out
// beats a pattern such as *.example.com.
func KeyFit(key, address string) int {
	keyHost, keyPath := splitKey(key)
	host, segments := splitKey(address)
	if len(keyPath) > len(segments) || !slices.Equal(keyPath, segments[:len(keyPath)]) {
		// Docker once wrote keys as URLs of the API, such as https://HOST/v1/.
		isAPIPath := keyPath[0] == "v1" || keyPath[0] == "v2"
		if !isAPIPath {
			return 0
		}
		return KeyFit(path.Join(keyHost, path.Join(keyPath[1:]...)), address)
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
// It gives Docker Hub one name.
func splitKey(key string) (host string, segments []string) {
	key = strings.ToLower(key)
	if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = rest
	}
	host, rest, _ := strings.Cut(key, "/")
	return DialHost(strings.TrimSuffix(host, ":443")), strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
}
