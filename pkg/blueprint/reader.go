package blueprint

import (
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/yamlfile"
)

// invalidError is an [ErrInvalid] that prints as its own text alone.
type invalidError string

func (e invalidError) Error() string { return string(e) }
func (e invalidError) Unwrap() error { return ErrInvalid }

func invalidf(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }

// reader reads and checks one blueprint. Its methods report a fault and carry
// on, so that one run finds them all.
type reader struct {
	yamlfile.Reader
	versionOptional bool
}

func newReader(file string) *reader {
	r := &reader{Reader: yamlfile.Reader{File: file, Rules: fluxFieldRules}}
	r.Custom = r.decodeShorthand
	return r
}

// decodeShorthand reads the two types that are written as text and are structs
// in Go: a duration, and a dependency that is only a name.
func (r *reader) decodeShorthand(n *yamlfile.Node, into any) bool {
	switch target := into.(type) {
	case *metav1.Duration:
		duration, err := time.ParseDuration(r.Text(n))
		if err != nil || duration < time.Millisecond {
			r.Rejectf(n, "%q is not a positive duration. Write it with the units h, m or s, as in 90s or 1h30m.", n.Text)
		}
		target.Duration = duration
		return true
	case *meta.DependencyReference:
		if n.Kind == yaml.ScalarNode {
			target.Name = r.Text(n)
			return true
		}
	}
	return false
}

// err is nil, or an [ErrInvalid] that lists the faults.
func (r *reader) err() error {
	if err := r.Err(); err != nil {
		return invalidf("%v", err)
	}
	return nil
}
