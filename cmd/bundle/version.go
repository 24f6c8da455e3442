package main

import (
	"cmp"
	"context"
	"runtime/debug"
	"strings"
)

// version and commit are set by the linker in a distributed build. Any other
// build reports what the Go tool recorded.
var version, commit string

func versionCommand() command {
	return command{
		name:    "version",
		group:   anywhere,
		summary: "print the version of this program",
		example: "bundle version",
		run:     runVersion,
	}
}

type versionResult struct {
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
}

func (v versionResult) String() string {
	return strings.TrimSpace("bundle " + v.Version + " " + v.Commit)
}

func runVersion(_ context.Context, c *call) error {
	result := thisBuild()
	return c.out.Result(result, result.String())
}

func thisBuild() (result versionResult) {
	if build, ok := debug.ReadBuildInfo(); ok {
		result.Version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				result.Commit = setting.Value
			}
		}
	}
	result.Version = cmp.Or(version, result.Version)
	result.Commit = cmp.Or(commit, result.Commit)
	return result
}
