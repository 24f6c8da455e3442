package source_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bundle/bundle/internal/source"
)

func TestFilesKeepTheContractOfFS(t *testing.T) {
	files := source.NewFiles()
	files.Add("a/b/c.yaml", []byte("c"))
	files.Add("a/empty", nil)
	files.Add("was-a-file", []byte("x"))
	files.Add("was-a-file/now", []byte("y"))
	files.AddDir("a")
	files.AddDir("hollow")
	if err := fstest.TestFS(files, "a/b/c.yaml", "a/empty", "was-a-file/now", "hollow"); err != nil {
		t.Fatal(err)
	}
}

// tgzOf gives each file its own name as content, and stops after a header that claims more.
func tgzOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var tgz bytes.Buffer
	zipped := gzip.NewWriter(&tgz)
	out := tar.NewWriter(zipped)
	for _, header := range headers {
		content := ""
		if header.Typeflag == 0 && header.Size == 0 {
			content, header.Size = header.Name, int64(len(header.Name))
		}
		if err := out.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = out.Write([]byte(content))
	}
	_, _ = out.Close(), zipped.Close()
	return tgz.Bytes()
}

func TestUntarKeepsLinks(t *testing.T) {
	files, err := source.Untar(tgzOf(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir},
		tar.Header{Name: "./a/b"},
		tar.Header{Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "../outside"},
		tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "./a/b"},
	))
	if err != nil {
		t.Fatal(err)
	}
	if target, err := fs.ReadLink(files, "soft"); target != "../outside" {
		t.Errorf("link: %q, %v", target, err)
	}
	if data, err := fs.ReadFile(files, "soft"); err == nil {
		t.Errorf("a link was read as the file %q", data)
	}
	if data, err := fs.ReadFile(files, "hard"); string(data) != "./a/b" {
		t.Errorf("hard link: %q, %v", data, err)
	}
}

func TestUntarRefuses(t *testing.T) {
	whole := tgzOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"})
	for name, c := range map[string]struct {
		tgz  []byte
		want string
	}{
		"parent":    {tgzOf(t, tar.Header{Name: "a/../../b"}), "leaves the tree"},
		"absolute":  {tgzOf(t, tar.Header{Name: "/b"}), "leaves the tree"},
		"hard link": {tgzOf(t, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "../c"}), "no earlier file"},
		"pipe":      {tgzOf(t, tar.Header{Name: "b", Typeflag: tar.TypeFifo}), "not a regular file"},
		"too large": {tgzOf(t, tar.Header{Name: "b", Size: source.MaxBytes + 1}), "1024 MiB"},
		"cut short": {whole[:len(whole)/2], "unexpected EOF"},
		"not gzip":  {[]byte("kind: ConfigMap\n"), "not a gzipped tar"},
	} {
		if _, err := source.Untar(c.tgz); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
