package olm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/operator-framework/operator-registry/alpha/property"
)

// Need is a condition that some other installed bundle must meet. It has the
// shape of an olm.constraint, and one of its fields is set.
type Need struct {
	Package       *property.PackageRequired `json:",omitempty"`
	GVK           *property.GVK             `json:",omitempty"`
	All, Any, Not *Needs                    `json:",omitempty"`
}

// Needs are the parts of a compound need.
type Needs struct{ Constraints []Need }

func (n Need) compound() (word string, parts []Need) {
	switch {
	case n.All != nil:
		return "all", n.All.Constraints
	case n.Any != nil:
		return "any", n.Any.Constraints
	case n.Not != nil:
		return "none", n.Not.Constraints
	}
	return "", nil
}

// evaluable reports false if the need, or a part of it, is of a kind that Need has no
// field for, such as a CEL rule.
func (n Need) evaluable() bool {
	_, parts := n.compound()
	return n != Need{} && !slices.ContainsFunc(parts, func(part Need) bool { return !part.evaluable() })
}

func (n Need) metBy(b *Bundle) bool {
	switch _, parts := n.compound(); {
	case n.Package != nil:
		return b.Package == n.Package.PackageName && b.inRange(n.Package.VersionRange)
	case n.GVK != nil:
		return slices.Contains(b.Provides, *n.GVK)
	case n.All != nil:
		return !slices.ContainsFunc(parts, func(part Need) bool { return !part.metBy(b) })
	default: // Any wants one part to be met, and Not wants none
		return slices.ContainsFunc(parts, func(part Need) bool { return part.metBy(b) }) == (n.Any != nil)
	}
}

func (n Need) String() string {
	switch {
	case n.Package != nil:
		return fmt.Sprintf("the package %s %s", n.Package.PackageName, n.Package.VersionRange)
	case n.GVK != nil:
		return fmt.Sprintf("the API %s %s", path.Join(n.GVK.Group, n.GVK.Version), n.GVK.Kind)
	}
	word, parts := n.compound()
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.String()
	}
	return word + " of (" + strings.Join(texts, ", ") + ")"
}
