package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
)

// treeWith is a repository that applies one ConfigMap, with more lines in its blueprint.
func treeWith(t *testing.T, lines string, files map[string]string) string {
	t.Helper()
	tree := map[string]string{
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nkustomize: [{name: apps, path: ./apps}]\n" + lines,
		"apps/map.yaml":  "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: default}\n",
	}
	maps.Copy(tree, files)
	return lab.WriteFiles(t, tree)
}

func seededBytes(seed string, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data)
	return string(data)
}

// orasPush publishes an artifact, as `oras push` does with the arguments in a folder of the files.
func orasPush(t *testing.T, to *lab.Registry, path string, files map[string]string, args ...string) {
	t.Helper()
	cmd := lab.Command(t, "oras", append([]string{"push", "--plain-http", to.Host + "/" + path}, args...)...)
	cmd.Dir = lab.WriteFiles(t, files)
	if output, err := lab.Output(cmd); err != nil {
		t.Fatal(err, output)
	}
}

func assertFolderHolds(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got := lab.ReadFiles(t, dir)
	assertEqual(t, "the files in "+dir, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	for name, content := range want {
		if got[name] != content {
			t.Errorf("%s has other content", name)
		}
	}
}

// extracts checks that extract fills a new folder with exactly the files.
func (u *user) extracts(t *testing.T, release string, want map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	u.run(t, "extract", release, "--key", u.pub, "-o", dir)
	assertFolderHolds(t, dir, want)
	return dir
}

// pipes runs the program with data on a pipe, and gives its exit code.
func (u *user) pipes(t *testing.T, data []byte, args ...string) int {
	t.Helper()
	cmd := lab.Command(t, lab.Binary(t), args...)
	cmd.Env, cmd.Stdin = append(cmd.Env, u.env...), bytes.NewReader(data)
	output, _ := cmd.CombinedOutput()
	t.Logf("$ bundle %s\n%s", strings.Join(args, " "), output)
	return cmd.ProcessState.ExitCode()
}

func TestFilesCrossTheGapAsImagesDo(t *testing.T) {
	parallel(t)
	u := newUser(t)
	want := map[string]string{
		"bin/k3s": seededBytes("k3s", 3<<20), "bin/kubectl": seededBytes("k3s", 3<<20), "firmware.bin": seededBytes("2.1", 200_000), "empty": "",
		"model/weights.bin": seededBytes("weights", 1_500_000), "model/text/config.json": "{}",
	}
	var served atomic.Pointer[string]
	var dropNext atomic.Bool
	served.Store(new(want["bin/k3s"]))
	downloads := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := *served.Load()
		if dropNext.Swap(false) {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = io.WriteString(w, content[:1<<20])
			panic(http.ErrAbortHandler)
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}), lab.ServerOptions{})
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	orasPush(t, upstream, "ghcr.io/shop/model:3", map[string]string{"weights.bin": want["model/weights.bin"], "text/config.json": "{}"},
		"--artifact-type", "application/vnd.example.model", "weights.bin:application/vnd.example.weights", "text/config.json")
	tree := treeWith(t, `files:
  - {name: bin/k3s, url: "https://downloads.example.test/k3s", executable: true}
  - {name: bin/kubectl, url: "https://downloads.example.test/k3s"}
  - {name: firmware.bin, path: firmware.bin}
  - {name: empty, path: empty}
  - {name: model, url: "oci://ghcr.io/shop/model:3"}
`, map[string]string{"firmware.bin": want["firmware.bin"], "empty": ""})
	via := []string{"--via", upstream.Via(), "--via", "https://downloads.example.test=" + downloads.URL}

	// With no lock, a download is fetched once, and goes on after a dropped connection.
	dropNext.Store(true)
	archive, _ := u.pack(t, tree, via...)
	if got := len(downloads.Requests()); got != 2 {
		t.Errorf("the download took %d requests, want the one that was dropped and one more", got)
	}
	folder := u.extracts(t, archive, want)
	for name, executable := range map[string]bool{"bin/k3s": true, "bin/kubectl": false} {
		if mode := sure(os.Stat(filepath.Join(folder, name))).Mode(); runtime.GOOS != "windows" && (mode&0o100 != 0) != executable {
			t.Errorf("%s has the mode %s", name, mode)
		}
	}
	whole := sure(os.ReadFile(archive))

	// A lock gives the same release, which may also be cut into parts, or cross a pipe.
	u.run(t, append([]string{"lock", tree}, via...)...)
	parts, _ := u.pack(t, tree, append(via, "--split", "1MiB")...)
	assertEqual(t, "the digest with a lock", []string{u.inspect(t, parts).Digest}, []string{u.inspect(t, archive).Digest})
	u.extracts(t, parts+".001", want)
	piped := t.TempDir()
	assertEqual(t, "the exit code", []int{u.pipes(t, whole, "extract", "-", "--key", u.pub, "-o", piped)}, []int{0})
	assertFolderHolds(t, piped, want)

	// Damage leaves no file, not even the sound ones.
	flipped := slices.Clone(whole)
	flipped[bytes.Index(whole, []byte(want["firmware.bin"]))+100] ^= 1
	for _, data := range [][]byte{flipped, whole[:len(whole)-100_000]} {
		damaged, out := filepath.Join(t.TempDir(), "damaged.tar"), t.TempDir()
		if err := os.WriteFile(damaged, data, 0o600); err != nil {
			t.Fatal(err)
		}
		u.exits(t, 3, "verify", damaged, "--key", u.pub)
		u.exits(t, 3, "extract", damaged, "--key", u.pub, "-o", out)
		assertEqual(t, "the exit code", []int{u.pipes(t, data, "extract", "-", "--key", u.pub, "-o", out)}, []int{3})
		if left := sure(os.ReadDir(out)); len(left) > 0 {
			t.Errorf("a damaged archive left %v", left)
		}
	}

	// A registry holds the files, and --repair restores one that it has lost.
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	prefix, ref := "oci://"+site.Host+"/site", "oci://"+site.Host+"/site/shop:1.0.0"
	assertEqual(t, "the exit code", []int{u.pipes(t, whole, "import", "-", prefix, "--key", u.pub)}, []int{0})
	if err := os.Remove(site.BlobFile(digest.FromString(want["firmware.bin"]).String())); err != nil {
		t.Fatal(err)
	}
	_, said := u.exits(t, 3, "verify", ref, "--key", u.pub)
	mentions(t, said, "file firmware.bin")
	u.exits(t, 3, "extract", ref, "--key", u.pub, "-o", t.TempDir())
	u.run(t, "import", archive, prefix, "--key", u.pub, "--repair")
	u.extracts(t, ref, want)

	// So does another, by way of mirror and export, and so does `serve` on the archive.
	u.run(t, "mirror", ref, "oci://"+upstream.Host+"/flat", "--key", u.pub, "--flat")
	exported := filepath.Join(t.TempDir(), "exported.tar")
	u.run(t, "export", "oci://"+upstream.Host+"/flat/shop:1.0.0", "--key", u.pub, "-o", exported)
	u.extracts(t, exported, want)
	address := lab.FreeAddress(t)
	lab.StartProcess(t, lab.Command(t, lab.Binary(t), "serve", archive, "--key", u.pub, "--listen", address)).Await(t, lab.Listening(address))
	u.extracts(t, "oci://"+address+"/shop:1.0.0", want)

	// A delta has only the changed file, and what the lock pins and the site has is not fetched.
	firstFirmware := digest.FromString(want["firmware.bin"])
	want["firmware.bin"] = seededBytes("2.2", 200_000)
	if err := os.WriteFile(filepath.Join(tree, "firmware.bin"), []byte(want["firmware.bin"]), 0o600); err != nil {
		t.Fatal(err)
	}
	receipt := filepath.Join(t.TempDir(), "site.receipt")
	u.run(t, "receipt", prefix, "-o", receipt)
	downloads.ResetRequests()
	u.run(t, append([]string{"lock", tree}, via...)...)
	delta, _ := u.pack(t, tree, append(via, "--since", receipt, "--version", "1.1.0")...)
	if size := sure(os.Stat(delta)).Size(); size > 300_000 || len(downloads.Requests()) > 0 {
		t.Errorf("the delta has %d bytes, and made the requests %v", size, downloads.Requests())
	}
	_, said = u.exits(t, 2, "extract", delta, "--key", u.pub, "-o", t.TempDir())
	mentions(t, said, "file bin/k3s", "Import the archive")
	u.run(t, "extract", delta, "--key", u.pub, "-o", folder)
	assertFolderHolds(t, folder, want)
	next := u.deliver(t, delta, site)

	// prune deletes the file that only the old release has.
	holds := func(content digest.Digest) bool {
		for tag := range strings.FieldsSeq(lab.Run(t, "crane", "ls", site.Host+"/site/shop/files")) {
			if strings.Contains(lab.Run(t, "crane", "manifest", site.Host+"/site/shop/files:"+tag), content.String()) {
				return true
			}
		}
		return false
	}
	before := holds(firstFirmware)
	u.run(t, "prune", prefix+"/shop", "--keep", "1", "--yes")
	assertEqual(t, "whether the old firmware is there, before and after prune", []bool{before, holds(firstFirmware)}, []bool{true, false})
	u.extracts(t, next, want)

	// A download that differs from the lock is refused, whatever its size, until its pin is moved.
	for _, size := range []int{3 << 20, 1 << 20, 4 << 20} {
		served.Store(new(seededBytes("other", size)))
		out := t.TempDir()
		_, said = u.exits(t, 3, append([]string{"pack", tree, "--key", u.key, "-o", filepath.Join(out, "shop.tar")}, via...)...)
		mentions(t, said, "https://downloads.example.test/k3s", "bundle lock --update k3s")
		assertFolderHolds(t, out, nil)
	}
	_, said = u.exits(t, 3, append([]string{"push", tree, "oci://" + upstream.Host + "/pushed", "--key", u.key}, via...)...)
	mentions(t, said, "bundle lock --update k3s")
	mentions(t, u.run(t, append([]string{"lock", tree, "--update", "k3s"}, via...)...), "moved download", "1 change")
}

