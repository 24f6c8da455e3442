package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/internal/lab"
)

// frozenHost is where the site's registry listened when the frozen files were made.
const frozenHost = "127.0.0.1:15020"

// frozenFormats has a folder for each format. testdata/registry/README.md says what is in them.
var frozenFormats = map[int]frozen{
	1: frozen(filepath.Join(lab.Root(), "testdata", "registry", "format-1", "full")),
	2: frozen(filepath.Join(lab.Root(), "testdata", "registry", "format-2")),
}

func (f frozen) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(f.path(name))
	mustSucceed(t, err)
	return string(data)
}

// unpack gives the files today's date, since serve frees unused blobs by their age.
func (f frozen) unpack(t *testing.T, name string) frozen {
	t.Helper()
	dir := t.TempDir()
	lab.Run(t, "tar", "-xzmf", f.path(name), "-C", dir)
	return frozen(dir)
}

func serveFolder(t *testing.T, folder string) (host string) {
	t.Helper()
	host = lab.FreeAddress(t)
	lab.StartProcess(t, lab.Command(t, lab.Binary(t), "serve", folder, "--listen", host)).Await(t, lab.Listening(host))
	return host
}

// frozenSite is a user at a copy of a frozen site's registry, with the CA and login that they had then.
type frozenSite struct {
	*user
	frozen
	format int
	// folder is what the registry serves, and archives has the archives that it has imported.
	folder, archives frozen
	host, prefix     string
	// vendor and site are the public keys of the releases and of the promotions.
	vendor, site string
}

func newFrozenSite(t *testing.T, format int) *frozenSite {
	t.Helper()
	f := frozenFormats[format]
	s := &frozenSite{user: newUser(t), frozen: f, format: format, vendor: f.path("vendor.pub"), site: f.path("site.pub")}
	s.folder, s.archives = f.unpack(t, "registry.tar.gz"), f.unpack(t, "archives.tar.gz")
	login := "{}"
	if format >= 2 {
		login = s.folder.read(t, "push.json")
	}
	s.host = serveFolder(t, string(s.folder))
	s.prefix = "oci://" + s.host + "/site"
	s.env = append(s.env, "BUNDLE_CA="+f.path("ca.pem"), "DOCKER_CONFIG="+lab.WriteFiles(t, map[string]string{"config.json": s.moved(login)}))
	return s
}

// moved puts the registry's present address into a frozen text.
func (s *frozenSite) moved(text string) string { return strings.ReplaceAll(text, frozenHost, s.host) }

// blob and manifest read the registry's folder, with none of the product's code.
func (s *frozenSite) blob(t *testing.T, sum digest.Digest) string {
	t.Helper()
	return s.folder.read(t, "docker/registry/v2/blobs/sha256/"+sum.Encoded()[:2]+"/"+sum.Encoded()+"/data")
}

func (s *frozenSite) manifest(t *testing.T, repository, tag string) ocispec.Manifest {
	t.Helper()
	sum := s.folder.read(t, "docker/registry/v2/repositories/"+repository+"/_manifests/tags/"+tag+"/current/link")
	return decoded[ocispec.Manifest](t, s.blob(t, digest.Digest(sum)))
}

// record gives the record of the release at NAME:TAG.
func (s *frozenSite) record(t *testing.T, release string) string {
	t.Helper()
	name, tag, _ := strings.Cut(release, ":")
	return s.blob(t, s.manifest(t, "site/"+name, tag).Config.Digest)
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// assertKeeps checks that the JSON got has every value of want. It may have further fields.
func assertKeeps(t *testing.T, what, got, want string) {
	t.Helper()
	for _, loss := range losses(what, decoded[any](t, got), decoded[any](t, want)) {
		t.Error(loss)
	}
}

func losses(path string, got, want any) (found []string) {
	gotFields, isObject := got.(map[string]any)
	wantFields, wantsObject := want.(map[string]any)
	gotList, isList := got.([]any)
	wantList, wantsList := want.([]any)
	switch {
	case isObject && wantsObject:
		for name, value := range wantFields {
			found = append(found, losses(path+"."+name, gotFields[name], value)...)
		}
	case isList && wantsList && len(gotList) == len(wantList):
		for i, value := range wantList {
			found = append(found, losses(fmt.Sprintf("%s[%d]", path, i), gotList[i], value)...)
		}
	case wantsObject || wantsList || got != want:
		found = append(found, fmt.Sprintf("%s is %v, want %v", path, got, want))
	}
	return found
}

// assertSameText names the first line that differs.
func assertSameText(t *testing.T, what, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"\n(the end)", "\n"), strings.Split(want+"\n(the end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Errorf("line %d of %s:\n got %s\nwant %s\nafter:\n%s", i+1, what, gotLines[i], wantLines[i], strings.Join(gotLines[max(0, i-5):i], "\n"))
			return
		}
	}
}

func withoutComments(text string) string {
	isComment := func(line string) bool { return strings.HasPrefix(line, "#") }
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), isComment), "\n")
}
