// Package lab gives tests real things to talk to, all on loopback: registries,
// Helm and Git servers, seeded fixtures, and the field's own programs as
// independent judges. Whatever it starts stops with the test. It imports none
// of the product's packages. Package cluster adds Kubernetes and Flux, and
// package node a node on which pods run.
package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// root is found at start, before any test changes its working directory.
var root = func() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}()

// Root is the project's top folder.
func Root() string { return root }

// Dir is the folder that `make tools` fills: BUNDLE_LAB, or else .lab in Root.
func Dir() string {
	if dir := os.Getenv("BUNDLE_LAB"); dir != "" {
		return dir
	}
	return filepath.Join(root, ".lab")
}

// Tool returns the path of a program, looking in Dir, in KUBEBUILDER_ASSETS,
// then on the PATH. An absolute name is returned as it is. See Missing for what
// happens when there is none.
func Tool(t testing.TB, name string) string {
	t.Helper()
	if filepath.IsAbs(name) {
		return name
	}
	candidates := []string{filepath.Join(Dir(), "bin", name)}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, name))
	}
	for _, candidate := range append(candidates, name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name)
	return ""
}

// Missing skips the test for want of a tool, or fails it when CI is set.
func Missing(t testing.TB, name string) {
	t.Helper()
	CannotRun(t, name+" is missing: run `make tools`, or see docs/testing.md for other ways to get it")
}

// CannotRun skips a test that this machine can't run, or fails it when CI is set.
func CannotRun(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Command prepares a program with an empty HOME and none of the caller's
// settings. Its proxy refuses everything, so it reaches loopback only. Append
// to Env to add or override a variable.
func Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Tool(t, name), args...)
	home := t.TempDir()
	cmd.Env = append(NewTripwire(t).Env(),
		"HOME="+home, "USERPROFILE="+home, "TMPDIR="+t.TempDir(), "XDG_RUNTIME_DIR="+home,
		"PATH="+os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1")
	return cmd
}

// Output runs cmd and returns its standard output. The error wraps the
// *exec.ExitError and quotes the standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, &stderr)
	}
	return stdout.String(), nil
}

// Try runs a Command and returns what Output does.
func Try(t testing.TB, name string, args ...string) (string, error) {
	t.Helper()
	return Output(Command(t, name, args...))
}

// Run is Try for a program that must succeed.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := Try(t, name, args...)
	if err != nil {
		t.Fatalf("%v%s", err, out)
	}
	return out
}

// Binary returns the path of the real bundle program: BUNDLE_BINARY if that is
// set, or else one that is built once for this test process.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("BUNDLE_BINARY"); path != "" {
		return path
	}
	path, err := buildBinary()
	check(t, err)
	return path
}

// The build's environment is taken at start, before a test moves HOME, and
// with it Go's caches.
var startEnv = os.Environ()

var buildBinary = sync.OnceValues(func() (string, error) {
	// A lasting path lets Go skip the link, and one for each test program keeps
	// parallel packages from replacing a binary that another is running.
	path := filepath.Join(root, "bin", filepath.Base(os.Args[0])+".d", "bundle")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", "build", "-o", path, "./cmd/bundle")
	cmd.Dir, cmd.Env = root, startEnv
	_, err := Output(cmd)
	return path, err
})

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
