package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is the node's group in one hierarchy of cgroup v1.
type cgroup struct {
	// controllers names the hierarchy: "memory", "cpu,cpuacct" or "name=systemd".
	controllers string
	dir         string
}

func (g cgroup) mountPoint() string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(g.controllers, "name="))
}

func (g cgroup) has(controller string) bool {
	return slices.Contains(strings.Split(g.controllers, ","), controller)
}

func (g cgroup) write(file, value string) error {
	return os.WriteFile(filepath.Join(g.dir, file), []byte(value), 0)
}

type cgroups []cgroup

// cgroupsFor names the groups of the node that has this disk. They lie below
// those of the calling process, whose limits therefore hold for the node.
func cgroupsFor(disk string) (cgroups, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups cgroups
	for line := range strings.Lines(string(own)) {
		_, entry, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(entry, ":")
		if controllers == "" {
			continue // the hierarchy of cgroup v2, which the node does not see
		}
		group := cgroup{controllers: controllers}
		group.dir = filepath.Join(group.mountPoint(), path, filepath.Base(disk))
		groups = append(groups, group)
	}
	return groups, nil
}

func (groups cgroups) create() error {
	for _, group := range groups {
		if err := group.create(); err != nil {
			return err
		}
	}
	return nil
}

func (g cgroup) create() error {
	if err := os.Mkdir(g.dir, 0o755); err != nil {
		return err
	}
	if g.has("cpuset") {
		// A new cpuset is empty, and so can hold no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			inherited, err := os.ReadFile(filepath.Join(g.dir, "..", file))
			if err != nil {
				return err
			}
			if err := g.write(file, string(inherited)); err != nil {
				return err
			}
		}
	}
	if g.has("cpu") {
		// A group gets as much of a busy processor as one thread outside it, which
		// is 1024 shares. The node's programs get what they would without a group.
		return g.write("cpu.shares", "10240")
	}
	return nil
}

// join moves the calling process into the groups.
func (groups cgroups) join() error {
	for _, group := range groups {
		if err := group.write("cgroup.procs", "0"); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the groups, with those that the kubelet has made below them.
// It waits for processes that have been killed and are not yet gone.
func (groups cgroups) remove() error {
	deadline := time.Now().Add(lab.Patience)
	for _, group := range groups {
		for err := removeCgroup(group.dir); err != nil; err = removeCgroup(group.dir) {
			if time.Now().After(deadline) {
				return err
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

// removeCgroup is os.RemoveAll for cgroups, whose files go with their folder.
func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}
