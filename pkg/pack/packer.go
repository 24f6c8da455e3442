package pack

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/internal/operators"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/source/checkout"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// packer is the state of one run of [Build], [Lock], [Images] or [Render].
//
// Its steps don't stop at a fault in the repository. They add it to faults and go
// on, so that the user sees all faults in one run.
type packer struct {
	blueprint *blueprint.Blueprint
	// lock is blueprint.lock as it is on disk, or nil if there is none.
	lock *lock.Lock
	// frozen says that whatever the lock does not pin is an error.
	frozen bool
	// installOnly leaves out what charts make only when they are upgraded.
	installOnly bool

	// folder is the blueprint's folder on disk, and tree is the view of it that builds get.
	folder   *checkout.Folder
	tree     *source.Tree
	standIns *standIns

	// upstream downloads and pins. fetcher is the same, wrapped for the renderer.
	upstream  *upstream.Fetcher
	fetcher   *recordingFetcher
	renderer  *render.Renderer
	catalogs  memo.Map[catalogKey, olm.Catalog]
	operators *operators.Finder
	// resources are the custom ones of all clusters, once the images have been looked for.
	resources []customResource
	// olmOperators are those that OLM installs in all clusters, likewise.
	olmOperators []lock.Operator
	// ignored has the image names that images.ignore has left out.
	ignored map[string]bool

	faults faultList
	report reporter
}

// cluster is one of the blueprint's clusters, rendered. A blueprint that lists no
// clusters has one, with no name.
type cluster struct {
	blueprint.Cluster
	// Result is a tree of nodes. Each node is a Flux object with the objects that it applies.
	*render.Result
	input render.Input
	// scrambled is the same render with every Secret scrambled. It is nil until it is needed.
	scrambled *render.Result
	// instances is filled in as the images are looked for.
	instances instances
}

// newPacker reads the stand-ins and the lock. pinning says how the lock is used.
// Its Frozen is ignored where there is no lock.
func newPacker(bp *blueprint.Blueprint, opts Options, pinning upstream.Options) (*packer, error) {
	p := &packer{blueprint: bp, standIns: readStandIns(bp), ignored: map[string]bool{}}
	p.faults.clusterCount = len(bp.Clusters)
	p.report.Notes = slices.Clone(bp.Notes)

	var err error
	p.lock, err = readLock(bp, opts.Locked)
	if err != nil {
		return nil, err
	}
	if p.lock == nil {
		pinning.Frozen = false
	} else {
		pinning.Lock = p.usablePins()
	}
	p.frozen = pinning.Frozen
	pinning.CacheDir = opts.CacheDir
	pinning.Progress = opts.Progress

	if opts.Client == nil {
		opts.Client, err = oci.NewClient(oci.ClientOptions{})
		if err != nil {
			return nil, err
		}
	}
	p.upstream = upstream.New(opts.Client, pinning)
	p.operators, err = operators.New(bp.AllImages(), newOperatorUpstream(p.upstream, opts.CacheDir))
	if err != nil {
		return nil, inputError{err}
	}
	p.fetcher = newRecordingFetcher(p.upstream)
	p.renderer = render.NewSharing(p.fetcher)
	p.folder = checkout.Open(bp.Dir)
	p.tree = source.NewTree(p.folder, source.TreeOptions{FromGit: true, Withheld: filesNotForFlux(bp)})
	return p, nil
}

// filesNotForFlux lists the files in the folder that only bundle reads, each with
// the reason that a build gets if it names the file.
func filesNotForFlux(bp *blueprint.Blueprint) map[string]string {
	reasons := map[string]string{}
	for _, name := range blueprintAndLock(bp) {
		reasons[name] = "is bundle's own, and is never shipped"
	}
	for _, c := range slices.Concat(bp.Clusters, bp.OtherClusters) {
		for _, name := range c.StandIns {
			const reason = "is listed under `standIns`, and is never shipped"
			reasons[name] = reason
			reasons[linkTarget(bp.Dir, name)] = reason
		}
	}
	return reasons
}

