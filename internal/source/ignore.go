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

// excluded gives the reason why no build may read a name, or "".
func (t *Tree) excluded(name, target string, isDir bool) string {
	for _, spelling := range []string{name, target} {
		if reason, ok := t.opts.Withheld[spelling]; ok {
			return reason
		}
		if !t.opts.Verbatim && versionControl.Match(strings.Split(spelling, "/"), isDir) {
			return "is Git's own, and is never packed"
		}
	}
	if !t.checkedOut(name) {
		return "is outside the source's sparseCheckout"
	}
	if !t.ignored(name, isDir) {
		return ""
	}
	// Flux judges each file by itself, so a rule can bring one back from an
	// ignored folder.
	if isDir && t.mayReturn(name) {
		if entries, _ := t.list(name, t.files, target); len(entries) > 0 {
			return ""
		}
	}
	return "is left out by .sourceignore or the source's ignore"
}

func (t *Tree) checkedOut(name string) bool {
	return len(t.opts.Only) == 0 || slices.ContainsFunc(t.opts.Only, func(folder string) bool {
		_, inside := Below(folder, name)
		_, above := Below(name, folder)
		return inside || above
	})
}

// unlisted reports whether Flux's default rules drop a name. It stays readable:
// a picture that a generator names should arrive.
func (t *Tree) unlisted(name string, isDir bool) bool {
	return !t.opts.Verbatim && len(t.rules(path.Dir(name))) == 0 && fluxDefaults.Match(strings.Split(name, "/"), isDir)
}

func (t *Tree) ignored(name string, isDir bool) bool {
	return name != "." && !t.opts.Verbatim && sourceignore.NewMatcher(t.rules(path.Dir(name))).Match(strings.Split(name, "/"), isDir)
}

// mayReturn spares a walk through an ignored folder that is a link, and so may
// be a loop.
func (t *Tree) mayReturn(folder string) bool {
	info, err := t.files.Lstat(folder)
	return err == nil && info.IsDir()
}

// rules are the user's, as they apply in a folder.
func (t *Tree) rules(folder string) []gitignore.Pattern {
	return slices.Concat(t.fileRules(folder), t.specRules)
}

func (t *Tree) fileRules(folder string) []gitignore.Pattern {
	patterns, _ := t.patterns.Get(folder, func() ([]gitignore.Pattern, error) {
		var inherited []gitignore.Pattern
		var domain []string
		if folder != "." {
			inherited, domain = t.fileRules(path.Dir(folder)), strings.Split(folder, "/")
		}
		var data []byte
		if target, _, err := t.resolve(path.Join(folder, sourceignore.IgnoreFile)); err == nil {
			data, _ = fs.ReadFile(t.files, target) // a folder of that name holds no rules
		}
		return slices.Concat(inherited, sourceignore.ReadPatterns(bytes.NewReader(data), domain)), nil
	})
	return patterns
}
