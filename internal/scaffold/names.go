package scaffold

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/pkg/blueprint"
)

// maxNameLength is the longest name that a blueprint may have.
const maxNameLength = 54

var (
	notInName     = regexp.MustCompile(`[^a-z0-9]+`)
	needsNoQuotes = regexp.MustCompile(`^(\./|[A-Za-z])[\w./-]*$`)
	yamlKeywords  = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
)

// yamlString writes text as a YAML scalar, in quotes if some reader could take it
// for a number, a boolean or syntax.
func yamlString(text string) string {
	if needsNoQuotes.MatchString(text) && !slices.Contains(yamlKeywords, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

func nameForFolder(dir string) string {
	name := nameFrom(filepath.Base(dir), "app")
	if blueprint.CheckName(name) != nil { // the name is reserved
		return "my-" + name
	}
	return name
}

// nameFrom makes a name that is valid anywhere, and leaves room for a suffix.
func nameFrom(text, fallback string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), maxNameLength)], "-"), fallback)
}

// unusedName returns name, with a number added if it is taken, and marks the result as taken.
func unusedName(taken map[string]bool, name string) string {
	unused := name
	for i := 2; taken[unused]; i++ {
		unused = fmt.Sprintf("%s-%d", name, i)
	}
	taken[unused] = true
	return unused
}

func clusterName(dir string) string {
	if _, below, ok := strings.Cut("/"+dir, "/"+clustersFolder+"/"); ok {
		dir = below
	}
	name := strings.ReplaceAll(strings.TrimSuffix(dir, "/"+fluxFolder), "/", "-")
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return nameFrom(dir, "default")
}
