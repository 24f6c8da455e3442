package scaffold

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/pack"
)

type files = map[string]string

// step is a Flux Kustomization in flux-system. source is a GitRepository's name, or Kind/name.
func step(name, path, source string, more ...string) string {
	kind, sourceName, hasKind := strings.Cut(source, "/")
	if !hasKind {
		kind, sourceName = "GitRepository", source
	}
	return fmt.Sprintf("---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: flux-system}\n"+
		"spec: {interval: 1h, prune: true, path: %q, sourceRef: {kind: %s, name: %s}, %s}\n", name, path, kind, sourceName, strings.Join(more, ", "))
}

func git(name, repository, branch string) string {
	return fmt.Sprintf("---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: %s, namespace: flux-system}\n"+
		"spec: {interval: 1h, url: 'https://git.example.test/%s', ref: {branch: %s}}\n", name, repository, branch)
}

func artifact(name, repository, ref string) string {
	return fmt.Sprintf("---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {name: %s, namespace: flux-system}\n"+
		"spec: {interval: 1h, url: 'oci://registry.example.test/%s', ref: {%s}}\n", name, repository, ref)
}

// bootstrapped is what `flux bootstrap` writes into gotk-sync.yaml.
func bootstrapped(path string) string {
	return git("flux-system", "fleet", "main") + step("flux-system", path, "flux-system")
}

func instance(kind, path string, more ...string) string {
	return fmt.Sprintf("apiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance\nmetadata: {name: flux, namespace: flux-system}\n"+
		"spec: {distribution: {version: 2.x, registry: ghcr.io/fluxcd}, sync: {kind: %s, url: 'oci://registry.example.test/fleet', ref: main, path: %q}, %s}\n",
		kind, path, strings.Join(more, ", "))
}

// app is a manifest by whose name a test sees that its folder was applied.
func app(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: app-%s, namespace: default}}\n", name)
}

// overlay is a kustomization.yaml that sets a field in each object of a kind.
func overlay(resources, kind, field, value string) string {
	return fmt.Sprintf("resources: [%s]\npatches: [{target: {kind: %s}, patch: '- {op: add, path: %s, value: %s}'}]\n", resources, kind, field, value)
}

func under(folder string, tree files) files {
	moved := files{}
	for name, text := range tree {
		moved[folder+"/"+name] = text
	}
	return moved
}

func merged(trees ...files) files {
	all := files{}
	for _, tree := range trees {
		maps.Copy(all, tree)
	}
	return all
}

// plant is a whole repository, with one cluster and one app.
var plant = files{
	"clusters/plant/flux-system/gotk-sync.yaml": bootstrapped("./clusters/plant"),
	"clusters/plant/apps.yaml":                  step("apps", "./apps", "flux-system"),
	"apps/web.yaml":                             app("web"),
}

const plantRoot = "plant: flux-system/flux-system ./clusters/plant"

