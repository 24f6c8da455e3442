package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// TestEveryFormatStillOpens holds this build to what each released version has stored outside a cluster.
func TestEveryFormatStillOpens(t *testing.T) {
	parallel(t)
	for format := range frozenFormats {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			parallel(t)
			s := newFrozenSite(t, format)
			t.Run("commands print what they printed", s.printsTheSame)
			t.Run("a release in a registry", s.releasesOpen)
			t.Run("an archive, and a delta in parts", s.archivesOpen)
			t.Run("a blueprint and its lock", s.packsTheSame)
			t.Run("a receipt", s.receiptsOpen)
			t.Run("a channel", s.channelGoesOn)
			if format >= 2 {
				t.Run("the files of serve --init", s.keepsItsLogins)
				t.Run("an unfinished import", s.freesTheUnfinishedImport)
			}
		})
	}
}

// commands has the command for each file in the folder "printed". A format has only those that it could run.
func (s *frozenSite) commands() map[string][]string {
	emit := func(release string, flags ...string) []string {
		return append([]string{"emit", s.prefix + "/" + release, "--key", s.vendor, "--registry", "oci://registry.internal/site"}, flags...)
	}
	return map[string][]string{
		"emit-north.yaml":    emit("shop:1.0.0", "--cluster", "north", "--secret-ref", "pull"),
		"emit-south.yaml":    emit("shop:1.0.0", "--cluster", "south", "--service-account", "deployer"),
		"emit-windsor.yaml":  emit("windsor:1.0.0"),
		"emit-copy.yaml":     emit("kiosk-pr-7:1.0.0", "--provider", "gcp"),
		"emit-one.json":      emit("kiosk:1.0.0+cluster.south", "--json"),
		"emit-follower.yaml": {"emit", s.prefix + "/shop", "--follow", "stable", "--cluster", "south", "--key", s.site},
		"render-north.yaml":  {"render", s.prefix + "/shop:1.1.0", "--key", s.vendor, "--cluster", "north", "--helm"},
		"inspect.json":       {"inspect", s.prefix + "/shop:1.0.0", "--key", s.vendor, "--json"},
		"list.json":          {"list", s.prefix, "--json"},
		"prune.json":         {"prune", s.prefix + "/shop", "--keep", "0", "--dry-run", "--json"},
	}
}

// withoutOperatorsMark takes out the one thing that emit has added since format 1: an annotation that keeps
// the Flux Operator from deleting a top-level Kustomization which it may take for its own.
func (s *frozenSite) withoutOperatorsMark(emitted string) string {
	if s.format > 1 {
		return emitted
	}
	return strings.NewReplacer("    fluxcd.controlplane.io/prune: disabled\n", "", `,"fluxcd.controlplane.io/prune":"disabled"`, "").Replace(emitted)
}

// Other objects from emit for the same release would make a running cluster change by itself.
func (s *frozenSite) printsTheSame(t *testing.T) {
	for name, want := range lab.ReadFiles(t, s.path("printed")) {
		command := s.commands()[name]
		got := s.run(t, command...)
		switch command[0] {
		case "emit", "render":
			assertSameText(t, name, s.withoutOperatorsMark(got), s.moved(want))
		case "prune":
			assertKeeps(t, name, withSortedManifests(t, got), withSortedManifests(t, s.moved(want)))
		default:
			assertKeeps(t, name, got, s.moved(want))
		}
	}
}

// withSortedManifests leaves prune free to delete in any order.
func withSortedManifests(t *testing.T, text string) string {
	t.Helper()
	result := decoded[map[string]any](t, text)
	result["manifests"] = slices.Sorted(slices.Values(decoded[struct{ Manifests []string }](t, text).Manifests))
	return string(encode(t, result))
}

// releasesOpen verifies every byte of each release, and checks that no field of its record is passed over.
func (s *frozenSite) releasesOpen(t *testing.T) {
	// By repository and tag. The Windsor blueprint is in the flat layout.
	formats := map[string]int{"shop:0.9.0": 1, "shop:1.0.0": s.format, "shop:1.1.0": s.format, "windsor:1.0.0": 1}
	if s.format >= 2 {
		formats["kiosk-pr-7:1.0.0"], formats["kiosk:1.0.0_cluster.south"] = 2, 2
	}
	for name, format := range formats {
		s.run(t, "verify", s.prefix+"/"+name, "--key", s.vendor)
		stored := s.record(t, name)
		record := decoded[release.Record](t, stored)
		assertKeeps(t, name, string(encode(t, record)), stored)
		if record.Format != format {
			t.Errorf("%s has format %d, want %d", name, record.Format, format)
		}
	}
}

