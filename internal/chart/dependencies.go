package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"
	"github.com/bundle/bundle/internal/source"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

// addDependencies adds the subcharts that a chart declares and does not hold.
// Like source-controller it goes one level deep.
func addDependencies(ctx context.Context, chart *helm.Chart, fsys fs.FS, folder string, opts PathOptions) error {
	wanted := missingDependencies(chart)
	found, faults := make([]*helm.Chart, len(wanted)), make([]error, len(wanted))
	var fetches sync.WaitGroup
	for i, dependency := range wanted {
		if dependency.Repository == "" || strings.HasPrefix(dependency.Repository, "file://") {
			found[i], faults[i] = localDependency(fsys, folder, dependency)
			continue
		}
		fetches.Go(func() { found[i], faults[i] = remoteDependency(ctx, dependency, opts) })
	}
	fetches.Wait()

	for i, dependency := range wanted {
		if faults[i] != nil {
			faults[i] = fmt.Errorf("dependency %s: %w", dependency.Name, faults[i])
		}
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	attach(chart, wanted, found)
	return nil
}

// attach adds the subcharts that were found for the wanted dependencies.
//
// source-controller renames each subchart to its alias. That renders the same, but
// the helm command refuses such a chart. So a subchart keeps its name, and Helm
// applies the alias, unless Helm could then fail to tell which subchart is meant.
func attach(chart *helm.Chart, wanted []*helm.Dependency, found []*helm.Chart) {
	ambiguous, origins := map[string]bool{}, map[string]string{}
	for _, vendored := range chart.Dependencies() {
		ambiguous[vendored.Name()] = true
	}
	for i, subchart := range found {
		name, version := subchart.Name(), subchart.Metadata.Version
		origin := wanted[i].Repository + " " + version
		asDeclared := name == wanted[i].Name && inRange(wanted[i].Version, version)
		hasNamesake := origins[name] != "" && origins[name] != origin
		if !asDeclared || hasNamesake {
			ambiguous[name] = true
		}
		origins[name] = origin
	}
	added := map[string]bool{}
	for i, subchart := range found {
		if ambiguous[subchart.Name()] {
			subchart.Metadata.Name = cmp.Or(wanted[i].Alias, subchart.Name())
		}
		if !added[subchart.Name()] {
			added[subchart.Name()] = true
			chart.AddDependency(subchart)
		}
	}
}

func inRange(versions, version string) bool {
	constraint, err := semver.NewConstraint(versions)
	if err != nil {
		return false
	}
	parsed, err := semver.NewVersion(version)
	return err == nil && constraint.Check(parsed)
}

// missingDependencies lists the dependencies that a chart declares and does not hold.
func missingDependencies(chart *helm.Chart) []*helm.Dependency {
	declared := chart.Metadata.Dependencies
	if chart.Lock != nil {
		declared = chart.Lock.Dependencies
	}
	// If the counts agree, source-controller takes the chart as complete and compares
	// no names. That is how a subchart in the charts folder serves under an alias.
	if len(declared) == len(chart.Dependencies()) {
		return nil
	}
	held := map[string]bool{}
	for _, subchart := range chart.Dependencies() {
		held[subchart.Name()] = true
	}
	// Chart.lock has no aliases, so it may list a name twice. The last one counts.
	var wanted []*helm.Dependency
	for i := len(declared) - 1; i >= 0; i-- {
		if declared[i] == nil {
			continue
		}
		name := cmp.Or(declared[i].Alias, declared[i].Name)
		if !held[name] {
			held[name] = true
			wanted = append(wanted, declared[i])
		}
	}
	return wanted
}

func localDependency(fsys fs.FS, folder string, dependency *helm.Dependency) (*helm.Chart, error) {
	relative := cmp.Or(strings.TrimPrefix(dependency.Repository, "file://"), "charts/"+dependency.Name)
	name := source.Clean(path.Join(folder, relative))
	chart, _, err := loadPath(fsys, name)
	if err != nil {
		return nil, err
	}
	if !inRange(dependency.Version, chart.Metadata.Version) {
		return nil, fmt.Errorf("%s has version %s, and %q is asked for; correct Chart.yaml or Chart.lock", name, chart.Metadata.Version, dependency.Version)
	}
	return chart, nil
}

func remoteDependency(ctx context.Context, dependency *helm.Dependency, opts PathOptions) (*helm.Chart, error) {
	scheme, _, _ := strings.Cut(dependency.Repository, "://")
	if !slices.Contains([]string{"http", "https", "oci"}, scheme) {
		return nil, fmt.Errorf("repository %q is one that Flux cannot use; give its https://, oci:// or file:// URL", dependency.Repository)
	}
	if opts.Dependency == nil {
		return nil, errors.New("it is not in the chart's charts folder")
	}
	packaged, err := opts.Dependency(ctx, dependency.Repository, dependency.Name, dependency.Version)
	if err != nil {
		return nil, err
	}
	return Load(packaged.Data)
}
