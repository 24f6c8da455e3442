package upstream

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

const indexAsHelmWritesIt = `apiVersion: v1
entries:
  app:
  - annotations:
      changes: |
        db:

        - version: 9.0.0
    created: "2026-02-01T00:00:00Z"
    version: 1.0.0+a
# a comment
  - created: "2026-01-01T00:00:00.5Z"
    version: 1.0.0+b
  db:
  - &first
    version: 2.0
  alias:
  - *first
serverInfo:
  other:
  - version: 3.0.0
`

func TestAnIndexIsNotParsedWholeForOneChart(t *testing.T) {
	for name, text := range map[string]string{
		"as Helm writes it": indexAsHelmWritesIt,
		"with CRLF":         strings.ReplaceAll(indexAsHelmWritesIt, "\n", "\r\n"),
		"by another tool":   "\uFEFFentries: # all\n\n    'app':\n        - version: 1.0.0+a\n    \"db\": []\napiVersion: v1",
	} {
		x := newIndex([]byte(text))
		x.whole = func() (map[string][]indexEntry, error) { return nil, errors.New("parsed whole") }
		if got, err := x.find("app", "1.x"); got.Version != "1.0.0+a" {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
		if _, err := x.find("apq", "1.x"); err == nil || !strings.Contains(err.Error(), "available: app, ") {
			t.Errorf("%s: a mistyped chart gives %v", name, err)
		}
	}
}

func TestAnIndexInAnotherLayout(t *testing.T) {
	for _, text := range []string{
		`{"apiVersion": "v1", "entries": {"app": [{"version": "1.0.0"}]}}`,
		"apiVersion: v1\nentries:\n  {db: [], \n  app: [{version: 1.0.0}]}",
		"apiVersion: v1\nx: &more {app: [{version: 1.0.0}]}\nentries:\n  db: []\n  <<: *more",
	} {
		if got, err := newIndex([]byte(text)).find("app", "1.x"); got.Version != "1.0.0" {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestIndexSectionsAgreeWithTheWhole(t *testing.T) {
	x := newIndex([]byte(indexAsHelmWritesIt))
	whole, err := x.whole()
	if err != nil || len(whole) != 3 {
		t.Fatal(whole, err)
	}
	for chart, want := range whole {
		if got, err := x.entries(chart); !reflect.DeepEqual(got, want) || len(x.sections()[chart]) == 0 {
			t.Errorf("%s: got %v, %v, want %v", chart, got, err, want)
		}
	}
	if got, err := x.entries("other"); err == nil {
		t.Errorf("found %v outside the entries", got)
	}
	if got, err := x.find("app", "1.x"); got.Version != "1.0.0+a" {
		t.Errorf("the last published is not %v, %v", got, err)
	}
}