func (s *frozenSite) archivesOpen(t *testing.T) {
	whole, delta := s.archives.path("shop-1.0.0.tar"), s.archives.path("shop-1.1.0.tar.001")
	empty := "oci://" + lab.NewRegistry(t, lab.RegistryOptions{}).Host + "/site"
	_, said := s.exits(t, 2, "import", delta, empty, "--key", s.vendor)
	mentions(t, said, "shop 1.0.0")

	// The frozen receipt was taken after this import.
	s.run(t, "import", whole, empty, "--key", s.vendor)
	if s.format >= 2 { // a receipt of format 1 has fewer words
		assertSameText(t, "the receipt", withoutComments(s.run(t, "receipt", empty, "-o", "-")), withoutComments(s.read(t, "site.receipt")))
	}
	upgraded := strings.TrimSpace(s.run(t, "import", delta, empty, "--key", s.vendor))
	s.run(t, "verify", upgraded, "--key", s.vendor)
	assertSameText(t, "the render", s.run(t, "render", upgraded, "--cluster", "north", "--helm"), s.read(t, "printed/render-north.yaml"))
	assertKeeps(t, "inspect", s.run(t, "inspect", whole, "--key", s.vendor, "--json"), s.read(t, "printed/inspect.json"))
	if s.format < 2 {
		return
	}

	changed := s.changedLayers(t, "inspect", delta)
	assertEqual(t, "how the changed layers travel", slices.Sorted(maps.Values(changed.reasons())), []string{"no-base", "patch"})

	first := map[string]string{"bin/tool": "#!/bin/sh\necho tool\n", "empty": "", "firmware.bin": "firmware 1\n", "model/weights.txt": "1 2 3\n"}
	second := maps.Clone(first)
	second["firmware.bin"], second["notes.txt"] = "firmware 2\n", strings.Repeat("note\n", 4000)
	for from, want := range map[string]map[string]string{whole: first, upgraded: second} {
		dir := t.TempDir()
		s.run(t, "extract", from, "--key", s.vendor, "-o", dir)
		if got := lab.ReadFiles(t, dir); !maps.Equal(got, want) {
			t.Errorf("%s has the files %.40q, want %.40q", from, got, want)
		}
		assertSameText(t, "the output of bin/tool", lab.Run(t, filepath.Join(dir, "bin", "tool")), "tool\n")
	}
}

// upstreamFlags serves what the blueprint names. All of it has moved on since the lock was made.
func upstreamFlags(t *testing.T, upstream frozen) []string {
	t.Helper()
	web := lab.NewServer(t, http.FileServer(http.Dir(upstream.path("web"))), lab.ServerOptions{})
	return []string{
		"--via", "*=" + serveFolder(t, upstream.path("registry")),
		"--via", "https://www.example.test=" + web.URL,
		"--via", "https://git.example.test/platform=" + upstream.path("platform.git"),
	}
}

func (s *frozenSite) packsTheSame(t *testing.T) {
	read, err := lock.Read(s.path("shop/blueprint.lock"))
	mustSucceed(t, err)
	written := frozen(t.TempDir())
	mustSucceed(t, read.Write(written.path("blueprint.lock")))
	assertSameText(t, "the lock", withoutComments(written.read(t, "blueprint.lock")), withoutComments(s.read(t, "shop/blueprint.lock")))

	// A copy of the tree is no part of this project's Git repository, whose commit the release would name.
	flags := append(upstreamFlags(t, s.unpack(t, "upstream.tar.gz")), "--locked", "--version", "1.0.0")
	packed := func(name string) release.Record {
		archive, _ := s.pack(t, lab.WriteFiles(t, lab.ReadFiles(t, s.path(name))), flags...)
		return recordOf(t, archive)
	}
	assertKeeps(t, "windsor", string(encode(t, packed("windsor"))), s.record(t, "windsor:1.0.0"))

	got, want := packed("shop"), decoded[release.Record](t, s.record(t, "shop:1.0.0"))
	if s.format < 2 { // a chart that reads its version now has a plain copy, which the redirects name
		want.Format, want.Redirects = got.Format, nil
		for i := range want.Charts {
			want.Charts[i].ByVersion = false
		}
		for _, cluster := range want.Clusters {
			for i := range cluster.Kustomizations {
				cluster.Kustomizations[i].Redirects = ""
			}
		}
	}
	assertKeeps(t, "record", string(encode(t, got)), string(encode(t, want)))
}

func recordOf(t *testing.T, archive string) release.Record {
	t.Helper()
	opened, err := airgap.Open(archive)
	mustSucceed(t, err)
	defer opened.Close()
	claimed, err := opened.Origin().Inspect(t.Context())
	mustSucceed(t, err)
	return claimed.Record
}

// receiptsOpen writes what it has read, which shows that no line or word was passed over.
func (s *frozenSite) receiptsOpen(t *testing.T) {
	names := []string{"site.receipt"}
	if s.format >= 2 {
		names = append(names, "report.txt")
	}
	for _, name := range names {
		holds, err := airgap.ReadReceipt(strings.NewReader(s.read(t, name)))
		mustSucceed(t, err)
		assertSameText(t, name, withoutComments(string(airgap.FormatReceipt(holds))), withoutComments(s.read(t, "site.receipt")))
	}
}

