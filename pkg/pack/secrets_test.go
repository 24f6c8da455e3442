package pack

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/sign"
)

const withStandIns = fromSite + "standIns: [site.yaml]\n"

// inGit commits some files, and then writes more over them without committing.
func inGit(t *testing.T, committed, uncommitted files) *blueprint.Blueprint {
	t.Helper()
	dir := lab.WriteFiles(t, with(files{"blueprint.yaml": oneRoot}, committed))
	lab.Run(t, "git", "-C", dir, "init", "-q")
	lab.Run(t, "git", "-C", dir, "add", "-A", "-f")
	lab.Run(t, "git", "-C", dir, "-c", "user.name=a", "-c", "user.email=a@example.test", "commit", "-qm", "all")
	for name, content := range uncommitted {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return must(blueprint.Load(dir, blueprint.LoadOptions{}))
}

func (o *outside) refusesBlueprint(t *testing.T, bp *blueprint.Blueprint, wanted ...string) string {
	t.Helper()
	_, err := Build(t.Context(), bp, o.options)
	if !errors.Is(err, blueprint.ErrInvalid) {
		t.Fatalf("got %v, want bad input", err)
	}
	t.Log(err)
	mentions(t, err.Error(), wanted...)
	return err.Error()
}

// shipped is the name and content of every file in the release's tree and charts.
func (p packed) shipped(t *testing.T) string {
	t.Helper()
	text := fmt.Sprint(p.tree(t))
	for _, chart := range p.Draft.Record.Charts {
		text += fmt.Sprintf("%s", unpack(must(p.release.Layer(t.Context(), chart.Digest))))
	}
	return text
}

var (
	// ownChart installs the chart in the folder ./chart.
	ownChart = files{
		"root/release.yaml":      helmReleaseWith("web", "chart: {spec: {chart: ./chart, "+selfRef+"}}"),
		"chart/Chart.yaml":       chartYAML("web"),
		"chart/templates/a.yaml": configMap("web", "{}"),
	}
	envGenerator = files{"root/kustomization.yaml": "namespace: default\nsecretGenerator: [{name: db, envs: [db.env]}]\n"}
)

func TestAGuessWithASecretInItReachesNoRegistry(t *testing.T) {
	t.Parallel()
	o := newOutside(t, "registry.example.test/shop/app:real-tag")
	o.addChart(t, "encodes", files{"templates/a.yaml": configMap("b", "{login: 'db.example.test/shop/reports:{{ .Values.password | trunc 7 | upper }}'}")})
	guess := func(text string) string { return configMap("a", "{login: '"+text+"'}") }
	for name, c := range map[string]struct{ value, objects, forbidden string }{
		"a password":        {"hunter22", guess("db.example.test/shop/reports:${X}"), "hunter22"},
		"a short one":       {"Zq7", guess("db.example.test/shop/reports:${X}"), "Zq7"},
		"inside a word":     {"739", guess("db.example.test/shop/reports:pin${X}"), "pin739"},
		"a real image":      {"real-tag", guess("registry.example.test/shop/app:${X}"), "real-tag"},
		"in the host":       {"hunter22", guess("${X}.example.test/shop/app:1.0"), "hunter22"},
		"cut by a template": {"hunter22-and-more", charts + helmRelease("a", "encodes", "values: {password: '${X}'}"), "HUNTER2"},
	} {
		site := secret("site", "{X: '"+c.value+"'}")
		for from, tree := range map[string]files{
			"a stand-in": {"blueprint.yaml": withStandIns, "site.yaml": site, "root/a.yaml": c.objects},
			"the tree":   {"blueprint.yaml": fromSite, "root/a.yaml": site + c.objects},
		} {
			t.Run(name+" from "+from, func(t *testing.T) {
				bp := load(t, tree)
				locked := must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
				p := o.packBlueprint(t, bp)
				p.carries(t)
				mentions(t, p.said(), "no registry was asked", "***", "images.include")
				mentions(t, object.Key(p.Skipped), "***")
				listed, err := Images(t.Context(), bp, ImagesOptions{Options: o.options})
				if err != nil || len(listed.Images) > 0 {
					t.Errorf("got %v and %v, want no image", listed, err)
				}
				omits(t, object.Key(o.registry.Requests(), locked, listed.Report, p.Report, p.Draft.Record, string(must(os.ReadFile(locked.File)))), c.forbidden)
			})
		}
	}
	o.pack(t, files{
		"blueprint.yaml": withStandIns + "images: {include: ['registry.example.test/shop/app:real-tag']}\n",
		"site.yaml":      secret("site", "{X: real-tag}"), "root/a.yaml": guess("registry.example.test/shop/app:${X}"),
	}).carries(t, "registry.example.test/shop/app:real-tag")
}

func TestASecretThatOnlyResemblesANameChangesNothing(t *testing.T) {
	t.Parallel()
	wanted := shop("certain", "guessed")
	o := newOutside(t, wanted...)
	packWith := func(values string) packed {
		return o.pack(t, files{
			"blueprint.yaml": withStandIns, "site.yaml": secret("site", values),
			"root/a.yaml": expand(pod("a", "@certain") + configMap("a", "{image: '@guessed', count: 'n${COUNT}', user: '${USER}'}")),
		})
	}
	resembling, unlike := packWith("{COUNT: '1', USER: guessed}"), packWith("{COUNT: '7', USER: nobody}")
	resembling.carries(t, wanted...)
	if resembling.release.Digest() != unlike.release.Digest() || len(resembling.Warnings) > 0 {
		t.Errorf("the Secret's values changed the release, or gave the warnings %v", resembling.Warnings)
	}
}

func TestTheLockHoldsNoValueOfAStandInSecret(t *testing.T) {
	t.Parallel()
	const image = "registry.example.test/shop/app:private-build"
	o := newOutside(t, image, "registry.example.test/shop/postgres:1")
	o.helm.Wrap(func(next http.Handler) http.Handler { return http.StripPrefix("/t0ken-in-path", next) })
	o.addChart(t, "plain", files{"templates/a.yaml": configMap("a", "{}")})
	bp := load(t, files{
		"blueprint.yaml": withStandIns + "verify: [{image: 'registry.example.test/shop/app*', waive: unsigned}]\n",
		"site.yaml":      secret("site", "{TOKEN: t0ken-in-path, TAG: private-build, USER: postgres}"),
		"root/a.yaml": fluxSource("HelmRepository", "charts", "url: https://charts.example.test/${TOKEN}") + helmRelease("a", "plain") +
			pod("a", "registry.example.test/shop/app:${TAG}") + pod("b", "registry.example.test/shop/postgres:1"),
	})
	locked := must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
	text := string(must(os.ReadFile(locked.File)))
	mentions(t, text, "https://charts.example.test/(secret-", "shop/app:(secret-", "shop/postgres:1")
	listed := must(Images(t.Context(), bp, ImagesOptions{Options: o.options}))
	mentions(t, fmt.Sprint(listed.Images), "shop/app:***", "shop/postgres:1")

	p := o.packBlueprint(t, bp)
	p.carries(t, image, "registry.example.test/shop/postgres:1")
	mentions(t, p.said(), "a release names every image that it carries", "shop/app:***")
	omits(t, object.Key(text, locked, listed, p.Report), "t0ken-in-path", "private-build")
	omits(t, object.Key(p.Draft.Record), "t0ken-in-path")
	if again := must(Lock(t.Context(), bp, LockOptions{Options: o.options})); len(again.Changes) > 0 {
		t.Errorf("a second lock changed %v", again.Changes)
	}
}

// Earlier versions asked the registry for such guesses. They pinned one that it
// lacked with *** for whatever equalled a secret value, and spelled out one that it had.
func TestALockWithGuessesThatHoldSecretsStillPacks(t *testing.T) {
	t.Parallel()
	const image = "registry.example.test/shop/app:real-tag"
	o := newOutside(t)
	pushed := o.registry.PushImage(t, image, lab.ImageOptions{})
	o.pack(t, files{
		"blueprint.yaml": withStandIns, "site.yaml": secret("site", "{X: hunter22, TAG: real-tag, USER: absent}"),
		"root/a.yaml": configMap("a", "{image: 'registry.example.test/shop/app:${X}', otherImage: 'registry.example.test/shop/app:${TAG}', thirdImage: 'registry.example.test/absent:1'}"),
		lock.FileName: "apiVersion: bundle/v1\nkind: Lock\npins:\n" +
			"  - {kind: image, from: 'registry.example.test/***:1', skipped: true}\n" +
			"  - {kind: image, from: 'registry.example.test/shop/app:***', skipped: true}\n" +
			"  - {kind: image, from: '" + image + "', digest: '" + pushed.Digest + "'}\n",
	}).carries(t, image)
}

func TestShortValuesAndPartsOfValuesStayOutOfMessages(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "quotes", files{"templates/a.yaml": `{{ fail (printf "the password %s is too short" .Values.password) }}`})
	o.addChart(t, "bare", files{"templates/a.yaml": manifest("v1", "Secret", "login") + "stringData:\n  password: {{ .Values.password }}\n"})
	o.addChart(t, "templated", files{"templates/a.yaml": configMap("a", "{a: '{{ tpl .Values.password . }}'}")})
	for _, c := range []struct{ chart, value, forbidden string }{
		{"quotes", "Zq7", "Zq7"}, {"bare", "*Xk29hQ7vLp", "Xk29"}, {"bare", "*horse Xk29", "horse"}, {"templated", "x{{horse}}", "horse"},
	} {
		text := o.refuses(t, files{"root/a.yaml": charts + secret("db", "{password: '"+c.value+"'}") +
			helmRelease("db", c.chart, "valuesFrom: [{kind: Secret, name: db, valuesKey: password, targetPath: password}]")}, "***", "chart "+c.chart+" 1.0.0")
		omits(t, text, c.forbidden)
	}
}

