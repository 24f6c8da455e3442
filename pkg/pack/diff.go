package pack

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/release"
)

// Difference is what changed from one release to another.
type Difference struct {
	Kustomizations []Change `json:"kustomizations"`
	// Files are those of the release's own tree, and of a source as source:path.
	Files  []Change `json:"files"`
	Charts []Change `json:"charts"`
	Images []Change `json:"images"`
}

// Change is one thing that was added, changed or removed.
type Change struct {
	Name string `json:"name"`
	// Action is create, update or delete.
	Action string `json:"action"`
	// From and To are a version or tag with a digest, or a digest alone.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Diff compares two releases. It reads their trees, and no image.
func Diff(ctx context.Context, from, to release.Unverified) (*Difference, error) {
	before, err := inventoryOf(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := inventoryOf(ctx, to)
	if err != nil {
		return nil, err
	}
	return &Difference{
		Kustomizations: before.kustomizations.changesTo(after.kustomizations),
		Files:          before.files.changesTo(after.files),
		Charts:         before.charts.changesTo(after.charts),
		Images:         before.images.changesTo(after.images),
	}, nil
}

// versions maps a name to the versions of it that a release holds.
type versions map[string][]string

func (v versions) add(name, version string, content digest.Digest) {
	v[name] = append(v[name], strings.TrimPrefix(version+"@"+content.String(), "@"))
}

type inventory struct{ kustomizations, files, charts, images versions }

func inventoryOf(ctx context.Context, r release.Unverified) (inventory, error) {
	found := inventory{versions{}, versions{}, versions{}, versions{}}
	for _, cluster := range r.Record.Clusters {
		for _, k := range cluster.Kustomizations {
			// A new source or chart shows in its own list.
			k.Source, k.Redirects = "", ""
			found.kustomizations.add(strings.TrimPrefix(cluster.Name+"/"+k.Name, "/"), "", digest.FromString(object.Key(k, cluster.ConfigMaps)))
		}
	}
	for _, chart := range r.Record.Charts {
		found.charts.add(chart.Name, chart.Version, chart.Digest)
	}
	for _, image := range r.Record.Images {
		found.images.add(image.Ref.Name(), image.Ref.Tag, image.Digest)
	}
	for _, tree := range append([]release.Source{{}}, r.Record.Sources...) {
		if err := found.addFiles(ctx, r, tree); err != nil {
			return found, fmt.Errorf("read %s %s: %w", r.Record.Name, r.Record.Version, err)
		}
	}
	return found, nil
}

func (i inventory) addFiles(ctx context.Context, r release.Unverified, tree release.Source) error {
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
		if tree.Name != "" {
			name = tree.Name + ":" + name
		}
		i.files.add(name, "", digest.FromBytes(data))
		return err
	})
}

// changesTo pairs what one name loses with what it gains, as updates.
func (v versions) changesTo(after versions) []Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(v)), maps.Keys(after))
	slices.Sort(names)
	changes := []Change{}
	for _, name := range slices.Compact(names) {
		lost, gained := without(v[name], after[name]), without(after[name], v[name])
		for i := range max(len(lost), len(gained)) {
			switch {
			case i >= len(lost):
				changes = append(changes, Change{Name: name, Action: "create", To: gained[i]})
			case i >= len(gained):
				changes = append(changes, Change{Name: name, Action: "delete", From: lost[i]})
			default:
				changes = append(changes, Change{Name: name, Action: "update", From: lost[i], To: gained[i]})
			}
		}
	}
	return changes
}

func without(all, others []string) []string {
	rest := slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(others, item) })
	slices.Sort(rest)
	return slices.Compact(rest)
}