// linkTarget gives the path from dir of the file that a name leads to, or else the name itself.
func linkTarget(dir, name string) string {
	realDir, dirErr := filepath.EvalSymlinks(dir)
	realFile, fileErr := filepath.EvalSymlinks(filepath.Join(dir, filepath.FromSlash(name)))
	target, err := filepath.Rel(realDir, realFile)
	if cmp.Or(dirErr, fileErr, err) != nil {
		return name
	}
	return filepath.ToSlash(target)
}

// blueprintAndLock gives the paths of those two files from the blueprint's folder.
func blueprintAndLock(bp *blueprint.Blueprint) []string {
	var names []string
	for _, file := range []string{bp.File, lockPath(bp)} {
		absolute, err := filepath.Abs(file)
		if err != nil {
			continue
		}
		if name, err := filepath.Rel(bp.Dir, absolute); err == nil {
			names = append(names, filepath.ToSlash(name))
		}
	}
	return names
}

// renderClusters renders clusters side by side. A fault in one object is no error
// here: it stays on that object's node in the result.
func (p *packer) renderClusters(ctx context.Context, wanted []blueprint.Cluster, charts render.ChartMode) ([]*cluster, error) {
	clusters := make([]*cluster, len(wanted))
	errs := make([]error, len(wanted))
	inParallelUpTo(maxParallelClusters, wanted, func(i int) { clusters[i], errs[i] = p.renderCluster(ctx, wanted[i], charts) })
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	for _, c := range clusters {
		p.report.addRemarksOf(c.Result)
		p.checkOmissions(c)
		p.warnOfOwnRemote(c)
	}
	p.report.noteList("left out, as a signing key or because Git ignores it", p.folder.Withheld())
	return clusters, nil
}

func (p *packer) renderCluster(ctx context.Context, wanted blueprint.Cluster, charts render.ChartMode) (*cluster, error) {
	input, err := p.renderInput(wanted, charts)
	if err != nil {
		return nil, err
	}
	result, err := p.renderer.Render(ctx, input)
	if errors.Is(err, render.ErrFault) {
		return nil, inputError{err}
	}
	if err != nil {
		return nil, err
	}
	return &cluster{Cluster: wanted, Result: result, input: input}, nil
}

// renderInput describes a cluster to the renderer.
func (p *packer) renderInput(c blueprint.Cluster, charts render.ChartMode) (render.Input, error) {
	standIns, site, err := p.standIns.forCluster(c.StandIns)
	if err != nil {
		return render.Input{}, err
	}
	input := render.Input{
		Tree: p.tree, Upstream: p.folder.Upstream(), Self: p.blueprint.Self, SelfFolders: p.blueprint.SelfFolders, External: p.blueprint.External,
		KubeVersion: c.KubeVersion, FluxVersion: c.FluxVersion, APIVersions: c.APIVersions, Charts: charts,
		Site: site, StandIns: standIns, Upgrades: !p.installOnly,
	}
	if !p.hasAllClusters() {
		othersIn := p.otherClusterFinder()
		input.IsForeign = func(name string) bool { return len(othersIn(name)) > 0 }
	}
	// The site chooses the namespace of the top-level Kustomizations. They are
	// rendered as they would stand in the default one.
	var topLevel []release.Kustomization
	for _, k := range c.Kustomizations {
		topLevel = append(topLevel, release.Kustomization{Name: k.Name, Namespace: k.Namespace, Spec: k.Spec})
	}
	for i, k := range c.Kustomizations {
		input.Roots = append(input.Roots, render.Root{
			Namespace: cmp.Or(k.Namespace, emit.DefaultNamespace), Name: k.Name,
			Spec: emit.PlacedSpec(topLevel[i], topLevel, emit.DefaultNamespace), Over: k.Over,
		})
	}
	for _, implied := range c.Objects {
		input.Given = append(input.Given, object.New(implied))
	}
	return input, nil
}
