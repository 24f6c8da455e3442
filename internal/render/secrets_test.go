package render

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestHide(t *testing.T) {
	parsed, err := object.Parse(strings.NewReader("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {short: sesame, long: sesame-open}}"))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := Hide("refused sesame-open, sesame and c2VzYW1l", []*object.Object{nil, object.New(parsed[0])}), "refused ***, *** and ***"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
