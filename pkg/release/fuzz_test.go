package release

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/bundle/bundle/pkg/oci"
)

// FuzzRecord holds that an accepted record names only places inside its prefix,
// and reads back as it is written.
func FuzzRecord(f *testing.F) {
	root := `"mediaType":"m","size":1,"digest":"sha256:` + strings.Repeat("a", 64) + `"`
	f.Add(`{"format":1,"name":"shop","version":"1.0.0+b","images":[{"ref":"a.test:5000/b/c:1",` + root + `}],"sources":[{"name":"s",` + root + `}],` +
		`"charts":[{"name":"App","version":"v1.2","byVersion":true,` + root + `}],"redirects":{"k":[{"action":"source","children":[{"action":"remove"}]}]},` +
		`"clusters":[{"kustomizations":[{"name":"a","redirects":"k","spec":{"interval":"1h"}}]}]}`)
	f.Add(`{"format":1,"name":"../x","version":"1"}`)
	f.Add(`{"format":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		record, err := decodeRecord([]byte(text))
		if err != nil {
			return
		}
		r := newRelease(oci.Artifact{}, Manifest{}.Descriptor(), record, nil)
		for _, layout := range []Layout{{}, {Flat: true}} {
			layout.Prefix, layout.Name = oci.Prefix{Registry: "site.test", Path: "p"}, record.Name
			for _, p := range r.parts {
				if at := p.ref(layout); at.Registry != "site.test" || !strings.HasPrefix(at.Repository, "p/") || strings.Contains(at.Repository, "..") {
					t.Errorf("%s goes to %s", p.name, at)
				}
			}
		}
		written, err := json.Marshal(record)
		if err == nil {
			_, err = decodeRecord(written)
		}
		if err != nil {
			t.Errorf("it does not read back: %v", err)
		}
	})
}
