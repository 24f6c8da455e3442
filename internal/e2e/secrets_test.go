package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// mark is the secret value that is planted in one place. Its name tells where a leak came from.
func mark(place string) string { return "zqxw-" + place }

var (
	// "gryx" is what scrambling makes of "zqxw". A scrambled value is as good as the original.
	markPattern   = regexp.MustCompile(`(?i)(zqxw|gryx)[-\w]*|ENCRYPTED SIGSTORE PRIVATE KEY`)
	base64Pattern = regexp.MustCompile(`[A-Za-z0-9+/]{12,}`)
)

// marksIn finds the marks in some data, also inside gzip and base64.
func marksIn(data []byte, depth int) []string {
	var found []string
	for _, match := range markPattern.FindAll(data, -1) {
		if bytes.Contains(match, []byte("-")) || bytes.Contains(match, []byte(" ")) { // not four letters by chance
			found = append(found, strings.ToLower(string(match)))
		}
	}
	if depth == 0 {
		return found
	}
	for _, word := range base64Pattern.FindAll(data, -1) {
		if decoded, err := base64.RawStdEncoding.DecodeString(string(word)); err == nil {
			found = append(found, marksIn(decoded, depth-1)...)
		}
	}
	for _, rest := range bytes.Split(data, []byte(gzipMagic))[1:] {
		if unzipped, err := gzip.NewReader(strings.NewReader(gzipMagic + string(rest))); err == nil {
			content, _ := io.ReadAll(unzipped) // whatever follows the stream is no gzip
			found = append(found, marksIn(content, depth-1)...)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

const gzipMagic = "\x1f\x8b\x08"

// holdsOnly fails if data has a mark other than those of the allowed places, and gives the marks that it has.
func holdsOnly(t *testing.T, what string, data []byte, allowed ...string) []string {
	t.Helper()
	found := marksIn(data, 3)
	for _, one := range found {
		if !slices.ContainsFunc(allowed, func(place string) bool { return mark(place) == one }) {
			t.Errorf("%s holds %s:\n%.3000s", what, one, data)
		}
	}
	return found
}

// inspectRequest checks one request, and leaves its body to be read again.
func inspectRequest(t *testing.T, server string, r *http.Request, ownLogin string, inBody ...string) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	what := fmt.Sprintf("%s %s to %s", r.Method, r.URL, server)
	headers := r.Header.Clone()
	holdsOnly(t, "the login of "+what, []byte(headers.Get("Authorization")), ownLogin)
	headers.Del("Authorization")
	holdsOnly(t, what, fmt.Append(nil, r.URL, headers))
	holdsOnly(t, "the body of "+what, body, inBody...)
}

// guarded makes a server ask for the login of its name, and checks all that it is sent.
func guarded(t *testing.T, name string, inBody ...string) lab.ServerOptions {
	return lab.ServerOptions{Username: "robot", Password: mark(name), Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inspectRequest(t, name, r, name, inBody...)
			next.ServeHTTP(w, r)
		})
	}}
}

// secretsSite has a marked value in every place that a secret can come from.
type secretsSite struct {
	*window
	upstream *lab.Registry
	// repository is a Git checkout, and pullSecret a Docker config with three logins.
	repository, pullSecret string
	ran                    map[string]bool
}

