// Package helm renders a chart as helm-controller does, with Helm's own engine and
// without a cluster. It also tells which of a cluster's properties a chart looks at,
// so that callers render it again only when the result could differ.
package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/budget"
	"github.com/bundle/bundle/internal/yamlfile"
)

// Request is all that a render depends on, besides the chart.
type Request struct {
	Name      string
	Namespace string
	// Version is the chart's version as its templates see it.
	Version     string
	Values      common.Values
	KubeVersion string
	// APIVersions add to the built-in ones.
	APIVersions []string
	// Upgrade renders an upgrade in place of an install.
	Upgrade bool
	// Tests keeps the test hooks.
	Tests      bool
	SkipCRDs   bool
	SkipSchema bool

	// Revision is 1 if left out.
	Revision int
	// Defaults, unless nil, replace the chart's own values, as they do where an upgrade reuses values.
	Defaults common.Values
	// Lookup answers the template function of that name from a real cluster. With
	// it, APIVersions must list all that the cluster serves, and nothing is added.
	Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error) `json:"-"`
	// StandIns, and after them Installed, are what lookup finds when there is no real
	// cluster. A stand-in with no namespace is in every namespace.
	StandIns  []*object.Object `json:",omitempty"`
	Installed []*object.Object `json:"-"`
	// Variant keeps apart requests that must not share a render, such as two that
	// differ only in Lookup or Installed.
	Variant string
	// Later is added to the time that the templates see.
	Later time.Duration
	// Random, if set, makes the random values those of the other renders that have it.
	Random *Random `json:"-"`
}

// Render gives a chart's CRDs, objects and hooks, before post-renderers.
func (c *Chart) Render(ctx context.Context, req Request) ([]*object.Object, error) {
	endTurn := budget.TakeTurn()
	defer func() { endTurn() }()
	if lookup := req.Lookup; lookup != nil {
		req.Lookup = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			endTurn() // a render that waits on a cluster must not keep others from a core
			defer func() { endTurn = budget.TakeTurn() }()
			return lookup(apiVersion, kind, namespace, name)
		}
	}
	chart := copyForRender(c.loaded)
	chart.Metadata.Version = req.Version
	if req.Defaults != nil {
		chart.Values = req.Defaults
	}
	if err := chartutil.ProcessDependencies(chart, req.Values); err != nil {
		return nil, err
	}

	var crds []*object.Object
	if !req.SkipCRDs {
		var err error
		crds, err = c.parseCRDs(chart)
		if err != nil {
			return nil, err
		}
	}
	// Helm installs the crds folder first, so the templates see those kinds.
	served := slices.Concat(req.APIVersions, ServedBy(crds...))
	capabilities, err := capabilitiesOf(req.KubeVersion, served)
	if err != nil {
		return nil, err
	}
	if req.Lookup != nil {
		capabilities.APIVersions = served
	}
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("it needs Kubernetes %s, not %s: set the blueprint's kubeVersion to the site's", wanted, capabilities.KubeVersion.String())
	}
	release := common.ReleaseOptions{Name: req.Name, Namespace: req.Namespace, Revision: max(req.Revision, 1), IsInstall: !req.Upgrade, IsUpgrade: req.Upgrade}
	values, err := commonutil.ToRenderValuesWithSchemaValidation(chart, req.Values, release, capabilities, req.SkipSchema)
	if err != nil {
		return nil, err
	}
	files, err := runTemplates(ctx, chart, values, req)
	if err != nil {
		return nil, err
	}
	return c.appendRendered(crds, files, req.Tests)
}

func (c *Chart) parseCRDs(chart *chartv2.Chart) ([]*object.Object, error) {
	var crds []*object.Object
	for _, file := range chart.CRDObjects() {
		parsed, err := c.crds.Get(file.Filename, func() ([]*object.Object, error) {
			return c.appendParsed(nil, string(file.File.Data), &object.Object{Template: file.Filename, Static: true})
		})
		if err != nil {
			return nil, err
		}
		crds = append(crds, parsed...)
	}
	return crds, nil
}

// appendRendered adds the objects in the rendered files: in the order in which Helm
// installs them, and then the hooks.
func (c *Chart) appendRendered(objects []*object.Object, files map[string]string, tests bool) ([]*object.Object, error) {
	var limits yamlfile.Group
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			delete(files, name)
		} else if err := limits.Check([]byte(files[name])); err != nil {
			return nil, fmt.Errorf("what %s prints: %w", name, err)
		}
	}
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		objects, err = c.appendParsed(objects, manifest.Content, &object.Object{Template: manifest.Name})
		if err != nil {
			return nil, err
		}
	}
	for _, hook := range hooks {
		if IsOnlyForTests(hook.Events) && !tests {
			continue
		}
		objects, err = c.appendParsed(objects, hook.Manifest, &object.Object{Template: hook.Path, Hook: true})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// IsOnlyForTests reports whether a hook with these events runs only if a release's tests are turned on.
func IsOnlyForTests(events []releasev1.HookEvent) bool {
	return !slices.ContainsFunc(events, func(event releasev1.HookEvent) bool { return event != releasev1.HookTest })
}

// appendParsed adds the objects in a YAML stream. Each gets origin's Template, Hook and Static.
func (c *Chart) appendParsed(objects []*object.Object, text string, origin *object.Object) ([]*object.Object, error) {
	parsed, err := c.pool.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin.Template, err)
	}
	for _, content := range parsed {
		objects = append(objects, origin.With(content))
	}
	return objects, nil
}
