package pack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/blueprint"
)

// standIns are local copies of the ConfigMaps, Secrets and input providers that exist only
// at the site. They give the render its values, and are never shipped.
type standIns struct {
	files map[string]standInFile
	// secrets has the values of the Secrets in all the files.
	secrets redact.Set
}

type standInFile struct {
	objects []*object.Object
	// err is reported only if a cluster that lists the file is rendered.
	err error
}

func readStandIns(bp *blueprint.Blueprint) *standIns {
	all := &standIns{files: map[string]standInFile{}}
	for _, c := range bp.Clusters {
		for _, name := range c.StandIns {
			if _, done := all.files[name]; done {
				continue
			}
			objects, err := readStandInFile(bp.Dir, name)
			all.files[name] = standInFile{objects, err}
			for _, o := range objects {
				all.secrets.AddSecret(o.Unstructured, false)
			}
		}
	}
	return all
}

var errNoStandIn = errors.New("does not exist")

var lineInError = regexp.MustCompile(`line \d+`)

func readStandInFile(dir, name string) ([]*object.Object, error) {
	data, err := yamlfile.ReadFile(filepath.Join(dir, filepath.FromSlash(name)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w: create it, or take it out of the blueprint", name, errNoStandIn)
	}
	if err != nil {
		return nil, err
	}
	contents, err := object.Parse(bytes.NewReader(data))
	if yamlfile.SafeToShow(err) {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if err != nil {
		// The parser's message may quote a secret value, so only its line number is shown.
		place := cmp.Or(lineInError.FindString(err.Error()), "the start")
		return nil, fmt.Errorf("%s is not a list of YAML manifests: correct %s of the faulty one, and put its values in quotes", name, place)
	}
	var objects []*object.Object
	for _, content := range contents {
		o := object.New(content)
		if id, _ := o.ID(""); !slices.Contains([]string{object.ConfigMap, object.Secret, object.InputProvider}, id.Kind) {
			return nil, fmt.Errorf("%s holds %s, but only a v1 ConfigMap or Secret, or a ResourceSetInputProvider, can stand in for the site's: take it out", name, o.Address())
		}
		objects = append(objects, o)
	}
	return objects, nil
}

// forCluster gives the ConfigMaps and Secrets in the named files, of which a later one wins, and the function
// by which the renderer asks for one. A stand-in with no namespace serves every namespace, and
// comes after those that have one.
func (s *standIns) forCluster(names []string) ([]*object.Object, func(context.Context, object.ID) (*object.Object, error), error) {
	byID := map[object.ID]*object.Object{}
	for _, name := range names {
		file := s.files[name]
		if file.err != nil {
			return nil, nil, inputError{fmt.Errorf("standIns: %w", file.err)}
		}
		for _, o := range file.objects {
			id, _ := o.ID("")
			byID[id] = o
		}
	}
	all := slices.SortedFunc(maps.Values(byID), func(a, b *object.Object) int {
		return cmp.Or(cmp.Compare(b.GetNamespace(), a.GetNamespace()), cmp.Compare(a.Address(), b.Address()))
	})
	settings := slices.DeleteFunc(slices.Clone(all), func(o *object.Object) bool { return o.GetKind() == object.InputProvider })
	return settings, func(_ context.Context, id object.ID) (*object.Object, error) {
		if id.Kind == object.InputProvider {
			return object.NewList(slices.DeleteFunc(slices.Clone(all), func(o *object.Object) bool {
				return o.GetKind() != id.Kind || cmp.Or(o.GetNamespace(), id.Namespace) != id.Namespace
			})), nil
		}
		return cmp.Or(byID[id], byID[object.NewID(id.Kind, "", id.Name)]), nil
	}, nil
}