func newSecretsSite(t *testing.T) *secretsSite {
	t.Helper()
	u := &user{dir: t.TempDir()}
	s := &secretsSite{
		window:   &window{user: u, Cluster: cluster.Start(t, cluster.Options{Kubelet: true}), registry: lab.NewRegistry(t, guarded(t, "site-registry", "committed"))},
		upstream: lab.NewRegistry(t, guarded(t, "upstream-registry")),
		ran:      map[string]bool{},
	}
	charts, git := lab.NewHelmRepository(t, guarded(t, "helm-url")), lab.NewGitServer(t, guarded(t, "git-netrc"))
	s.upstream.PushImage(t, "registry.example.test/shop/web:1", lab.ImageOptions{})
	git.Commit(t, "more", "main", map[string]string{"a.yaml": configDoc("default/more", "a: b")})
	charts.Add(t, lab.NewChart(t, map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}",
		"templates/a.yaml": `{{ if .Values.refuse }}{{ fail (printf "refused %s and %s" .Values.password (upper .Values.password)) }}{{ end }}` + "\n" +
			doc("v1", "Secret//of-chart", "", `data: {url: {{ print "db://u:" .Values.password | b64enc }}}`),
	}))

	login := func(host, place string) string {
		return fmt.Sprintf(`%q: {"auth": %q}`, host, base64.StdEncoding.EncodeToString([]byte("robot:"+mark(place))))
	}
	home := lab.WriteFiles(t, map[string]string{
		".netrc": "machine " + git.Host + " login robot password " + mark("git-netrc") + "\n",
		"config.json": `{"auths": {` + login(s.registry.Host, "site-registry") + ", " + login(s.upstream.Host, "upstream-registry") + ", " +
			login("elsewhere.example.test", "other-registry") + "}}",
	})
	s.pullSecret = filepath.Join(home, "config.json")
	kubeconfig := s.front(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.Contains(r.URL.Path, "/secrets") {
			inspectRequest(t, "the API server", r, "")
		}
		next.ServeHTTP(w, r)
	})
	u.env = []string{
		"HOME=" + home, "DOCKER_CONFIG=" + home, "KUBECONFIG=" + kubeconfig,
		"COSIGN_PASSWORD=" + mark("key-password"), "BUNDLE_CACHE=" + filepath.Join(u.dir, "cache"),
	}

	// LOGIN goes into a Pod, so the site gives it no secret. Its stand-in does.
	s.Kubectl(t, secretDoc("flux-system/variables", "PASSWORD: "+mark("substitute-from")+", LOGIN: none, HELM: none")+
		secretDoc("default/values", "values.yaml: 'password: "+mark("values-from")+"'"), "create", "-f", "-")
	source := func(kind, name, spec string) string {
		return doc("source.toolkit.fluxcd.io/v1", kind+"/flux-system/"+name, "", "spec: {interval: 1h, "+spec+"}")
	}
	s.repository = lab.WriteFiles(t, map[string]string{
		".gitignore": "*.dec.yaml\n*.env\nsite.yaml\n",
		"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nstandIns: [site.yaml]\n" +
			"kustomize: [{name: shop, path: ./apps, postBuild: {substituteFrom: [{kind: Secret, name: variables}]}}]\n",
		"apps/all.yaml": secretDoc("default/committed", "password: "+mark("committed")) + secretDoc("default/filled", "password: '${PASSWORD}'") +
			secretDoc("default/patched", "user: robot") +
			workloadDoc("default/web", "web", "image: 'registry.example.test/shop/web:1', env: [{name: LOGIN, value: 'db.example.test/shop/reports:${LOGIN}'}]") +
			source("HelmRepository", "charts", "url: 'http://robot:${HELM}@"+charts.Host+"'") +
			doc("helm.toolkit.fluxcd.io/v2", "HelmRelease/default/db", "", "spec: {interval: 1h, valuesFrom: [{kind: Secret, name: values}], "+
				"chart: {spec: {chart: db, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}}}") +
			source("GitRepository", "more", "url: '"+git.URL+"/more', ref: {branch: main}") +
			doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization/flux-system/more", "", "spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: more}}") +
			releaseDoc("default/own", "timeout: 1m"),
		"app/Chart.yaml":       "{apiVersion: v2, name: own, version: 1.0.0}",
		"app/templates/a.yaml": configDoc("/own", "a: b"),
		"app/local.env":        "password=" + mark("ignored-in-chart"),
		"apps/db.dec.yaml":     secretDoc("default/decrypted", "password: "+mark("ignored")),
	})
	s.writeStandIns(t, "")
	lab.Run(t, "git", "-C", s.repository, "init", "-q")
	lab.Run(t, "git", "-C", s.repository, "add", "-A")
	lab.Run(t, "git", "-C", s.repository, "-c", "user.name=a", "-c", "user.email=a@example.test", "commit", "-qm", "all")

	// The signing key lies in the folder of a chart, and Git does not ignore it.
	u.key, u.pub = filepath.Join(s.repository, "app", "vendor.key"), filepath.Join(s.repository, "app", "vendor.pub")
	s.keeps(t, 0, "keygen", "-o", filepath.Join(s.repository, "app", "vendor"))
	return s
}

func (s *secretsSite) writeStandIns(t *testing.T, moreValues string) {
	t.Helper()
	standIns := secretDoc("flux-system/variables", "PASSWORD: "+mark("stand-in")+", LOGIN: "+mark("stand-in-login")+", HELM: "+mark("helm-url")) +
		secretDoc("default/values", "values.yaml: '{password: "+mark("stand-in-values")+moreValues+"}'")
	if err := os.WriteFile(filepath.Join(s.repository, "site.yaml"), []byte(standIns), 0o600); err != nil {
		t.Fatal(err)
	}
}

