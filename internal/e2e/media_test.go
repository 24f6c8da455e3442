//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bundle/bundle/internal/lab"
)

// vendor has a repository with one value, and images of the given layer sizes.
type vendor struct {
	*user
	upstream *lab.Registry
	repo     string
	images   []string
	layers   map[string][]byte
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newVendor(t *testing.T, layerSizes ...int) *vendor {
	t.Helper()
	parallel(t)
	v := &vendor{user: newUser(t), upstream: lab.NewRegistry(t, lab.RegistryOptions{}), layers: map[string][]byte{}}
	v.env = append(v.env, "BUNDLE_VIA="+v.upstream.Via())
	for i, size := range layerSizes {
		v.images = append(v.images, fmt.Sprintf("ghcr.io/shop/app%d:1", i))
		for _, layer := range v.upstream.PushImage(t, v.images[i], lab.ImageOptions{LayerSize: size}).Layers {
			v.layers[layer] = sure(os.ReadFile(v.upstream.BlobFile(layer)))
		}
	}
	v.edit(t, "1.0.0", "blue")
	return v
}

func (v *vendor) edit(t *testing.T, version, value string) {
	v.repo = lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: " + version + "}\n" +
			"kustomize: [{name: apps, path: ./apps}]\nimages: {include: [" + strings.Join(v.images, ", ") + "]}\n",
		"apps/settings.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: default}\ndata: {colour: " + value + "}\n",
	})
}

// atSite is the user without the vendor's --via.
func (v *vendor) atSite() *user {
	return &user{dir: v.dir, key: v.key, pub: v.pub, env: v.env[: len(v.env)-1 : len(v.env)-1]}
}

func (u *user) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := lab.Command(t, lab.Binary(t), args...)
	cmd.Env = append(cmd.Env, u.env...)
	return cmd
}

// tap calls served with each stretch of a layer, just before that leaves.
func (v *vendor) tap(served func(layer string, bytes int)) {
	v.upstream.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if layer := path.Base(r.URL.Path); v.layers[layer] != nil {
				w = tapped{w, func(bytes int) { served(layer, bytes) }}
			}
			next.ServeHTTP(w, r)
		})
	})
}

type tapped struct {
	http.ResponseWriter
	served func(int)
}

func (t tapped) Write(data []byte) (int, error) {
	t.served(len(data))
	defer func() { _ = http.NewResponseController(t.ResponseWriter).Flush() }()
	return t.ResponseWriter.Write(data)
}

func readAll(pattern string) (data []byte) {
	for _, file := range sure(filepath.Glob(pattern)) {
		data = append(data, sure(os.ReadFile(file))...)
	}
	return data
}

// Each run is also the rerun of the one before it, until one gets through.
func TestPackIsKilledAtFiftyPoints(t *testing.T) {
	v := newVendor(t, 2500<<10, 1200<<10, 700<<10, 300<<10, 200<<10, 100<<10, 70<<10, 30<<10, 9<<10)
	forms := [][]string{nil, {"--split", "1500kB"}}
	var clean [][]byte
	for _, flags := range forms {
		archive, _ := v.pack(t, v.repo, flags...)
		clean = append(clean, readAll(archive+"*"))
	}
	random, spared, round := rand.New(rand.NewPCG(6, 3)), 0, 0
	for kills := 0; kills < 50; round++ {
		archive := filepath.Join(t.TempDir(), "shop.tar")
		for killed := true; killed; {
			leftover, finished := append(readAll(archive+".partial"), readAll(archive+".???.partial")...), map[string]bool{}
			for layer, content := range v.layers {
				if finished[layer] = bytes.Contains(leftover, content); finished[layer] {
					spared++
				}
			}
			budget := 1 + random.IntN(len(clean[0])*4/5)
			if kills == 50 {
				budget = len(clean[0])
			}
			cmd := v.command(t, append([]string{"pack", v.repo, "--key", v.key, "-o", archive}, forms[round%2]...)...)
			var mu sync.Mutex
			mu.Lock()
			v.tap(func(layer string, bytes int) {
				mu.Lock()
				defer mu.Unlock()
				if finished[layer] {
					t.Errorf("%s was fetched again", layer)
				}
				if budget -= bytes; budget <= 0 {
					_ = cmd.Process.Kill()
				}
			})
			sure(0, cmd.Start())
			mu.Unlock()
			err := cmd.Wait()
			if killed = cmd.ProcessState.ExitCode() == -1; killed {
				kills++
			}
			if named := len(readAll(archive))+len(readAll(archive+".???")) > 0; named == killed || !killed && err != nil {
				t.Fatalf("kill %d: the run ended with %v, and the final name is there: %t", kills, err, named)
			}
		}
		if !bytes.Equal(readAll(archive+"*"), clean[round%2]) || len(sure(filepath.Glob(archive+"*partial"))) > 0 {
			t.Errorf("round %d ended with other bytes, or left partial files", round)
		}
	}
	if t.Logf("in %d rounds, a layer was found finished %d times", round, spared); spared == 0 {
		t.Error("no kill came after a layer had finished")
	}
}

