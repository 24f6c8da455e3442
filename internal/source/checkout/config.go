package checkout

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// excludeRules are the ignore rules from outside the work tree: those of the
// user's excludes file, and then those of .git/info/exclude.
func (r *repository) excludeRules() []ignoreRule {
	excludesFile := resolvePath(r.root, cmp.Or(r.coreSetting("excludesFile"), filepath.Join(configHome(), "ignore")))
	return slices.Concat(readIgnoreRules(excludesFile, r.root), readIgnoreRules(filepath.Join(r.commonDir, "info", "exclude"), r.root))
}

// Remotes lists the URLs of the remotes of the folder's repository.
func (f *Folder) Remotes() []string {
	r := f.directoryAt(f.dir).repository
	if r == nil {
		return nil
	}
	var urls []string
	for _, remote := range readConfig(filepath.Join(r.commonDir, "config")).Section("remote").Subsections {
		urls = append(urls, remote.Options.GetAll("url")...)
	}
	return urls
}

// Upstream is the URL and the branch that the folder has checked out, as a GitRepository would name
// them. It is nil unless the folder is the top of a work tree that is on a branch, and has a remote.
func (f *Folder) Upstream() *sourcev1.GitRepositorySpec {
	r := f.directoryAt(f.dir).repository
	if r == nil || r.root != f.dir {
		return nil
	}
	head, _ := os.ReadFile(filepath.Join(r.gitDir, "HEAD")) // without it there is no branch
	branch, isOnBranch := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
	settings := readConfig(filepath.Join(r.commonDir, "config"))
	tracking := settings.Section("branch").Subsection(branch)
	url := settings.Section("remote").Subsection(cmp.Or(tracking.Option("remote"), "origin")).Option("url")
	if !isOnBranch || url == "" {
		return nil
	}
	return &sourcev1.GitRepositorySpec{URL: url, Reference: &sourcev1.GitRepositoryRef{Name: cmp.Or(tracking.Option("merge"), "refs/heads/"+branch)}}
}

// readConfig gives what stands in a file before any fault, and nothing if it can't be read.
func readConfig(file string) *config.Config {
	data, _ := os.ReadFile(file)
	settings := config.New()
	_ = config.NewDecoder(bytes.NewReader(data)).Decode(settings)
	return settings
}

func configHome() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
}

// coreSetting gives a key of Git's section "core", from the last configuration file
// that sets it. It gives "" if none does.
func (r *repository) coreSetting(key string) string {
	home, _ := os.UserHomeDir()
	userConfigs := []string{filepath.Join(configHome(), "config"), filepath.Join(home, ".gitconfig")}
	if named := os.Getenv("GIT_CONFIG_GLOBAL"); named != "" {
		userConfigs = []string{named}
	}
	systemConfig := cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")

	found := ""
	for _, file := range slices.Concat([]string{systemConfig}, userConfigs, []string{filepath.Join(r.commonDir, "config")}) {
		found = cmp.Or(r.coreSettingIn(file, key, 0), found)
	}
	return found
}

// maxIncludeDepth is Git's own limit on configuration files that include others.
const maxIncludeDepth = 10

// coreSettingIn looks in one configuration file, and in those that it includes.
func (r *repository) coreSettingIn(file, key string, depth int) string {
	if depth > maxIncludeDepth {
		return ""
	}
	fromIncludes := func(options config.Options) (found string) {
		for _, included := range options.GetAll("path") {
			found = cmp.Or(r.coreSettingIn(resolvePath(filepath.Dir(file), included), key, depth+1), found)
		}
		return found
	}
	found := ""
	for _, section := range readConfig(file).Sections {
		switch {
		case section.IsName("core"):
			found = cmp.Or(section.Options.Get(key), found)
		case section.IsName("include"):
			found = cmp.Or(fromIncludes(section.Options), found)
		case section.IsName("includeIf"):
			for _, conditional := range section.Subsections {
				if r.meets(conditional.Name, filepath.Dir(file)) {
					found = cmp.Or(fromIncludes(conditional.Options), found)
				}
			}
		}
	}
	return found
}

// meets reports whether the condition of an includeIf in a file of dir holds. It knows
// only the conditions on the repository's place, such as "gitdir:~/work/".
func (r *repository) meets(condition, dir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	isAnchored := filepath.IsAbs(pattern) || strings.HasPrefix(pattern, "~/") || strings.HasPrefix(pattern, "./")
	if isAnchored {
		pattern = filepath.ToSlash(resolvePath(dir, pattern))
	} else {
		pattern = "**/" + pattern
	}
	place := filepath.ToSlash(r.gitDir)
	if kind == "gitdir/i" {
		kind, pattern, place = "gitdir", strings.ToLower(pattern), strings.ToLower(place)
	}
	matched, _ := doublestar.Match(pattern, place) // a malformed pattern matches nothing
	return kind == "gitdir" && matched
}