// keeps runs a command, checks that it prints no mark, and gives all that it printed.
func (s *secretsSite) keeps(t *testing.T, code int, args ...string) string {
	t.Helper()
	s.ran[args[0]] = true
	stdout, stderr := s.exits(t, code, args...)
	holdsOnly(t, "the output of bundle "+strings.Join(args, " "), []byte(stdout+stderr))
	return stdout + stderr
}

// printsSecrets is keeps for a command whose job is to print manifests. A Secret
// among them must have the mark of the place, and no other.
func (s *secretsSite) printsSecrets(t *testing.T, place string, args ...string) {
	t.Helper()
	s.ran[args[0]] = true
	stdout, stderr := s.exits(t, 0, args...)
	what := "the output of bundle " + strings.Join(args, " ")
	holdsOnly(t, what, []byte(stderr))
	assertEqual(t, "the marks in "+what, holdsOnly(t, what, []byte(stdout), place), []string{mark(place)})
	for document := range strings.SplitSeq(stdout, "---\n") {
		if !strings.Contains(document, "\nkind: Secret\n") {
			holdsOnly(t, what, []byte(document))
		}
	}
}

func (s *secretsSite) fileHoldsOnly(t *testing.T, file string, allowed ...string) []string {
	t.Helper()
	return holdsOnly(t, file, sure(os.ReadFile(file)), allowed...)
}

