//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

const fileBlueprint = "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: bench, version: 1.0.0}\n" +
	"kustomize: [{name: bench, path: apps}]\nfiles: [{name: large.bin, path: large.bin}]\n"

// measureFile carries one large file to a stick and off it again: with pack and
// extract, and by hand, with cp and sha256sum each way.
func (b *bench) measureFile(ctx context.Context, size int64) error {
	dir := filepath.Join(b.dir, "file")
	defer os.RemoveAll(dir)
	setup := &runner{dir: dir}
	log.Printf("Generating a file of %s", humanize.IBytes(uint64(size)))
	err := errors.Join(
		setup.write("tree/blueprint.yaml", fileBlueprint),
		setup.write("tree/apps/namespace.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: bench}\n"),
		writeRandomFile(filepath.Join(dir, "tree", "large.bin"), size),
		setup.run(ctx, b.binary, "keygen", "-o", "bench"))
	if err != nil {
		return err
	}
	copyAndHash := func(from, to string) func(*runner) error {
		return func(r *runner) error {
			if err := r.run(ctx, "cp", from, to); err != nil {
				return err
			}
			return r.run(ctx, "sha256sum", to)
		}
	}
	bundle := func(line string) func(*runner) error {
		return func(r *runner) error { return r.run(ctx, b.binary, strings.Fields(line)...) }
	}
	results := []result{{tool: "cp and sha256sum"}, {tool: "bundle"}}
	jobs := [][2]func(*runner) error{
		{copyAndHash("tree/large.bin", "stick"), copyAndHash("stick", "large.bin")},
		{bundle("pack tree --key bench.key -o stick"), bundle("extract stick --key bench.pub -o .")},
	}
	for run := range b.runs {
		for i := range results {
			for way, job := range jobs[i] {
				measured, err := measure(dir, false, job)
				if err != nil {
					return err
				}
				log.Printf("Run %d of %d: %s took %.2f s (%.2f s of processor)", run+1, b.runs, results[i].tool, measured.took.Seconds(), measured.busy.Seconds())
				results[i].samples[way] = append(results[i].samples[way], measured)
			}
			if err := setup.run(ctx, "cmp", "tree/large.bin", "large.bin"); err != nil {
				return err
			}
			if err := setup.run(ctx, "rm", "stick", "large.bin"); err != nil {
				return err
			}
		}
	}
	printFileResults(size, results[0], results[1])
	return nil
}

func writeRandomFile(path string, size int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	return errors.Join(err, file.Close())
}

func printFileResults(size int64, byHand, own result) {
	fmt.Printf("\nOne file of %s\n\n| Tool | Runs | To the stick | From the stick |\n| --- | ---: | ---: | ---: |\n", humanize.IBytes(uint64(size)))
	for _, r := range []result{byHand, own} {
		fmt.Printf("| %s | %d | %.2f s | %.2f s |\n", r.tool, len(r.samples[wayOut]), r.seconds(wayOut), r.seconds(wayIn))
	}
	took := target{measure: "time against cp and sha256sum", limit: 1.2}
	memory := target{measure: "peak memory in MiB", limit: 160}
	for _, way := range []int{wayOut, wayIn} {
		took.values[way] = own.seconds(way) / byHand.seconds(way)
		memory.values[way], _ = own.worst(way)
	}
	printTargets([]target{took, memory}, "extract")
}
