package checkout

import (
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/sign"
)

// inHome gives the test, and the git that it runs, a home of their own.
func inHome(t *testing.T, files map[string]string) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("HOME", lab.WriteFiles(t, files))
	for _, name := range []string{"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"} {
		t.Setenv(name, "")
		_ = os.Unsetenv(name)
	}
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir, "-c", "user.name=a", "-c", "user.email=a@example.test"}, args...)...).Output()
	if err != nil {
		t.Fatalf("git %v: %v", args, err)
	}
	return string(out)
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// visible lists the files that a build could read, apart from Git's own.
func visible(t *testing.T, dir string) []string {
	t.Helper()
	var names []string
	err := fs.WalkDir(source.NewTree(Open(dir), source.TreeOptions{}), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(names)
	return names
}

func TestTheSameFilesAreIgnoredAsByGit(t *testing.T) {
	names := []string{"a.yaml", "a.dec.yaml", "b.env", "{b}.env", "tracked.dec.yaml", "sub/a.yaml", "sub/a.dec.yaml", "sub/deep/c.yaml", "out/kept.yaml", "out/tracked.yaml"}
	for name, c := range map[string]struct {
		repository, home map[string]string
		index            string
	}{
		"a pattern above the folder": {repository: map[string]string{".gitignore": "*.dec.yaml\r\n# a.yaml\nb.env  \n"}},
		"anchored":                   {repository: map[string]string{".gitignore": "/fleet/a.yaml\n/a.dec.yaml\nfleet/**/c.yaml\n"}},
		"brought back further down":  {repository: map[string]string{".gitignore": "*.dec.yaml\n", "fleet/sub/.gitignore": "!a.dec.yaml\n/deep\n"}},
		"only listed files":          {repository: map[string]string{".gitignore": "*\n!*/\n!a.yaml\n"}},
		"an excluded directory":      {repository: map[string]string{"fleet/.gitignore": "out/\n!out/kept.yaml\na.yaml/\n"}},
		"a directory's entries":      {repository: map[string]string{"fleet/.gitignore": "out/**\n!out/kept.yaml\nsub/*\n"}},
		"classes and braces":         {repository: map[string]string{".gitignore": "[!a].yaml\n{b}.env\n"}},
		"info/exclude":               {repository: map[string]string{".git/info/exclude": "*.env\n*.dec.yaml\n", ".gitignore": "!b.env\n"}},
		"the default excludes file":  {home: map[string]string{".config/git/ignore": "*.env\n"}},
		"core.excludesFile":          {home: map[string]string{".gitconfig": "[include]\npath = more\n", "more": "[core]\nexcludesFile = ~/ignore\n", "ignore": "sub\n", ".config/git/ignore": "*.env\n"}},
		"a conditional include": {home: map[string]string{
			".gitconfig": "[core]\nexcludesFile = ~/none\n[includeIf \"gitdir:**/\"]\npath = here\n[includeIf \"gitdir:~/elsewhere/\"]\npath = there\n",
			"here":       "[core]\nexcludesFile = ~/ignore\n", "there": "[core]\nexcludesFile = ~/none\n", "ignore": "*.env\n",
		}},
		"core.ignoreCase":       {repository: map[string]string{".gitignore": "*.DEC.yaml\n/Fleet/Out\n"}, home: map[string]string{".gitconfig": "[core]\nignoreCase = true\n"}},
		"a split index":         {repository: map[string]string{".gitignore": "*.dec.yaml\n"}, index: "--split-index"},
		"an index of version 4": {repository: map[string]string{".gitignore": "*.dec.yaml\n"}, index: "--index-version=4"},
	} {
		t.Run(name, func(t *testing.T) {
			inHome(t, c.home)
			root := t.TempDir()
			runGit(t, root, "init", "-q")
			for _, name := range names {
				write(t, root, "fleet/"+name, name)
			}
			for name, content := range c.repository {
				write(t, root, name, content)
			}
			fleet := filepath.Join(root, "fleet")
			runGit(t, fleet, "add", "-f", "tracked.dec.yaml", "out/tracked.yaml")
			if c.index != "" {
				runGit(t, root, "update-index", c.index)
			}
			want := strings.Fields(runGit(t, fleet, "ls-files", "--cached", "--others", "--exclude-standard"))
			want = slices.DeleteFunc(want, func(name string) bool { return filepath.Base(name) == ".gitignore" })
			slices.Sort(want)
			if got := visible(t, fleet); !slices.Equal(got, want) || len(got) == len(names) {
				t.Errorf("got  %v\nwant %v, and fewer than all", got, want)
			}
		})
	}
}

func TestALinkDoesNotLeadToAnIgnoredFile(t *testing.T) {
	inHome(t, nil)
	root := lab.WriteFiles(t, map[string]string{".gitignore": "private/\n", "private/a.yaml": "a"})
	runGit(t, root, "init", "-q")
	if err := os.Symlink("private/a.yaml", filepath.Join(root, "link.yaml")); err != nil {
		t.Skip(err)
	}
	_, err := source.NewTree(Open(root), source.TreeOptions{}).Open("link.yaml")
	if err == nil || !strings.Contains(err.Error(), "git add -f private") {
		t.Errorf("got %v, want the way to allow it", err)
	}
}

func TestChangesLookIntoWorkTreesAndNestedRepositories(t *testing.T) {
	inHome(t, nil)
	commitAll := func(dir string) {
		runGit(t, dir, "init", "-q")
		runGit(t, dir, "add", "-A")
		runGit(t, dir, "commit", "-qm", "all")
	}
	first := lab.WriteFiles(t, map[string]string{"same": "1\n", "edited": "old", ".gitignore": "*.env\n"})
	commitAll(first)
	runGit(t, first, "config", "extensions.worktreeConfig", "true") // as a sparse checkout sets it
	root := filepath.Join(t.TempDir(), "second")
	runGit(t, first, "worktree", "add", "-q", root)
	write(t, root, "nested/own.env", "committed there")
	commitAll(filepath.Join(root, "nested"))
	for name, content := range map[string]string{"same": "1\r\n", "edited": "new", "added": "", "a.env": "", "nested/added": ""} {
		write(t, root, name, content)
	}

	changes, err := Open(root).Changes(visible(t, root)...)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, change := range changes {
		got = append(got, change.Name+"="+string(change.Committed))
	}
	if want := []string{"added=", "edited=old", "nested/added="}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !slices.Contains(visible(t, root), "nested/own.env") {
		t.Error("the outer repository's rules reach into the nested one")
	}
}

func TestASigningKeyIsKnownByItsContent(t *testing.T) {
	pair, err := sign.GenerateKeyPair(nil)
	if err != nil {
		t.Fatal(err)
	}
	key := string(pair.Private)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(key)
	root := lab.WriteFiles(t, map[string]string{
		"notes.txt": key, "wide": wide, "older": strings.ReplaceAll(key, "SIGSTORE", "COSIGN"), "encoded": base64.StdEncoding.EncodeToString(pair.Private),
		"wrapped":    regexp.MustCompile(".{76}").ReplaceAllString(base64.StdEncoding.EncodeToString(pair.Private), "  $0\n"),
		"cosign.pub": string(pair.Public), "README": "-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\n...\n",
	})
	if got, want := visible(t, root), []string{"README", "cosign.pub"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
