package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// PathOptions are the parts of a HelmChart that bear on a chart in a tree.
type PathOptions struct {
	// ValuesFiles are relative to the tree's root, not to the chart.
	ValuesFiles              []string
	IgnoreMissingValuesFiles bool
	// IsForeign, if set, picks files of a folder to leave out of the package. Its further values files, such
	// as values-prod.yaml, then stay out too. Those that ValuesFiles names are merged in all the same.
	IsForeign func(name string) bool
	// VersionMetadata replaces what follows the "+" in the chart's version.
	VersionMetadata string
	// Dependency gets a subchart from an HTTP or OCI repository. Calls run side by side.
	Dependency func(ctx context.Context, repositoryURL, name, versions string) (*source.Chart, error)
}

// FromPath packages the chart folder or .tgz at a path in a tree whose links
// are already resolved. A folder gets the dependencies that it lacks.
func FromPath(ctx context.Context, fsys fs.FS, name string, opts PathOptions) (*source.Chart, error) {
	chart, err := build(ctx, fsys, name, opts)
	if err != nil {
		return nil, fmt.Errorf("chart %q: %w", name, err)
	}
	return chart, nil
}

func build(ctx context.Context, fsys fs.FS, name string, opts PathOptions) (*source.Chart, error) {
	name = source.Clean(name)
	chart, tgz, err := loadPath(fsys, name)
	if err != nil {
		return nil, err
	}
	unchanged := opts.VersionMetadata == "" && !replacesValues(opts.ValuesFiles)
	if tgz != nil && unchanged {
		return FromArchive(tgz)
	}
	faults := []error{setVersionMetadata(chart, opts.VersionMetadata), setValuesFromTree(chart, fsys, opts)}
	if tgz == nil {
		faults = append(faults, addDependencies(ctx, chart, fsys, name, opts))
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	if tgz == nil && opts.IsForeign != nil {
		dropUnread(chart, opts.IsForeign)
	}
	return save(chart)
}

// loadPath reads a chart's folder or its .tgz. tgz is nil for a folder.
func loadPath(fsys fs.FS, name string) (chart *helm.Chart, tgz []byte, err error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, nil, err
	}
	if info.IsDir() {
		chart, err = loadFolder(fsys, name)
		return chart, nil, err
	}
	tgz, err = yamlfile.ReadFileFS(fsys, name)
	if err != nil {
		return nil, nil, err
	}
	chart, err = Load(tgz)
	if err != nil && !errors.Is(err, yamlfile.ErrLimit) {
		err = fmt.Errorf("neither a chart's folder nor a packaged chart: %w", err)
	}
	return chart, tgz, err
}

// loadFolder reads a chart's folder as Helm does, without what .helmignore names.
func loadFolder(fsys fs.FS, folder string) (*helm.Chart, error) {
	if _, err := fs.Stat(fsys, path.Join(folder, metadataFile)); err != nil {
		return nil, fmt.Errorf("the folder is no chart: %w", err)
	}
	patterns, err := yamlfile.ReadFileFS(fsys, path.Join(folder, ignore.HelmIgnore))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(patterns))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()

	var files []*archive.BufferedFile
	var total tally
	err = fs.WalkDir(fsys, folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == folder {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		inChart := strings.TrimPrefix(name, folder+"/")
		ignored := rules.Ignore(inChart, info)
		if ignored && entry.IsDir() {
			return fs.SkipDir
		}
		if ignored || entry.IsDir() {
			return nil
		}
		data, err := yamlfile.ReadFileFS(fsys, name)
		if err != nil {
			return err
		}
		files = append(files, &archive.BufferedFile{Name: inChart, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))})
		return total.addFile(name, int64(len(data)), bytes.NewReader(data))
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}

func setVersionMetadata(chart *helm.Chart, metadata string) error {
	if metadata == "" {
		return nil
	}
	version, err := semver.NewVersion(chart.Metadata.Version)
	if err == nil {
		*version, err = version.SetMetadata(metadata)
	}
	if err != nil {
		return fmt.Errorf("add %q to version %q: %w", metadata, chart.Metadata.Version, err)
	}
	chart.Metadata.Version = version.String()
	return nil
}

func setValuesFromTree(chart *helm.Chart, fsys fs.FS, opts PathOptions) error {
	if !replacesValues(opts.ValuesFiles) {
		return nil
	}
	values, err := mergeValues(opts.ValuesFiles, opts.IgnoreMissingValuesFiles, func(name string) (map[string]any, error) {
		data, err := yamlfile.ReadFileFS(fsys, source.Clean(name))
		if err != nil {
			return nil, err
		}
		return parseValues(data)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (paths start at the source's root)", err)
	}
	if err != nil {
		return err
	}
	return setValues(chart, values)
}
