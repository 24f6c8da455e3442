package upstream

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/source"
)

// maxListed bounds the alternatives that an error lists.
const maxListed = 8

// parseVersion is as strict as Flux: "v1.02.3" is a version, and "1.2" is none.
func parseVersion(text string) (*semver.Version, bool) {
	if strings.Count(text, ".") < 2 {
		return nil, false
	}
	version, err := semver.NewVersion(text)
	return version, err == nil
}

// highestInRange returns the versions at the top of a range, sorted by their text. There
// are several where they differ only in spelling or build metadata. A prerelease
// counts only if the range has one.
func highestInRange(versions string, available []string) ([]string, error) {
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return nil, fmt.Errorf("%w: %q is not a semver range; %s", source.ErrNoMatch, versions, describeAvailable(versions, available))
	}
	var (
		top  *semver.Version
		best []string
	)
	for _, text := range available {
		version, ok := parseVersion(text)
		switch {
		case !ok || !constraint.Check(version):
		case top == nil || version.GreaterThan(top):
			top, best = version, []string{text}
		case version.Equal(top):
			best = append(best, text)
		}
	}
	if top == nil {
		return nil, noMatch("version that matches", versions, available)
	}
	slices.Sort(best)
	return best, nil
}

func noMatch(what, wanted string, available []string) error {
	return fmt.Errorf("%w: there is no %s %q; %s", source.ErrNoMatch, what, wanted, describeAvailable(wanted, available))
}

// describeAvailable lists names for an error, starting with the names that begin most like
// the wanted one, and among those with the latest versions.
func describeAvailable(wanted string, available []string) string {
	if len(available) == 0 {
		return "none is available"
	}
	wanted = strings.TrimLeft(wanted, "v=<>~^ ")
	type candidate struct {
		name    string
		shared  int
		version *semver.Version
	}
	candidates := make([]candidate, len(available))
	for i, name := range available {
		c := candidate{name: name, version: semver.New(0, 0, 0, "", "")}
		bare := strings.TrimPrefix(name, "v")
		for c.shared < min(len(bare), len(wanted)) && bare[c.shared] == wanted[c.shared] {
			c.shared++
		}
		if version, ok := parseVersion(name); ok {
			c.version = version
		}
		candidates[i] = c
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.shared, a.shared), b.version.Compare(a.version), cmp.Compare(a.name, b.name))
	})
	var names []string
	for _, c := range candidates[:min(len(candidates), maxListed)] {
		names = append(names, c.name)
	}
	if rest := len(candidates) - len(names); rest > 0 {
		return fmt.Sprintf("the nearest are %s, of %d", strings.Join(names, ", "), len(candidates))
	}
	return "available: " + strings.Join(names, ", ")
}
