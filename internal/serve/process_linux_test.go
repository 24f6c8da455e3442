package serve

// These tests run `bundle serve` as a process, to give it a disk of its own or to measure it.

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/release"
)

func TestAFullDiskIsNamedOnBothSidesAndCanBePruned(t *testing.T) {
	t.Parallel()
	folder, host := t.TempDir(), lab.FreeAddress(t)
	onSmallDisk := func(command ...string) *exec.Cmd {
		const script = `mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"`
		return exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", script, folder}, command...)...)
	}
	if output, err := onSmallDisk("true").CombinedOutput(); err != nil {
		t.Skipf("this system gives a process no file system of its own: %v: %s", err, output)
	}
	cmd := onSmallDisk(lab.Binary(t), "serve", folder, "--listen", host)
	server := lab.StartProcess(t, cmd)
	server.Await(t, lab.Listening(host))
	old := layerOf("old", 3<<20)
	must(publish(t, host, releaseOf(t, "1.0.0", old), release.PublishOptions{}))

	_, err := publish(t, host, releaseOf(t, "3.0.0", layerOf("large", 12<<20)), release.PublishOptions{})
	if err == nil || !strings.Contains(err.Error(), "no space left") || !strings.Contains(server.Tail(9), "is full") {
		t.Fatalf("the import gave %v, and the server logged:\n%s", err, server.Tail(9))
	}
	// The failed upload has given its space back.
	must(publish(t, host, releaseOf(t, "2.0.0", layerOf("small", 1<<20)), release.PublishOptions{}))

	// Another program fills the disk to its last block.
	inside := filepath.Join("/proc", strconv.Itoa(cmd.Process.Pid), "root", folder)
	if err := os.WriteFile(filepath.Join(inside, "filler"), make([]byte, 8<<20), 0o600); !isDiskFull(err) {
		t.Fatalf("filling the disk: %v", err)
	}
	prune(t, host)
	eventually(t, "the pruned layer was freed", func() bool { return isGone(newStorage(inside, true, nil).blobFolder(old.Descriptor().Digest)) })
}

// cpuTime is the processor time of all of a process's threads so far.
func cpuTime(pid int) (total time.Duration) {
	for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		var nanoseconds time.Duration
		must(fmt.Sscan(string(must(os.ReadFile(file))), &nanoseconds))
		total += nanoseconds
	}
	return total
}

// BenchmarkPrune reports the processor time that the server spends on a prune of
// all releases but one, until their space is free. Ten times the releases should
// cost it at most 12 times as much.
//
//	go test ./internal/serve -run '^$' -bench Prune -benchtime 1x
func BenchmarkPrune(b *testing.B) {
	for _, releases := range []int{30, 300} {
		b.Run(fmt.Sprint(releases, " releases"), func(b *testing.B) {
			var spent time.Duration
			for b.Loop() {
				b.StopTimer()
				folder, host := b.TempDir(), lab.FreeAddress(b)
				cmd := lab.Command(b, lab.Binary(b), "serve", folder, "--listen", host)
				server := lab.StartProcess(b, cmd)
				server.Await(b, lab.Listening(host))
				for i := range releases {
					version := fmt.Sprintf("1.%d.0", i)
					must(publish(b, host, releaseOf(b, version, layerOf("base", 4096), layerOf(version, 4096)), release.PublishOptions{}))
				}
				// The benchmark's own connections would count as a push that is still running.
				server.Stop()
				cmd = lab.Command(b, lab.Binary(b), "serve", folder, "--listen", host)
				lab.StartProcess(b, cmd).Await(b, lab.Listening(host))
				time.Sleep(2 * time.Second) // for the collection at the start
				before := cpuTime(cmd.Process.Pid)
				b.StartTimer()

				prune(b, host)
				files := newStorage(folder, true, nil)
				eventually(b, "the space was freed", func() bool { return isGone(files.blobFolder(layerOf("1.0.0", 4096).Descriptor().Digest)) })
				time.Sleep(2 * time.Second) // for the rest of that collection
				spent += cpuTime(cmd.Process.Pid) - before
			}
			b.ReportMetric(spent.Seconds()/float64(b.N), "serve-cpu-s/op")
		})
	}
}
