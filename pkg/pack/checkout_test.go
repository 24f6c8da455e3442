package pack

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/blueprint"
)

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	lab.Run(t, "git", append([]string{"-C", dir, "-c", "protocol.file.allow=always", "-c", "user.name=a", "-c", "user.email=a@example.test"}, args...)...)
}

// cloneOf makes a clone of a blueprint's folder, and reads the blueprint there.
func cloneOf(t *testing.T, bp *blueprint.Blueprint, flags ...string) *blueprint.Blueprint {
	t.Helper()
	dir := t.TempDir()
	git(t, dir, slices.Concat([]string{"clone", "-q"}, flags, []string{"file://" + filepath.ToSlash(bp.Dir), "."})...)
	return must(blueprint.Load(dir, blueprint.LoadOptions{}))
}

// hasConfigMaps wants exactly these at the site.
func (p packed) hasConfigMaps(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, o := range p.atSite(t, "") {
		if o.GetKind() == "ConfigMap" {
			got = append(got, o.GetName())
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the site gets the ConfigMaps %v, want %v", got, want)
	}
}

func ownSource(spec ...string) string {
	return fluxSource("GitRepository", "flux-system", append(spec, "url: ssh://git@git.example.test/shop/fleet.git", "ref: {branch: main}")...)
}

func TestSubmodulesOfTheCheckout(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	library := inGit(t, files{"db.yaml": configMap("db", "{}"), ".sourceignore": "blueprint.yaml"}, nil)
	origin := inGit(t, files{"root/web.yaml": configMap("web", "{}")}, nil)
	git(t, origin.Dir, "submodule", "add", "-q", library.Dir, "root/database")
	git(t, origin.Dir, "commit", "-qm", "submodule")
	empty := cloneOf(t, origin)
	write := func(name, text string) {
		for _, bp := range []*blueprint.Blueprint{origin, empty} {
			must(0, os.WriteFile(filepath.Join(bp.Dir, name), []byte(text), 0o600))
		}
	}
	const advice = "git submodule update --init --recursive"

	for _, source := range []string{"", ownSource("recurseSubmodules: true")} {
		write("root/source.yaml", source)
		o.packBlueprint(t, origin).hasConfigMaps(t, "db", "web")
		o.refusesBlueprint(t, empty, "root/database", advice)
	}
	if _, _, err := Render(t.Context(), empty, RenderOptions{Options: o.options}); err == nil {
		t.Error("render passes over the submodule")
	}

	write("root/source.yaml", ownSource())
	for _, bp := range []*blueprint.Blueprint{origin, empty} {
		p := o.packBlueprint(t, bp)
		p.hasConfigMaps(t, "web")
		mentions(t, p.said(), "recurseSubmodules", "root/database")
	}

	write("root/source.yaml", "")
	write(".sourceignore", "/root/database/")
	o.packBlueprint(t, empty).hasConfigMaps(t, "web")

	write(".sourceignore", "")
	must(0, os.Remove(filepath.Join(empty.Dir, "root", "database")))
	o.refusesBlueprint(t, empty, "root/database", advice)

	archived := load(t, files{".gitmodules": "[submodule \"db\"]\npath = root/database", "root/web.yaml": configMap("web", "{}")})
	must(0, os.Mkdir(filepath.Join(archived.Dir, "root", "database"), 0o700))
	o.refusesBlueprint(t, archived, "root/database", advice)

	write("root/kustomization.yaml", "resources: [database/db.yaml]")
	o.refusesBlueprint(t, empty, advice)
	git(t, empty.Dir, strings.Fields(advice)[1:]...)
	o.packBlueprint(t, empty).hasConfigMaps(t, "db")
}

func TestASparseCheckoutGivesTheSameRelease(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	origin := inGit(t, files{
		"root/here/a.yaml": configMap("here", "{}") + child("apps", "./apps"), "root/there/deep/b.yaml": configMap("there", "{}"),
		"apps/kustomization.yaml": "resources: [c.yaml]", "apps/c.yaml": configMap("apps", "{}"),
		"root/there/.sourceignore": "skipped.yaml", "root/there/skipped.yaml": "{", ".gitignore": "b.yaml",
	}, nil)
	want := o.packBlueprint(t, origin)
	want.hasConfigMaps(t, "apps", "here", "there")
	for _, flags := range [][]string{{"--cone", "root/here"}, {"--sparse-index", "root/here"}, {"--no-cone", "/blueprint.yaml", "a.yaml"}} {
		clone := cloneOf(t, origin)
		git(t, clone.Dir, append([]string{"sparse-checkout", "set"}, flags...)...)
		if _, err := os.Stat(filepath.Join(clone.Dir, "apps")); err == nil {
			t.Fatalf("%v leaves nothing out", flags)
		}
		got := o.packBlueprint(t, clone)
		if !maps.Equal(got.tree(t), want.tree(t)) || got.Draft.Revision != want.Draft.Revision {
			t.Errorf("%v gives %v of %s, want %v", flags, got.tree(t), got.Draft.Revision, want.tree(t))
		}
	}

	git(t, origin.Dir, "config", "uploadpack.allowFilter", "true")
	o.refusesBlueprint(t, cloneOf(t, origin, "--sparse", "--filter=blob:none"), "root/here/a.yaml is outside the sparse checkout", "git sparse-checkout disable")
}

func TestAnLFSPointerIsRefused(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("ab", 32) + "\nsize 12345\n"
	generated := files{"root/kustomization.yaml": "configMapGenerator: [{name: a, files: [model.bin]}]", "root/model.bin": pointer}
	o.refuses(t, generated, "root/model.bin is a Git LFS pointer", "git lfs pull")
	o.refuses(t, files{"root/crds.yaml": pointer}, "root/crds.yaml is a Git LFS pointer")

	o.git.Commit(t, "shop/other", "master", generated)
	o.refuses(t, files{"root/a.yaml": child("a", "./root", "sourceRef: {kind: GitRepository, name: other}") +
		fluxSource("GitRepository", "other", "url: https://git.example.test/shop/other")}, "root/model.bin is a Git LFS pointer")

	o.pack(t, files{"root/a.yaml": configMap("a", "{}"), "root/unread.bin": pointer}).hasConfigMaps(t, "a")
}

func TestLinksAreLeftOutOfAScan(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"root/a.yaml": configMap("a", "{}"), "attic/debug.yaml": configMap("debug", "{}"), "README.md": "words",
		"root/debug.yaml": lab.Symlink("../attic/debug.yaml"), "root/old": lab.Symlink("../attic"), "root/README.md": lab.Symlink("../README.md"),
		"root/named/kustomization.yaml": "resources: [b.yaml]", "root/named/b.yaml": lab.Symlink("../../b.yaml"), "b.yaml": configMap("b", "{}"),
	})
	p.hasConfigMaps(t, "a", "b")
	mentions(t, p.said(), "links are left out", "(2):\n  root/debug.yaml\n  root/old", "(1):\n  root/named/b.yaml")
}

