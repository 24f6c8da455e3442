package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/texts"
)

// program is one of several programs of about 150 KiB, at some patch release.
func program(which uint64, version int) []byte { return texts.Program(which, 600, version) }

func gzipOf(text []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(text)
	_ = w.Close()
	return out.Bytes()
}

type changedLayers struct {
	Size           int64
	Patched, Whole []struct{ Name, Digest, Reason string }
}

// reasons has "patch" or the reason for each layer's digest.
func (c changedLayers) reasons() map[string]string {
	reasons := map[string]string{}
	for _, layer := range c.Patched {
		reasons[layer.Digest] = "patch"
	}
	for _, layer := range c.Whole {
		reasons[layer.Digest] = layer.Reason
	}
	return reasons
}

func (u *user) changedLayers(t *testing.T, args ...string) (found changedLayers) {
	t.Helper()
	if err := json.Unmarshal([]byte(u.run(t, append(args, "--json")...)), &found); err != nil {
		t.Fatal(err)
	}
	return found
}

// withEmptyCache is the same user on another machine.
func (u *user) withEmptyCache(t *testing.T) *user {
	other := *u
	other.env = append(slices.Clone(u.env), "BUNDLE_CACHE="+t.TempDir())
	return &other
}

// patchedShop has two releases, in which each layer and file of the second is a patch release of the first's.
type patchedShop struct {
	*user
	upstream *lab.Registry
	via      []string
	trees    [2]string
	images   [2]lab.Artifact
	// first is the whole archive of 1.0.0. delta is that of 1.0.1, from the receipt of a site that has the first.
	first, receipt, delta string
	// want says how each changed layer and file travels in delta.
	want map[string]string
}

func newPatchedShop(t *testing.T) *patchedShop {
	s := &patchedShop{user: newUser(t), upstream: lab.NewRegistry(t, lab.RegistryOptions{}), want: map[string]string{}}
	downloads := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(program(7, strings.Count(r.URL.Path, "1.1")))
	}), lab.ServerOptions{})
	s.via = []string{"--via", "https://downloads.example.test=" + downloads.URL, "--via", s.upstream.Via()}
	packer, _ := zstd.NewWriter(nil)
	for version := range 2 {
		expect := func(reason string, blob []byte) []byte {
			if version == 1 {
				s.want[digest.FromBytes(blob).String()] = reason
			}
			return blob
		}
		shared := gzipOf(program(1, 0))
		arm := [][]byte{shared, expect("patch", gzipOf(program(3, version)))}
		if version == 1 { // a layer that is new, and moves the next one up
			arm = slices.Insert(arm, 1, expect("no-base", texts.Noise(9, 3<<20)))
		}
		image := fmt.Sprint("registry.example.test/web:1.", version)
		s.images[version] = s.upstream.PushLayers(t, image, map[string][][]byte{"linux/arm64": arm, "linux/amd64": {
			shared, expect("patch", gzipOf(program(2, version))), expect("patch", program(4, version)),
			expect("zstd", packer.EncodeAll(program(5, version), nil)), expect("no-gain", gzipOf(texts.Noise(uint64(version), 40000))),
		}})
		expect("patch", program(7, version))
		s.trees[version] = treeWith(t, fmt.Sprintf("images: {include: [%q]}\nfiles:\n"+
			"  - {name: bin/tool, url: \"https://downloads.example.test/1.%[2]d/tool\"}\n  - {name: firmware-2.%[2]d.bin, path: firmware}\n", image, version),
			map[string]string{"firmware": string(expect("base-not-found", program(8, version)))})
	}
	s.first, _ = s.pack(t, s.trees[0], s.via...)
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	s.deliver(t, s.first, site)
	s.receipt, s.delta = filepath.Join(s.dir, "site.receipt"), filepath.Join(s.dir, "delta.tar")
	s.run(t, "receipt", "oci://"+site.Host+"/site", "-o", s.receipt)
	return s
}

func (s *patchedShop) packSecond(output string, flags ...string) []string {
	return slices.Concat([]string{"pack", s.trees[1], "--version", "1.0.1", "--key", s.key, "-o", output}, s.via, flags)
}

