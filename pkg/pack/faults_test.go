package pack

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/blueprint"
)

func TestEveryIndependentFaultIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	newOutside(t).refuses(t, files{
		"blueprint.yaml": head + "kustomize: [{name: root, path: ./root}, {name: lost, path: ./lost}, {name: typo, path: ./empty, dependsOn: [rooot]}]\n" +
			"images: {include: [registry.example.test/shop/tools:9]}\n",
		"root/a.yaml":          pod("a", "registry.example.test/shop/gone:1"),
		"root/b.yaml":          charts + helmRelease("b", "app, version: 9.x"),
		"root/c.yaml":          child("c", "./empty", "dependsOn: [{name: d}]") + child("d", "./empty", "dependsOn: [{name: c}]"),
		"root/e.yaml":          fluxSource("Bucket", "e", "bucketName: e"),
		"root/f.yaml":          child("f", "./f") + child("g", "./", "sourceRef: {kind: GitRepository, name: undefined}"),
		"f/kustomization.yaml": "resources:\n  - one.yaml\n  - two.yaml\n", "empty/.keep": "",
	},
		"10 faults",
		"root → Pod/flux-system/a (root/a.yaml:2): ", "registry.example.test/shop/gone:1", "images.ignore",
		"root → HelmRelease/flux-system/b (root/b.yaml:11): ", "9.x", "1.0.0",
		"dependsOn forms a cycle, c → d → c",
		"Bucket/flux-system/e can't be carried", "`external`",
		"f/kustomization.yaml:2: f/one.yaml does not exist", "f/kustomization.yaml:3: f/two.yaml does not exist",
		"root → g (root/f.yaml:13): nothing in the tree defines GitRepository/flux-system/undefined",
		"lost: the path lost does not exist",
		"typo: dependsOn names rooot",
		"images.include: ", "shop/tools:9",
	)
}

func TestTreesThatAreRefused(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	deep := files{"root/a.yaml": child("level0", "./level0")}
	for i := range 20 {
		deep[fmt.Sprintf("level%d/a.yaml", i)] = child(fmt.Sprint("level", i+1), fmt.Sprint("./level", i+1))
	}
	for name, c := range map[string]struct {
		tree files
		want string
	}{
		"a Kustomization that makes itself": {files{"root/a.yaml": child("a", "./a"), "a/b.yaml": child("b", "./b"), "b/a.yaml": child("a", "./a")}, "root → a → b → a (b/a.yaml:2): Kustomization/flux-system/a makes itself"},
		"too deep":                          {deep, "deeper than 16 levels"},
		"a path above the root":             {files{"root/a.yaml": child("a", "../up")}, "the path up does not exist"},
		"a resource above the root":         {files{"root/kustomization.yaml": "resources: [../../a.yaml]"}, "root/kustomization.yaml:1: ../../a.yaml leaves the tree"},
		"an absolute file":                  {files{"root/kustomization.yaml": "secretGenerator: [{name: a, files: [/etc/hostname]}]"}, "/etc/hostname leaves the tree"},
		"a link above the root":             {files{"root/a.yaml": lab.Symlink("../../a.yaml")}, "the link root/a.yaml leaves the tree"},
		"an absolute link":                  {files{"root/kustomization.yaml": "resources: [base]", "root/base": lab.Symlink("/etc")}, "the link root/base leaves the tree"},
		"a loop of links":                   {files{"root/again": lab.Symlink("again")}, "circle"},
		"Git's own files":                   {files{"root/kustomization.yaml": "secretGenerator: [{name: a, files: [a]}]", "root/a": lab.Symlink("../.git/config"), ".git/config": "x"}, "is Git's own"},
		"an ignored folder":                 {files{".sourceignore": "root/", "root/a.yaml": configMap("a", "{}")}, "left out by .sourceignore"},
		"a stand-in as a resource":          {files{"blueprint.yaml": oneRoot + "standIns: [root/s.yaml]", "root/s.yaml": secret("s", "{}"), "root/kustomization.yaml": "resources: [s.yaml]"}, "never shipped"},
		"YAML that is no manifest":          {files{"root/values.yaml": "a: b"}, "root/values.yaml"},
		"a variable that nothing sets":      {files{"blueprint.yaml": head + "kustomize: [{name: root, path: ./root, substitute: {a: b}}]", "root/a.yaml": configMap("a", "{a: '${typo}'}")}, "root → ConfigMap/flux-system/a (root/a.yaml:2): nothing sets ${typo}"},
		"a root's name with another path":   {files{"root/a.yaml": child("root", "./other")}, "the blueprint has a Kustomization of this name too"},
		"a consumer with no namespace":      {files{"root/a.yaml": strings.Replace(child("a", "./a"), "  namespace: flux-system\n", "", 1)}, "it has no namespace"},
		"sources that include each other": {files{"root/a.yaml": child("a", "./a") +
			fluxSource("GitRepository", "flux-system", "url: https://git.example.test/a", "include: [{repository: {name: flux-system}}]")}, "cycle"},
		"a reach across namespaces": {files{"blueprint.yaml": oneRoot + "multiTenant: true", "root/a.yaml": child("team/a", "./empty"), "empty/.keep": ""}, "root → a (root/a.yaml:2): it reaches across namespaces"},
		"a setting that feeds itself": {files{
			"blueprint.yaml": head + "kustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: ConfigMap, name: a}]}}]", "root/a.yaml": configMap("a", "{a: 'x${a}'}"),
		}, "ConfigMap/flux-system/a changes each time"},
	} {
		t.Run(name, func(t *testing.T) { o.refuses(t, c.tree, c.want) })
	}
}

