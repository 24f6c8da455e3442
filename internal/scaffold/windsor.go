package scaffold

import (
	"path"
	"path/filepath"

	"github.com/bundle/bundle/pkg/blueprint"
)

// windsorError is nil unless the tree is a project of the Windsor CLI. Windsor makes its
// Kustomizations itself, from facets that only it can evaluate, so no file here shows them.
func (t *tree) windsorError(dir string) error {
	project := ""
	for _, f := range t.files {
		if !f.isWindsor || isFixture(f.path, nil) {
			continue
		}
		// The blueprints in contexts/ are those that Windsor composes from.
		folder := path.Dir(f.path)
		if path.Base(path.Dir(folder)) == "contexts" {
			project = filepath.Join(dir, filepath.FromSlash(path.Dir(path.Dir(folder))))
			continue
		}
		composed := filepath.Join(dir, filepath.FromSlash(f.path))
		if _, err := blueprint.Load(composed, blueprint.LoadOptions{}); err == nil {
			return invalidf("%s is a Windsor blueprint, which bundle reads as it is. Give that file to `bundle pack`, in place of the folder.", composed)
		}
	}
	if project == "" {
		return nil
	}
	return invalidf("%s is a Windsor project, whose Kustomizations only Windsor can work out. It needs no blueprint of bundle's.\n"+
		"Have Windsor compose its own, and give that file to bundle. In that folder, run:\n"+
		"  windsor init local    # only if there is no context yet\n"+
		"  windsor show blueprint > composed.yaml\n"+
		"  bundle images composed.yaml --why", project)
}
