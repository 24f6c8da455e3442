// Package lock reads, writes and compares blueprint.lock. A lock records what each
// range, branch and tag in a repository resolved to, so that the same tree gives
// the same release on any machine and on any day.
package lock

import (
	"bytes"
	"cmp"
	_ "crypto/sha256" // go-digest accepts only the hashes that are linked in
	_ "crypto/sha512"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// FileName is the lock's name, beside the blueprint.
const FileName = "blueprint.lock"

const (
	apiVersion = "bundle/v1"
	kind       = "Lock"
	heading    = "# Written by `bundle lock`. Commit it, and move its pins with `bundle lock --update [NAME]`.\n"
)

var laterAPIVersion = regexp.MustCompile(`^bundle/v([2-9]|[1-9]\d+)((alpha|beta)\d+)?$`)

// invalidError is a [blueprint.ErrInvalid] that prints as its own text alone.
type invalidError struct{ error }

func (invalidError) Unwrap() error { return blueprint.ErrInvalid }

func invalidf(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }

// Lock fixes what each range, branch and tag of a blueprint stands for. It
// names no site, mirror or time, so it reads the same wherever it was made.
type Lock struct {
	Pins []Pin
	// Lookups is by image or repository, and then by question.
	Lookups Lookups
	// Operators are those that OLM installs.
	Operators []Operator
}

// Lookups has what was found in operators' images and among repositories' tags. With
// them, a run reads no layer to learn what an operator starts. A lookup that is missing
// or unused does not make the lock out of date, since each image has a pin of its own.
type Lookups map[string]map[string][]string

// document is a lock as it is written.
type document struct {
	APIVersion string     `json:"apiVersion" yaml:"apiVersion"`
	Kind       string     `json:"kind"       yaml:"kind"`
	Pins       []Pin      `json:"pins"       yaml:"pins"`
	Lookups    Lookups    `json:"lookups" yaml:"lookups,omitempty"`
	Operators  []Operator `json:"operators" yaml:"operators,omitempty"`
}

// Read reads and checks a lock. The error is [fs.ErrNotExist] where there is none.
func Read(path string) (*Lock, error) {
	data, err := yamlfile.ReadFile(path)
	if errors.Is(err, yamlfile.ErrLimit) {
		return nil, invalidError{err}
	}
	if err != nil {
		return nil, err
	}
	var doc document
	reader := yamlfile.Reader{File: path}
	if root := reader.Parse(data); root != nil {
		// Look at the version first, since a later format has fields that we don't know.
		if version := root.Lookup("apiVersion").Text; laterAPIVersion.MatchString(version) {
			return nil, invalidf("%s has apiVersion %s, and this build reads %s; upgrade bundle", path, version, apiVersion)
		}
		reader.Decode(root, &doc)
	}
	if err := cmp.Or(reader.Err(), doc.check(path)); err != nil {
		return nil, invalidf("%w\nRestore the lock, or delete it and run `bundle lock`", err)
	}
	return &Lock{Pins: doc.Pins, Lookups: doc.Lookups, Operators: doc.Operators}, nil
}

func (d document) check(path string) error {
	if d.APIVersion != apiVersion || d.Kind != kind {
		return invalidf("%s must have apiVersion %s and kind %s", path, apiVersion, kind)
	}
	var faults []error
	seen := map[Request]bool{}
	for i, pin := range d.Pins {
		err := pin.check()
		if seen[pin.Request] {
			err = errors.New("it is pinned twice")
		}
		seen[pin.Request] = true
		if err != nil {
			faults = append(faults, invalidf("%s: pin %d, %s: %v", path, i+1, pin.Request, err))
		}
	}
	for i, operator := range d.Operators {
		if operator.Package == "" || operator.Bundle.Name == "" {
			faults = append(faults, invalidf("%s: operator %d lacks `package` or `bundle`", path, i+1))
		}
	}
	return errors.Join(faults...)
}

// Write replaces the file at path in one step. Equal pins give equal bytes, in whatever order.
func (l *Lock) Write(path string) error {
	doc := document{APIVersion: apiVersion, Kind: kind, Pins: slices.Clone(l.Pins), Lookups: l.Lookups}
	doc.Operators = slices.SortedFunc(slices.Values(l.Operators), Operator.compare)
	slices.SortFunc(doc.Pins, func(a, b Pin) int { return a.compare(b.Request) })
	if err := doc.check(path); err != nil {
		return err
	}
	text := bytes.NewBufferString(heading)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(doc), encoder.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return outfile.Replace(path, text.Bytes(), 0o666)
}
