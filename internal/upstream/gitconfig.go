package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/transport"
)

// userGit asks the user's own git for its settings and logins, since only git knows all
// the files, includes and helpers that they come from. Without git, there are none.
type userGit struct {
	settings   memo.Map[string, []gitSetting]
	sshProxies memo.Map[string, bool]

	// asking lets one helper run at a time, since a helper may open a window.
	asking sync.Mutex
	// logins holds, by URL, the *url.Userinfo that the helpers gave, which may be nil.
	logins sync.Map
}

// gitSetting is a key, with its section and name in lower case, and its value.
type gitSetting struct{ key, value string }

// gitCommand prepares a git that, like `git clone`, ignores the repository in the working folder.
func gitCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = append(os.Environ(), "GIT_DIR="+os.DevNull, "GIT_TERMINAL_PROMPT=0")
	cmd.WaitDelay = processWaitDelay
	return cmd
}

// config runs `git config`, once for each list of arguments.
func (g *userGit) config(ctx context.Context, args ...string) ([]gitSetting, error) {
	return g.settings.GetContext(ctx, strings.Join(args, " "), func() ([]gitSetting, error) {
		out, err := gitCommand(ctx, append([]string{"config", "--null"}, args...)...).Output()
		// git says why if its files are damaged, and nothing if no setting matches.
		if failed, ok := errors.AsType[*exec.ExitError](err); ok && bytes.HasPrefix(failed.Stderr, []byte("fatal: bad config")) {
			return nil, fmt.Errorf("read git's settings: %s", bytes.TrimSpace(failed.Stderr))
		}
		var settings []gitSetting
		for entry := range strings.SplitSeq(string(out), "\x00") {
			key, value, _ := strings.Cut(entry, "\n")
			settings = append(settings, gitSetting{key, value})
		}
		return settings, ctx.Err()
	})
}

// lastValue is the value that counts, of a key that may be set several times.
func lastValue(settings []gitSetting, key string) string {
	for _, setting := range slices.Backward(settings) {
		if setting.key == key {
			return setting.value
		}
	}
	return ""
}

// gitAddress is where a repository is read: its address after --via, and then after
// git's insteadOf. As with [Fetcher.applyVia], that is a URL or the path of a local folder.
func (f *Fetcher) gitAddress(ctx context.Context, address string) (mapped string, local bool, err error) {
	mapped, local = f.applyVia(address)
	if local {
		return mapped, true, nil
	}
	settings, err := f.git.config(ctx, "--list")
	if err != nil {
		return "", false, err
	}
	rewritten := applyInsteadOf(settings, mapped)
	if folder := strings.TrimPrefix(rewritten, "file://"); rewritten != mapped && filepath.IsAbs(folder) {
		return folder, true, nil
	}
	return rewritten, false, nil
}

// applyInsteadOf replaces the longest prefix that a url.BASE.insteadOf names with its BASE.
func applyInsteadOf(settings []gitSetting, address string) string {
	rewritten, longest := address, 0
	for _, setting := range settings {
		base, isURL := strings.CutPrefix(setting.key, "url.")
		base, isInsteadOf := strings.CutSuffix(base, ".insteadof")
		rest, matches := strings.CutPrefix(address, setting.value)
		if isURL && isInsteadOf && matches && len(setting.value) > longest {
			rewritten, longest = base+rest, len(setting.value)
		}
	}
	return rewritten
}

// certificates gives the CA and the client certificate that git would use for a URL.
func (g *userGit) certificates(ctx context.Context, target *url.URL) (found transport.Certificates, err error) {
	settings, err := g.config(ctx, "--list")
	if slices.ContainsFunc(settings, func(s gitSetting) bool { return strings.HasPrefix(s.key, "http.") }) {
		// A login in the arguments would show in the list of processes.
		settings, err = g.config(ctx, "--get-urlmatch", "http", withoutCredentials(target.String()))
	}
	if ca := cmp.Or(os.Getenv("GIT_SSL_CAINFO"), lastValue(settings, "http.sslcainfo")); ca != "" {
		found.CAFiles = []string{expandHome(ca)}
	}
	if certificate := cmp.Or(os.Getenv("GIT_SSL_CERT"), lastValue(settings, "http.sslcert")); certificate != "" {
		key := cmp.Or(os.Getenv("GIT_SSL_KEY"), lastValue(settings, "http.sslkey"), certificate)
		found.Clients = []transport.ClientCertificate{{CertFile: expandHome(certificate), KeyFile: expandHome(key)}}
	}
	return found, err
}

// knownLogin is what [userGit.askHelpers] has found for a URL, or nil.
func (g *userGit) knownLogin(target *url.URL) *url.Userinfo {
	stored, _ := g.logins.Load(target.String())
	login, _ := stored.(*url.Userinfo)
	return login
}

// askHelpers gets a URL's login from git's credential helpers, or nil. It
// never tells them how that went, so they neither store nor erase anything.
func (g *userGit) askHelpers(ctx context.Context, target *url.URL) *url.Userinfo {
	g.asking.Lock()
	defer g.asking.Unlock()
	if _, asked := g.logins.Load(target.String()); asked {
		return g.knownLogin(target)
	}
	cmd := gitCommand(ctx, "credential", "fill")
	cmd.Stdin = strings.NewReader("url=" + target.String() + "\n\n")
	out, err := cmd.Output()
	var login *url.Userinfo
	if err == nil {
		fields := map[string]string{}
		for line := range strings.Lines(string(out)) {
			key, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
			fields[key] = value
		}
		login = url.UserPassword(fields["username"], fields["password"])
	}
	if ctx.Err() == nil {
		g.logins.Store(target.String(), login)
	}
	return login
}
