package render

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// SiteDecides reports whether a name among a node's objects may be another at
// the site: it holds an unfilled variable, or a value that only a stand-in gave.
func (r *Result) SiteDecides(n *Node, name string) bool {
	return n.Undecided("", name) != nil || slices.ContainsFunc(r.secrets.fromSite.LongValuesIn(name), func(value string) bool {
		return !n.spells(value, true)
	})
}

// HoldsStandIn reports whether the spec of a node that a chart made has a value
// that only a stand-in gave. The root is no witness, since it may have copied that spec.
func (r *Result) HoldsStandIn(n *Node) bool {
	spec := object.Key(n.Object.Field("spec"))
	return slices.ContainsFunc(r.secrets.fromSite.LongValuesIn(spec), func(value string) bool {
		return !n.Parent.spells(value, false)
	})
}

// spells reports whether text stands in a file, or else the root, that leads to the node's objects.
func (n *Node) spells(text string, orRoot bool) bool {
	for ; n != nil; n = n.Parent {
		if n.Build != nil && n.Build.Mentions(text) || orRoot && n.Parent == nil && strings.Contains(n.Object.JSON(), text) {
			return true
		}
		if n.Chart == nil {
			continue
		}
		if unzipped, err := gzip.NewReader(bytes.NewReader(n.Chart.Data)); err == nil {
			if files, _ := io.ReadAll(unzipped); bytes.Contains(files, []byte(text)) { // Helm has read it before
				return true
			}
		}
	}
	return false
}
