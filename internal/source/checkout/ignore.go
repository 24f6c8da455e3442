package checkout

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// directory is what Git makes of one directory on disk.
type directory struct {
	// repository is the innermost one that holds the directory, or nil.
	repository *repository
	// rules are the ignore rules that apply to its entries, weakest first.
	rules []ignoreRule
	// excluded says that a rule matches the directory or one above it. No rule can
	// bring back an entry of such a directory.
	excluded bool
}

// directoryAt takes an absolute path, which may lie above the folder.
func (f *Folder) directoryAt(dir string) *directory {
	found, _ := f.directories.Get(dir, func() (*directory, error) {
		here := &directory{}
		if parent := filepath.Dir(dir); parent != dir {
			above := f.directoryAt(parent)
			here = &directory{repository: above.repository, rules: above.rules, excluded: above.excludes(dir, true)}
		}
		if repository := repositoryAt(dir); repository != nil { // it may be a submodule
			here = &directory{repository: repository, rules: repository.excludeRules()}
		}
		if here.repository != nil {
			here.rules = slices.Concat(here.rules, readIgnoreRules(filepath.Join(dir, ".gitignore"), dir))
		}
		return here, nil
	})
	return found
}

// excludes reports whether the rules match an entry of the directory.
func (d *directory) excludes(entry string, isDir bool) bool {
	if d.excluded {
		return true
	}
	for _, rule := range slices.Backward(d.rules) {
		if rule.matches(entry, isDir, d.repository.fold) {
			return !rule.negated
		}
	}
	return false
}

// isIgnored reports whether Git ignores a file or a directory: a rule excludes
// it, and nothing in it is tracked.
func (f *Folder) isIgnored(file string, isDir bool) (bool, error) {
	if file == f.dir && repositoryAt(file) != nil {
		return false, nil // whatever a repository around this one says, it is not the one being packed
	}
	parent := f.directoryAt(filepath.Dir(file))
	if !parent.excludes(file, isDir) {
		return false, nil
	}
	tracked, err := parent.repository.tracks(file)
	return !tracked, err
}

// ignoreRule is one line of a .gitignore or an excludes file.
//
// go-git's matcher is not used, because it lets a rule such as "!*/" bring back
// every file below a directory, where Git brings back the directory alone.
type ignoreRule struct {
	// base is the directory that the rule is relative to.
	base string
	glob string
	// anchored rules match a path from base, and the others a name at any depth.
	anchored, negated, onlyDirs bool
}

// readIgnoreRules gives no rules for a file that can't be read, as Git does.
func readIgnoreRules(file, base string) []ignoreRule {
	data, _ := os.ReadFile(file)
	var rules []ignoreRule
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		line = strings.TrimRight(line, "\r\n")
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " ")
		}
		if line != "" && !strings.HasPrefix(line, "#") {
			rules = append(rules, parseIgnoreRule(line, base))
		}
	}
	return rules
}

// literalBraces keeps doublestar from reading {a,b} as a choice, which Git does not.
var literalBraces = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`)

func parseIgnoreRule(line, base string) ignoreRule {
	rule := ignoreRule{base: base}
	line, rule.negated = strings.CutPrefix(line, "!")
	line, rule.onlyDirs = strings.CutSuffix(line, "/")
	rule.anchored = strings.Contains(line, "/")
	rule.glob = literalBraces.Replace(strings.TrimPrefix(line, "/"))
	if strings.HasSuffix(rule.glob, "/**") { // for Git, "a/**" does not match "a" itself
		rule.glob += "/*"
	}
	return rule
}

func (r ignoreRule) matches(file string, isDir bool, fold func(string) string) bool {
	if r.onlyDirs && !isDir {
		return false
	}
	name := filepath.Base(file)
	if r.anchored {
		name = relativeTo(r.base, file)
	}
	matched, _ := doublestar.Match(fold(r.glob), fold(name)) // Git passes over a malformed rule too
	return matched
}

// relativeTo gives the path, with slashes, of a file that lies below dir.
func relativeTo(dir, file string) string {
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(file, dir)), "/")
}