// newSite has the first release. It gives the arguments that import an archive there.
func (s *patchedShop) newSite(t *testing.T) (site *lab.Registry, importing func(archive string, flags ...string) []string) {
	site = lab.NewRegistry(t, lab.RegistryOptions{})
	importing = func(archive string, flags ...string) []string {
		return append([]string{"import", archive, "oci://" + site.Host + "/site", "--key", s.pub}, flags...)
	}
	s.run(t, importing(s.first)...)
	site.ResetRequests()
	return site, importing
}

func (s *patchedShop) assertArrived(t *testing.T, site *lab.Registry) {
	t.Helper()
	s.run(t, "verify", "oci://"+site.Host+"/site/shop:1.0.1", "--key", s.pub)
	if got := site.Digest(t, "site/registry.example.test/web:1.1"); got != s.images[1].Digest {
		t.Errorf("the image is %s at the site, and %s upstream", got, s.images[1].Digest)
	}
}

func assertReasons(t *testing.T, got changedLayers, want map[string]string) {
	t.Helper()
	if fmt.Sprint(got.reasons()) != fmt.Sprint(want) {
		t.Errorf("the layers travel so: %+v\nwant %v", got, want)
	}
}

// rewriteArchive copies an archive, with each entry as edit returns it, and without its checksums.
func rewriteArchive(t *testing.T, from string, edit func(name string, content []byte) (string, []byte)) string {
	var out bytes.Buffer
	entries, w := tar.NewReader(bytes.NewReader(readFile(t, from))), tar.NewWriter(&out)
	for header, err := entries.Next(); err == nil; header, err = entries.Next() {
		content, _ := io.ReadAll(entries)
		name, content := edit(header.Name, content)
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		_, _ = w.Write(content)
	}
	_ = w.Close()
	return filepath.Join(lab.WriteFiles(t, map[string]string{"edited.tar": out.String()}), "edited.tar")
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// patchesIn gives the entries of delta.json by the digest of the layer that each makes.
func patchesIn(t *testing.T, archive string) (patches map[string]struct{ Base, Patch struct{ Digest string } }) {
	rewriteArchive(t, archive, func(name string, content []byte) (string, []byte) {
		if name == "delta.json" {
			_ = json.Unmarshal(content, &struct{ Patches any }{&patches})
		}
		return name, content
	})
	return patches
}

// countFetches counts the downloads of a blob from a registry, and not the probes for its first byte.
func countFetches(registry *lab.Registry, sum string) (count int) {
	for _, request := range registry.Requests() {
		if request.Method == http.MethodGet && request.Range != "bytes=0-0" && strings.HasSuffix(request.Path, "/blobs/"+sum) {
			count++
		}
	}
	return count
}

// writesManifestOf reports whether a request writes a manifest that names a layer.
func writesManifestOf(r *http.Request, layer string) bool {
	if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/manifests/") {
		return false
	}
	manifest, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(manifest))
	return bytes.Contains(manifest, []byte(layer))
}

