package source

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"
)

var (
	versionControl = sourceignore.NewMatcher(sourceignore.VCSPatterns(nil))
	fluxDefaults   = sourceignore.NewMatcher(sourceignore.DefaultPatterns(nil))
)

// reasonToExclude says why no build may read a name, or gives "". target is the name
// with its links resolved.
func (t *Tree) reasonToExclude(name, target string, isDir bool) string {
	for _, spelling := range []string{name, target} {
		if reason, ok := t.opts.Withheld[spelling]; ok {
			return reason
		}
		// In a submodule or an added work tree, .git is a file.
		isGits := path.Base(spelling) == ".git" || versionControl.Match(strings.Split(spelling, "/"), isDir)
		if isGits && !t.opts.Verbatim {
			return "is Git's own, and is never packed"
		}
	}
	if !t.inSparseCheckout(name) {
		return "is outside the source's sparseCheckout"
	}
	if !t.isIgnored(name, isDir) {
		return ""
	}
	// Unlike Git, Flux judges each file by itself, so a rule can bring one back from
	// an ignored folder. A link is not looked into, since it may be a loop.
	if isDir && t.isRealFolder(name) {
		if entries, _ := t.list(name, t.files, target); len(entries) > 0 {
			return ""
		}
	}
	return "is left out by .sourceignore or the source's ignore"
}

func (t *Tree) inSparseCheckout(name string) bool {
	return len(t.opts.Only) == 0 || slices.ContainsFunc(t.opts.Only, func(folder string) bool {
		_, inside := Below(folder, name)
		_, above := Below(name, folder)
		return inside || above
	})
}

// isUnlisted reports whether Flux's default rules drop a name, such as a .png. They
// apply only where the user has written none. Such a file is left out of its
// folder's listing but stays readable, so a picture that a generator names arrives.
func (t *Tree) isUnlisted(name string, isDir bool) bool {
	defaultsApply := !t.opts.Verbatim && len(t.rules(path.Dir(name))) == 0
	return defaultsApply && fluxDefaults.Match(strings.Split(name, "/"), isDir)
}

// isIgnored reports whether a .sourceignore file or the source's `ignore` drops a name.
func (t *Tree) isIgnored(name string, isDir bool) bool {
	if name == "." || t.opts.Verbatim {
		return false
	}
	return sourceignore.NewMatcher(t.rules(path.Dir(name))).Match(strings.Split(name, "/"), isDir)
}

func (t *Tree) isRealFolder(folder string) bool {
	info, err := t.files.Lstat(folder)
	return err == nil && info.IsDir()
}

// rules are the user's ignore rules that apply in a folder, weakest first.
func (t *Tree) rules(folder string) []gitignore.Pattern {
	return slices.Concat(t.fileRules(folder), t.specRules)
}

// fileRules are those of the .sourceignore files in a folder and above it.
func (t *Tree) fileRules(folder string) []gitignore.Pattern {
	patterns, _ := t.patterns.Get(folder, func() ([]gitignore.Pattern, error) {
		var inherited []gitignore.Pattern
		var domain []string
		if folder != "." {
			inherited = t.fileRules(path.Dir(folder))
			domain = strings.Split(folder, "/")
		}
		var data []byte
		if target, _, err := t.resolve(path.Join(folder, sourceignore.IgnoreFile)); err == nil {
			data, _ = fs.ReadFile(t.files, target) // a folder of that name holds no rules
		}
		return slices.Concat(inherited, sourceignore.ReadPatterns(bytes.NewReader(data), domain)), nil
	})
	return patterns
}