func TestASecondSourceOfThisRepository(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.git.Commit(t, "shop/fleet", "main", files{"apps/a.yaml": configMap("server", "{}")})
	o.git.Commit(t, "shop/fleet", "stable", files{"apps/a.yaml": configMap("server", "{}")})
	tree := func(own, ref string) files {
		return files{"apps/a.yaml": configMap("disk", "{}"), "root/a.yaml": own + child("apps", "./apps", "sourceRef: {kind: GitRepository, name: fast}") +
			fluxSource("GitRepository", "fast", "url: https://git.example.test/shop/fleet", "ref: "+ref)}
	}
	o.pack(t, tree(ownSource(), "{name: refs/heads/main}")).hasConfigMaps(t, "disk")
	o.pack(t, tree(ownSource(), "{branch: stable}")).hasConfigMaps(t, "server")

	atSite := tree(ownSource(), "{branch: main}")
	atSite["root/a.yaml"] = regexp.MustCompile(`url: [^\s,}]+`).ReplaceAllLiteralString(atSite["root/a.yaml"], "url: '${FLEET_URL}'")
	o.pack(t, atSite).hasConfigMaps(t, "disk")

	instance := manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", "distribution: {version: 2.x, registry: ghcr.io/fluxcd}",
		"sync: {kind: GitRepository, url: 'https://git.example.test/shop/fleet.git', ref: refs/heads/main, path: root}")
	rendered, _, err := Render(t.Context(), load(t, tree(instance, "{branch: main}")), RenderOptions{Options: o.options})
	if err != nil || byAddress(rendered)["ConfigMap/flux-system/disk"] == nil {
		t.Errorf("beside a FluxInstance, got %v, %v", rendered, err)
	}

	t.Run("only the checkout knows the URL", func(t *testing.T) {
		bp := inGit(t, tree("", "{branch: main}"), nil)
		git(t, bp.Dir, "remote", "add", "origin", "git@git.example.test:shop/fleet.git")
		git(t, bp.Dir, "checkout", "-qB", "main")
		o.packBlueprint(t, bp).hasConfigMaps(t, "disk")
		git(t, bp.Dir, "checkout", "-qb", "other")
		mentions(t, o.packBlueprint(t, bp).said(), "may mix two commits", "under `self`", "GitRepository/flux-system/fast")

		// A lock that pins the source still serves once the source is known to be this tree.
		must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
		must(0, os.WriteFile(filepath.Join(bp.Dir, "root", "own.yaml"), []byte(ownSource()), 0o600))
		o.packBlueprint(t, bp).hasConfigMaps(t, "disk")
	})
}