func TestChangedLayersTravelAsPatches(t *testing.T) {
	parallel(t)
	s := newPatchedShop(t)
	s.upstream.ResetRequests()
	packed := s.changedLayers(t, s.packSecond(s.delta, "--since", s.receipt)...)
	assertReasons(t, packed, s.want)
	for sum, reason := range s.want {
		if fetches := countFetches(s.upstream, sum); fetches > 1 {
			t.Errorf("%s (%s) was fetched %d times", sum, reason, fetches)
		}
	}
	delta := readFile(t, s.delta)
	layer := digest.FromBytes(gzipOf(program(2, 1))).String()
	base, patch := patchesIn(t, s.delta)[layer].Base.Digest, patchesIn(t, s.delta)[layer].Patch.Digest
	firmware := digest.FromBytes(program(8, 1)).String()

	t.Run("inspect says how each travels, and a dry run gives a bound", func(t *testing.T) {
		assertReasons(t, s.changedLayers(t, "inspect", s.delta), s.want)
		mentions(t, s.run(t, "inspect", s.delta), "Patched: 4 layers", "Whole: 4 layers", "compressed with zstd", "file firmware-2.1.bin")
		unpatched := s.changedLayers(t, s.packSecond(filepath.Join(t.TempDir(), "a.tar"), "--since", s.receipt, "--no-patches")...)
		bound := s.changedLayers(t, s.packSecond("unused", "--since", s.receipt, "--dry-run")...)
		if len(unpatched.Patched) > 0 || unpatched.Size < packed.Size+400_000 || bound.Size < unpatched.Size {
			t.Errorf("with patches %d bytes, without %d, and by the dry run %d", packed.Size, unpatched.Size, bound.Size)
		}
	})

	t.Run("a pipe brings the upstream's bytes, and so does the archive once it is signed again", func(t *testing.T) {
		site, importing := s.newSite(t)
		signed := filepath.Join(t.TempDir(), "signed.tar")
		other := newUser(t)
		other.run(t, "sign", s.delta, "--key", other.key, "--trust", s.pub, "-o", signed)
		assertReasons(t, s.changedLayers(t, "inspect", signed), s.want)
		if code := s.pipes(t, readFile(t, signed), importing("-")...); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		s.assertArrived(t, site)
	})

	t.Run("the same patches come from the cache, with no layer fetched, and from none", func(t *testing.T) {
		s.upstream.ResetRequests()
		if again := s.run(t, s.packSecond("-", "--since", s.receipt)...); !haveSamePatches(t, again, s.delta) {
			t.Error("the patches from the cache differ")
		}
		for _, request := range s.upstream.Requests() {
			if strings.HasSuffix(request.Path, layer) || strings.HasSuffix(request.Path, base) {
				t.Errorf("%s was fetched again", request.Path)
			}
		}
		if afresh := s.withEmptyCache(t).run(t, s.packSecond("-", "--since", s.receipt)...); !haveSamePatches(t, afresh, s.delta) {
			t.Error("the patches differ when they are made again")
		}
	})

	t.Run("a cache that is damaged or can't be written gives the same patches", func(t *testing.T) {
		cached := sure(filepath.Glob(filepath.Join(s.dir, "cache", "patches", "*")))
		if len(cached) != 5 {
			t.Fatalf("the cache has %q", cached)
		}
		for i, name := range cached {
			content := readFile(t, name)
			content[(i%2)*(len(content)-2)] ^= 1
			if err := os.WriteFile(name, content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		readOnly := *s.user
		readOnly.env = append(slices.Clone(s.env), "BUNDLE_CACHE="+s.receipt)
		for _, u := range []*user{s.user, &readOnly} {
			archive := filepath.Join(t.TempDir(), "a.tar")
			assertReasons(t, u.changedLayers(t, s.packSecond(archive, "--since", s.receipt)...), s.want)
			u.run(t, "verify", archive, "--key", s.pub)
			if !haveSamePatches(t, string(delta), archive) {
				t.Error("the patches differ")
			}
		}
	})

	t.Run("extract updates a folder from the files in it", func(t *testing.T) {
		archive := filepath.Join(t.TempDir(), "a.tar")
		if got := s.withEmptyCache(t).changedLayers(t, s.packSecond(archive, "--since", s.first)...); got.reasons()[firmware] != "patch" {
			t.Fatalf("the local file has no patch: %+v", got)
		}
		_, said := s.exits(t, 2, "extract", archive, "--key", s.pub, "-o", t.TempDir())
		mentions(t, said, "file bin/tool", "Import the archive")
		for _, from := range []string{archive, "-"} {
			folder := t.TempDir()
			s.run(t, "extract", s.first, "--key", s.pub, "-o", folder)
			if code := s.pipes(t, readFile(t, archive), "extract", from, "--key", s.pub, "-o", folder); code != 0 {
				t.Fatalf("from %s, the exit code is %d", from, code)
			}
			assertFolderHolds(t, folder, map[string]string{
				"bin/tool": string(program(7, 1)), "firmware-2.0.bin": string(program(8, 0)), "firmware-2.1.bin": string(program(8, 1)),
			})
		}
	})

	t.Run("manifests don't wait for the last rebuild, a layer that is collected is rebuilt, and its base is read once", func(t *testing.T) {
		site, importing := s.newSite(t)
		hasManifest, markManifest := context.WithCancel(t.Context())
		var uploads atomic.Int64
		var collect sync.Once
		site.Wrap(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				for _, patched := range packed.Patched {
					if writesManifestOf(r, patched.Digest) {
						markManifest()
					}
					isLastUpload := r.URL.Query().Get("digest") == patched.Digest && uploads.Add(1) == int64(len(packed.Patched))
					if isLastUpload {
						select {
						case <-hasManifest.Done():
						case <-time.After(time.Minute):
							t.Error("no manifest came before the last rebuilt layer")
						}
					}
				}
				if writesManifestOf(r, layer) {
					collect.Do(func() { _ = os.Remove(site.BlobFile(layer)) })
				}
				next.ServeHTTP(w, r)
			})
		})
		s.run(t, importing(s.delta)...)
		if got, want := uploads.Load(), int64(len(packed.Patched)+1); got != want {
			t.Errorf("rebuilt layers were uploaded %d times, want %d", got, want)
		}
		if fetches := countFetches(site, base); fetches != 1 {
			t.Errorf("the base was read %d times", fetches)
		}
		s.assertArrived(t, site)
	})

	t.Run("an earlier archive has the bases, and the patches go in parts", func(t *testing.T) {
		parts := filepath.Join(t.TempDir(), "parts.tar")
		got := s.withEmptyCache(t).changedLayers(t, s.packSecond(parts, "--since", s.first, "--split", "1MiB")...)
		if got.reasons()[firmware] != "patch" {
			t.Errorf("the local file has no patch: %+v", got)
		}
		site, importing := s.newSite(t)
		s.run(t, importing(parts)...)
		s.assertArrived(t, site)

		releases := "oci://" + site.Host + "/site/shop:"
		exported := s.withEmptyCache(t).changedLayers(t, "export", releases+"1.0.1", "--key", s.pub, "--since", releases+"1.0.0", "-o", filepath.Join(t.TempDir(), "a.tar"))
		assertReasons(t, exported, got.reasons())
	})

	t.Run("a receipt of format 1 gets none", func(t *testing.T) {
		old := lab.WriteFiles(t, map[string]string{"receipt": "bundle receipt 1\n" + base + " 1\n"})
		got := s.changedLayers(t, s.packSecond(filepath.Join(old, "a.tar"), "--since", filepath.Join(old, "receipt"), "--since", s.first)...)
		assertReasons(t, got, nil)
	})

	t.Run("an import that stops repeats no layer, and a repair rebuilds a damaged one", func(t *testing.T) {
		site, importing := s.newSite(t)
		var refuses atomic.Bool
		refuses.Store(true)
		site.Wrap(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if refuses.Load() && writesManifestOf(r, layer) {
					http.Error(w, "no", http.StatusBadRequest)
					return
				}
				next.ServeHTTP(w, r)
			})
		})
		s.exits(t, 1, importing(s.delta)...)
		refuses.Store(false)
		site.ResetRequests()
		withoutPatch := rewriteArchive(t, s.delta, func(name string, content []byte) (string, []byte) {
			if strings.HasSuffix(name, patch[7:]) {
				clear(content)
			}
			return name, content
		})
		s.run(t, importing(withoutPatch)...)
		if slices.ContainsFunc(site.Requests(), func(r lab.Request) bool { return strings.HasSuffix(r.Path, base) }) {
			t.Error("the layer was rebuilt again")
		}
		s.assertArrived(t, site)

		if err := os.Remove(site.BlobFile(layer)); err != nil {
			t.Fatal(err)
		}
		s.run(t, importing(s.delta, "--repair")...)
		s.assertArrived(t, site)
	})

	t.Run("a damaged or made-up patch leaves no tag", func(t *testing.T) {
		site, importing := s.newSite(t)
		forged := ""
		damaged := rewriteArchive(t, s.delta, func(name string, content []byte) (string, []byte) {
			if strings.HasSuffix(name, patch[7:]) {
				content[len(content)/2] ^= 1
				forged = digest.FromBytes(content).Encoded()
			}
			return name, content
		})
		_, said := s.exits(t, 3, "verify", damaged, "--key", s.pub)
		mentions(t, said, "the patch for layer "+layer)
		s.exits(t, 3, importing(damaged)...)
		if len(site.Writes()) > 0 {
			t.Errorf("the damage was found only after %v", site.Writes())
		}
		madeUp := rewriteArchive(t, damaged, func(name string, content []byte) (string, []byte) {
			return strings.ReplaceAll(name, patch[7:], forged), bytes.ReplaceAll(content, []byte(patch[7:]), []byte(forged))
		})
		_, said = s.exits(t, 3, importing(madeUp)...)
		mentions(t, said, "web:1.1", "the patch is damaged")
		modest := rewriteArchive(t, s.delta, func(name string, content []byte) (string, []byte) {
			return name, regexp.MustCompile(`"scratch":\d+`).ReplaceAll(content, []byte(`"scratch":1`))
		})
		_, said = s.exits(t, 3, importing(modest)...)
		mentions(t, said, "more disk than the archive says")
		if code := s.pipes(t, readFile(t, madeUp), importing("-")...); code != 3 || site.Digest(t, "site/shop:1.0.1") != "" {
			t.Errorf("through a pipe, the exit code is %d", code)
		}
	})

	t.Run("a base that is damaged or missing, or a made-up need for disk, is named before any write", func(t *testing.T) {
		site, importing := s.newSite(t)
		hungry := rewriteArchive(t, s.delta, func(name string, content []byte) (string, []byte) {
			return name, bytes.Replace(content, []byte(`"scratch":`), []byte(`"scratch":99999999`), 1)
		})
		s.exits(t, 3, importing(hungry)...)
		huge := rewriteArchive(t, s.delta, func(name string, content []byte) (string, []byte) {
			return name, bytes.Replace(content, []byte(patch+`","size":`), []byte(patch+`","size":9999999999`), 1)
		})
		s.exits(t, 3, importing(huge)...)

		content := readFile(t, site.BlobFile(base))
		content[100] ^= 1
		if err := os.WriteFile(site.BlobFile(base), content, 0o600); err != nil {
			t.Fatal(err)
		}
		_, said := s.exits(t, 2, importing(s.delta)...)
		mentions(t, said, base, "damaged", "bundle receipt")
		if err := os.Remove(site.BlobFile(base)); err != nil {
			t.Fatal(err)
		}
		if code := s.pipes(t, delta, importing("-")...); code != 2 {
			t.Errorf("through a pipe, the exit code is %d", code)
		}
		_, said = s.exits(t, 2, importing(s.delta)...)
		mentions(t, said, base, "web:1.1", "bundle receipt")
		if len(site.Writes()) > 0 {
			t.Errorf("it wrote %v", site.Writes())
		}
	})

	t.Run("a base that upstream has lost leaves its layer whole", func(t *testing.T) {
		if err := os.Remove(s.upstream.BlobFile(base)); err != nil {
			t.Fatal(err)
		}
		got := s.withEmptyCache(t).changedLayers(t, s.packSecond(filepath.Join(t.TempDir(), "a.tar"), "--since", s.receipt)...)
		s.want[layer] = "base-not-found"
		assertReasons(t, got, s.want)
	})
}

