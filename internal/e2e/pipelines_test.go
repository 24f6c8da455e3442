package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/lab"
)

// Whoever opens a pull request chooses these. A shell that reads one as code makes the file $CANARY.
const (
	hostileBranch = "a$(touch${IFS}$CANARY)`touch${IFS}$CANARY`\";touch${IFS}$CANARY;\"'"
	hostileTitle  = "--name shop \"; touch $CANARY; echo '$(touch $CANARY)"
	hostileValue  = "\" `touch $CANARY` $(touch $CANARY) \\n @everyone"
)

func TestTheWorkflowsPassActionlint(t *testing.T) {
	parallel(t)
	folder := filepath.Join(lab.Root(), "examples/pipeline")
	lab.Run(t, "actionlint", filepath.Join(folder, "pull-request.yaml"), filepath.Join(folder, "release.yaml"))
}

// forge stands in for GitHub or GitLab: it has a pull request's commits and comments.
type forge struct {
	*previewSite
	api          *lab.Server
	origin, base string
	canary       string
	// secrets are what the example pipelines expect, by name.
	secrets map[string]string

	mu       sync.Mutex
	comments []comment
}

// comment has the fields of both GitHub's comments and GitLab's notes.
type comment struct {
	ID     int            `json:"id"`
	Body   string         `json:"body"`
	User   map[string]any `json:"user"`
	Author map[string]any `json:"author"`
}

func (s *previewSite) newForge(t *testing.T, image string) *forge {
	keys := lab.ReadFiles(t, s.dir)
	files := shopWithPreviews()
	files["preview.pub"], files["vendor.pub"] = keys["vendor.pub"], keys["vendor.pub"]
	// prune keeps an image that anything in the shared cluster runs, so this one is the subtest's own.
	s.upstream.PushImage(t, "registry.example.test/shop/"+image+":1", lab.ImageOptions{})
	files["infra/all.yaml"] = strings.Replace(files["infra/all.yaml"], "shop/worker", "shop/"+image, 1)
	f := &forge{previewSite: s, origin: lab.WriteFiles(t, files), canary: filepath.Join(t.TempDir(), "canary"), secrets: map[string]string{
		"PREVIEW_USERNAME": "robot", "PREVIEW_PASSWORD": "a-token", "PREVIEW_PULL_SECRET": s.registry.DockerConfig(),
		"PREVIEW_KEY": keys["vendor.key"], "PREVIEW_KEY_PASSWORD": "secret", "PREVIEW_KUBECONFIG": string(sure(os.ReadFile(s.Kubeconfig))),
		"SIGNING_KEY": keys["vendor.key"], "SIGNING_KEY_PASSWORD": "secret", "GITHUB_TOKEN": "a-token", "COMMENT_TOKEN": "a-token",
	}}
	s.run(t, "lock", f.origin)
	f.git(t, "init", "--initial-branch", "main")
	f.git(t, "add", ".")
	f.git(t, "commit", "-m", "Start")
	f.base = f.git(t, "rev-parse", "HEAD")
	f.git(t, "switch", "-c", hostileBranch)
	changed := strings.Replace(files["apps/web.yaml"], "hello", "'"+hostileValue+"'", 1)
	if err := os.WriteFile(filepath.Join(f.origin, "apps/web.yaml"), []byte(changed), 0o644); err != nil {
		t.Fatal(err)
	}
	f.git(t, "commit", "-am", hostileTitle)

	// Somebody else's comment that looks like the pipeline's must be left alone.
	stranger := map[string]any{"login": "stranger", "id": 2}
	f.comments = []comment{{ID: 0, Body: "<!-- bundle diff -->", User: stranger, Author: stranger}}
	f.api = lab.NewServer(t, f.commentAPI(), lab.ServerOptions{})
	return f
}

func (f *forge) git(t *testing.T, args ...string) string {
	return strings.TrimSpace(lab.Run(t, "git", append([]string{"-C", f.origin, "-c", "user.name=a", "-c", "user.email=a@example.test"}, args...)...))
}

