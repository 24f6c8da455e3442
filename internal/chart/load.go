package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/bundle/bundle/internal/yamlfile"
)

// The limits for a chart together with its subcharts. Helm has the same limit on
// size, but starts to count anew in each packaged subchart.
const (
	maxBytes         = 100 << 20
	maxFiles         = 50_000
	maxSubchartDepth = 20
)

// Load reads a packaged chart, if it is within the limits.
func Load(tgz []byte) (*helm.Chart, error) {
	files, err := unpack(tgz)
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}

// unpack returns the files of a packaged chart that is within the limits.
func unpack(tgz []byte) ([]*archive.BufferedFile, error) {
	if err := new(tally).addArchive("", bytes.NewReader(tgz)); err != nil {
		return nil, err
	}
	return archive.LoadArchiveFiles(bytes.NewReader(tgz))
}

// tally checks a chart's files against the limits, before Helm holds and parses them.
type tally struct{ bytes, files int64 }

// addArchive leaves a damaged archive for Helm to report.
func (t *tally) addArchive(prefix string, tgz io.Reader) error {
	unzipped, err := gzip.NewReader(tgz)
	if err != nil {
		return nil
	}
	entries := tar.NewReader(unzipped)
	for {
		header, err := entries.Next()
		if err != nil {
			return nil
		}
		name := prefix + path.Clean(strings.ReplaceAll(header.Name, `\`, "/"))
		if err := t.addFile(name, header.Size, entries); err != nil {
			return err
		}
	}
}

// addFile reads content only if Helm would parse or unpack it.
func (t *tally) addFile(name string, size int64, content io.Reader) error {
	t.bytes += size
	t.files++
	switch {
	case size > yamlfile.MaxFileBytes:
		return fmt.Errorf("%s: %w", name, yamlfile.ErrTooLarge)
	case t.bytes > maxBytes || t.files > maxFiles:
		return yamlfile.Limitf("%s: with this file the chart has more than %d MiB or %d files, which is the limit: leave files out with .helmignore", name, maxBytes>>20, maxFiles)
	case strings.Count(name, "/charts/") > maxSubchartDepth:
		return yamlfile.Limitf("%s: subcharts nest deeper than %d levels, which is the limit: look for a chart that holds itself", name, maxSubchartDepth)
	case path.Ext(name) == ".tgz" && path.Base(path.Dir(name)) == "charts":
		return t.addArchive(name+"/", content)
	}
	switch path.Base(name) {
	case metadataFile, valuesFile, "Chart.lock", "requirements.yaml", "requirements.lock":
		data, _ := io.ReadAll(content) // Helm reports a file that is cut short
		if err := yamlfile.Check(data); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