var layouts = map[string]struct {
	files files
	// roots has a line for each cluster, and runs the apps that each renders.
	// An empty runs means that the tree can't be rendered without a network.
	roots, runs string
	self        string
	// leftOut has a part of the reason for each folder.
	leftOut map[string]string
	note    string
}{
	"a folder that a cluster applies": {
		files: merged(plant, files{"clusters/plant/more.yaml": step("more", "./clusters/plant-more", "flux-system"), "clusters/plant-more/a.yaml": app("more")}),
		roots: plantRoot, runs: "plant: web more", leftOut: files{"./clusters/plant-more": "the Kustomization more of ./clusters/plant applies it"},
	},
	"a folder that a cluster with no root applies": {
		files: files{"clusters/a/more.yaml": step("more", "./clusters/a-more", "flux-system", "suspend: true"), "clusters/a-more/a.yaml": app("more")},
		roots: "a: /flux-system ./clusters/a", runs: "a: more", leftOut: files{"./clusters/a-more": "applies it"},
	},
	"a folder of notes under clusters": {
		files: files{"clusters/a/a.yaml": app("web"), "clusters/notes/README.md": "words"},
		roots: "a: /flux-system ./clusters/a", runs: "a: web", leftOut: files{"./clusters/notes": "no manifests"},
	},
	"a second source that only the checkout knows for this repository": {
		files: files{
			".git/HEAD": "ref: refs/heads/main\n", ".git/config": "[remote \"origin\"]\nurl = git@git.example.test:fleet.git\n",
			"clusters/a/a.yaml": step("infra", "./infra", "flux-system") + git("fast", "fleet", "main") + step("apps", "./apps", "fast"),
			"infra/a.yaml":      app("infra"), "apps/a.yaml": app("web"),
		},
		roots: "a: /flux-system ./clusters/a", runs: "a: infra web", self: "GitRepository/flux-system/flux-system GitRepository/flux-system/fast",
	},
	"a folder that a variable names": {
		files: files{
			"clusters/a/a.yaml": step("first", "./first", "flux-system", "postBuild: {substitute: {SITE: a}}"),
			"first/a.yaml":      step("more", "./clusters/${SITE}-more", "flux-system"), "clusters/a-more/a.yaml": app("more"),
		},
		roots: "a: /flux-system ./clusters/a", runs: "a: more", leftOut: files{"./clusters/a-more": "applies it"},
	},
	"patches, a template and a stray folder beside a cluster": {
		files: merged(plant, files{
			"clusters/plant/flux-system/kustomization.yaml": "resources: [gotk-sync.yaml]\npatches: [{path: ../../_patches/a.yaml}]",
			"clusters/_patches/a.yaml":                      "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux-system, namespace: flux-system}, spec: {timeout: 1m}}",
			"clusters/template/flux-system/gotk-sync.yaml":  bootstrapped("./clusters/CLUSTER_NAME"),
			"clusters/copy/flux-system/gotk-sync.yaml":      bootstrapped("./clusters/plant"),
			"clusters/stray/a.yaml":                         app("stray"),
		}),
		roots: plantRoot, runs: "plant: web",
		leftOut: files{
			"./clusters/_patches": "applies what is in it", "./clusters/template": "syncs ./clusters/CLUSTER_NAME instead",
			"./clusters/copy": "syncs ./clusters/plant instead", "./clusters/stray": "no Kustomization or FluxInstance syncs it",
		},
	},
	"a cluster that is yet to be bootstrapped": {
		files: merged(plant, files{"clusters/new/flux-system/gotk-sync.yaml": "# to be filled\n", "clusters/new/apps.yaml": step("apps", "./apps", "flux-system")}),
		roots: "new: /flux-system ./clusters/new\n" + plantRoot, runs: "new: web\nplant: web",
	},
	"a root that was written by hand, and apps that are switched off": {
		files: files{
			"kube/flux/start.yaml": git("home", "home", "main") + step("start", "./kube/flux", "home"), "kube/flux/apps.yaml": step("apps", "./kube/apps", "home"),
			"kube/apps/kustomization.yaml": "resources:\n- web\n# - old\n",
			"kube/apps/web/ks.yaml":        step("web", "./kube/web", "home"), "kube/apps/web/kustomization.yaml": "resources: [ks.yaml]", "kube/web/a.yaml": app("web"),
			"kube/apps/old/ks.yaml": step("old", "./kube/apps/old", "home"), "kube/apps/old/a.yaml": app("old"),
			"attic/older/ks.yaml": step("older", "./attic/older", "home"),
		},
		roots: "kube-flux: flux-system/start ./kube/flux", runs: "kube-flux: web", self: "GitRepository/flux-system/home",
		leftOut: files{"./kube/apps/old": "switched off", "./attic/older": "switched off"},
	},
	"a root in a hidden folder": {
		files: files{".flux/start.yaml": git("home", "home", "main") + step("start", ".flux", "home"), ".flux/a.yaml": app("web")},
		roots: "flux: flux-system/start ./.flux", runs: "flux: web", self: "GitRepository/flux-system/home",
	},
	"a root at the top": {
		files: files{"flux-system/gotk-sync.yaml": bootstrapped("./"), "a.yaml": app("web")},
		roots: "default: flux-system/flux-system ./", runs: "default: web",
	},
	"a Kustomization that applies itself below the root": {
		files: merged(plant, files{"apps/ks.yaml": step("tools", "./tools", "flux-system"), "tools/ks.yaml": step("tools", "./tools", "flux-system")}),
		roots: plantRoot, leftOut: files{"./tools": "./clusters/plant applies its Kustomization tools"},
	},
	"a tenant's path that this tree has too": {
		files: merged(plant, files{"apps/team.yaml": git("team", "team", "main") + step("team", "./apps", "team") + step("top", "./", "team")}),
		roots: plantRoot,
	},
	"a tenant's path that this tree has too, and no root": {
		files: files{"clusters/a/apps.yaml": step("apps", "./apps", "flux-system"), "apps/team.yaml": git("team", "team", "main") + step("team", "./apps", "team")},
		roots: "a: /flux-system ./clusters/a",
	},
	"a tenant on another branch, whose path is a cluster's name": {
		files: files{
			"clusters/staging/tenants.yaml": step("tenants", "./tenants", "flux-system"), "staging/a.yaml": app("stray"),
			"tenants/team.yaml": git("team", "fleet", "team") + step("team", "./staging", "team") + step("more", "./tenants", "team"),
		},
		roots: "staging: /flux-system ./clusters/staging",
	},
	"a second source with this repository's URL": {
		files: merged(plant, files{
			"clusters/plant/more.yaml": git("again", "fleet.git", "main") + step("more", "./clusters/more", "again"), "clusters/more/a.yaml": app("more"),
		}),
		roots: plantRoot, runs: "plant: web more", leftOut: files{"./clusters/more": "applies it"},
	},
	"no root, and Kustomizations beside their sources": {
		files: files{"flux/kustomizations/a.yaml": step("web", "web", "flux-system"), "flux/namespaces/a.yaml": app("namespace"), "web/a.yaml": app("web")},
		roots: "flux: /flux-system ./flux", runs: "flux: namespace web",
	},
	"a FluxInstance that syncs the top of an artifact": {
		files: files{"compose.yaml": "services: {}", "kube/plant/flux/flux.yaml": instance("OCIRepository", "./"), "kube/plant/a.yaml": app("web"), "kube/notes.yaml": "a: b"},
		roots: "kube-plant: flux-system/flux-system ./kube/plant", runs: "kube-plant: web", self: "OCIRepository/flux-system/flux-system//kube/plant",
		note: "paths begin at ./kube/plant",
	},
	"overlays on a shared root": {
		files: files{
			"base/kustomization.yaml": "resources: [sync.yaml, a.yaml]", "base/sync.yaml": git("fleet", "fleet", "main") + step("sync", "./base", "fleet"), "base/a.yaml": app("web"),
			"envs/east/kustomization.yaml":      overlay("../../base", "Kustomization", "/spec/path", "./envs/east"),
			"envs/west/flux/kustomization.yaml": overlay("../../../base", "Kustomization", "/spec/path", "./envs/west"),
		},
		roots: "envs-east: flux-system/sync ./envs/east\nenvs-west: flux-system/sync ./envs/west", runs: "envs-east: web\nenvs-west: web",
		self: "GitRepository/flux-system/fleet", leftOut: files{"./base": "it is a base of ./envs/"},
	},
	"an overlay with a remote base, on a root whose path is a placeholder": {
		files: files{
			"shared/kustomization.yaml": "resources: [gotk-sync.yaml, 'https://git.example.test/flux2/manifests/install?ref=v2']", "shared/gotk-sync.yaml": bootstrapped("./sites"),
			"sites/a/kustomization.yaml": overlay("../../shared", "Kustomization", "/spec/path", "./sites/a"),
			"sites/b/kustomization.yaml": overlay("../../shared", "Kustomization", "/spec/path", "./sites/b"),
		},
		roots: "sites-a: flux-system/flux-system ./sites/a\nsites-b: flux-system/flux-system ./sites/b",
	},
	"a cluster that is an overlay on another": {
		files: merged(plant, files{
			"clusters/plant/kustomization.yaml": "resources: [flux-system/gotk-sync.yaml, apps.yaml]",
			"clusters/spare/kustomization.yaml": overlay("../plant", "Kustomization, name: flux-system", "/spec/path", "./clusters/spare"),
		}),
		roots: plantRoot + "\nspare: flux-system/flux-system ./clusters/spare", runs: "plant: web\nspare: web",
	},
	"a shared root with a variable for its path": {
		files: files{
			"base/kustomization.yaml": "resources: [sync.yaml, a.yaml]", "base/a.yaml": app("web"),
			"base/sync.yaml":             git("flux-system", "fleet", "main") + step("flux-system", "./sites/${SITE}", "flux-system"),
			"sites/a/kustomization.yaml": overlay("../../base", "Kustomization", "/spec/postBuild", "{substitute: {SITE: a}}"),
			"sites/b/kustomization.yaml": overlay("../../base", "Kustomization", "/spec/postBuild", "{substitute: {SITE: b}}"),
		},
		roots: "sites-a: flux-system/flux-system ./sites/a\nsites-b: flux-system/flux-system ./sites/b", runs: "sites-a: web\nsites-b: web",
	},
	"overlays on a shared FluxInstance": {
		files: files{
			"clusters/base/kustomization.yaml": "resources: [flux.yaml, a.yaml]", "clusters/base/flux.yaml": instance("OCIRepository", "clusters/base"), "clusters/base/a.yaml": app("web"),
			"clusters/a/kustomization.yaml": overlay("../base", "FluxInstance", "/spec/sync/path", "clusters/a"),
		},
		roots: "a: flux-system/flux-system ./clusters/a", runs: "a: web", self: "OCIRepository/flux-system/flux-system", leftOut: files{"./clusters/base": "a base of ./clusters/a"},
	},
	"a FluxInstance that is applied by hand gives its patches": {
		files: files{
			"boot/flux.yaml": instance("GitRepository", "kube", "kustomize: {patches: [{target: {kind: Kustomization}, patch: '- {op: add, path: /spec/postBuild, value: {substitute: {APP: web}}}'}]}"),
			"kube/a.yaml":    strings.Replace(app("x"), "app-x", "'app-${APP}'", 1),
		},
		roots: "kube: flux-system/flux-system ./kube", runs: "kube: web",
	},
	"a root that is applied by hand gives its spec": {
		files: files{
			"boot/sync.yaml": git("shop", "shop", "main") + step("shop", "./deploy", "shop", "postBuild: {substitute: {APP: web}}"),
			"deploy/a.yaml":  strings.Replace(app("x"), "app-x", "'app-${APP}'", 1), "compose.yaml": "services: {}",
		},
		roots: "deploy: flux-system/shop ./deploy", runs: "deploy: web", self: "GitRepository/flux-system/shop",
	},
	"roots for the folders under clusters/ that are applied by hand": {
		files: files{"boot/a.yaml": step("a", "./clusters/a", "fleet"), "clusters/a/a.yaml": app("a"), "boot/b.yaml": step("b", "./clusters/b", "fleet"), "clusters/b/a.yaml": app("b")},
		roots: "a: flux-system/a ./clusters/a\nb: flux-system/b ./clusters/b", runs: "a: a\nb: b", self: "GitRepository/flux-system/fleet",
	},
	"no root, and one folder of Kustomizations that nothing applies": {
		files: files{
			"kube/flux/apps.yaml": step("apps", "./kube/apps", "flux-system"), "kube/apps/kustomization.yaml": "resources: [web/ks.yaml]",
			"kube/apps/web/ks.yaml": step("web", "./kube/apps/web/app", "flux-system"), "kube/apps/web/app/a.yaml": app("web"),
			"kube/apps/old/ks.yaml": step("old", "./kube/apps/old/app", "flux-system"), "kube/apps/old/app/a.yaml": app("old"),
		},
		roots: "kube-flux: /flux-system ./kube/flux", runs: "kube-flux: web", leftOut: files{"./kube/apps": "applies it", "./kube/apps/old": "switched off"},
	},
	"no root, and overlays of a base whose source nothing defines": {
		files: files{
			"clusters/base/kustomization.yaml": "resources: [apps.yaml]", "clusters/base/apps.yaml": step("apps", "providers/PROVIDER", "OCIRepository/flux-system"),
			"clusters/prod/kustomization.yaml": overlay("../base", "Kustomization", "/spec/path", "providers/metal"), "providers/metal/a.yaml": app("web"),
		},
		roots: "prod: /flux-system ./clusters/prod", runs: "prod: web", self: "OCIRepository/flux-system/flux-system", leftOut: files{"./clusters/base": "a base of"},
	},
	"no root, and clusters in groups": {
		files: files{"clusters/prod/eu/apps.yaml": step("apps", "./apps", "flux-system"), "clusters/prod/us/apps.yaml": step("apps", "./apps", "flux-system"), "apps/a.yaml": app("web")},
		roots: "prod-eu: /flux-system ./clusters/prod/eu\nprod-us: /flux-system ./clusters/prod/us", runs: "prod-eu: web\nprod-us: web",
	},
	"a hub that applies its spokes' folders": {
		files: files{
			"hub/flux-system/gotk-sync.yaml": "# to be filled\n", "clusters/north/apps/a.yaml": app("web"),
			"hub/north.yaml": step("north", "./clusters/north/apps", "flux-system", "kubeConfig: {secretRef: {name: north}}"),
		},
		roots: "hub: /flux-system ./hub", runs: "hub: web", leftOut: files{"./clusters/north": "./hub applies what is in it"},
	},
	"a hub that installs Flux on a spoke": {
		files: merged(plant, files{
			"clusters/hub/flux-system/gotk-sync.yaml": bootstrapped("./clusters/hub"),
			"clusters/hub/plant.yaml":                 step("plant", "./clusters/plant", "flux-system", "kubeConfig: {secretRef: {name: plant}}"),
		}),
		roots: "hub: flux-system/flux-system ./clusters/hub\n" + plantRoot,
	},
	"fixtures, and clusters that are called test": {
		files: merged(under("examples/small", plant), under("vendored", plant), files{
			"tests/data/one/flux-system/gotk-sync.yaml": bootstrapped("./tests/data/one"),
			"clusters/test/flux-system/gotk-sync.yaml":  bootstrapped("./clusters/test"),
			"envs/test/flux/gotk-sync.yaml":             bootstrapped("./envs/test/flux"), "envs/live/flux/gotk-sync.yaml": bootstrapped("./envs/live/flux"),
		}),
		roots: "test: flux-system/flux-system ./clusters/test\nenvs-live-flux: flux-system/flux-system ./envs/live/flux\nenvs-test-flux: flux-system/flux-system ./envs/test/flux",
		leftOut: files{
			"./examples/small/clusters/plant": "tests or examples", "./tests/data/one": "tests or examples", "./vendored/clusters/plant": "its paths begin at vendored",
		},
	},
	"what Flux ignores": {
		files: merged(plant, files{".sourceignore": "/clusters/old/", "clusters/old/flux-system/gotk-sync.yaml": bootstrapped("./clusters/old")}),
		roots: plantRoot, runs: "plant: web",
	},
	"a cluster that kustomize refuses": {
		files: merged(plant, files{"clusters/plant/values.yaml": "no: manifest"}), roots: plantRoot,
	},
	"clusters on different branches": {
		files: merged(plant, files{"clusters/next/flux-system/gotk-sync.yaml": git("flux-system", "fleet", "develop") + step("flux-system", "./clusters/next", "flux-system")}),
		roots: "next: flux-system/flux-system ./clusters/next\n" + plantRoot, note: "\n  develop: next\n  main: plant",
	},
	"a released version of this repository is fetched": {
		files: merged(plant, files{"clusters/plant/stable.yaml": artifact("stable", "fleet", "semver: 1.x") + step("stable", "./apps", "OCIRepository/stable")}),
		roots: plantRoot,
	},
	"an artifact that is pushed from a subfolder": {
		files: merged(under("kube", files{"apps/a.yaml": app("web")}), files{
			"kube/clusters/a/flux-system/gotk-sync.yaml": bootstrapped("./kube/clusters/a"),
			"kube/clusters/a/apps.yaml":                  artifact("cluster", "manifests/fleet", "tag: main") + step("apps", "./apps", "OCIRepository/cluster"),
		}),
		roots: "a: flux-system/flux-system ./kube/clusters/a", runs: "a: web", self: "GitRepository/flux-system/flux-system OCIRepository/flux-system/cluster//kube",
	},
	"a repository in a subfolder": {
		files: merged(under("parts/platform", plant), files{"parts/shop/k8s/a.yaml": app("shop")}),
		roots: "plant: flux-system/flux-system ./parts/platform/clusters/plant", runs: "plant: web", self: "GitRepository/flux-system/flux-system//parts/platform",
		note: "paths begin at ./parts/platform",
	},
	"a repository with no root in a subfolder": {
		files: files{"k8s/clusters/a/apps.yaml": step("apps", "apps", "OCIRepository/flux-system"), "k8s/apps/a.yaml": app("web"), "terraform/clusters/a/values.yaml": "a: b"},
		roots: "a: /flux-system ./k8s/clusters/a", runs: "a: web", self: "OCIRepository/flux-system/flux-system//k8s",
		note: "paths begin at ./k8s",
	},
	"a FluxInstance that syncs an artifact of a subfolder": {
		files: files{"kube/clusters/a/flux.yaml": instance("OCIRepository", "./clusters/a"), "kube/clusters/a/a.yaml": app("web")},
		roots: "a: flux-system/flux-system ./kube/clusters/a", runs: "a: web", self: "OCIRepository/flux-system/flux-system//kube",
		note: "paths begin at ./kube",
	},
}