func (f *forge) commentAPI() http.Handler {
	bot := map[string]any{"login": "github-actions[bot]", "id": 1}
	list := func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(f.comments) }
	write := func(w http.ResponseWriter, r *http.Request) {
		id := len(f.comments)
		if r.Method == http.MethodPost {
			f.comments = append(f.comments, comment{ID: id, User: bot, Author: bot})
		} else {
			_, _ = fmt.Sscan(r.PathValue("id"), &id)
		}
		if err := json.NewDecoder(r.Body).Decode(&f.comments[id]); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /repos/acme/shop/issues/11/comments", list)
	mux.HandleFunc("POST /repos/acme/shop/issues/11/comments", write)
	mux.HandleFunc("PATCH /repos/acme/shop/issues/comments/{id}", write)
	mux.HandleFunc("GET /user", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(bot) })
	mux.HandleFunc("GET /projects/5/merge_requests/21/notes", list)
	mux.HandleFunc("POST /projects/5/merge_requests/21/notes", write)
	mux.HandleFunc("PUT /projects/5/merge_requests/21/notes/{id}", write)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer a-token" && r.Header.Get("Private-Token") != "a-token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		mux.ServeHTTP(w, r)
	})
}

// checkout gives a job a clone of its own.
func (f *forge) checkout(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "shop")
	f.git(t, "clone", ".", dir)
	return dir
}

// readExample decodes a pipeline, with the lab's registry in place of those that it names.
func (f *forge) readExample(t *testing.T, name string, into any) {
	text := strings.NewReplacer("registry.example.com", f.registry.Host, "ghcr.io", f.registry.Host).Replace(projectFile(t, "examples/pipeline/"+name))
	if err := yaml.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
}

// runScript runs a job's commands. Of the user's own settings they get the cache and the way to the upstreams.
func (f *forge) runScript(t *testing.T, dir string, variables map[string]string, script string) {
	t.Helper()
	env := slices.DeleteFunc(slices.Clone(f.env), func(entry string) bool { return !strings.HasPrefix(entry, "BUNDLE_") })
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	t.Log(shell(t, dir, append(env, "CANARY="+f.canary), script))
	if _, err := os.Stat(f.canary); !os.IsNotExist(err) {
		t.Fatalf("text from the pull request ran as a command in:\n%s", script)
	}
}

// theLifeOfAPullRequest runs each job with runJob, which gives the folder in which it ran.
func (f *forge) theLifeOfAPullRequest(t *testing.T, name string, runJob func(job string) string) {
	lab.Tool(t, "curl")
	lab.Tool(t, "jq")
	runJob("diff")
	runJob("diff")
	f.mu.Lock()
	comments := slices.Clone(f.comments)
	f.mu.Unlock()
	if len(comments) != 2 || comments[0].Body != "<!-- bundle diff -->" {
		t.Fatalf("two runs must leave one comment of their own, and left %v", comments)
	}
	mentions(t, comments[1].Body, "ConfigMap/shop/web", "`touch $CANARY` $(touch $CANARY)")

	runJob("clear") // as for a pull request whose preview never started
	runJob("preview")
	f.holds(t, "ConfigMap/"+name+"/web", hostileValue, "data", "greeting")
	runJob("clear")
	f.isGone(t, name)
	assertEqual(t, "the registry's tags", f.tags(t), nil)

	dir := runJob("release")
	exported := f.inspect(t, filepath.Join(dir, "release.tar"))
	if pushed := f.registry.Digest(t, "acme/shop:1.2.3"); pushed != exported.Digest {
		t.Errorf("the registry has %q, and the archive %q", pushed, exported.Digest)
	}
	mentions(t, string(sure(fs.ReadFile(os.DirFS(dir), "release.cdx.json"))), "CycloneDX", exported.Images[0].Digest)
}

