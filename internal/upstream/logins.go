package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/helmpath"

	"github.com/bundle/bundle/internal/transport"
)

// logins are the user's passwords for HTTP upstreams.
type logins struct {
	byHost       map[string]*url.Userinfo // from netrc
	byRepository map[string]helmRepository
}

// helmRepository is what `helm repo add` has stored.
type helmRepository struct {
	URL, Username, Password string

	CAFile   string `yaml:"caFile"`
	CertFile string `yaml:"certFile"`
	KeyFile  string `yaml:"keyFile"`
	// PassCredentials lets the login go to any host that the repository's index links to.
	PassCredentials bool `yaml:"pass_credentials_all"`
}

func (r helmRepository) login() *url.Userinfo {
	if r.Username == "" && r.Password == "" {
		return nil
	}
	return url.UserPassword(r.Username, r.Password)
}

// certificates has the client certificate only for a server that may get the login.
func (r helmRepository) certificates(getsLogin bool) (found transport.Certificates) {
	if r.CAFile != "" {
		found.CAFiles = []string{r.CAFile}
	}
	if getsLogin && r.CertFile != "" && r.KeyFile != "" {
		found.Clients = []transport.ClientCertificate{{CertFile: r.CertFile, KeyFile: r.KeyFile}}
	}
	return found
}

func readLogins() (logins, error) {
	netrc, err := readOptional(netrcPath())
	if err != nil {
		return logins{}, err
	}
	path := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := readOptional(path)
	if err != nil {
		return logins{}, err
	}
	var config struct {
		Repositories []helmRepository
	}
	if yaml.Unmarshal(data, &config) != nil {
		// The parser's own words may quote a password.
		return logins{}, fmt.Errorf("%s is not a list of Helm repositories; repair or remove it", path)
	}
	found := logins{byHost: parseNetrc(string(netrc)), byRepository: map[string]helmRepository{}}
	for _, repository := range config.Repositories {
		// One URL may have been added under several names, and not each time with its login.
		address := strings.TrimRight(repository.URL, "/")
		isBare := repository == helmRepository{URL: repository.URL}
		if repository.login() != nil || !isBare && found.byRepository[address].login() == nil {
			found.byRepository[address] = repository
		}
	}
	return found, nil
}

// readOptional treats a file that is absent or unreadable as empty. In a container,
// HOME often points at another user's folder.
func readOptional(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return data, err
}

func netrcPath() string {
	if path := os.Getenv("NETRC"); path != "" {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	path := filepath.Join(home, ".netrc")
	if _, err := os.Stat(path); err != nil && runtime.GOOS == "windows" {
		return filepath.Join(home, "_netrc")
	}
	return path
}

var (
	netrcNoise = regexp.MustCompile(`(?m)^\s*#.*$|^\s*macdef\s.*(\n.*\S.*)*`)
	netrcToken = regexp.MustCompile(`"(\\.|[^"\\])*"|\S+`)
)

// parseNetrc passes over the "default" entry, which would hand a password to
// any host that a repository names.
func parseNetrc(text string) map[string]*url.Userinfo {
	byHost := map[string]*url.Userinfo{}
	tokens := netrcToken.FindAllString(netrcNoise.ReplaceAllString(text, ""), -1)
	var host, user, password string
	for i := 0; i+1 < len(tokens); i++ {
		value := tokens[i+1]
		if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' {
			value = unquoted
		}
		switch tokens[i] {
		case "default":
			host = ""
			continue
		case "machine":
			host, user, password = strings.ToLower(value), "", ""
			if byHost[host] != nil {
				host = "" // the first entry wins
			}
		case "login":
			user = value
		case "password":
			password = value
		case "account":
		default:
			continue
		}
		i++
		if host != "" && (user != "" || password != "") {
			byHost[host] = url.UserPassword(user, password)
		}
	}
	return byHost
}

// find picks the login for a URL. A Helm repository's login, where one is given,
// goes only to that repository's own scheme, host and port.
func (l logins) find(target, repository *url.URL) *url.Userinfo {
	login := target.User
	if repository != nil && sameOrigin(target, repository) {
		login = cmp.Or(login, repository.User, l.helm(repository).login())
	}
	return cmp.Or(login, l.byHost[strings.ToLower(target.Host)], l.byHost[strings.ToLower(target.Hostname())])
}

// helm is the zero value for a URL that is nil, or that Helm does not know.
func (l logins) helm(repository *url.URL) helmRepository {
	if repository == nil {
		return helmRepository{}
	}
	return l.byRepository[strings.TrimRight(repository.String(), "/")]
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

var (
	userinfo        = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*://)[^/]*@`)
	sshPassword     = regexp.MustCompile(`^(ssh://[^/:@]*):[^/]*@`)
	secretParameter = regexp.MustCompile(`(?i)([?&](?:[^=&]*(?:token|signature|secret|passw|credential|key|auth)[^=&]*|sig)=)[^&#]*`)
)

// withoutCredentials makes a URL fit for a lock or a message.
func withoutCredentials(address string) string {
	if strings.HasPrefix(address, "ssh://") {
		return sshPassword.ReplaceAllString(address, "$1@") // the user, mostly "git", is no secret
	}
	return secretParameter.ReplaceAllString(userinfo.ReplaceAllString(address, "$1"), "${1}hidden")
}