// promotion gives the config of the channel's promotion, and the files that its clusters apply.
func (s *frozenSite) promotion(t *testing.T) (config map[string]any, files *source.Files) {
	t.Helper()
	manifest := s.manifest(t, "site/shop/channels/stable", "south")
	files, err := source.Untar([]byte(s.blob(t, manifest.Layers[0].Digest)))
	mustSucceed(t, err)
	return decoded[map[string]any](t, s.blob(t, manifest.Config.Digest)), files
}

// channelGoesOn promotes the channel's own release again, with no settings. Its clusters must get what they have.
func (s *frozenSite) channelGoesOn(t *testing.T) {
	promote := func(code int, version string, flags ...string) string {
		t.Helper()
		args := []string{"promote", s.prefix + "/shop:" + version, "--channel", "stable", "--cluster", "south", "--key", s.vendor, "--sign-key", s.key, "--trust", s.site}
		_, said := s.exits(t, code, append(args, flags...)...)
		return said
	}
	wantConfig, wantFiles := s.promotion(t)
	promote(0, "1.0.0")
	config, files := s.promotion(t)
	assertKeeps(t, "config", string(encode(t, config)), string(encode(t, wantConfig)))
	names := []string{"release.yaml", "previous.yaml", "held.yaml"}
	if s.format >= 2 {
		names = append(names, "syncs.yaml", "stamps.yaml")
	}
	for _, name := range names {
		want, err := wantFiles.ReadFile("shop/stable/south/" + name)
		mustSucceed(t, err)
		got, _ := files.ReadFile("shop/stable/south/" + name)
		assertSameText(t, name, s.withoutOperatorsMark(string(got)), string(want))
	}

	// The next promotion has to decode the settings, and write them anew.
	mentions(t, promote(0, "1.1.0"), "in place of 1.0.0")
	config, _ = s.promotion(t)
	assertKeeps(t, "site", string(encode(t, config["site"])), string(encode(t, wantConfig["site"])))

	s.promoteInALaterFormat(t, config)
	mentions(t, promote(1, "1.1.0"), "format 3", "upgrade bundle")
}

func (s *frozenSite) promoteInALaterFormat(t *testing.T, config map[string]any) {
	t.Helper()
	config["format"], config["site"] = 3, "reshaped"
	manifest := s.manifest(t, "site/shop/channels/stable", "south")
	promoted, _, _ := strings.Cut(manifest.Annotations["bundle/releases"], ",")
	later := release.Promotion{Releases: []digest.Digest{digest.Digest(promoted)}, Config: encode(t, config), Layer: []byte(s.blob(t, manifest.Layers[0].Digest))}
	signer, err := sign.LoadSigner([]byte(frozen(s.dir).read(t, "vendor.key")), []byte("secret"))
	mustSucceed(t, err)
	options := oci.ClientOptions{CA: []byte(s.read(t, "ca.pem"))}
	if s.format >= 2 {
		logins := decoded[struct{ Auths map[string]authn.AuthConfig }](t, s.folder.read(t, "push.json"))
		options.LoginHost, options.Username, options.Password = s.host, "push", logins.Auths[frozenHost].Password
	}
	client, err := oci.NewClient(options)
	mustSucceed(t, err)
	layout := release.Layout{Prefix: oci.Prefix{Registry: s.host, Path: "site"}, Name: "shop"}
	_, err = layout.Promote(t.Context(), client, "stable", "south", later, "", signer)
	mustSucceed(t, err)
}

// keepsItsLogins leaves out tls.crt, which serve renews once it is near its end.
func (s *frozenSite) keepsItsLogins(t *testing.T) {
	before := s.unpack(t, "registry.tar.gz")
	for _, name := range []string{"ca.pem", "ca.key", "tls.key", "hosts", "push.htpasswd", "pull.htpasswd"} {
		assertSameText(t, name, s.folder.read(t, name), before.read(t, name))
	}
	pull := aFile(t, "pull.json", s.moved(before.read(t, "pull.json")))
	s.run(t, "verify", s.prefix+"/shop:1.0.0", "--key", s.vendor, "--quick", "--authfile", pull)
	_, said := s.exits(t, 1, "import", s.archives.path("shop-1.0.0.tar"), s.prefix+"-other", "--key", s.vendor, "--authfile", pull)
	mentions(t, said, "403")
}

func (s *frozenSite) freesTheUnfinishedImport(t *testing.T) {
	// Only the import's note leads to the manifests of this image, since their index never arrived.
	manifests := func() []string {
		found, _ := filepath.Glob(s.folder.path("docker/registry/v2/repositories/site/registry.example.test/abandoned/_manifests/revisions/sha256/*/link"))
		return found
	}
	if found := manifests(); len(found) != 2 {
		t.Fatalf("the import has left the manifests %v", found)
	}
	s.run(t, "prune", s.prefix+"/kiosk", "--keep", "9", "--drop-unfinished", "--yes")
	assertEqual(t, "the manifests that are left", manifests(), nil)
	s.run(t, "verify", s.prefix+"/kiosk:1.0.0+cluster.south", "--key", s.vendor)
}
