package inspect

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/release"
)

// Difference is what changed from one release to another. It holds names and
// digests only, and never the content of a file.
type Difference struct {
	Kustomizations []Change `json:"kustomizations"`
	// Files names a file of the release's own tree by its path, and a file of
	// another source as SOURCE:PATH.
	Files  []Change `json:"files"`
	Charts []Change `json:"charts"`
	Images []Change `json:"images"`
	// CarriedFiles are those that `bundle extract` writes.
	CarriedFiles []Change `json:"carriedFiles"`
	// Tenants have their namespaces as From and To.
	Tenants []Change `json:"tenants"`

	// changesChartVersions is false if each of Charts is an edit to a chart in the tree, at the same version.
	changesChartVersions bool
}

// Change is one thing that was added, changed or removed.
type Change struct {
	Name string `json:"name"`
	// Action is create, update or delete.
	Action string `json:"action"`
	// From and To are VERSION@DIGEST, TAG@DIGEST, or a digest alone. An image that could not be looked up has only its tag.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// ChangesSite reports whether anything differs but the files of a tree, also in its charts. Those matter
// only through what is rendered from them.
func (d *Difference) ChangesSite() bool {
	return d.changesChartVersions || len(d.Kustomizations)+len(d.Images)+len(d.CarriedFiles)+len(d.Tenants) > 0
}

// Diff compares two releases. It reads their files, and no image.
func Diff(ctx context.Context, from, to emit.Release) (*Difference, error) {
	before, err := contentsOf(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := contentsOf(ctx, to)
	if err != nil {
		return nil, err
	}
	return &Difference{
		Kustomizations: changes(before.kustomizations, after.kustomizations),
		Files:          changes(before.files, after.files),
		Charts:         changes(before.charts, after.charts),
		Images:         changes(before.images, after.images),
		CarriedFiles:   changes(before.carriedFiles, after.carriedFiles),
		Tenants:        changes(before.tenants, after.tenants),

		changesChartVersions: len(changes(before.chartVersions, after.chartVersions)) > 0,
	}, nil
}

// contents is what one release holds.
type contents struct {
	kustomizations, files, charts, images, carriedFiles, tenants versionsByName
	// chartVersions is charts, with no digest for those that have no upstream.
	chartVersions versionsByName
}

// versionsByName has a list for each name, since a release may hold several
// versions of one chart or image.
type versionsByName map[string][]string

func (v versionsByName) add(name, version string, content digest.Digest) {
	v[name] = append(v[name], strings.Trim(version+"@"+content.String(), "@"))
}

func contentsOf(ctx context.Context, r emit.Release) (contents, error) {
	found := contents{
		kustomizations: versionsByName{}, files: versionsByName{}, charts: versionsByName{}, images: versionsByName{}, carriedFiles: versionsByName{},
		tenants: versionsByName{}, chartVersions: versionsByName{},
	}
	for _, cluster := range r.Record.Clusters {
		for _, k := range cluster.Kustomizations {
			// A new source or chart changes these two fields, and is listed by itself.
			k.Source, k.Redirects = "", ""
			name := strings.TrimPrefix(cluster.Name+"/"+k.Name, "/")
			found.kustomizations.add(name, "", digest.FromString(object.Key(k, cluster.ConfigMaps, r.Record.MultiTenant)))
		}
	}
	for _, chart := range r.Record.Charts {
		found.charts.add(chart.Name, chart.Version, chart.Digest)
		if chart.Upstream == (release.Upstream{}) {
			chart.Digest = ""
		}
		found.chartVersions.add(chart.Name, chart.Version, chart.Digest)
	}
	for _, tenant := range r.Record.Tenants {
		found.tenants.add(tenant.Name, strings.Join(tenant.Namespaces, ", "), "")
	}
	for _, image := range r.Record.Images {
		found.images.add(image.Ref.Name(), image.Ref.Tag, image.Digest)
	}
	for _, file := range r.Record.Files {
		mode := ""
		if file.Executable {
			mode = "executable"
		}
		found.carriedFiles.add(file.Name, mode, file.Content.Digest)
	}
	ownTree := release.Source{} // it has neither a name nor a digest
	for _, tree := range append([]release.Source{ownTree}, r.Record.Sources...) {
		if err := addFiles(ctx, found.files, r, tree); err != nil {
			return contents{}, fmt.Errorf("read the files of %s %s: %w", r.Record.Name, r.Record.Version, err)
		}
	}
	return found, nil
}

func addFiles(ctx context.Context, found versionsByName, r emit.Release, tree release.Source) error {
	layer, err := r.Layer(ctx, tree.Digest)
	if err != nil {
		return err
	}
	files, err := source.Untar(layer)
	if err != nil {
		return err
	}
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		if tree.Name != "" {
			name = tree.Name + ":" + name
		}
		found.add(name, "", digest.FromBytes(data))
		return nil
	})
}

// changes lists what differs, by name. Where a name loses one version and gains
// another, that is an update.
func changes(before, after versionsByName) []Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	found := []Change{}
	for _, name := range slices.Compact(names) {
		lost := without(before[name], after[name])
		gained := without(after[name], before[name])
		lost, gained = sharedTagsFirst(lost, gained), sharedTagsFirst(gained, lost)
		for i := range max(len(lost), len(gained)) {
			switch {
			case i >= len(lost):
				found = append(found, Change{Name: name, Action: "create", To: gained[i]})
			case i >= len(gained):
				found = append(found, Change{Name: name, Action: "delete", From: lost[i]})
			default:
				found = append(found, Change{Name: name, Action: "update", From: lost[i], To: gained[i]})
			}
		}
	}
	return found
}

// sharedTagsFirst orders versions so that a tag with a new digest is paired with its old self.
func sharedTagsFirst(versions, others []string) []string {
	var shared, rest []string
	for _, version := range versions {
		tag, _, _ := strings.Cut(version, "@")
		if slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other, tag+"@") }) {
			shared = append(shared, version)
		} else {
			rest = append(rest, version)
		}
	}
	return append(shared, rest...)
}

// without gives the distinct items of all that others lacks, sorted.
func without(all, others []string) []string {
	rest := slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(others, item) })
	slices.Sort(rest)
	return slices.Compact(rest)
}
