package chart_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/source"
)

func TestHelmRendersAPlainCopyAsItsOriginalAtAnyVersion(t *testing.T) {
	files := merge(chartFiles("", "shop", "1.2.3", "appVersion: '7'\nkeywords: [a]\nannotations: {b: c}\n"), chartFiles("charts/sub/", "sub", "4.5.6", ""), map[string]string{
		"templates/z/z/hook.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}, data: {chart: {{ toJson .Chart | quote }} }}",
	})
	original := must(chart.FromArchive(lab.NewChart(t, files).Archive))
	plain := must(chart.PlainCopy(original, must(chart.Load(original.Data))))

	// Helm unpacks the copy, and packages it again under a version with a suffix.
	unpacked := lab.WriteFiles(t, map[string]string{"copy.tgz": string(plain.Data)})
	lab.Run(t, "tar", "-xzf", filepath.Join(unpacked, "copy.tgz"), "-C", unpacked)
	lab.Run(t, "helm", "package", filepath.Join(unpacked, "shop"), "--version", "1.2.3+0123456789ab", "--destination", unpacked)
	suffixed := &source.Chart{}
	suffixed.Data = []byte(lab.ReadFiles(t, unpacked)["shop-1.2.3+0123456789ab.tgz"])

	want := template(t, original)
	contains(t, want, "version: 1.2.3\n", "version: 4.5.6\n")
	for name, c := range map[string]*source.Chart{"as it is": plain, "with a suffix": suffixed} {
		if got := template(t, c); got != want {
			t.Errorf("%s, the copy renders\n%s\nwant\n%s", name, got, want)
		}
	}
	if !strings.HasSuffix(string(plain.Data), string(original.Data)) {
		t.Error("the copy lacks the original's bytes")
	}
}

// A new digest for the same chart would give every site a Helm upgrade, with its hooks.
func TestAPlainCopyKeepsItsDigest(t *testing.T) {
	original := must(chart.FromArchive(lab.NewChart(t, chartFiles("", "shop", "1.2.3", "")).Archive))
	loaded := must(chart.Load(original.Data))
	original.Data = []byte("what the compressor of the day makes")
	original.Artifact.Descriptor.Digest = "sha256:0"
	const want = "sha256:648ef3f7e762f763d5d57abdf1a4349823e5d177e9c094d4445e7fda002ed186"
	if got := must(chart.PlainCopy(original, loaded)).Artifact.Descriptor.Digest; got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}
