package render

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
)

// SiteDecides reports whether the name of one of a node's objects may differ at the site.
// It may if it holds an unfilled variable, or a value that only a stand-in gave.
func (r *Result) SiteDecides(n *Node, name string) bool {
	return n.Undecided("", name) != nil || slices.ContainsFunc(r.secrets.fromSite.LongValuesIn(name), func(value string) bool {
		return !n.filesMention(value, true)
	})
}

// HoldsStandIn reports whether the spec of a node that a chart made holds a value that only
// a stand-in gave. Finding the value in the root's spec proves nothing, since the root may
// have copied that spec from this very node.
func (r *Result) HoldsStandIn(n *Node) bool {
	spec := object.Key(n.Object.Field("spec"))
	return slices.ContainsFunc(r.secrets.fromSite.LongValuesIn(spec), func(value string) bool {
		return !n.Parent.filesMention(value, false)
	})
}

// filesMention reports whether text is written in a file or a chart of this node or of one
// above it. Such text is no secret. With orRoot, the root's spec counts as a file.
func (n *Node) filesMention(text string, orRoot bool) bool {
	for ; n != nil; n = n.Parent {
		switch {
		case n.Build != nil && n.Build.Mentions(text):
			return true
		case n.Chart != nil && archiveMentions(n.Chart.Data, text):
			return true
		case n.Parent == nil && orRoot:
			return strings.Contains(n.Object.JSON(), text)
		}
	}
	return false
}

// archiveMentions searches a chart that has been loaded, and so is within the limits.
func archiveMentions(tgz []byte, text string) bool {
	unzipped, err := gzip.NewReader(bytes.NewReader(tgz))
	if err != nil {
		return false
	}
	files, _ := io.ReadAll(io.LimitReader(unzipped, source.MaxBytes))
	return bytes.Contains(files, []byte(text))
}
