package blueprint

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/yamlfile"
)

// maxNameLength leaves room in a label value for a suffix such as "-3fa9c1d2".
const maxNameLength = validation.DNS1123LabelMaxLength - 9

// reservedName is the repository in which a registry lists its blueprints. It lies
// beside theirs, so no blueprint can have its name.
const reservedName = "bundles"

var (
	variableName = regexp.MustCompile(`^[_A-Za-z][_A-Za-z0-9]*$`)
	absolutePath = regexp.MustCompile(`^(/|~/|[A-Za-z]:|[a-z]+://)`)
)

// nameRule checks one sort of name, and says how to correct one that fails.
type nameRule struct {
	valid func(string) bool
	fix   string
}

var (
	releaseName = nameRule{
		func(name string) bool {
			return dnsLabel.valid(name) && len(name) <= maxNameLength && name != reservedName
		},
		`Use up to 54 lower-case letters, digits and inner dashes, and not "bundles", which the registry layout takes.`,
	}
	dnsLabel = nameRule{
		func(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 },
		"Use up to 63 lower-case letters, digits and inner dashes.",
	}
	objectName = nameRule{
		func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 },
		"Use lower-case letters, digits, and inner dashes and dots.",
	}
	// Flux puts a Kustomization's name in a label on everything that it applies.
	kustomizationName = nameRule{
		func(name string) bool { return objectName.valid(name) && labelValue.valid(name) },
		"Use up to 63 lower-case letters, digits, and inner dashes and dots.",
	}
	// A cluster's name is used as a label value and as a tag, and this rule covers both.
	labelValue = nameRule{
		func(name string) bool { return len(validation.IsValidLabelValue(name)) == 0 },
		"Use up to 63 letters, digits, and inner dashes, dots and underscores.",
	}
	labelKey = nameRule{
		func(name string) bool { return len(validation.IsQualifiedName(name)) == 0 },
		`Use an optional domain and "/", then up to 63 letters, digits, and inner dashes, dots and underscores.`,
	}
)

// CheckName says why a name can't be a blueprint's, if it can't.
func CheckName(name string) error {
	if !releaseName.valid(name) {
		return invalidf("%q can't name a blueprint. %s", name, releaseName.fix)
	}
	return nil
}

// checkName lets an empty name pass. The decoder reports those that are required.
func (r *reader) checkName(n *yamlfile.Node, name string, rule nameRule) {
	if name != "" && !rule.valid(name) {
		r.Faultf(n, "%q is not allowed here. %s", name, rule.fix)
	}
}

// firstLines has the line on which each name was first used.
type firstLines map[string]int

// checkUnique reports a name that was seen before, and returns whether it is new.
func (r *reader) checkUnique(seen firstLines, n *yamlfile.Node, what, name string) bool {
	first, duplicate := seen[name]
	if !duplicate {
		seen[name] = n.Line
	} else if name != "" {
		r.Faultf(n, "duplicate %s %q, also on line %d. Rename or remove one of the two.", what, name, first)
	}
	return !duplicate
}

// checkVariables checks the variables' names in the mapping under key, if there is one.
func (r *reader) checkVariables(n *yamlfile.Node, key string) {
	if !n.Has(key) || n.Get(key).Rejected {
		return
	}
	for _, variable := range n.Get(key).Children {
		if !variableName.MatchString(variable.Key) {
			r.Faultf(variable, "Flux can't substitute a variable of this name. Use letters, digits and underscores, and no digit first.")
		}
	}
}

func unprintable(c rune) bool { return !unicode.IsPrint(c) }

// relativePath returns a clean slash path, which may still start with "..".
func (r *reader) relativePath(n *yamlfile.Node, written string) string {
	slashed := strings.ReplaceAll(written, `\`, "/")
	if strings.ContainsFunc(written, unprintable) {
		r.Rejectf(n, "%q holds a control character. A backslash in double quotes starts an escape: use / or single quotes.", written)
	} else if absolutePath.MatchString(slashed) {
		r.Rejectf(n, "%q is not a relative path. Name a place in the blueprint's folder, as in ./apps.", written)
	}
	return path.Clean(slashed)
}

// treePath returns a clean slash path in the tree, "." for its root.
func (r *reader) treePath(n *yamlfile.Node, written string) string {
	clean := r.relativePath(n, written)
	if !fs.ValidPath(clean) {
		r.Rejectf(n, "%q leaves the tree. Move the blueprint up to a folder that holds everything it names.", written)
		return "."
	}
	return clean
}

// fluxPath spells a path in the tree as Flux's own tools do.
func fluxPath(clean string) string {
	if clean == "." {
		return "./"
	}
	return "./" + clean
}
