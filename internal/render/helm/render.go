// Package helm renders a chart as helm-controller does, without a cluster.
package helm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/bundle/bundle/internal/object"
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
	Upgrade     bool
	Tests       bool
	SkipCRDs    bool
	SkipSchema  bool

	// Revision is 1 if left out.
	Revision int
	// Lookup answers for a real cluster. APIVersions are then all that it serves.
	Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error) `json:"-"`
	// Variant tells apart requests that must not share a render.
	Variant string
	// Later is added to the clock.
	Later time.Duration
}

// Render gives a chart's CRDs, objects and hooks, before post-renderers.
func (c *Chart) Render(ctx context.Context, req Request) ([]*object.Object, error) {
	chart := scratchCopy(c.loaded)
	chart.Metadata.Version = req.Version
	if err := chartutil.ProcessDependencies(chart, req.Values); err != nil {
		return nil, err
	}

	var objects []*object.Object
	if !req.SkipCRDs {
		for _, crd := range chart.CRDObjects() {
			parsed, err := c.crds.Get(crd.Filename, func() ([]*object.Object, error) {
				return appendParsed(nil, string(crd.File.Data), &object.Object{Template: crd.Filename, Static: true})
			})
			if err != nil {
				return nil, err
			}
			objects = append(objects, parsed...)
		}
	}
	// The crds folder is installed first, so the templates see it.
	capabilities, err := capabilitiesOf(req.KubeVersion, slices.Concat(req.APIVersions, ServedBy(objects...)))
	if err != nil {
		return nil, err
	}
	functions := template.FuncMap{"now": func() time.Time { return time.Now().Add(req.Later) }}
	if req.Lookup != nil {
		functions["lookup"], capabilities.APIVersions = req.Lookup, slices.Concat(req.APIVersions, ServedBy(objects...))
	}
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("it needs Kubernetes %s, not %s: set the blueprint's kubeVersion to the site's", wanted, capabilities.KubeVersion.String())
	}
	release := common.ReleaseOptions{Name: req.Name, Namespace: req.Namespace, Revision: max(req.Revision, 1), IsInstall: !req.Upgrade, IsUpgrade: req.Upgrade}
	values, err := commonutil.ToRenderValuesWithSchemaValidation(chart, req.Values, release, capabilities, req.SkipSchema)
	if err != nil {
		return nil, err
	}
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, chart, values)
	if err != nil {
		return nil, err
	}
	return appendRendered(objects, files, req.Tests)
}

func appendRendered(objects []*object.Object, files map[string]string, tests bool) ([]*object.Object, error) {
	for name := range files {
		if strings.HasSuffix(name, "NOTES.txt") {
			delete(files, name)
		}
	}
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	for _, manifest := range manifests {
		if objects, err = appendParsed(objects, manifest.Content, &object.Object{Template: manifest.Name}); err != nil {
			return nil, err
		}
	}
	for _, hook := range hooks {
		if !tests && !slices.ContainsFunc(hook.Events, func(event releasev1.HookEvent) bool { return event != releasev1.HookTest }) {
			continue
		}
		if objects, err = appendParsed(objects, hook.Manifest, &object.Object{Template: hook.Path, Hook: true}); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// appendParsed adds the objects in a YAML stream, each with origin's marks.
func appendParsed(objects []*object.Object, text string, origin *object.Object) ([]*object.Object, error) {
	parsed, err := object.Parse(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin.Template, err)
	}
	for _, content := range parsed {
		objects = append(objects, origin.With(content))
	}
	return objects, nil
}

// ReleaseName is the name under which Helm stores a HelmRelease.
func ReleaseName(release *helmv2.HelmRelease) string { return Shortened(release.GetReleaseName()) }

// Shortened is a release's name within Helm's limit.
func Shortened(name string) string {
	const limit, kept = 53, 40
	if len(name) <= limit {
		return name
	}
	return fmt.Sprintf("%s-%.6x", name[:kept], sha256.Sum256([]byte(name)))
}

// Suffixed is the version that helm-controller gives a chart from an OCIRepository.
func Suffixed(version string, manifest digest.Digest) (string, error) {
	parsed, err := semver.NewVersion(version)
	if err != nil {
		return "", fmt.Errorf("chart version %q: %w", version, err)
	}
	suffixed, err := parsed.SetMetadata(manifest.Encoded()[:12])
	return suffixed.String(), err
}
