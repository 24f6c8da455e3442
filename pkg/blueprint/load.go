package blueprint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

// maxVersionLength is the longest that a tag may be.
const maxVersionLength = 128

// noVersion is the version of a blueprint that has none, and need not.
const noVersion = "0.0.0"

var laterAPIVersion = regexp.MustCompile(`^bundle/v([2-9]|[1-9]\d+)((alpha|beta)\d+)?$`)

// LoadOptions change how [Load] reads a blueprint.
type LoadOptions struct {
	// Version replaces metadata.version.
	Version string
	// VersionOptional is for a caller that makes no release. A blueprint with no version then reads as 0.0.0.
	VersionOptional bool
}

// Load reads a blueprint from its file, or from the folder that holds
// blueprint.yaml. A composed Windsor blueprint is read too. An error that wraps
// [ErrInvalid] lists every fault, one a line.
func Load(dirOrFile string, opts LoadOptions) (*Blueprint, error) {
	file := filepath.Clean(dirOrFile)
	info, err := os.Stat(file)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, invalidf("%s does not exist. Name a blueprint, or the folder that holds %s.", file, FileName)
	}
	if err == nil && info.IsDir() {
		file = filepath.Join(file, FileName)
	}
	data, err := yamlfile.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, missing(file)
	case errors.Is(err, yamlfile.ErrLimit):
		return nil, invalidf("%v", err)
	case err != nil:
		return nil, fmt.Errorf("reading the blueprint: %w", err)
	}
	return read(file, data, opts)
}

// missing is the error for a folder with no blueprint. Often the user is one
// step away from the right folder, where `bundle init` would be bad advice.
func missing(file string) error {
	dir := filepath.Dir(file)
	nearby := []string{filepath.Join(dir, ".."), filepath.Join(dir, "..", "..")}
	entries, _ := os.ReadDir(dir) // without them, the advice is only less exact
	for _, entry := range entries {
		nearby = append(nearby, filepath.Join(dir, entry.Name()))
	}
	for _, other := range nearby {
		if _, err := os.Stat(filepath.Join(other, FileName)); err == nil {
			return invalidf("%s does not exist, but the folder %q has one. Name that folder, or write a new blueprint with `bundle init`.", file, other)
		}
	}
	return invalidf("%s does not exist. Write one with `bundle init`, or give the path of a blueprint with another name.", file)
}

func read(file string, data []byte, opts LoadOptions) (*Blueprint, error) {
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, fmt.Errorf("finding the blueprint's folder: %w", err)
	}
	b := &Blueprint{Dir: dir, File: file}
	var flagErr error
	if opts.Version != "" {
		b.Version, err = releaseVersion(opts.Version)
		if err != nil {
			flagErr = invalidf("--version: %v", err)
		}
	}
	r := newReader(file)
	r.versionOptional = opts.VersionOptional
	if root := r.Parse(data); root != nil {
		r.readDocument(root, b)
	}
	if err := errors.Join(flagErr, r.err()); err != nil {
		return nil, err
	}
	return b, nil
}

// readDocument picks the format by apiVersion and kind. If it knows neither, it reports
// only that, since faults in the other fields would be noise.
func (r *reader) readDocument(root *yamlfile.Node, b *Blueprint) {
	version, written := root.Get("apiVersion"), root.Get("kind")
	switch {
	case version != nil && laterAPIVersion.MatchString(version.Text):
		r.Faultf(version, "%s is newer than this program, which reads %s: upgrade bundle.", version.Text, apiVersion)
	case written != nil && written.Text != kind:
		r.Faultf(written, "%q is not %q. Correct it, or run `bundle init` to write a blueprint.", written.Text, kind)
	case version != nil && version.Text == WindsorAPIVersion:
		r.readWindsor(root, b)
	case version != nil && version.Text != apiVersion:
		r.Faultf(version, "%q is not known. Write %s, or %s for a Windsor blueprint.", version.Text, apiVersion, WindsorAPIVersion)
	default:
		r.readBlueprint(root, b)
	}
}

func (r *reader) readBlueprint(root *yamlfile.Node, b *Blueprint) {
	var doc document
	r.Decode(root, &doc)
	b.Name = doc.Metadata.Name
	b.MultiTenant = doc.MultiTenant
	if meta := root.Get("metadata"); meta != nil {
		r.checkName(meta.At("name"), b.Name, releaseName)
		if b.Version == "" {
			b.Version = r.version(meta, doc.Metadata.Version)
		}
	}
	b.Images = r.images(root.At("images"), doc.Images)
	for i, chart := range doc.Charts {
		b.Charts = append(b.Charts, r.chart(root.Item("charts", i), chart))
	}
	for i, platform := range doc.Platforms {
		b.Platforms = append(b.Platforms, r.platform(root.Item("platforms", i), platform))
	}
	b.Files = r.files(root, doc.Files, doc.Clusters)
	b.Catalogs = r.catalogs(root, doc.Catalogs)
	b.Verify = r.rules(root, doc.Verify)
	r.readSources(root, doc, b)
	b.Tenants = r.tenants(root, doc.Tenants)
	b.Clusters = r.clusters(root, doc)
}

func (r *reader) version(meta *yamlfile.Node, written string) string {
	if !meta.Has("version") && r.versionOptional {
		return noVersion
	}
	if !meta.Has("version") {
		r.Faultf(meta, `"version" is missing. Add one, such as 1.0.0, or pass --version.`)
		return ""
	}
	version, err := releaseVersion(written)
	if err != nil {
		r.Faultf(meta.At("version"), "%v", err)
	}
	return version
}

// releaseVersion checks a version. It returns it without a leading "v", valid or not.
func releaseVersion(written string) (string, error) {
	version := withoutV(written)
	if len(version) > maxVersionLength {
		return version, invalidf("the version is too long for a tag. Keep it to %d characters.", maxVersionLength)
	}
	if _, err := semver.StrictNewVersion(version); err != nil {
		example := "1.4.0"
		if loose, err := semver.NewVersion(version); err == nil {
			example = loose.String()
		}
		return version, invalidf("%q is not a semantic version. Write three numbers, as in %s.", written, example)
	}
	return version, nil
}

func withoutV(version string) string {
	version = strings.TrimSpace(version)
	if len(version) > 1 && (version[0] == 'v' || version[0] == 'V') {
		return version[1:]
	}
	return version
}
