package pack

import (
	"errors"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// inputError is an error that only a change to the repository or the blueprint
// can mend. It is a [blueprint.ErrInvalid], which the command line ends with exit code 2.
type inputError struct{ error }

func (e inputError) Unwrap() []error { return []error{e.error, blueprint.ErrInvalid} }

// upstreamError says that an upstream failed to answer, so a later run may succeed.
type upstreamError struct{ error }

func (e upstreamError) Unwrap() error { return e.error }

// definiteAnswers are the errors by which an upstream, or the lock, says no.
var definiteAnswers = []error{
	source.ErrNoMatch, oci.ErrNotFound, oci.ErrInvalidReference, upstream.ErrStale, upstream.ErrSkipped, blueprint.ErrInvalid,
	yamlfile.ErrLimit,
}

// classify makes a failed request an [upstreamError], unless it got a definite
// answer. It gives nil for nil.
func classify(err error) error {
	if err == nil {
		return nil
	}
	for _, answer := range definiteAnswers {
		if errors.Is(err, answer) {
			return err
		}
	}
	return upstreamError{err}
}

func isUpstreamError(err error) bool { return errors.As(err, new(upstreamError)) }
