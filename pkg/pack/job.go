package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// job is one run over a blueprint.
type job struct {
	bp *blueprint.Blueprint
	// lock is nil if there is none.
	lock     *lock.Lock
	upstream *upstream.Fetcher
	fetcher  source.Fetcher
	renderer *render.Renderer
	disk     *disk
	tree     *source.Tree
	standIns memo.Map[string, []*object.Object]
	catalogs memo.Map[catalogKey, olm.Catalog]

	checked map[*object.Object]bool
	faults  faultList
	report  reporter
}

// cluster is one of the blueprint's clusters, rendered.
type cluster struct {
	blueprint.Cluster
	*render.Result
	input render.Input
}

func lockPath(bp *blueprint.Blueprint) string {
	return filepath.Join(filepath.Dir(bp.File), lock.FileName)
}

func newJob(bp *blueprint.Blueprint, opts Options, pins upstream.Options) (j *job, err error) {
	j = &job{bp: bp, checked: map[*object.Object]bool{}, faults: faultList{clusters: len(bp.Clusters)}}
	j.report.Notes = append(j.report.Notes, bp.Notes...)
	switch j.lock, err = lock.Read(lockPath(bp)); {
	case errors.Is(err, fs.ErrNotExist) && opts.Locked:
		return nil, invalid{fmt.Errorf("there is no %s: run `bundle lock`, and commit the file", lockPath(bp))}
	case errors.Is(err, fs.ErrNotExist):
		j.lock, pins.Frozen = nil, false
	case err != nil:
		return nil, err
	}
	if opts.Client == nil {
		if opts.Client, err = oci.NewClient(oci.ClientOptions{}); err != nil {
			return nil, err
		}
	}
	pins.Lock, pins.CacheDir = j.lock, opts.CacheDir
	j.upstream = upstream.New(opts.Client, pins)
	j.fetcher = marking{j.upstream}
	j.renderer = render.New(j.fetcher)
	j.disk = &disk{ReadLinkFS: os.DirFS(bp.Dir).(fs.ReadLinkFS)}
	j.tree = source.NewTree(j.disk, source.TreeOptions{Withheld: withheld(bp)})
	return j, nil
}

const bundlesOwn = "is bundle's own, and is never shipped"

// withheld lists the files in the tree that are for bundle and not for Flux.
func withheld(bp *blueprint.Blueprint) map[string]string {
	files := map[string]string{}
	for _, file := range []string{bp.File, lockPath(bp)} {
		if absolute, err := filepath.Abs(file); err == nil {
			if name, err := filepath.Rel(bp.Dir, absolute); err == nil {
				files[filepath.ToSlash(name)] = bundlesOwn
			}
		}
	}
	for _, c := range bp.Clusters {
		for _, file := range c.StandIns {
			files[file] = "is listed under `standIns`, and is never shipped"
		}
	}
	return files
}

// render renders clusters side by side. Faults stay in the results.
func (j *job) render(ctx context.Context, wanted []blueprint.Cluster, charts render.ChartMode) ([]*cluster, error) {
	clusters, errs := make([]*cluster, len(wanted)), make([]error, len(wanted))
	each(wanted, func(i int) {
		c := &cluster{Cluster: wanted[i]}
		if c.input, errs[i] = j.input(wanted[i], charts); errs[i] == nil {
			c.Result, errs[i] = j.renderer.Render(ctx, c.input)
		}
		clusters[i] = c
	})
	if err := cmp.Or(errs...); errors.Is(err, render.ErrFault) {
		return nil, invalid{err}
	} else if err != nil {
		return nil, err
	}
	for _, c := range clusters {
		j.report.nodes(c.Result)
	}
	return clusters, nil
}

func (j *job) input(c blueprint.Cluster, charts render.ChartMode) (in render.Input, err error) {
	in = render.Input{
		Tree: j.tree, Self: j.bp.Self, External: j.bp.External,
		KubeVersion: c.KubeVersion, APIVersions: c.APIVersions, Charts: charts, StandIns: true,
	}
	var all []release.Kustomization
	for _, k := range c.Kustomizations {
		all = append(all, release.Kustomization{Name: k.Name, Namespace: k.Namespace, Spec: k.Spec})
	}
	for i, k := range c.Kustomizations {
		in.Roots = append(in.Roots, render.Root{
			Namespace: cmp.Or(k.Namespace, emit.DefaultNamespace), Name: k.Name,
			Spec: emit.PlacedSpec(all[i], all, emit.DefaultNamespace), Over: k.Over,
		})
	}
	for _, given := range c.Objects {
		in.Given = append(in.Given, object.New(given))
	}
	in.Site, err = j.site(c.StandIns)
	return in, err
}