func TestSelfAsASubfolder(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := files{
		"blueprint.yaml": head + "self: [GitRepository/flux-system/flux-system//parts/platform, OCIRepository/flux-system/apps//apps]\n" +
			"kustomize: [{name: root, namespace: flux-system, path: ./parts/platform/plant}, {name: beside, path: ./beside}]\nstandIns: [apps/web/site.yaml]",
		"parts/platform/plant/a.yaml": ownSource() + child("root", "./plant", "postBuild: {substitute: {name: copy}}") + configMap("${name}", "{}") +
			child("infra", "./infra") + child("web", "./web", "sourceRef: {kind: OCIRepository, name: apps}"),
		"parts/platform/infra/a.yaml": configMap("infra", "{}"), "infra/a.yaml": configMap("outer", "{}"),
		"apps/web/a.yaml": configMap("web", "{}"), "apps/web/site.yaml": configMap("stand-in", "{}"),
		"beside/a.yaml": configMap("beside", "{}"),
	}
	o.pack(t, tree).hasConfigMaps(t, "beside", "copy", "infra", "web")
	o.refuses(t, with(tree, files{"apps/web/b.yaml": child("broken", "./gone")}), "broken (apps/web/b.yaml:2): in parts/platform: the path gone")
	o.refuses(t, with(tree, files{"blueprint.yaml": strings.Replace(tree["blueprint.yaml"], "//apps", "//typo", 1)}), "typo does not exist", "`self`")

	_, err := Build(t.Context(), inGit(t, tree, files{"apps/web/login.yaml": secret("login", "{password: not-committed}")}), o.options)
	if err == nil || !strings.Contains(err.Error(), "apps/web/login.yaml") {
		t.Errorf("a Secret that is not committed: got %v", err)
	}
}

func TestTheRevisionIsDirtyIfTheCommitHasOtherFiles(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const large = "the content itself"
	library := inGit(t, files{"db.yaml": configMap("db", "{}"), ".sourceignore": "blueprint.yaml"}, nil)
	origin := inGit(t, files{
		"root/a.yaml": configMap("a", "{}"), "root/b.yaml": configMap("b", "{}"), "root/deep/c.yaml": configMap("c", "{}"), "unread/d.yaml": "d",
		"root/some/kustomization.yaml": "resources: [e.yaml]", "root/some/e.yaml": configMap("e", "{}"),
		"root/model/kustomization.yaml": "configMapGenerator: [{name: model, namespace: default, files: [model.bin]}]",
		"root/model/model.bin":          fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize 18\n", sha256.Sum256([]byte(large))),
	}, nil)
	git(t, origin.Dir, "submodule", "add", "-q", library.Dir, "root/database")
	git(t, origin.Dir, "commit", "-qm", "submodule")
	must(0, os.WriteFile(filepath.Join(origin.Dir, "root", "model", "model.bin"), []byte(large), 0o600))
	remove := func(name string) { must(0, os.RemoveAll(filepath.Join(origin.Dir, name))) }

	remove("unread")
	if p := o.packBlueprint(t, origin); strings.HasSuffix(p.Draft.Revision, "-dirty") {
		t.Errorf("all that builds read is as committed, and pack says: %s", p.said())
	}

	for _, name := range []string{"root/b.yaml", "root/deep", "root/some/kustomization.yaml"} {
		remove(name)
	}
	git(t, filepath.Join(origin.Dir, "root", "database"), "commit", "-qm", "later", "--allow-empty")
	p := o.packBlueprint(t, origin)
	mentions(t, p.Draft.Revision, "-dirty")
	mentions(t, p.said(), "root/b.yaml (deleted)", "root/deep (deleted)", "root/some/kustomization.yaml (deleted)", "root/database (at another commit")
}
