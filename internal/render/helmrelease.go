package render

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
	"github.com/bundle/bundle/internal/render/kustomize"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// helmRelease does what helm-controller does: it finds the chart, merges the values,
// renders, and runs the post-renderers.
func (p *pass) helmRelease(ctx context.Context, n *Node) (err error) {
	if p.in.Charts == NoCharts {
		return nil
	}
	release := &helmv2.HelmRelease{}
	release.Namespace = n.ID.Namespace
	release.Name = n.ID.Name
	if err := decodeSpec(p, n.Object, &release.Spec); err != nil {
		return err
	}
	n.Chart, err = p.chartOf(ctx, n)
	if err != nil {
		return err
	}
	values, unavailable, err := p.values(ctx, n, release)
	if err != nil {
		return err
	}
	loaded, err := p.load(n.Chart)
	if err != nil {
		return fmt.Errorf("chart %s %s: %w", n.Chart.Name, n.Chart.Version, err)
	}
	valuesText := object.Key(values)
	traits := loaded.Traits.With([]byte(valuesText))
	hasPlaceholders := n.Undecided("", valuesText) != nil

	req := p.installRequest(n, release, traits)
	req.Values = values
	if hasPlaceholders || object.IsCiphertext(valuesText) {
		req.SkipSchema = true // it would judge these, and not the site's real values
	}
	if traits.Lookup {
		req.StandIns, err = p.standIns(ctx)
		if err != nil {
			return err
		}
	}
	err = p.renderChart(ctx, n, release, req, traits)
	if err != nil && p.in.Scramble != ScrambleNothing && !req.SkipSchema {
		req.SkipSchema = true // a scrambled value may be one that the schema refuses
		err = p.renderChart(ctx, n, release, req, traits)
	}
	if err != nil && len(req.StandIns) > 0 {
		req.StandIns = nil // a stand-in may have only the keys that valuesFrom needs
		if p.renderChart(ctx, n, release, req, traits) == nil {
			err = nil
		}
	}
	if err != nil {
		err = fmt.Errorf("chart %s %s: %w", n.Chart.Name, n.Chart.Version, err)
		if hasPlaceholders {
			unavailable = append(unavailable, "the variables that only the site can fill")
		}
		if len(unavailable) > 0 && !errors.Is(err, yamlfile.ErrLimit) {
			return fmt.Errorf("%w\nIt was rendered without %s.\n%s", err, strings.Join(unavailable, "; "), standInAdvice)
		}
		return err
	}
	n.ListedImages, err = loaded.ListedImages(values)
	if err != nil {
		n.warnf("%v, so it adds no image; list any that no template names under images.include", err)
	}
	if len(unavailable) > 0 {
		n.notef("rendered without %s", strings.Join(unavailable, "; "))
	}
	return nil
}

// installRequest describes a HelmRelease's first install, apart from its values.
func (p *pass) installRequest(n *Node, release *helmv2.HelmRelease, traits helm.Traits) helm.Request {
	install := release.GetInstall()
	req := helm.Request{
		Name: helm.ReleaseName(release), Namespace: release.GetReleaseNamespace(), Version: n.Chart.Version,
		KubeVersion: p.in.KubeVersion, Tests: release.GetTest().Enable,
		SkipCRDs: install.CRDs == helmv2.Skip, // helm-controller never reads install.skipCRDs
		// Validating against a remote schema would make Helm fetch it.
		SkipSchema: install.DisableSchemaValidation || traits.RemoteSchema != "",
	}
	if traits.AnyAPIVersion || len(traits.APIVersions) > 0 {
		req.APIVersions = p.apiVersions(n.ID, traits)
	}
	siteValidates := !install.DisableSchemaValidation || !release.GetUpgrade().DisableSchemaValidation
	if traits.RemoteSchema != "" && siteValidates {
		n.warnf("the chart's values.schema.json loads %s, which a disconnected cluster can't reach: set disableSchemaValidation under install and upgrade", traits.RemoteSchema)
	}
	return req
}

func (p *pass) load(chart *source.Chart) (*helm.Chart, error) {
	return p.loaded.Get(chart.Artifact.Descriptor.Digest, func() (*helm.Chart, error) { return helm.Load(chart.Data, p.pool) })
}

