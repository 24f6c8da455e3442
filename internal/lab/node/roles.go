package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// role is a job that the test program does in place of its tests.
type role string

const (
	roleVariable = "BUNDLE_LAB_NODE_ROLE"

	initRole    role = "init"
	cleanerRole role = "cleaner"
)

func init() {
	var err error
	switch role(os.Getenv(roleVariable)) {
	case initRole:
		err = runInit(os.Args[1], os.Args[2])
	case cleanerRole:
		err = runCleaner(os.Args[1])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// inRole prepares the test program itself, with none of the caller's variables.
func inRole(t testing.TB, r role, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, args...)
	cmd.Env = []string{roleVariable + "=" + string(r)}
	return cmd
}

// startCleaner arranges for the node's disk and cgroups to be removed. The
// kernel sees to the rest: init dies with the test program, and takes the
// node's processes, mounts and network with it.
func (n *Node) startCleaner(t testing.TB) {
	t.Helper()
	var stderr strings.Builder
	cmd := inRole(t, cleanerRole, n.Disk)
	cmd.Stderr = &stderr
	// A signal to the test's process group, such as Ctrl-C, must miss it.
	cmd.SysProcAttr = inNewSession()
	stdin, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		if err := errors.Join(stdin.Close(), cmd.Wait()); err != nil {
			t.Errorf("removing the node: %v\n%s", err, &stderr)
		}
	})
}

// runCleaner waits for the end of its input, which comes however the test ends.
func runCleaner(disk string) error {
	groups, err := cgroupsFor(disk)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	// Once the groups are gone, nothing of the node writes to the disk.
	return errors.Join(groups.remove(), os.RemoveAll(disk))
}
