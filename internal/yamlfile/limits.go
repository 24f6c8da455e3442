// Package yamlfile is the one place where YAML from users is read. It keeps
// every file within limits on size, aliases and nesting, so that a few hundred
// bytes can't take the machine's memory.
//
// There are three ways in. A [Reader] decodes bundle's own files strictly, and
// reports every mistake with its line. [Values] and [Unmarshal] read YAML as
// Kubernetes does. [Check] vets text that kustomize or Helm is about to parse.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"go.yaml.in/yaml/v3"
)

// The limits, which docs/rendering.md states.
const (
	// MaxFileBytes bounds one file, and also the text that its aliases add.
	MaxFileBytes = 32 << 20
	// MaxDepth is how deep mappings and lists may nest.
	MaxDepth = 200
	// maxAliasedValues is how many values the aliases in one file, or in one [Group], may add.
	maxAliasedValues = 500_000
)

// ErrLimit marks input that is past a limit. The text of such an error quotes
// nothing from the input, so it is safe to show for a file of secrets.
var ErrLimit = errors.New("input past a limit")

// ErrTooLarge is the [ErrLimit] for a file of more than [MaxFileBytes].
var ErrTooLarge = Limitf("it is larger than %d MiB, the limit for one file: split it, or leave it out", MaxFileBytes>>20)

type limitError struct {
	line int // 0 if no line is to blame
	text string
}

func (e *limitError) Unwrap() error { return ErrLimit }

func (e *limitError) Error() string {
	if e.line == 0 {
		return e.text
	}
	return fmt.Sprintf("line %d: %s", e.line, e.text)
}

// Limitf makes an [ErrLimit] with a message of its own.
func Limitf(format string, args ...any) error {
	return &limitError{text: fmt.Sprintf(format, args...)}
}

// ReadFile is [os.ReadFile] for a file of at most [MaxFileBytes].
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readOpened(path, file)
}

// ReadFileFS is [fs.ReadFile] for a file of at most [MaxFileBytes].
func ReadFileFS(files fs.FS, name string) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readOpened(name, file)
}

func readOpened(name string, file fs.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxFileBytes {
		return nil, fmt.Errorf("%s: %w", name, ErrTooLarge)
	}
	// A pipe or a device has no size, so the read is bounded too.
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := content.ReadFrom(io.LimitReader(file, MaxFileBytes+1)); err != nil {
		return nil, err
	}
	if content.Len() > MaxFileBytes {
		return nil, fmt.Errorf("%s: %w", name, ErrTooLarge)
	}
	return content.Bytes(), nil
}

// Check returns an [ErrLimit] if data is past a limit. Text that is not YAML
// passes, because whatever parses it next reports that in its own words.
//
// Most files plainly have no alias and little nesting, and are not parsed at all.
func Check(data []byte) error { return new(Group).Check(data) }

// Group checks files that are held in memory together, such as those of one build.
// Their aliases share one limit. Its zero value is ready to use.
type Group struct {
	// aliased is what the aliases have added so far.
	aliased extent
}

// Check is [Check] for one more file of the group.
func (g *Group) Check(data []byte) error {
	if len(data) > MaxFileBytes {
		return ErrTooLarge
	}
	data = toUTF8(data)
	if !mayHaveAlias(data) && !mayNestDeeply(data) {
		return nil
	}
	if _, err := g.documents(data); errors.Is(err, ErrLimit) {
		return err
	}
	return nil
}

// mayHaveAlias reports whether some name follows both a "&" and a "*".
func mayHaveAlias(data []byte) bool {
	anchors := namesAfter('&', data)
	if len(anchors) == 0 {
		return false
	}
	for name := range namesAfter('*', data) {
		if anchors[name] {
			return true
		}
	}
	return false
}

func namesAfter(sign byte, data []byte) map[string]bool {
	names := map[string]bool{}
	for {
		at := bytes.IndexByte(data, sign)
		if at < 0 {
			return names
		}
		data = data[at+1:]
		length := 0
		for length < len(data) && isAnchorLetter(data[length]) {
			length++
		}
		if length > 0 {
			names[string(data[:length])] = true
		}
	}
}

func isAnchorLetter(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-'
}

// mayNestDeeply overestimates the nesting of data without parsing it.
//
// A level takes a column of indentation or an opening bracket, and each of those
// makes two levels at most. A closing bracket counts only if no quote, comment or
// tag lies between it and its opening one, since it could be text otherwise.
func mayNestDeeply(data []byte) bool {
	var indent, deepestIndent, open, closable, mostOpen int
	for _, c := range data {
		switch c {
		case ' ', '\t', '-', '?', ':':
			indent++
			continue
		case '[', '{':
			open++
			closable++
			mostOpen = max(mostOpen, open)
		case ']', '}':
			if closable > 0 {
				open--
				closable--
			}
		case '"', '\'', '#', '!':
			closable = 0
		}
		deepestIndent = max(deepestIndent, indent)
		indent = 0
	}
	return 2*(deepestIndent+mostOpen+1) > MaxDepth
}

// extent is the size of a node once its aliases are expanded.
type extent struct{ values, bytes, depth int }

// meter measures the documents of one file without expanding them.
type meter struct {
	// anchors holds the anchors that have been measured to their end.
	anchors map[*yaml.Node]extent
	*Group
}

func (m *meter) measure(n *yaml.Node, level int) (extent, error) {
	size := extent{values: 1, bytes: len(n.Value)}
	if n.Kind == yaml.AliasNode {
		var err error
		size, err = m.follow(n)
		if err != nil {
			return extent{}, err
		}
	}
	if level+size.depth > MaxDepth {
		return extent{}, tooDeep(n.Line)
	}
	for _, child := range n.Content {
		inner, err := m.measure(child, level+1)
		if err != nil {
			return extent{}, err
		}
		size.values += inner.values
		size.bytes += inner.bytes
		size.depth = max(size.depth, inner.depth+1)
	}
	if n.Anchor != "" {
		m.anchors[n] = size
	}
	return size, nil
}

// follow adds what an alias stands for to the group's total.
func (m *meter) follow(alias *yaml.Node) (extent, error) {
	size, complete := m.anchors[alias.Alias]
	if !complete {
		return extent{}, &limitError{alias.Line, "an alias lies inside its own anchor, so it has no end: check the indentation of this line"}
	}
	m.aliased.values += size.values
	m.aliased.bytes += size.bytes
	if m.aliased.values > maxAliasedValues || m.aliased.bytes > MaxFileBytes {
		text := fmt.Sprintf("aliases expand to more than %d values or %d MiB, which is the limit: use fewer aliases of aliases", maxAliasedValues, MaxFileBytes>>20)
		return extent{}, &limitError{alias.Line, text}
	}
	return size, nil
}

func tooDeep(line int) error {
	return &limitError{line, fmt.Sprintf("it nests deeper than %d levels, which is the limit: flatten it", MaxDepth)}
}
