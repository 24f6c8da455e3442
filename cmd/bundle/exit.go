package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/serve"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

const (
	exitDone       = 0
	exitFailed     = 1
	exitBadInput   = 2
	exitUnverified = 3
	exitChanges    = 4
)

var errBadInput = errors.New("bad usage or input")

// errChanges gives `--exit-code` its exit code. It is no failure, so nothing is printed for it.
var errChanges = errors.New("the plan has changes")

// exitCodes is searched in order, so an error of several kinds gets the most serious code.
var exitCodes = []struct {
	cause error
	code  int
}{
	{sign.ErrUnverified, exitUnverified},
	{oci.ErrCorrupt, exitUnverified},
	{upstream.ErrMismatch, exitUnverified},
	{errBadInput, exitBadInput},
	{blueprint.ErrInvalid, exitBadInput},
	{yamlfile.ErrLimit, exitBadInput},
	{fs.ErrNotExist, exitBadInput},
	{oci.ErrInvalidReference, exitBadInput},
	{sign.ErrInvalidKey, exitBadInput},
	{release.ErrInvalid, exitBadInput},
	{release.ErrVersionExists, exitBadInput},
	{cluster.ErrDowngrade, exitBadInput},
	{apply.ErrFollowing, exitBadInput},
	{apply.ErrNoRollback, exitBadInput},
	{transition.ErrOwned, exitBadInput},
	{cluster.ErrUnprotectedSync, exitBadInput},
	{cluster.ErrImages, exitBadInput},
	{release.ErrNoBase, exitBadInput},
	{release.ErrOmitted, exitBadInput},
	{release.ErrNoSuchRelease, exitBadInput},
	{outfile.ErrRefused, exitBadInput},
	{airgap.ErrNotCarried, exitBadInput},
	{airgap.ErrInvalidSplit, exitBadInput},
	{airgap.ErrInvalidReceipt, exitBadInput},
	{serve.ErrInvalidOptions, exitBadInput},
}

// report prints how a command ended, and returns the exit code.
func report(ctx context.Context, out *ui.Printer, err error) int {
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errChanges) {
		return exitChanges
	}
	if ctx.Err() != nil {
		out.Errorf("interrupted; it is safe to run the same command again")
		return exitFailed
	}
	out.Errorf("%v", err)
	for _, exit := range exitCodes {
		if errors.Is(err, exit.cause) {
			return exit.code
		}
	}
	return exitFailed
}

// badInputf is [fmt.Errorf] for a mistake in what the user typed, which exits with 2.
func badInputf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

type inputError struct{ error }

func (e inputError) Unwrap() []error { return []error{errBadInput, e.error} }