func (s *previewSite) onGitHub(t *testing.T) {
	f := s.newForge(t, "github")
	type scope struct{ Env map[string]string }
	type workflow struct {
		scope
		Jobs map[string]struct {
			scope
			Steps []struct {
				scope
				Run string
			}
		}
	}
	f.theLifeOfAPullRequest(t, "shop-pr-11", func(name string) string {
		var w workflow
		if name == "release" {
			f.readExample(t, "release.yaml", &w)
		} else {
			f.readExample(t, "pull-request.yaml", &w)
		}
		dir, temp := f.checkout(t), t.TempDir()
		contexts := map[string]string{
			"github.event.pull_request.number": "11", "github.event.pull_request.title": hostileTitle,
			"github.event.pull_request.head.ref": hostileBranch, "github.head_ref": hostileBranch, "github.ref_name": "v1.2.3",
			"github.run_number": "40", "github.run_attempt": "1", "github.actor": "robot", "runner.temp": temp,
		}
		for secret, value := range f.secrets {
			contexts["secrets."+secret] = value
		}
		// GitHub pastes an expression's value into the text, before any shell reads it.
		expand := func(text string) string {
			return regexp.MustCompile(`\$\{\{.*?\}\}`).ReplaceAllStringFunc(text, func(expression string) string {
				value, isKnown := contexts[strings.Trim(expression, "${} ")]
				if !isKnown {
					t.Fatalf("the test has no value for %s", expression)
				}
				return value
			})
		}
		for _, step := range w.Jobs[name].Steps {
			if step.Run == "" || strings.HasPrefix(step.Run, "go install") {
				continue
			}
			env := map[string]string{
				"GITHUB_API_URL": f.api.URL, "GITHUB_REPOSITORY": "acme/shop", "GITHUB_HEAD_REF": hostileBranch,
				"RUNNER_TEMP": temp, "GITHUB_STEP_SUMMARY": filepath.Join(temp, "summary"),
			}
			for _, variables := range []map[string]string{w.Env, w.Jobs[name].Env, step.Env} {
				for variable, value := range variables {
					env[variable] = expand(value)
				}
			}
			f.runScript(t, dir, env, expand(step.Run))
		}
		return dir
	})
}

func (s *previewSite) onGitLab(t *testing.T) {
	f := s.newForge(t, "gitlab")
	type job struct {
		Variables map[string]string
		Script    []string
	}
	var top job
	var jobs map[string]job
	f.readExample(t, "gitlab-ci.yaml", &top)
	f.readExample(t, "gitlab-ci.yaml", &jobs)
	f.theLifeOfAPullRequest(t, "shop-pr-21", func(name string) string {
		env := map[string]string{
			"CI_API_V4_URL": f.api.URL, "CI_MERGE_REQUEST_PROJECT_ID": "5", "CI_MERGE_REQUEST_IID": "21", "CI_MERGE_REQUEST_DIFF_BASE_SHA": f.base,
			"CI_MERGE_REQUEST_TITLE": hostileTitle, "CI_COMMIT_TITLE": hostileTitle,
			"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": hostileBranch, "CI_COMMIT_REF_NAME": hostileBranch,
			"CI_PIPELINE_IID": "40", "CI_JOB_ID": "900", "CI_COMMIT_TAG": "v1.2.3",
			"CI_REGISTRY_IMAGE": f.registry.Host + "/acme", "CI_REGISTRY_USER": "robot", "CI_REGISTRY_PASSWORD": "a-token",
		}
		maps.Copy(env, f.secrets)
		for _, ofTypeFile := range []string{"PREVIEW_KEY", "PREVIEW_PULL_SECRET", "PREVIEW_KUBECONFIG", "SIGNING_KEY"} {
			env[ofTypeFile] = aFile(t, ofTypeFile, env[ofTypeFile])
		}
		for _, variables := range []map[string]string{top.Variables, jobs[name].Variables} {
			for variable, value := range variables {
				env[variable] = os.Expand(value, func(used string) string { return env[used] })
			}
		}
		dir, script := f.checkout(t), strings.Join(jobs[name].Script, "\n")
		f.runScript(t, dir, env, script)
		if name == "diff" { // once more, as in a fork
			delete(env, "COMMENT_TOKEN")
			f.runScript(t, dir, env, script)
		}
		return dir
	})
}