func TestTheErrorOfASecretThatCannotBeReadQuotesNoValue(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const value = "hunter22"
	built := func(fields string) files {
		return files{"root/kustomization.yaml": "resources: [a.yaml]\n" + fields, "root/a.yaml": secret("db", "{a: "+value+"}"), "root/latin1.env": "a=" + value + "\xe9"}
	}
	const operation = "- {op: add, path: /data/b, value: " + value
	replace := func(source string) files {
		return built("replacements: [{source: {kind: Secret, " + source + "}, targets: [{select: {kind: Secret}, fieldPaths: [type]}]}]")
	}
	for want, tree := range map[string]files{
		"cannot decode":            {"root/a.yaml": secret("db", "{a: !!int "+value+"}")},
		"invalid map key":          {"root/a.yaml": secret("db", "{a: {{"+value+"}}}")},
		"kustomization.yaml:2: a ": built("secretGenerator: [{name: a, literals: [a=" + value + ", oops]}]"),
		"invalid utf8":             built("secretGenerator: [{name: a, envs: [latin1.env]}]"),
		"must specify a target":    built("patches: [{patch: '" + operation + "}'}]"),
		"unable to parse":          built("patches: [{target: {kind: Secret}, patch: '" + operation + "'}]"),
		"does not exist":           built("patchesStrategicMerge: [" + object.Key(secret("db", "{a: "+value)) + "]"),
		"wrong node kind":          replace("fieldPath: stringData.a.b"),
		"out of bounds":            replace("fieldPath: stringData.a, options: {delimiter: x, index: 4}"),
	} {
		omits(t, o.refuses(t, tree, want), value, "104 117 110")
	}
	o.refuses(t, built("patches: [{patch: '- {op: add, path: /spec/replicas, value: 3}'}]"), "/spec/replicas")
}