func TestLayouts(t *testing.T) {
	t.Parallel()
	for name, test := range layouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := must(Init(t.Context(), lab.WriteFiles(t, test.files), Options{}))
			b, roots := load(t, result)
			wantEqual(t, "roots", roots, test.roots)
			wantSelf(t, b, test.self)
			wantLeftOut(t, result, test.leftOut)
			if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, test.note) || test.note == "" && notes != "" {
				t.Errorf("the notes are %q, want %q", notes, test.note)
			}
			if test.runs != "" {
				wantEqual(t, "apps", appsOf(t, b), test.runs)
			}
		})
	}
}

func wantLeftOut(t *testing.T, result Result, want map[string]string) {
	t.Helper()
	wantEqual(t, fmt.Sprint("the count of ", result.LeftOut), len(result.LeftOut), len(want))
	for _, got := range result.LeftOut {
		if part, ok := want[got.Path]; !ok || !strings.Contains(got.Reason, part) {
			t.Errorf("%s is left out because %s, want %q", got.Path, got.Reason, part)
		}
	}
}

// appsOf renders each cluster, and lists its apps on a line.
func appsOf(t *testing.T, b *blueprint.Blueprint) string {
	t.Helper()
	var lines []string
	for _, cluster := range b.Clusters {
		rendered, _, err := pack.Render(t.Context(), b, pack.RenderOptions{Cluster: cluster.Name, Options: pack.Options{CacheDir: t.TempDir()}})
		if err != nil {
			t.Fatal(err)
		}
		line := cluster.Name + ":"
		for _, part := range rendered {
			for _, o := range part.Resources {
				if name, isApp := strings.CutPrefix(o.GetName(), "app-"); isApp {
					line += " " + name
				}
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// Each choice that init offers must lead to a blueprint.
func TestInitWritesNoGuess(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		files       files
		in, problem string
		// choices has the roots that each choice gives.
		choices []string
	}{
		"two folders of Kustomizations": {
			files:   files{"envs/a/apps.yaml": step("apps", "./apps", "flux-system"), "envs/b/apps.yaml": step("apps", "./apps", "flux-system"), "apps/a.yaml": app("web")},
			problem: "from which folder a cluster syncs", choices: []string{"envs-a: /flux-system ./envs/a", "envs-b: /flux-system ./envs/b"},
		},
		"two roots to apply by hand": {
			files: files{
				"boot/a.yaml": git("shop", "shop", "main") + step("shop", "./a", "shop"), "a/a.yaml": app("a"),
				"boot/b.yaml": git("shop", "shop", "main") + step("shop", "./b", "shop"), "b/a.yaml": app("b"),
			},
			problem: "from which folder a cluster syncs", choices: []string{"a: flux-system/shop ./a", "b: flux-system/shop ./b"},
		},
		"two repositories in subfolders": {
			files: merged(under("one", plant), under("two", plant)), problem: "Flux's paths don't begin at", choices: []string{plantRoot, plantRoot},
		},
		"a folder below the repository's top": {
			files: plant, in: "clusters", problem: "Flux's paths don't begin at", choices: []string{plantRoot},
		},
		"nothing but a fixture": {
			files:   files{"testdata/one/flux-system/gotk-sync.yaml": bootstrapped("./testdata/one")},
			problem: "none of its folders seems meant to run", choices: []string{"testdata-one: flux-system/flux-system ./testdata/one"},
		},
		"nothing but an example repository": {
			files: under("examples/one", plant), problem: "none of its folders seems meant to run", choices: []string{"plant: flux-system/flux-system ./examples/one/clusters/plant"},
		},
		"overlays that don't build": {
			files: files{
				"base/kustomization.yaml": "resources: [a.yaml]\nsecretGenerator: [{name: a, envs: [absent.env]}]",
				"base/a.yaml":             step("apps", "./apps", "flux-system"), "apps/a.yaml": app("web"),
				"sites/a/kustomization.yaml": "resources: [../../base]", "sites/b/kustomization.yaml": "resources: [../../base]",
			},
			problem: "from which folder a cluster syncs", choices: []string{"sites-a: /flux-system ./sites/a", "sites-b: /flux-system ./sites/b"},
		},
		"overlays with no Flux": {
			files: files{
				"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": app("web"),
				"dev/kustomization.yaml": "resources: [../base]", "prod/kustomization.yaml": "resources: [../base/]",
			},
			problem: "./dev and ./prod share a base", choices: []string{": /dev ./dev", ": /prod ./prod"},
		},
		"charts that a program installs": {
			files:   files{"packages/db/Chart.yaml": "name: db", "packages/db/templates/a.yaml": app("db"), "hack/ci.yaml": "a: b", "hack/demo/a.yaml": app("demo"), "internal/crds/a.yaml": app("crds")},
			problem: "among Helm charts, such as ./packages/db", choices: []string{": /hack-demo ./hack/demo", ": /internal ./internal"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for i, want := range test.choices {
				dir := lab.WriteFiles(t, test.files)
				_, err := Init(t.Context(), filepath.Join(dir, test.in), Options{})
				wantInvalid(t, err, test.problem)
				wantEqual(t, "files", lab.ReadFiles(t, dir), test.files)
				undecided, ok := errors.AsType[*ChoiceError](err)
				if !ok || len(undecided.Choices) != len(test.choices) {
					t.Fatalf("got %#v, want %d choices", err, len(test.choices))
				}
				choice := undecided.Choices[i]
				_, roots := load(t, must(Init(t.Context(), choice.Dir, Options{Paths: strings.Fields(choice.Path)})))
				wantEqual(t, fmt.Sprint(choice), roots, want)
			}
		})
	}
}

func TestTheVersionOfAFluxInstanceOutsideTheCluster(t *testing.T) {
	for version, want := range map[string]string{"2.8.x": "2.8", "v2.7.5": "2.7", "2.x": ""} {
		b, _ := initAndLoad(t, lab.WriteFiles(t, files{"boot/flux.yaml": strings.Replace(instance("GitRepository", "kube"), "2.x", version, 1), "kube/a.yaml": app("web")}))
		wantEqual(t, version, b.Clusters[0].FluxVersion, want)
	}
}

func TestPathMustBeAFolderOfTheTree(t *testing.T) {
	for _, path := range []string{"absent", "../up", "/clusters/plant", "apps/web.yaml"} {
		_, err := Init(t.Context(), lab.WriteFiles(t, plant), Options{Paths: []string{path}})
		wantInvalid(t, err, "--path "+path+" is no folder in")
	}
}

func TestWindsorProjectsGetNoBlueprint(t *testing.T) {
	const head = "apiVersion: blueprints.windsorcli.dev/v1alpha1\nkind: Blueprint\nmetadata: {name: core}\n"
	project := files{"contexts/_template/blueprint.yaml": head + "kustomize: []", "kustomize/dns/kustomization.yaml": "resources: [a.yaml]", "kustomize/dns/a.yaml": app("dns")}
	dir := lab.WriteFiles(t, project)
	_, err := Init(t.Context(), dir, Options{})
	wantInvalid(t, err, "windsor show blueprint > composed.yaml")
	wantEqual(t, "files", lab.ReadFiles(t, dir), project)

	dir = lab.WriteFiles(t, merged(project, files{"composed.yaml": head + "kustomize: [{name: dns}]"}))
	composed := filepath.Join(dir, "composed.yaml")
	_, err = Init(t.Context(), dir, Options{})
	wantInvalid(t, err, composed+" is a Windsor blueprint")
	wantEqual(t, "apps", appsOf(t, must(blueprint.Load(composed, blueprint.LoadOptions{}))), ": dns")
}

func TestAMalformedRootGivesNoStarter(t *testing.T) {
	tree := files{"plant/flux-system/gotk-sync.yaml": bootstrapped("./plant") + "<<<<<<< HEAD\n", "apps/a.yaml": app("web")}
	dir := lab.WriteFiles(t, tree)
	_, err := Init(t.Context(), dir, Options{})
	wantInvalid(t, err, "plant/flux-system/gotk-sync.yaml: ")
	wantEqual(t, "files", lab.ReadFiles(t, dir), tree)

	_, roots := load(t, must(Init(t.Context(), dir, Options{Paths: []string{"apps"}})))
	wantEqual(t, "roots", roots, ": /apps ./apps")
}
