package yamlfile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Node is a value in a file, with aliases and merge keys resolved.
type Node struct {
	Parent *Node
	// Key is the node's key, if its parent is a mapping.
	Key  string
	Line int
	Kind yaml.Kind
	// Text is a scalar as it was spelled, so 1.10 stays "1.10".
	Text string
	Null bool
	// Children are the values of a mapping, or the items of a list.
	Children []*Node
	// Rejected means that the node was reported as unusable. Later faults in it
	// would only follow from that one, so they are not reported.
	Rejected bool
}

// Get returns the value of a key, or nil if the key is absent or has no value.
func (n *Node) Get(key string) *Node {
	for _, child := range n.Children {
		if child.Key == key && !child.Null {
			return child
		}
	}
	return nil
}

// Has reports whether a key has a value.
func (n *Node) Has(key string) bool { return n.Get(key) != nil }

// Lookup follows keys, and returns an empty node if one of them is absent.
func (n *Node) Lookup(keys ...string) *Node {
	for _, key := range keys {
		n = n.Get(key)
		if n == nil {
			return &Node{}
		}
	}
	return n
}

// At follows keys as far as they were written, and returns the last node that it
// reached. So a fault in a field that is absent still has a line.
func (n *Node) At(keys ...string) *Node {
	for _, key := range keys {
		if !n.Has(key) {
			break
		}
		n = n.Get(key)
	}
	return n
}

// Item returns an entry of the list under key, by its index in the decoded slice.
func (n *Node) Item(key string, i int) *Node { return n.Get(key).Children[i] }

// Path is the node's place in its document, as in kustomize[1].path.
func (n *Node) Path() string {
	switch {
	case n.Parent == nil:
		return ""
	case n.Parent.Kind == yaml.SequenceNode:
		return fmt.Sprintf("%s[%d]", n.Parent.Path(), slices.Index(n.Parent.Children, n))
	case strings.ContainsFunc(n.Key, func(c rune) bool { return !unicode.IsPrint(c) }):
		return fmt.Sprintf("%s[%q]", n.Parent.Path(), n.Key)
	default:
		return strings.TrimPrefix(n.Parent.Path()+"."+n.Key, ".")
	}
}

// expand copies a parsed node, with each alias replaced by what it stands for.
func (r *Reader) expand(from *yaml.Node) *Node {
	line := from.Line
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	if from.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(from.Tag, "!!") {
		r.faultAtLine(line, "a value that starts with ! is a YAML tag. Put it in quotes.")
	}
	n := &Node{Line: line, Kind: from.Kind, Text: from.Value, Null: from.ShortTag() == "!!null"}
	if n.Kind == yaml.MappingNode {
		n.Children = r.expandMapping(from)
	} else {
		for _, item := range from.Content {
			n.Children = append(n.Children, r.expand(item))
		}
	}
	for _, child := range n.Children {
		child.Parent = n
	}
	return n
}

// expandMapping returns a mapping's own values, then those that "<<" adds to them.
func (r *Reader) expandMapping(mapping *yaml.Node) []*Node {
	var values, merged []*Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := r.expand(pair[0]), r.expand(pair[1])
		value.Key = key.Text
		value.Line = key.Line
		isMerge := pair[0].ShortTag() == "!!merge"
		firstLine, duplicate := lines[key.Text]
		switch {
		case isMerge && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Children...)
		case isMerge:
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			r.faultAtLine(key.Line, "a key must be plain text. Put a value that starts with { or [ in quotes.")
		case duplicate:
			r.faultAtLine(key.Line, "duplicate key %q, first on line %d. Keep one of the two.", key.Text, firstLine)
		default:
			lines[key.Text] = key.Line
			values = append(values, value)
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			r.faultAtLine(source.Line, "<< merges mappings only. Give it the alias of one.")
			continue
		}
		for _, value := range source.Children {
			if _, overridden := lines[value.Key]; !overridden {
				lines[value.Key] = value.Line
				values = append(values, value)
			}
		}
	}
	return values
}