func TestLockShowsNoValueOfTheTreesSecretsAndWritesNoUncommittedOne(t *testing.T) {
	t.Parallel()
	const token = "t0ken-in-path"
	o := newOutside(t, "registry.example.test/shop/postgres:1")
	o.helm.Wrap(func(next http.Handler) http.Handler { return http.StripPrefix("/"+token, next) })
	o.addChart(t, "plain", files{"templates/a.yaml": configMap("a", "{}")})
	site := files{"root/site.yaml": secret("site", "{TOKEN: "+token+", USER: postgres}")}
	tree := files{
		"blueprint.yaml": fromSite,
		"root/a.yaml":    fluxSource("HelmRepository", "charts", "url: https://charts.example.test/${TOKEN}") + helmRelease("a", "plain"),
		"root/b.yaml":    pod("b", "registry.example.test/shop/postgres:1"),
	}
	bp := inGit(t, with(tree, site), nil)
	added := must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
	mentions(t, fmt.Sprint(added.Changes), "charts.example.test/***", "shop/postgres:1")
	o.packBlueprint(t, bp)
	if err := os.Remove(filepath.Join(bp.Dir, "root/a.yaml")); err != nil {
		t.Fatal(err)
	}
	unused := o.refusesBlueprint(t, bp, "it pins what nothing uses")
	omits(t, object.Key(added, unused, must(Lock(t.Context(), bp, LockOptions{Options: o.options}))), token)

	bp = inGit(t, tree, site)
	_, err := Lock(t.Context(), bp, LockOptions{Options: o.options})
	mentions(t, fmt.Sprint(err), "root/site.yaml: it gives a Secret a plain value")
	if _, err := os.Stat(lockPath(bp)); err == nil {
		t.Error("the lock was written")
	}
}