func TestTheDiskFillsDuringPack(t *testing.T) {
	v := newVendor(t, 3<<20)
	fails := func(t *testing.T, folder string, start func(*exec.Cmd) error, want string) {
		archive, stderr := filepath.Join(folder, "shop.tar"), &strings.Builder{}
		older := sure(os.ReadFile(filepath.Join(lab.Root(), "testdata", "registry", "format-1", "shop-1.0.0.tar")))[:4096]
		sure(0, os.WriteFile(archive, older, 0o600))
		cmd := v.command(t, "pack", v.repo, "--key", v.key, "-o", archive)
		cmd.Stderr = stderr
		if sure(0, start(cmd)); cmd.Wait() == nil || cmd.ProcessState.ExitCode() != 1 {
			t.Errorf("pack ended with %v", cmd.ProcessState)
		}
		mentions(t, stderr.String(), "write "+archive+": "+want)
		if files := lab.ReadFiles(t, folder); len(files) != 1 || files["shop.tar"] != string(older) {
			t.Errorf("the folder has %d files, or the older one changed", len(files))
		}
	}
	t.Run("before the first byte", func(t *testing.T) {
		folder := t.TempDir()
		if err := unix.Mount("tmpfs", folder, "tmpfs", 0, "size=2m"); err != nil {
			t.Skipf("no tmpfs can be mounted: %v", err)
		}
		t.Cleanup(func() { _ = unix.Unmount(folder, unix.MNT_DETACH) })
		v.tap(func(layer string, _ int) { t.Errorf("%s was fetched", layer) })
		fails(t, folder, (*exec.Cmd).Start, "no space: it needs 4 MiB, and 1 MiB are free")
	})
	t.Run("amid a layer", func(t *testing.T) {
		fails(t, t.TempDir(), func(cmd *exec.Cmd) error {
			var mu sync.Mutex
			mu.Lock()
			defer mu.Unlock()
			v.tap(func(string, int) {
				mu.Lock()
				defer mu.Unlock()
				_ = unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}, nil)
			})
			return cmd.Start()
		}, "file too large")
	})
}

func TestAnArchiveLargerThanDiskAndMemory(t *testing.T) {
	v := newVendor(t, 150<<20, 7<<20, 7<<20, 7<<20, 7<<20, 7<<20)
	clear(v.layers)
	archive, _ := v.pack(t, v.repo)
	hub, site := lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	// No file may pass 1 MiB, and the heap and stacks together may not pass 160 MiB.
	cmd := lab.Command(t, "/bin/sh", "-ec", `ulimit -f 2048; ulimit -d 163840
		"$0" import "$1" "$2" --key "$4"
		"$0" export "$2/shop:1.0.0" --key "$4" -o - | "$0" import - "$3" --key "$4"`, lab.Binary(t), archive, hub.Host, site.Host, v.pub)
	refs := strings.Fields(sure(lab.Output(cmd)))
	mentions(t, v.atSite().run(t, "verify", refs[1], "--key", v.pub), "Verified shop 1.0.0", "185")
}