// The lock hides a parameter that may be a token, and that must not make two downloads one.
func TestDownloadsThatDifferInAHiddenParameterStayApart(t *testing.T) {
	parallel(t)
	u := newUser(t)
	downloads := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"a": "first", "b": "second"}[r.FormValue("key")])
	}), lab.ServerOptions{})
	tree := treeWith(t, fmt.Sprintf("files: [{name: a, url: '%s/get?key=a'}, {name: b, url: '%[1]s/get?key=b'}]\n", downloads.URL), nil)
	u.run(t, "lock", tree)
	archive, _ := u.pack(t, tree)
	u.extracts(t, archive, map[string]string{"a": "first", "b": "second"})
}

func TestAnArtifactBecomesFiles(t *testing.T) {
	parallel(t)
	u := newUser(t)
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	annotated := func(path, layerAnnotations string, args ...string) {
		files := map[string]string{"a": "first", "b": "second", "annotations.json": layerAnnotations}
		orasPush(t, upstream, "ghcr.io/shop/"+path, files, append([]string{"--annotation-file", "annotations.json"}, args...)...)
	}
	annotated("modelpack:1", `{"a": {"org.cncf.model.filepath": "model.gguf"}, "b": {"org.cncf.model.filepath": "LICENSE"}}`,
		"a:application/vnd.cncf.model.weight.v1.raw", "b:application/vnd.cncf.model.doc.v1.tar")
	annotated("nameless:1", `{"a": {"org.opencontainers.image.title": ""}}`, "a")
	annotated("leaves:1", `{"a": {"org.cncf.model.filepath": "../../a"}}`, "a")
	annotated("collides:1", `{"b": {"org.cncf.model.filepath": "A"}}`, "a", "b")
	orasPush(t, upstream, "ghcr.io/shop/folder:1", map[string]string{"docs/a": "first"}, "docs")
	index := upstream.PushImage(t, "ghcr.io/shop/index:1", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}})
	entries := func(names ...string) (lines string) {
		for _, name := range names {
			lines += fmt.Sprintf("  - {name: %s, url: 'oci://ghcr.io/shop/%[1]s:1'}\n", name)
		}
		return "files:\n" + lines
	}

	archive, _ := u.pack(t, treeWith(t, entries("modelpack", "nameless", "folder", "index"), nil), "--via", upstream.Via())
	out := t.TempDir()
	u.run(t, "extract", archive, "--key", u.pub, "-o", out)
	got := lab.ReadFiles(t, out)
	assertEqual(t, "the files", []string{got["modelpack/model.gguf"], got["modelpack/LICENSE.tar"], got["nameless"]}, []string{"first", "second", "first"})
	mentions(t, lab.Run(t, "tar", "-tzf", filepath.Join(out, "folder", "docs.tar.gz")), "docs/a")
	lab.Run(t, "oras", "cp", "--from-oci-layout", filepath.Join(out, "index")+":1", "--to-plain-http", upstream.Host+"/copy:1")
	assertEqual(t, "the digest of the layout's copy", []string{upstream.Digest(t, "copy:1")}, []string{index.Digest})

	_, said := u.exits(t, 2, "lock", treeWith(t, entries("leaves", "collides"), nil), "--via", upstream.Via())
	mentions(t, said, `"leaves/../../a", but it leaves the folder`, `collides with "collides/a" on a disk that ignores case`)

	// A rule for images demands the artifact's signature too.
	demanding := treeWith(t, entries("nameless")+"verify: [{image: 'ghcr.io/shop/*', key: vendor.pub}]\n", map[string]string{"vendor.pub": string(sure(os.ReadFile(u.pub)))})
	_, said = u.exits(t, 3, "pack", demanding, "--key", u.key, "-o", archive, "--via", upstream.Via())
	mentions(t, said, "file nameless", "ghcr.io/shop/nameless:1")
}