func TestWhatGitIgnoresStaysBehind(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	committed := with(ownChart, files{
		".gitignore": "*.dec.yaml\n*.env\nsite.yaml\n", "blueprint.yaml": withStandIns,
		"root/tracked.dec.yaml": configMap("tracked", "{a: '${X}'}"),
	})
	local := files{"site.yaml": secret("site", "{X: from-the-stand-in}"), "root/db.dec.yaml": secret("db", "{a: on-this-laptop}"), "chart/db.env": "a=on-this-laptop"}
	p := o.packBlueprint(t, inGit(t, committed, local))
	mentions(t, p.shipped(t), "root/tracked.dec.yaml")
	mentions(t, p.said(), "because Git ignores it: chart/db.env, root/db.dec.yaml")
	omits(t, p.shipped(t), "on-this-laptop", "from-the-stand-in")
	if strings.HasSuffix(p.Draft.Revision, "-dirty") {
		t.Error("an ignored file made the checkout dirty")
	}

	for file, names := range map[string]files{
		"root/db.dec.yaml": {"root/kustomization.yaml": "resources: [db.dec.yaml]\n"},
		"root/db.env":      envGenerator,
		"chart/db.env":     {"root/release.yaml": helmReleaseWith("web", "chart: {spec: {chart: ./chart, valuesFiles: [chart/db.env], "+selfRef+"}}")},
	} {
		o.refusesBlueprint(t, inGit(t, with(committed, names), with(local, files{"root/db.env": "a=b"})), file+" is ignored by Git", "git add -f "+file)
	}
}

func TestOnlyCommittedSecretsTravel(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const value = "on-this-laptop"
	plain := files{"root/db.yaml": secret("db", "{password: "+value+"}")}
	for name, c := range map[string]struct {
		committed, local files
		want             string
	}{
		"an untracked manifest": {files{"root/a.yaml": ""}, plain, "root/db.yaml: it gives a Secret a plain value"},
		"an edited manifest":    {files{"root/db.yaml": secret("db", "{password: none}")}, plain, "root/db.yaml: it gives a Secret a plain value"},
		"an untracked env file": {envGenerator, files{"root/db.env": "password=" + value}, "root/db.env: it gives"},
		"a patch": {
			files{"root/db.yaml": secret("db", "{password: none}"), "root/kustomization.yaml": "resources: [db.yaml]\n"},
			files{"root/kustomization.yaml": "resources: [db.yaml]\npatches: [{target: {kind: Secret}, patch: '- {op: add, path: /stringData/password, value: " + value + "}'}]\n"},
			"root/kustomization.yaml: it gives",
		},
		"a manifest in UTF-16": {files{"root/a.yaml": ""}, files{"root/db.yaml": "\xff\xfe" + strings.Join(strings.Split(plain["root/db.yaml"], ""), "\x00") + "\x00"}, "root/db.yaml: it gives"},
		"a literal with an escape": {
			files{"root/kustomization.yaml": "resources: []\n"},
			files{"root/kustomization.yaml": "namespace: default\nsecretGenerator: [{name: db, literals: ['a=" + value + "''s']}]\n"}, "root/kustomization.yaml: it gives",
		},
		"a chart's template": {ownChart, files{"chart/templates/db.yaml": secret("{{ .Release.Name }}", "{password: "+value+"}")}, "chart/templates/db.yaml: it gives"},
		"a decrypted file":   {files{"root/db.yaml": encrypted("db", "password")}, plain, "git restore root/db.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			bp := inGit(t, c.committed, c.local)
			omits(t, o.refusesBlueprint(t, bp, c.want), value)
			rendered, _, err := Render(t.Context(), bp, RenderOptions{Options: o.options, Helm: true})
			if (err != nil) != (name == "a decrypted file") {
				t.Errorf("render gave %v", err)
			}
			omits(t, object.Key(rendered), value, inBase64(value))
		})
	}
	o.refusesBlueprint(t, inGit(t, ownChart, files{"chart/age.txt": "AGE-SECRET-KEY-1" + strings.Repeat("Q", 58)}), "chart/age.txt: it holds a private key")
	// An edit beside a committed Secret, and a new Secret that is encrypted or filled at the site, are fine.
	o.packBlueprint(t, inGit(t, plain, files{
		"root/db.yaml":  plain["root/db.yaml"] + configMap("more", "{}"),
		"root/job.yaml": configMap("job", "{arguments: '--password="+value+"'}"),
		"root/new.yaml": encrypted("sealed", "password") + secret("filled", "{password: '${X}'}"),
	}))
}