func TestOneChangedValueCrossesAsASmallDelta(t *testing.T) {
	v := newVendor(t, 2<<20, 1<<20, 5<<10)
	operator := v.atSite()
	address := serving(t, operator, t.TempDir())
	prefix, receipt := "oci://"+address+"/site", filepath.Join(t.TempDir(), "site.receipt")
	first, _ := v.pack(t, v.repo)
	ref := strings.TrimSpace(operator.run(t, "import", first, prefix, "--key", v.pub))
	mentions(t, operator.run(t, "receipt", prefix, "-o", receipt), "1 release")

	v.edit(t, "1.1.0", "green")
	var deltas []string
	for _, base := range []string{receipt, first, ref} {
		var written struct {
			File string
			Size int
		}
		sure(0, json.Unmarshal([]byte(operator.run(t, "pack", v.repo, "--key", v.key, "--since", base, "--via", "ghcr.io="+v.upstream.Host+"/ghcr.io",
			"-o", filepath.Join(t.TempDir(), "delta.tar"), "--json")), &written))
		if deltas = append(deltas, written.File); written.Size > 32<<10 || !bytes.Equal(readAll(written.File), readAll(deltas[0])) {
			t.Errorf("--since %s gave %d bytes, or others than the receipt did", base, written.Size)
		}
	}
	v.upstream.Stop()
	_, stderr := operator.exits(t, 2, "import", deltas[0], prefix+"/elsewhere", "--key", v.pub)
	mentions(t, stderr, "nothing was written", "Import shop 1.0.0 first")
	operator.exits(t, 2, "serve", deltas[0], "--key", v.pub, "--listen", "127.0.0.1:0")
	operator.run(t, "import", deltas[0], prefix, "--key", v.pub)

	operator.exits(t, 2, "prune", prefix+"/shop", "--keep", "1")
	mentions(t, operator.run(t, "prune", prefix+"/shop", "--keep", "0", "--protect", ref, "--dry-run"), "keep: protected", "This would delete 1 release")
	mentions(t, operator.run(t, "prune", prefix+"/shop", "--keep", "1", "--yes"), "Deleted 1 release")
	operator.exits(t, 1, "verify", ref, "--key", v.pub)
	mentions(t, operator.run(t, "verify", prefix+"/shop:1.1.0", "--key", v.pub), "Verified shop 1.1.0 (3 images")
}

// serving runs serve until the test ends, and gives what it printed.
func serving(t *testing.T, u *user, args ...string) string {
	t.Helper()
	cmd := u.command(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	stdout := sure(cmd.StdoutPipe())
	sure(0, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return strings.TrimSpace(sure(bufio.NewReader(stdout).ReadString('\n')))
}

func TestOtherToolsReadAServedArchive(t *testing.T) {
	v := newVendor(t, 2<<20, 5<<10)
	archive, _ := v.pack(t, v.repo, "--split", "1MiB")
	v.upstream.Stop()
	operator := v.atSite()
	operator.exits(t, 3, "serve", archive, "--key", newUser(t).pub, "--listen", "127.0.0.1:0")
	ref := serving(t, operator, archive+".001", "--key", v.pub)
	host, _, _ := strings.Cut(strings.TrimPrefix(ref, "oci://"), "/")
	image := host + "/" + v.images[0]

	mentions(t, lab.Run(t, "crane", "validate", "--remote", image), "PASS")
	mentions(t, lab.Run(t, "crane", "ls", host+"/shop"), "1.0.0\n")
	mentions(t, lab.Run(t, "crane", "catalog", host), "ghcr.io/shop/app1\n")
	lab.Run(t, "skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+image, "dir:"+t.TempDir())
	for _, format := range []string{"--new-bundle-format=false", "--new-bundle-format=true"} {
		lab.Run(t, "cosign", "verify", "--key", v.pub, "--insecure-ignore-tlog", "--allow-http-registry", format, host+"/shop:1.0.0")
	}
	if _, err := lab.Try(t, "crane", "tag", image, "other"); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("a write gave %v", err)
	}
	exported := filepath.Join(t.TempDir(), "again.tar")
	if operator.run(t, "export", ref, "--key", v.pub, "--split", "1MiB", "-o", exported); !bytes.Equal(readAll(exported+".*"), readAll(archive+".*")) {
		t.Error("the served release exports to other bytes")
	}

	// A range is served for a client that resumes, and nothing once the file has changed.
	for layer, content := range v.layers {
		if len(content) < 1<<20 {
			continue
		}
		fetch := func() (string, error) {
			request := sure(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host+"/v2/ghcr.io/shop/app0/blobs/"+layer, nil))
			request.Header.Set("Range", "bytes=1500000-")
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			var body bytes.Buffer
			_, err = body.ReadFrom(response.Body)
			return body.String(), err
		}
		if got, err := fetch(); err != nil || got != string(content[1500000:]) {
			t.Errorf("the range has %d bytes (%v)", len(got), err)
		}
		sure(0, os.WriteFile(archive+".002", make([]byte, 1<<20), 0o600))
		if _, err := fetch(); err == nil {
			t.Error("a changed layer was served whole")
		}
	}
	operator.exits(t, 3, "serve", archive, "--key", v.pub, "--listen", "127.0.0.1:0")
}
