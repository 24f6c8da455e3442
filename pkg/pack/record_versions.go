package pack

import (
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

// variableVersionsOf lists the versions of charts and sources that variables have picked. The
// redirects replace those fields, so only this list lets `plan` tell that the site wants another.
func variableVersionsOf(c *cluster) []release.VariableVersion {
	var versions []release.VariableVersion
	for n := range c.All() {
		by := release.ObjectRef{Kind: n.ID.Kind, Namespace: n.ID.Namespace, Name: n.ID.Name}
		if i := slices.Index(c.Roots, n); i >= 0 {
			by.Namespace = c.Kustomizations[i].Namespace
		}
		for _, found := range n.VariableVersions() {
			version := release.VariableVersion{Kustomization: by, Object: found.Object.String(), Field: found.Field, Written: found.Written, Value: found.Value}
			isCarried := !c.External(found.Object) && !c.IsSelf(found.Object)
			// The value may be a stand-in's, since the record names the version that it carries anyway.
			isPrivate := c.HoldsPrivate(object.Key(by, version.Object, version.Written)) || c.Secrets().HideExceptShortNumbers(version.Value) != version.Value
			if isCarried && !isPrivate && !slices.Contains(versions, version) {
				versions = append(versions, version)
			}
		}
	}
	return versions
}