func TestAPlainSecretIsRefusedWhereGitCannotBeRead(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	damaged := files{".git/HEAD": strings.Repeat("1", 40)}
	o.refusesBlueprint(t, inGit(t, files{"root/a.yaml": secret("db", "{a: b}")}, damaged), "Secret/flux-system/db", "can't be checked", "git archive")
	o.packBlueprint(t, inGit(t, files{"root/a.yaml": encrypted("db", "a")}, damaged))
}

func TestAStandInBehindALinkStaysBehind(t *testing.T) {
	t.Parallel()
	p := newOutside(t).pack(t, files{
		"blueprint.yaml": withStandIns, "site.yaml": lab.Symlink("root/local.yaml"),
		"root/local.yaml": secret("site", "{X: hunter22}"), "root/a.yaml": configMap("a", "{a: '${X}'}"),
	})
	omits(t, p.shipped(t), "hunter22")
}

func TestAShortOrEncodedStandInStaysOutOfTheRedirects(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	tree := func(chart, name string) files {
		o.addChart(t, chart, files{"templates/a.yaml": helmRelease(name, "app", "values: {message: '{{ .Values.team }}'}")})
		return files{
			"blueprint.yaml": withStandIns, "site.yaml": secret("site", "{X: zq7}"),
			"root/a.yaml": charts + helmRelease("all", chart, "values: {team: '${X}'}"),
		}
	}
	omits(t, o.refuses(t, tree("short", "a-{{ .Values.team }}"), "a stand-in's Secret"), "zq7")
	o.refuses(t, tree("hashed", "a-{{ sha256sum .Values.team | trunc 8 }}"), "a stand-in's Secret")
	omits(t, object.Key(o.pack(t, tree("passed-on", "a")).Draft.Record), "zq7")
}

func TestAPlainSecretThatTravelsIsNamed(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.git.Commit(t, "more", "main", files{"a.yaml": secret("in-source", "{a: value-one}")})
	o.addChart(t, "random", files{"templates/a.yaml": secret("random", "{a: '{{ randAlphaNum 16 }}'}")})
	p := o.pack(t, with(ownChart, files{
		"chart/templates/db.yaml": secret("in-chart", "{a: value-two}"),
		"root/kustomization.yaml": "namespace: flux-system\nresources: [a.yaml, release.yaml]\nsecretGenerator: [{name: generated, literals: [a=value-three]}]\n" +
			"patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: deleted, namespace: flux-system}, $patch: delete}'}]\n",
		"root/a.yaml": secret("plain", "{a: value-four}") + secret("deleted", "{a: value-five}") +
			encrypted("sealed", "a") + secret("empty", "{}") + secret("filled", "{a: '${X}'}") + charts + helmRelease("other", "random") +
			fluxSource("GitRepository", "more", "url: https://git.example.test/more", "ref: {branch: main}") + child("more", "./", "sourceRef: {kind: GitRepository, name: more}"),
	}))
	warning := p.Warnings[slices.IndexFunc(p.Warnings, func(text string) bool { return strings.Contains(text, "not encrypted, so") })]
	t.Log(warning)
	mentions(t, warning, "(5):", "Secret/flux-system/plain (root/a.yaml:2)", "/generated-", "/deleted (root/a.yaml)", "/in-source", "/in-chart")
	omits(t, warning, "value-", "/sealed", "/empty", "/filled", "/random")
}

