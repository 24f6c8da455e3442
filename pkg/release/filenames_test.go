package release

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/bundle/bundle/pkg/oci"
)

// Every command decodes the record before it acts, so a release with such names is refused whoever signed it.
func TestARecordsFilesMustFitInOneFolderOnAnyDisk(t *testing.T) {
	for _, test := range []struct {
		names []string
		fault string
	}{
		{[]string{"bin/k3s", "bin/k3s-arm64", "Bin/other", "..data", ".env", "a b/größe.txt", "模型"}, ""},
		{[]string{"../k3s"}, "leaves the folder"},
		{[]string{"bin/../../k3s"}, "leaves the folder"},
		{[]string{"bin/.."}, "leaves the folder"},
		{[]string{"/etc/passwd"}, "leaves the folder"},
		{[]string{`..\k3s`}, "on Windows"},
		{[]string{"C:k3s"}, "on Windows"},
		{[]string{".. /k3s"}, "only dots"},
		{[]string{""}, "empty"},
		{[]string{"."}, "only dots"},
		{[]string{"bin//k3s"}, "empty"},
		{[]string{"bin/"}, "empty"},
		{[]string{"a\nb"}, "can't be printed"},
		{[]string{"a\u200cb"}, "can't be printed"},
		{[]string{strings.Repeat("a", 256)}, "255 bytes"},
		{[]string{strings.Repeat("a/", 512) + "a"}, "1024 bytes"},
		{[]string{strings.Repeat("a/", 32) + "a"}, "32 parts"},
		{[]string{"k3s", "k3s"}, "same name"},
		{[]string{"bin", "bin/k3s"}, "both a file and a folder"},
		{[]string{"bin/x/k3s", "bin"}, "both a file and a folder"},
		{[]string{"README", "Readme"}, "ignores case"},
		{[]string{"bin/k3s", "BIN/k3s"}, "ignores case"},
		{[]string{"bin", "BIN/k3s"}, "ignores case"},
		{[]string{"BIN/k3s", "bin"}, "ignores case"},
		{[]string{"caf\u00e9", "CAFE\u0301"}, "ignores case"},
		{[]string{"straße", "STRASSE"}, "ignores case"},
		{[]string{"notes", "notes."}, "ignores case"},
	} {
		record := Record{Format: 2, Name: "shop", Version: "1.0.0"}
		for _, name := range test.names {
			content := oci.Blob{Data: []byte(name)}
			file, _, err := NewFile(name, content.Descriptor(), content)
			if err != nil {
				t.Fatal(err)
			}
			record.Files = append(record.Files, file)
		}
		data, _ := json.Marshal(record)
		_, err := decodeRecord(data)
		switch {
		case test.fault == "" && err != nil:
			t.Errorf("%q: %v", test.names, err)
		case test.fault != "" && (!errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), test.fault)):
			t.Errorf("%q: got %v, want an invalid release with %q", test.names, err, test.fault)
		}
		if record.lowestFormat() != 2 {
			t.Errorf("%q: a build that knows no files would take the release", test.names)
		}
	}
}