// renderChart fills in the node's objects. The chart sees the version that helm-controller
// will give it, which has a suffix if the chart comes from an OCIRepository.
func (p *pass) renderChart(ctx context.Context, n *Node, release *helmv2.HelmRelease, req helm.Request, traits helm.Traits) error {
	suffixed := req
	var err error
	if p.tracksDigests() {
		suffixed.Version, err = helm.Suffixed(n.Chart.Version, n.Chart.Artifact.Descriptor.Digest)
	}
	if err != nil {
		return err
	}
	fromRegistry := n.Source.Kind == object.OCIRepository
	if fromRegistry {
		req = suffixed
	}
	if p.in.Live != nil {
		n.Objects, err = p.in.Live.Release(ctx, n, release, req, func(req helm.Request) ([]*object.Object, error) {
			return p.release(ctx, n.Chart, release, req)
		})
		return err
	}
	n.Objects, err = p.release(ctx, n.Chart, release, req)
	if err != nil {
		return err
	}
	if p.in.Charts == AsCarried && suffixed.Version != req.Version {
		req, err = p.carry(ctx, n, release, req, suffixed, traits)
		if err != nil {
			return err
		}
	}
	if p.comparison != nil {
		n.RenderLater = p.laterRender(n.Chart, release, req)
	}
	if p.in.Upgrades && traits.Upgrade {
		return p.renderUpgrade(ctx, n, release, req)
	}
	return nil
}

// release renders a chart and runs the HelmRelease's post-renderers.
func (p *pass) release(ctx context.Context, chart *source.Chart, release *helmv2.HelmRelease, req helm.Request) ([]*object.Object, error) {
	objects, err := p.chartOutput(ctx, chart, req)
	if err != nil {
		return nil, err
	}
	return p.postRendered(objects, release)
}

// chartOutput renders a chart. Equal requests get the very same objects, and those that
// differ only in the version, or in the chart's copy, get the same random values. So a
// password that a chart makes up is the same in every pass, and also in the second render
// by which pack checks the release.
func (p *pass) chartOutput(ctx context.Context, chart *source.Chart, req helm.Request) ([]*object.Object, error) {
	anyVersion := req
	anyVersion.Version = chart.Version
	randomKey := digest.FromString(object.Key(chart.Name, anyVersion))
	return p.chartOutputs.Get(object.Key(chart.Artifact.Descriptor.Digest, req.Version, randomKey), func() ([]*object.Object, error) {
		switch {
		case p.comparison != nil:
			req.Random = p.comparison.randomAt(req.Later)
		case p.in.Live == nil: // plan finds the random values by rendering twice
			req.Random, _ = p.randoms.Get(randomKey, func() (*helm.Random, error) { return &helm.Random{}, nil })
		}
		loaded, err := p.load(chart)
		if err != nil {
			return nil, err
		}
		return loaded.Render(ctx, req)
	})
}

// postRendered applies a HelmRelease's postRenderers and commonMetadata. They never see
// the crds folder, and see hooks as postRenderStrategy says.
func (p *pass) postRendered(objects []*object.Object, release *helmv2.HelmRelease) ([]*object.Object, error) {
	if len(release.Spec.PostRenderers) == 0 && release.Spec.CommonMetadata == nil {
		return objects, nil
	}
	strategy := release.GetPostRenderStrategy()
	if strategy == "" && p.leavesHooksUntouched() {
		strategy = helmv2.PostRenderStrategyNoHooks
	}
	key := addressKey(objects) + object.Key(release.Spec.PostRenderers, release.Spec.CommonMetadata, strategy)
	return p.derived.Get(key, func() ([]*object.Object, error) {
		var untouched, manifests, hooks []*object.Object
		for _, o := range objects {
			switch {
			case o.Static, o.Hook && strategy == helmv2.PostRenderStrategyNoHooks:
				untouched = append(untouched, o)
			case o.Hook && strategy == helmv2.PostRenderStrategySeparate:
				hooks = append(hooks, o)
			default:
				manifests = append(manifests, o)
			}
		}
		manifests, err := p.postRender(manifests, release.Spec)
		if err != nil {
			return nil, err
		}
		hooks, err = p.postRender(hooks, release.Spec)
		return slices.Concat(untouched, manifests, hooks), err
	})
}

// postRender runs each post-renderer in turn, and then adds commonMetadata.
func (p *pass) postRender(objects []*object.Object, spec helmv2.HelmReleaseSpec) (_ []*object.Object, err error) {
	for _, renderer := range spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		objects, err = kustomize.PostRender(objects, *renderer.Kustomize)
		if err != nil {
			return nil, err
		}
		p.pool.Share(objects...)
	}
	if spec.CommonMetadata != nil {
		objects = p.withMetadata(objects, spec.CommonMetadata.Labels, spec.CommonMetadata.Annotations)
	}
	return objects, nil
}
