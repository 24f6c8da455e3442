package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

// victimVariable makes the test start a node, and wait to be killed.
const victimVariable = "BUNDLE_LAB_NODE_VICTIM"

var victimsDisk = regexp.MustCompile(`(?m)^disk: (.+)\nready$`)

func TestAKilledTestLeavesNothing(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		playVictim(t)
		return
	}
	requireMachine(t)
	sysctls := readSysctls(t)

	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victimVariable+"=true", "TMPDIR="+t.TempDir())
	victim := lab.StartProcess(t, cmd)
	for !victim.Exited() && !victimsDisk.MatchString(victim.Tail(2)) {
		time.Sleep(200 * time.Millisecond)
	}
	if victim.Exited() && cmd.ProcessState.Success() {
		t.Skip(victim.Tail(10))
	}
	if victim.Exited() {
		t.Fatal(victim.Tail(200))
	}
	disk := victimsDisk.FindStringSubmatch(victim.Tail(2))[1]
	groups, err := cgroupsFor(disk)
	check(t, err)
	remains := []string{disk}
	for _, group := range groups {
		remains = append(remains, group.dir)
	}
	for _, path := range remains {
		_, err := os.Stat(path)
		check(t, err)
	}

	victim.Stop()
	// A cgroup can only go once its processes have.
	deadline := time.Now().Add(Patience)
	for _, path := range remains {
		for _, err := os.Stat(path); err == nil; _, err = os.Stat(path) {
			if time.Now().After(deadline) {
				t.Fatalf("%s is left", path)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	if after := readSysctls(t); after != sysctls {
		t.Errorf("the machine's settings were\n%s\nand are\n%s", sysctls, after)
	}
}

func playVictim(t *testing.T) {
	n := Start(t)
	routes, err := lab.Output(n.Command(t, "busybox", "ip", "route"))
	check(t, err)
	if !strings.Contains(routes, serviceRange) || strings.Contains(routes, "default") {
		t.Fatalf("want the node's own routes and no way out, got:\n%s", routes)
	}
	fmt.Printf("disk: %s\nready\n", n.Disk)
	time.Sleep(Patience)
}

func readSysctls(t *testing.T) string {
	t.Helper()
	var text strings.Builder
	for _, name := range kubeletSysctls {
		value, err := os.ReadFile(filepath.Join("/proc/sys", name))
		check(t, err)
		fmt.Fprintf(&text, "%s = %s", name, value)
	}
	return text.String()
}
