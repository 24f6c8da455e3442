//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const oneKustomization = "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: bench, version: 1.0.0}\nkustomize: [{name: root, path: ./root}]\n"

const smallManifest = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings%[1]d, namespace: team%[2]d, labels: {app: app%[1]d}}
data: {host: app%[1]d.example.test, tier: standard}
`

// prepareManifests writes one Kustomization of 500 files, and one of 5,000.
func (b *bench) prepareManifests(context.Context) ([]*timing, error) {
	var rows []*timing
	for _, count := range []int{500, 5000} {
		dir := filepath.Join(b.dir, fmt.Sprintf("manifests%d", count))
		files := map[string]string{"blueprint.yaml": oneKustomization}
		for i := range count {
			files[fmt.Sprintf("root/%d.yaml", i)] = fmt.Sprintf(smallManifest, i, i%50)
		}
		if err := writeFiles(dir, files); err != nil {
			return nil, err
		}
		rows = append(rows, &timing{name: fmt.Sprintf("bundle render, %d manifests in one folder", count), commands: [][]string{{b.binary, "render", dir}}})
	}
	rows[1].against = rows[0]
	return rows, nil
}

// prepareIndex writes Helm repositories whose index.yaml has 60 MiB, and asks them for one chart.
func (b *bench) prepareIndex(context.Context) ([]*timing, error) {
	var rows []*timing
	for i, variant := range []struct{ name, lineEnd, chart, fails string }{
		{"a 60 MiB index.yaml", "\n", chartName(0), ""},
		{"that index with CRLF", "\r\n", chartName(0), ""},
		{"that index and a mistyped chart", "\n", "chrat0", `there is no chart "chrat0"`},
	} {
		dir := filepath.Join(b.dir, fmt.Sprintf("index%d", i))
		release := strings.Replace(fmt.Sprintf(helmRelease, "app", variant.chart, "{}"), "{name: app}", "{name: app, namespace: apps}", 1)
		charts := filepath.Join(dir, "charts")
		err := errors.Join(
			writeFiles(dir, map[string]string{"blueprint.yaml": oneKustomization, "root/settings.yaml": settings, "root/release.yaml": release}),
			writeCharts(charts, 1, nil),
			padIndex(filepath.Join(charts, "index.yaml"), 60<<20, variant.lineEnd),
		)
		if err != nil {
			return nil, err
		}
		command := []string{b.binary, "render", dir, "--helm", "--via", chartsURL + "=" + charts}
		rows = append(rows, &timing{name: "bundle render, " + variant.name, commands: [][]string{command}, fails: variant.fails})
		if i > 0 {
			rows[i].against = rows[0]
		}
	}
	return rows, nil
}

const indexEntry = `  - apiVersion: v2
    appVersion: 1.%[2]d.0
    created: "2026-01-01T00:00:00Z"
    description: A chart that nothing asks for, described at about the usual length.
    digest: %064[2]d
    keywords:
    - database
    - cache
    maintainers:
    - name: The platform team
      url: https://example.test/team
    name: other%[1]d
    urls:
    - other%[1]d-1.%[2]d.0.tgz
    version: 1.%[2]d.0
`

// padIndex puts other charts before those of an index, until it has the given size.
func padIndex(file string, size int, lineEnd string) error {
	const versionsOfEach = 200
	own, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(out)
	write := func(text string) {
		size -= len(text)
		_, _ = buffered.WriteString(strings.ReplaceAll(text, "\n", lineEnd)) // Flush reports the error
	}
	head, entries, _ := strings.Cut(string(own), "entries:\n")
	write(head + "entries:\n")
	for chart := 0; size > 0; chart++ {
		write(fmt.Sprintf("  other%d:\n", chart))
		for version := range versionsOfEach {
			write(fmt.Sprintf(indexEntry, chart, version))
		}
	}
	write(entries)
	return errors.Join(buffered.Flush(), out.Close())
}