func TestAFailingUpstreamIsNotBadInput(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.helm.Wrap(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	})
	_, err := Build(t.Context(), load(t, files{"root/a.yaml": charts + helmRelease("a", "app")}), o.options)
	if err == nil || errors.Is(err, blueprint.ErrInvalid) {
		t.Fatalf("got %v, want a failure that is not the input's", err)
	}
	mentions(t, err.Error(), "HelmRelease/flux-system/a", "418")
}

func TestWhatStandsOutsideTheProofGetsOneWarning(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{"root/all.yaml": manifest("image.toolkit.fluxcd.io/v1", "ImageRepository", "scan", "image: registry.example.test/shop/app") +
		manifest("image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation", "bump", selfRef) +
		manifest("notification.toolkit.fluxcd.io/v1", "Receiver", "hook", "type: github") +
		manifest("notification.toolkit.fluxcd.io/v1beta3", "Provider", "chat", "address: https://chat.example.test/token-in-path") +
		manifest("argoproj.io/v1alpha1", "Application", "argo", "source: {repoURL: 'https://git.example.test/argo'}") +
		manifest("storage.example.test/v1", "Bucket", "not-flux", "size: 1")})
	if len(p.Warnings) != 1 || p.HasFlux {
		t.Fatalf("the warnings are %q, and HasFlux is %v", p.Warnings, p.HasFlux)
	}
	mentions(t, p.Warnings[0], "ImageRepository/flux-system/scan", "ImageUpdateAutomation/flux-system/bump", "Receiver/flux-system/hook", "https://chat.example.test", "Application/flux-system/argo")
	omits(t, p.Warnings[0], "token-in-path", "not-flux")
	p.atSite(t, "").has(t, "ImageUpdateAutomation/flux-system/bump", "spec.sourceRef.name", "flux-system")
}

func TestOldAPIVersionsAreReadWithAWarning(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	for _, versions := range [][2]string{{"v1beta1", "v2beta1"}, {"v1beta2", "v2beta2"}} {
		old := strings.NewReplacer("fluxcd.io/v1", "fluxcd.io/"+versions[0], "fluxcd.io/v2", "fluxcd.io/"+versions[1])
		p := o.pack(t, files{"root/a.yaml": old.Replace(child("a", "./a")), "a/a.yaml": old.Replace(charts + helmRelease("a", "app"))})
		p.carries(t, appImage, migrateImage)
		mentions(t, p.said(), "no longer serves", "Kustomization/flux-system/a ("+versions[0], "HelmRelease/flux-system/a ("+versions[1])
	}
}