func TestASigningKeyNeverShips(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	key := string(must(sign.GenerateKeyPair(nil)).Private)
	p := o.packBlueprint(t, inGit(t, with(ownChart, files{"chart/committed.key": key}), files{"chart/files/notes.txt": key}))
	omits(t, p.shipped(t), "PRIVATE KEY")
	mentions(t, p.said(), "chart/committed.key, chart/files/notes.txt")

	o.git.Commit(t, "more", "main", files{"Chart.yaml": chartYAML("more"), "cosign.key": key})
	packaged := lab.NewChart(t, files{"Chart.yaml": chartYAML("packaged"), "cosign.key": key})
	o.addChart(t, "published", files{"cosign.key": key})
	o.addChart(t, "umbrella", files{"charts/packaged.tgz": string(packaged.Archive)})
	trees := map[string]files{
		"cosign.key in the chart published":         {"root/a.yaml": charts + helmRelease("a", "published")},
		"packaged/cosign.key in the chart umbrella": {"root/a.yaml": charts + helmRelease("a", "umbrella")},
		"root/cosign.key is a private signing key":  {"root/kustomization.yaml": "secretGenerator: [{name: a, files: [cosign.key]}]\n", "root/cosign.key": key},
		"root/a.yaml: it holds":                     {"root/a.yaml": manifest("v1", "Secret", "a") + "data: {key: " + base64.StdEncoding.EncodeToString([]byte(key)) + "}\n"},
		"root/b.yaml: it holds":                     {"root/b.yaml": configMap("a", "{key: "+object.Key(key)+"}")},
		"cosign.key in the chart more": {"root/a.yaml": fluxSource("GitRepository", "more", "url: https://git.example.test/more", "ref: {branch: main}") +
			helmReleaseWith("a", "chart: {spec: {chart: ./, sourceRef: {kind: GitRepository, name: more}}}")},
		"cosign.key in the chart packaged": {"a.tgz": string(packaged.Archive), "root/a.yaml": helmReleaseWith("a", "chart: {spec: {chart: ./a.tgz, "+selfRef+"}}")},
	}
	for _, want := range slices.Sorted(maps.Keys(trees)) {
		o.refuses(t, trees[want], want)
	}
}

func TestRenderHidesWhatCameFromAStandInSecret(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.addChart(t, "db", files{
		"values.schema.json": `{"properties": {"mode": {"enum": ["fast"]}}}`,
		"templates/a.yaml": manifest("v1", "Secret", "login") + "data: {url: {{ print \"db://u:\" .Values.password | b64enc }}}\n" +
			configMap("derived", "{hash: '{{ sha256sum .Values.password }}', fixed: kept}"),
	})
	bp := load(t, files{
		"blueprint.yaml": head + "standIns: [site.yaml]\nkustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}, {kind: ConfigMap, name: site}, {kind: Secret, name: own}]}}]\n",
		"site.yaml":      secret("site", "{X: hunter22, PIN: '1'}") + configMap("site", "{REGION: south}") + secret("values", "{values.yaml: '{password: hunter33, mode: fast}'}"),
		"root/a.yaml": charts + helmRelease("db", "db", "valuesFrom: [{kind: Secret, name: values}]") + secret("own", "{OWN: committed}") +
			configMap("a", "{x: '${X^^}', pin: '${PIN}', replicas: '1', region: '${REGION}', own: '${OWN}'}") + configMap("of-${X}", "{'${X}': kept}"),
	})
	rendered, report, err := Render(t.Context(), bp, RenderOptions{Options: o.options, Helm: true})
	if err != nil {
		t.Fatal(err)
	}
	omits(t, strings.ToLower(object.Key(rendered, report)), "hunter")
	mentions(t, strings.Join(report.Notes, "\n"), "*** stands for")
	objects := byAddress(rendered)
	for key, want := range map[string]string{"x": "***", "pin": "***", "replicas": "1", "region": "south", "own": "committed"} {
		objects.has(t, "ConfigMap/flux-system/a", "data."+key, want)
	}
	objects.has(t, "Secret/flux-system/own", "stringData.OWN", "committed")
	objects.has(t, "Secret/flux-system/login", "data.url", "***")
	objects.has(t, "ConfigMap/flux-system/derived", "data.hash", "***")
	objects.has(t, "ConfigMap/flux-system/derived", "data.fixed", "kept")
}
