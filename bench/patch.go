//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bundle/bundle/internal/patch/deflate"
)

// The patch releases of real programs, as conda-forge's PACKAGE:OLD:NEW. The models were tuned on the first set alone.
const (
	tunedPackages = "kubernetes-client:1.32.2:1.32.3,python:3.13.11:3.13.12,postgresql:17.6:17.7"
	otherPackages = "kubernetes-helm:4.0.4:4.0.5,openssl:3.6.1:3.6.2,maven:3.9.8:3.9.9,uv:0.9.21:0.9.22,git:2.51.1:2.51.2"
)

// differs work on the bare tars, so they do not pay for rebuilding the gzip. Each has a command to make a patch, and one to apply it.
var differs = [][2]string{
	{"zstd -q -f -9 --long=31 --patch-from=OLD NEW -o PATCH", "zstd -q -f -d --long=31 --patch-from=OLD PATCH -o rebuilt"},
	{"bsdiff OLD NEW PATCH", "bspatch OLD rebuilt PATCH"},
	{"hdiffz -f -m-6 -SD -d -p-1 -c-zstd-21-24 OLD NEW PATCH", "hpatchz -f OLD PATCH rebuilt"},
}

// patchRun is an upgrade in which each image's one layer moves on by a patch release.
type patchRun struct {
	*bench
	dir   string
	names []string
	// whole is the size of the new layers.
	whole int64
}

// measurePatches takes packages such as [tunedPackages].
func (b *bench) measurePatches(ctx context.Context, packages string) error {
	p := &patchRun{bench: b, dir: filepath.Join(b.dir, "patch")}
	defer os.RemoveAll(p.dir)
	upstream, err := startRegistry(ctx, b.binary, filepath.Join(p.dir, "upstream"), 0)
	if err != nil {
		return err
	}
	defer upstream.stop()
	for spec := range strings.SplitSeq(packages, ",") {
		if err := p.publish(ctx, upstream.host, spec); err != nil {
			return err
		}
	}
	fmt.Printf("\nPatch releases of %s, %.0f MiB\n\n| Tool | Size | Processor to make, to apply | Clock | Memory |\n| --- | ---: | ---: | ---: | ---: |\n",
		strings.Join(p.names, ", "), float64(p.whole)/(1<<20))
	if err := p.timeBundle(ctx, upstream.host); err != nil {
		return err
	}
	for _, commands := range differs {
		if err := p.timeDiffer(ctx, commands); err != nil {
			return err
		}
	}
	return nil
}

// publish makes a tar and an image of each of a package's two versions.
func (p *patchRun) publish(ctx context.Context, host, spec string) error {
	fields := strings.Split(spec, ":")
	if len(fields) != 3 {
		return fmt.Errorf("-packages takes PACKAGE:OLD:NEW, and not %q", spec)
	}
	name := fields[0]
	p.names = append(p.names, name)
	for i, side := range []string{"old", "new"} {
		log.Printf("Fetching %s %s", name, fields[1+i])
		tree, archive := filepath.Join(p.dir, "package"), filepath.Join(p.dir, name+"."+side)
		for _, args := range [][]string{
			{"micromamba", "create", "-qy", "-p", tree, "-c", "conda-forge", "--override-channels", "--no-deps", name + "=" + fields[1+i]},
			{"tar", "-cf", archive, "--sort=name", "--exclude=conda-meta", "--owner=0", "--group=0", "-C", tree, "."},
			{"rm", "-r", tree},
		} {
			if output, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output)
			}
		}
		repository := repositoryAt(host, upstreamName+"/"+name)
		layer, err := pushCompressed(ctx, repository, p.dir, asDocker, func(w io.Writer) error { return copyFile(w, archive) })
		if err != nil {
			return err
		}
		manifest, _, err := pushImage(ctx, repository, []blob{layer})
		if err := errors.Join(err, repository.Tag(ctx, manifest, side)); err != nil {
			return err
		}
		p.whole += int64(i) * layer.Size
	}
	return nil
}

func asDocker(w io.Writer) io.WriteCloser { return deflate.NewGzip(w) }

func copyFile(to io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// timeBundle counts the whole delta archive, with its manifests and signatures.
func (p *patchRun) timeBundle(ctx context.Context, upstream string) error {
	site, err := startRegistry(ctx, p.binary, filepath.Join(p.dir, "site"), 0)
	if err != nil {
		return err
	}
	defer site.stop()
	setup := &runner{dir: p.dir}
	for i, side := range []string{"old", "new"} {
		blueprint := fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: bench, version: 1.0.%d}\n"+
			"kustomize: [{name: bench, path: apps}]\nimages:\n  include:\n", i)
		for _, name := range p.names {
			blueprint += fmt.Sprintf("    - %s/%s:%s\n", upstreamName, name, side)
		}
		err = errors.Join(err, setup.write(side+"/blueprint.yaml", blueprint),
			setup.write(side+"/apps/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: bench}\n"))
	}
	packing, importing := " --key bench.key --via *="+upstream, " oci://"+site.host+"/site --key bench.pub"
	var samples []sample
	for _, line := range []string{
		"keygen -o bench", "pack old -o first.tar" + packing, "import first.tar" + importing,
		"pack new -o delta.tar --since first.tar" + packing, "import delta.tar" + importing,
	} {
		measured, runErr := measure(p.dir, false, func(r *runner) error { return r.run(ctx, p.binary, strings.Fields(line)...) })
		samples, err = append(samples, measured), errors.Join(err, runErr)
	}
	if err != nil {
		return err
	}
	return p.printRow("bundle", [2]sample(samples[3:]), "delta.tar")
}

func (p *patchRun) timeDiffer(ctx context.Context, commands [2]string) error {
	tool := strings.Fields(commands[0])[0]
	if _, err := exec.LookPath(tool); err != nil {
		log.Printf("%s is not on the PATH", tool)
		return nil
	}
	var samples [2]sample
	for way, command := range commands {
		var err error
		samples[way], err = measure(p.dir, false, func(r *runner) error {
			for _, name := range p.names {
				args := strings.Fields(strings.NewReplacer("OLD", name+".old", "NEW", name+".new", "PATCH", name+".patch").Replace(command))
				if err := r.run(ctx, args[0], args[1:]...); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return p.printRow(tool, samples, "*.patch")
}

// printRow adds up the sizes of the files that match pattern.
func (p *patchRun) printRow(tool string, samples [2]sample, pattern string) error {
	names, _ := filepath.Glob(filepath.Join(p.dir, pattern))
	var size int64
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		size += info.Size()
	}
	out, in := samples[wayOut], samples[wayIn]
	fmt.Printf("| %s | %.2f%% | %.1f s, %.1f s | %.1f s, %.1f s | %d, %d MiB |\n", tool, 100*float64(size)/float64(p.whole),
		out.busy.Seconds(), in.busy.Seconds(), out.took.Seconds(), in.took.Seconds(), out.memory>>20, in.memory>>20)
	return nil
}