// TestSecretsStaySecret runs every command. Beside what they print and write, it
// looks at each request that any server gets, and at each object in the cluster.
func TestSecretsStaySecret(t *testing.T) {
	parallel(t)
	s := newSecretsSite(t)
	inDir := func(name string) string { return filepath.Join(s.dir, name) }
	archive, prefix := inDir("shop.tar"), "oci://"+s.registry.Host+"/site"
	first, second := prefix+"/shop:1.0.0", prefix+"/shop:2.0.0"
	connected := func(command string, more ...string) []string {
		return slices.Concat([]string{command, s.repository, "--via", s.upstream.Via()}, more)
	}

	// On the connected side.
	s.keeps(t, 0, "init", lab.WriteFiles(t, map[string]string{"apps/a.yaml": secretDoc("default/a", "password: "+mark("committed"))}))
	s.keeps(t, 0, connected("lock", "--json")...)
	s.fileHoldsOnly(t, filepath.Join(s.repository, "blueprint.lock"))
	for _, form := range []string{"--why", "--json", "--compare-cluster"} {
		s.keeps(t, 0, connected("images", form)...)
	}
	s.printsSecrets(t, "committed", connected("render", "--helm")...)
	mentions(t, s.keeps(t, 0, connected("pack", "--key", s.key, "-o", archive)...), "Secret/default/committed", "app/vendor.key", "shop/reports:***")
	assertEqual(t, "the marks in the archive", s.fileHoldsOnly(t, archive, "committed"), []string{mark("committed")})
	s.keeps(t, 0, connected("push", prefix, "--key", s.key, "--version", "2.0.0", "--json")...)

	// Mistakes.
	s.writeStandIns(t, ", refuse: true")
	mentions(t, s.keeps(t, 2, connected("pack", "--key", s.key, "-o", inDir("refused.tar"))...), "refused *** and ***")
	s.writeStandIns(t, "")
	s.keeps(t, 2, connected("pack", "--key="+string(sure(os.ReadFile(s.key))), "-o", inDir("refused.tar"))...)
	s.keeps(t, 2, "inspect", "oci://robot:"+mark("typed")+"@"+s.registry.Host+"/site/shop:1.0.0")
	s.keeps(t, 2, "verify", archive, "--key", s.key)

	// Across the gap.
	s.keeps(t, 0, "sign", archive, "--key", s.key, "--trust", s.pub, "-o", inDir("signed.tar"))
	s.keeps(t, 0, "verify", archive, "--key", s.pub)
	s.keeps(t, 0, "extract", archive, "--key", s.pub, "--images", "-o", inDir("images"), "--json")
	for _, form := range []string{"--json", "--graph", "--sbom"} {
		s.keeps(t, 0, "inspect", archive, "--key", s.pub, form)
	}
	s.printsSecrets(t, "committed", "render", archive, "--helm")
	s.keeps(t, 0, "import", archive, prefix, "--key", s.pub)
	s.keeps(t, 0, "diff", first, second, "--markdown")
	s.keeps(t, 0, "diff", archive, s.repository, "--via", s.upstream.Via(), "--json")
	s.keeps(t, 0, "export", second, "--key", s.pub, "-o", inDir("exported.tar"))
	s.keeps(t, 0, "mirror", first, prefix+"-copy", "--key", s.pub)
	s.keeps(t, 0, "list", prefix)
	s.keeps(t, 0, "receipt", prefix, "-o", inDir("site.receipt"))
	s.fileHoldsOnly(t, inDir("signed.tar"), "committed")
	s.fileHoldsOnly(t, inDir("exported.tar"), "committed")
	s.fileHoldsOnly(t, inDir("site.receipt"))
	s.ran["serve"] = true
	holdsOnly(t, "the output of serve", []byte(serving(t, s.user, archive, "--key", s.pub)))

	// For the cluster.
	patch := aFile(t, "fix.yaml", secretDoc("default/patched", "password: "+mark("site-patch")))
	s.keeps(t, 0, "nodes", first, "--key", s.pub, "--format", "k3s")
	s.printsSecrets(t, "site-registry", "emit", first, "--key", s.pub, "--secret-ref", "pull", "--pull-secret", s.pullSecret)
	s.keeps(t, 2, "emit", first, "--key", s.pub, "--patch", patch)
	s.keeps(t, 2, "promote", first, "--channel", "stable", "--key", s.pub, "--sign-key", s.key, "--patch", patch)
	s.keeps(t, 0, "promote", first, "--channel", "stable", "--key", s.pub, "--sign-key", s.key)
	s.keeps(t, 0, "plan", first, "--key", s.pub, "--patch", patch)
	s.keeps(t, 0, "apply", first, "--key", s.pub, "--patch", patch, "--pull-secret", s.pullSecret, "--json")
	s.keeps(t, 0, "status", "shop", "--wait", "--history")
	s.keeps(t, 0, "doctor", "shop", "-o", inDir("report.txt"))
	s.fileHoldsOnly(t, inDir("report.txt"))
	s.keeps(t, 0, "doctor", second, "--key", s.pub, "--json")
	s.checkCluster(t)

	s.Kubectl(t, "", "patch", "secret", "variables", "-n", "flux-system", "-p", `{"stringData": {"PASSWORD": "`+mark("rotated")+`"}}`)
	mentions(t, s.keeps(t, 0, "plan", second, "--key", s.pub), "Secret/default/filled")
	s.keeps(t, 0, "plan", second, "--key", s.pub, "--json")
	s.keeps(t, 0, "apply", second, "--key", s.pub)
	s.keeps(t, 0, "notify", "shop", "--wait")
	s.keeps(t, 0, "status", "shop", "--history", "--json")
	s.keeps(t, 0, "rollback", "shop", "--key", s.pub, "--json")
	s.keeps(t, 0, "prune", prefix+"/shop", "--keep", "1", "--yes")
	s.keeps(t, 0, "destroy", "shop", "--yes")
	for _, args := range [][]string{{"schema"}, {"completion", "bash"}, {"version"}} {
		s.keeps(t, 0, args...)
	}

	var commands []string
	for _, heading := range regexp.MustCompile(`(?m)^### (\w+)$`).FindAllStringSubmatch(projectFile(t, "docs/commands.md"), -1) {
		commands = append(commands, heading[1])
	}
	assertEqual(t, "the commands that ran", slices.Sorted(maps.Keys(s.ran)), slices.Sorted(slices.Values(commands)))
}

// checkCluster wants the site's secrets in Secrets, and nowhere else.
func (s *secretsSite) checkCluster(t *testing.T) {
	t.Helper()
	kinds := strings.Fields(s.Kubectl(t, "", "api-resources", "--verbs=list", "-o", "name"))
	kinds = slices.DeleteFunc(kinds, func(kind string) bool { return kind == "secrets" || kind == "componentstatuses" })
	holdsOnly(t, "the cluster", []byte(s.Kubectl(t, "", "get", strings.Join(kinds, ","), "-A", "-o", "json", "--show-managed-fields")))

	places := []string{"committed", "site-patch", "site-registry", "substitute-from", "values-from"}
	var want []string
	for _, place := range places {
		want = append(want, mark(place))
	}
	secrets := s.Kubectl(t, "", "get", "secrets", "-A", "-o", "json")
	assertEqual(t, "the marks in Secrets", holdsOnly(t, "a Secret", []byte(secrets), places...), want)
}