// haveSamePatches compares an archive in memory with one on the disk.
func haveSamePatches(t *testing.T, content, archive string) bool {
	other := filepath.Join(lab.WriteFiles(t, map[string]string{"a.tar": content}), "a.tar")
	return fmt.Sprint(patchesIn(t, other)) == fmt.Sprint(patchesIn(t, archive))
}

// A receipt lists the layer under api alone, which stays as it is.
func TestASharedLayerIsABaseForEachOfItsImages(t *testing.T) {
	parallel(t)
	u, upstream, site := newUser(t), lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	before, after := gzipOf(program(1, 0)), gzipOf(program(1, 1))
	for image, layer := range map[string][]byte{"api:1.0": before, "web:1.0": before, "web:1.1": after} {
		upstream.PushLayers(t, "registry.example.test/"+image, map[string][][]byte{"linux/amd64": {layer}})
	}
	tree := func(web string) string {
		return treeWith(t, "images: {include: [registry.example.test/api:1.0, registry.example.test/"+web+"]}\n", nil)
	}
	first, _ := u.pack(t, tree("web:1.0"), "--via", upstream.Via())
	u.deliver(t, first, site)
	prefix, receipt, delta := "oci://"+site.Host+"/site", filepath.Join(u.dir, "site.receipt"), filepath.Join(u.dir, "delta.tar")
	u.run(t, "receipt", prefix, "-o", receipt)
	packed := u.changedLayers(t, "pack", tree("web:1.1"), "--version", "1.0.1", "--key", u.key, "--via", upstream.Via(), "--since", receipt, "-o", delta)
	assertReasons(t, packed, map[string]string{digest.FromBytes(after).String(): "patch"})
	u.run(t, "import", delta, prefix, "--key", u.pub)
}

