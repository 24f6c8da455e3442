package pack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

var lineInError = regexp.MustCompile(`line \d+`)

// site answers for the site from stand-ins. A later file wins, and a stand-in
// with no namespace serves any.
func (j *job) site(files []string) (func(context.Context, object.ID) (*object.Object, error), error) {
	byID := map[object.ID]*object.Object{}
	for _, file := range files {
		objects, err := j.standIns.Get(file, func() ([]*object.Object, error) { return readStandIns(j.bp.Dir, file) })
		if err != nil {
			return nil, invalid{fmt.Errorf("standIns: %w", err)}
		}
		for _, o := range objects {
			id, _ := o.ID("")
			byID[id] = o
		}
	}
	return func(_ context.Context, id object.ID) (*object.Object, error) {
		return cmp.Or(byID[id], byID[object.NewID(id.Kind, "", id.Name)]), nil
	}, nil
}

func readStandIns(dir, file string) ([]*object.Object, error) {
	data, err := yamlfile.ReadFile(filepath.Join(dir, filepath.FromSlash(file)))
	if os.IsNotExist(err) {
		return nil, fmt.Errorf("%s does not exist: create it, or take it out of the blueprint", file)
	} else if err != nil {
		return nil, err
	}
	contents, err := object.Parse(bytes.NewReader(data))
	if yamlfile.SafeToShow(err) {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if err != nil {
		// The parser's words may quote a value.
		return nil, fmt.Errorf("%s is not a list of YAML manifests: see %s of the faulty one", file, cmp.Or(lineInError.FindString(err.Error()), "the start"))
	}
	var objects []*object.Object
	for _, content := range contents {
		o := object.New(content)
		if id, _ := o.ID(""); id.Kind != object.ConfigMap && id.Kind != object.Secret {
			return nil, fmt.Errorf("%s holds %s: only a v1 ConfigMap or Secret can stand in for the site's", file, o.Address())
		}
		objects = append(objects, o)
	}
	return objects, nil
}
