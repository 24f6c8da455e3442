package node

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/bundle/bundle/internal/lab"
)

func inNewNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		// With this form Go also stops mounts from spreading to the machine.
		Unshareflags: syscall.CLONE_NEWNS,
	}
}

func inNewSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// runInit is the node's process 1. It returns only if the node can't boot.
func runInit(disk, labDir string) error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set outside a node", roleVariable)
	}
	// Only this thread, and what it starts, gets the new cgroup namespace.
	runtime.LockOSThread()
	groups, err := cgroupsFor(disk)
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		groups.join,
		func() error { return syscall.Unshare(syscall.CLONE_NEWCGROUP) },
		func() error { return syscall.Sethostname([]byte(hostname)) },
		func() error { return mountAll(disk, labDir, groups) },
		func() error { return os.Chdir(filepath.Join(diskMount, home)) },
		setUpNetwork,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return supervise()
}

// setUpNetwork gives the node its address, and no default route.
func setUpNetwork() error {
	for _, args := range []string{
		"link set lo up",
		"link add eth0 type bridge",
		"address add " + Address + "/24 dev eth0",
		"link set eth0 up",
		// A packet to a Service needs a route before iptables redirects it.
		"route add " + serviceRange + " dev eth0",
	} {
		if _, err := lab.Output(exec.Command("bin/busybox", strings.Fields("ip "+args)...)); err != nil {
			return err
		}
	}
	return nil
}

// supervise starts each service, and starts it again if it ends. It also reaps
// the processes that containerd leaves to process 1.
func supervise() error {
	ca, err := os.ReadFile("ca.crt")
	if err != nil {
		return err
	}
	client := lab.Certificate{CAPEM: ca}.Client()
	client.Timeout = 10 * time.Second

	pids, apiReady := map[string]int{}, false
	for ; ; time.Sleep(250 * time.Millisecond) {
		reap(pids)
		apiReady = apiReady || isReady(client)
		for _, service := range services {
			if pids[service.name] != 0 || service.needsAPI && !apiReady {
				continue
			}
			if pids[service.name], err = service.start(); err != nil {
				return err
			}
		}
	}
}

// reap collects every child that has ended, and drops the services among them from pids.
func reap(pids map[string]int) {
	for {
		var status syscall.WaitStatus
		ended, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if ended <= 0 {
			return
		}
		for name, pid := range pids {
			if pid == ended {
				log.Printf("%s has ended with the code %d", name, status.ExitStatus())
				delete(pids, name)
			}
		}
	}
}

func isReady(client *http.Client) bool {
	response, err := client.Get(apiServer + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (s service) start() (pid int, err error) {
	output, err := os.OpenFile(s.log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer output.Close()
	dir := filepath.Join(diskMount, home)
	cmd := exec.Command(dir+"/bin/"+s.name, s.args...)
	cmd.Env = []string{"PATH=" + dir + "/bin", "LD_LIBRARY_PATH=" + dir + "/lib", "XTABLES_LIBDIR=" + dir + "/lib/xtables"}
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}
