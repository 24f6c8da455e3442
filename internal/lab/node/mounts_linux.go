package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// kubeletSysctls are the settings of the whole machine that a kubelet changes.
var kubeletSysctls = []string{
	"kernel/keys/root_maxbytes", "kernel/keys/root_maxkeys", "kernel/panic", "kernel/panic_on_oops",
	"vm/overcommit_memory", "vm/panic_on_oom",
}

// mount is one call of mount(2), whose target is created if need be.
type mount struct {
	source, target, fsType string
	flags                  uintptr
	options                string
}

func fresh(fsType, target string) mount {
	return mount{source: fsType, target: target, fsType: fsType}
}

func bind(source, target string) mount {
	return mount{source: source, target: target, flags: syscall.MS_BIND}
}

func (m mount) apply() error {
	if _, err := os.Stat(m.target); err != nil {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
	}
	if err := syscall.Mount(m.source, m.target, m.fsType, m.flags, m.options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
	}
	return nil
}

// mountAll covers every place to which the node's programs write.
func mountAll(disk, labDir string, groups cgroups) error {
	// The lab's programs may lie in a place that is about to be covered, such as
	// /var/lib/jenkins. An open folder can still be mounted afterwards.
	programs, err := os.Open(labDir)
	if err != nil {
		return err
	}
	defer programs.Close()

	mounts := []mount{
		fresh("proc", "/proc"),
		fresh("sysfs", "/sys"),
		fresh("tmpfs", cgroupRoot),
		bind(disk, diskMount),
		fresh("tmpfs", "/run"),
		fresh("tmpfs", "/var/log"),
		bind(fmt.Sprint("/proc/self/fd/", programs.Fd()), labDir),
	}
	for _, group := range groups {
		hierarchy := fresh("cgroup", group.mountPoint())
		hierarchy.options = group.controllers
		if strings.HasPrefix(group.controllers, "name=") {
			hierarchy.options += ",none"
		}
		mounts = append(mounts, hierarchy)
	}
	// The kubelet needs its mounts to reach containers. They still can't reach the machine.
	mounts = append(mounts, mount{target: "/", flags: syscall.MS_SHARED | syscall.MS_REC})
	for _, m := range mounts {
		if err := m.apply(); err != nil {
			return err
		}
	}
	return coverSysctls()
}

// coverSysctls puts a plain file over each setting, for the kubelet to change.
func coverSysctls() error {
	for _, name := range kubeletSysctls {
		setting, substitute := filepath.Join("/proc/sys", name), filepath.Join("/run", filepath.Base(name))
		value, err := os.ReadFile(setting)
		if err != nil {
			return err
		}
		if err := os.WriteFile(substitute, value, 0o644); err != nil {
			return err
		}
		if err := bind(substitute, setting).apply(); err != nil {
			return err
		}
	}
	return nil
}