// The patch is too large to come among a stream's first entries, and the site refuses to mount the layer in its second repository.
func TestAPatchedLayerOfTwoImagesComesThroughAPipe(t *testing.T) {
	parallel(t)
	u, upstream, site := newUser(t), lab.NewRegistry(t, lab.RegistryOptions{}), lab.NewRegistry(t, lab.RegistryOptions{})
	before := texts.Noise(1, 300_000)
	after := slices.Concat(before, texts.Noise(2, 100_000))
	var trees []string
	for version, layer := range [][]byte{before, after} {
		api, web := fmt.Sprint("registry.example.test/api:1.", version), fmt.Sprint("registry.example.test/web:1.", version)
		upstream.PushLayers(t, api, map[string][][]byte{"linux/amd64": {layer}})
		upstream.PushLayers(t, web, map[string][][]byte{"linux/amd64": {layer}})
		trees = append(trees, treeWith(t, "images: {include: ["+api+", "+web+"]}\n", nil))
	}
	first, _ := u.pack(t, trees[0], "--via", upstream.Via())
	u.deliver(t, first, site)
	delta, sum := filepath.Join(u.dir, "delta.tar"), digest.FromBytes(after).String()
	packed := u.changedLayers(t, "pack", trees[1], "--version", "1.0.1", "--key", u.key, "--via", upstream.Via(), "--since", first, "-o", delta)
	assertReasons(t, packed, map[string]string{sum: "patch"})

	site.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("mount") {
				r.URL.RawQuery = ""
			}
			next.ServeHTTP(w, r)
		})
	})
	site.ResetRequests()
	if code := u.pipes(t, readFile(t, delta), "import", "-", "oci://"+site.Host+"/site", "--key", u.pub); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	if fetches := countFetches(site, sum); fetches != 1 {
		t.Errorf("the layer was copied within the site %d times, and not once", fetches)
	}
	u.run(t, "verify", "oci://"+site.Host+"/site/shop:1.0.1", "--key", u.pub)
}

func TestADeltaUpdatesFilesWhoseFolderHasTheVersionInItsName(t *testing.T) {
	parallel(t)
	u, folder := newUser(t), t.TempDir()
	want := map[string]string{}
	var since []string
	for version := range 2 {
		files := map[string]string{"tool": string(program(1, version)), "data": string(program(2, 0))}
		tree := treeWith(t, fmt.Sprintf("files: [{name: opt/v1.%d/tool, path: tool}, {name: opt/v1.%[1]d/data, path: data}]\n", version), files)
		archive := filepath.Join(t.TempDir(), "a.tar")
		packed := u.changedLayers(t, append([]string{"pack", tree, "--version", fmt.Sprint("1.0.", version), "--key", u.key, "-o", archive}, since...)...)
		if len(packed.Patched) != version {
			t.Fatalf("the files travel so: %+v", packed)
		}
		since = []string{"--since", archive}
		u.run(t, "extract", archive, "--key", u.pub, "-o", folder)
		for name, content := range files {
			want[fmt.Sprintf("opt/v1.%d/%s", version, name)] = content
		}
		assertFolderHolds(t, folder, want)
	}
}