func TestContainerdLoadsExtractedImages(t *testing.T) {
	parallel(t)
	containerd := lab.StartContainerd(t)
	u := newUser(t)
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	three := lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64", "linux/s390x"}, Attestations: true, Base: "shared"}
	whole := upstream.PushImage(t, "docker.io/library/redis:8", three)
	byDigest := upstream.PushImage(t, "ghcr.io/shop/pinned:1", three)
	three.Docker = true
	older := upstream.PushImage(t, "ghcr.io/shop/web:old", three)
	both := upstream.PushImage(t, "ghcr.io/shop/both:2", three)
	web := upstream.PushImage(t, "ghcr.io/shop/web:1", lab.ImageOptions{Platforms: []string{"linux/amd64", "linux/arm64"}, LayerSize: 2 << 20})
	archive, _ := u.pack(t, treeWith(t, fmt.Sprintf(`platforms: [linux/amd64, linux/arm64]
images:
  include: [redis:8, ghcr.io/shop/pinned@%s, ghcr.io/shop/web:1, "ghcr.io/shop/web:1@%s", "ghcr.io/shop/both:2@%s"]
`, byDigest.Digest, older.Digest, both.Digest), nil), "--via", upstream.Via())
	upstream.Stop()
	narrowed := u.inspect(t, archive).Images[0].Digest
	if narrowed == whole.Digest {
		t.Fatal("`platforms` did not narrow redis")
	}

	out := t.TempDir()
	tar := filepath.Join(out, "shop-images.tar")
	u.run(t, "extract", archive, "--key", u.pub, "--images", "-o", out)
	ctr := func(args ...string) string {
		output, err := lab.Output(containerd.Ctr(t, args...))
		if err != nil {
			t.Fatal(err, output)
		}
		return output
	}
	// k3s imports all platforms, and ctr by default only its own. Unpacking takes root.
	for namespace, flags := range map[string][]string{"k3s": {"--all-platforms", "--no-unpack"}, "ctr": {"--snapshotter", "native", fmt.Sprint("--no-unpack=", os.Getuid() != 0)}} {
		ctr(slices.Concat([]string{"-n", namespace, "images", "import"}, flags, []string{tar})...)
		var loaded []string
		for _, line := range slices.Collect(strings.Lines(ctr("-n", namespace, "images", "check", "--snapshotter", "native")))[1:] {
			loaded = append(loaded, strings.Fields(line)[0]+" "+strings.Join(strings.Fields(line)[2:4], " "))
		}
		assertEqual(t, "the images of "+namespace, loaded, []string{
			"docker.io/library/redis:8 " + narrowed + " complete",
			"ghcr.io/shop/both:2 " + both.Digest + " complete",
			"ghcr.io/shop/both@" + both.Digest + " " + both.Digest + " complete",
			"ghcr.io/shop/pinned@" + byDigest.Digest + " " + byDigest.Digest + " complete",
			"ghcr.io/shop/web:1 " + web.Digest + " complete",
			"ghcr.io/shop/web@" + older.Digest + " " + older.Digest + " complete",
		})
	}
	mentions(t, ctr("-n", "k3s", "content", "list", "--quiet"), slices.Concat(web.Layers, byDigest.Layers)...)

	// A pipe gives the same tar, which replaces an older one, and never a release's archive.
	first, data := string(sure(os.ReadFile(tar))), sure(os.ReadFile(archive))
	assertEqual(t, "the exit code", []int{u.pipes(t, data, "extract", "-", "--key", u.pub, "--images", "-o", tar)}, []int{0})
	assertFolderHolds(t, out, map[string]string{"shop-images.tar": first})
	u.exits(t, 2, "extract", archive, "--key", u.pub, "--images", "-o", archive)

	data[len(data)-1<<20] ^= 1
	out = t.TempDir()
	assertEqual(t, "the exit code", []int{u.pipes(t, data, "extract", "-", "--key", u.pub, "--images", "-o", out)}, []int{3})
	assertFolderHolds(t, out, nil)
}

func TestExtractMindsTheFolderAsItIs(t *testing.T) {
	parallel(t)
	if runtime.GOOS == "windows" {
		t.Skip("it needs links and modes")
	}
	u := newUser(t)
	archive, _ := u.pack(t, treeWith(t, "files: [{name: bin/tool, path: a}, {name: sbin/tool, path: b, executable: true}]\n", map[string]string{"a": "first", "b": "second"}))
	out := lab.WriteFiles(t, map[string]string{"sbin/tool": "older"})
	tool := filepath.Join(out, "sbin", "tool")
	if err := errors.Join(os.Symlink("sbin", filepath.Join(out, "bin")), os.Chmod(tool, 0o600)); err != nil {
		t.Fatal(err)
	}
	_, said := u.exits(t, 2, "extract", archive, "--key", u.pub, "-o", out)
	mentions(t, said, "through a link it is the same file")
	mentions(t, string(sure(os.ReadFile(tool))), "older")

	u.run(t, "extract", archive, "sbin", "--key", u.pub, "-o", out)
	mentions(t, string(sure(os.ReadFile(tool))), "second")
	if mode := sure(os.Stat(tool)).Mode(); mode != 0o700 {
		t.Errorf("the private file now has the mode %s", mode)
	}
}
