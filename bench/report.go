//go:build unix

package main

import (
	"fmt"
	"slices"
)

// The two ways of a release: out of a registry to the disk, and from there into another.
const (
	wayOut = iota
	wayIn
)

type result struct {
	tool    string
	samples [2][]sample
}

func (r result) seconds(way int) float64 {
	var times []float64
	for _, s := range r.samples[way] {
		times = append(times, s.took.Seconds())
	}
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}

// worst gives the peaks of all runs, since memory and disk are limits.
func (r result) worst(way int) (mebibytes, disk float64) {
	for _, s := range r.samples[way] {
		mebibytes, disk = max(mebibytes, float64(s.memory)/(1<<20)), max(disk, float64(s.disk))
	}
	return mebibytes, disk
}

type outcome struct {
	*scenario
	results []result
}

// print writes Markdown, with each time also as a multiple of the first tool's.
func (o outcome) print() {
	fmt.Printf("\n%s\n\n| Tool | Runs | Registry to disk | Disk to registry | Memory out, in | Disk used |\n| --- | ---: | ---: | ---: | ---: | ---: |\n", o.scenario)
	for _, r := range o.results {
		timed := func(way int) string {
			return fmt.Sprintf("%.2f s (%.2fx)", r.seconds(way), r.seconds(way)/o.results[0].seconds(way))
		}
		memoryOut, diskOut := r.worst(wayOut)
		memoryIn, diskIn := r.worst(wayIn)
		memory := fmt.Sprintf("%.0f, %.0f MiB", memoryOut, memoryIn)
		if o.delay > 0 {
			memory = "not measured"
		}
		fmt.Printf("| %s | %d | %s | %s | %s | %.3fx |\n", r.tool, len(r.samples[wayOut]), timed(wayOut), timed(wayIn), memory, max(diskOut, diskIn)/float64(o.workload.size))
	}
}

// fastest gives the least time among some tools, or 0 if none of them ran.
func (o outcome) fastest(way int, tools ...string) (seconds float64) {
	for _, r := range o.results {
		if slices.Contains(tools, r.tool) && (seconds == 0 || r.seconds(way) < seconds) {
			seconds = r.seconds(way)
		}
	}
	return seconds
}

// outpaced is a peer so far behind another, both ways, that it is not worth a second run.
func (o outcome) outpaced(r result) bool {
	return slices.Contains(peers, r.tool) && len(r.samples[wayOut]) == 1 &&
		r.seconds(wayOut) > 1.5*o.fastest(wayOut, peers...) && r.seconds(wayIn) > 1.5*o.fastest(wayIn, peers...)
}

type target struct {
	measure string
	limit   float64
	values  [2]float64
}

func targetsOf(part string, outcomes []outcome) (targets []target) {
	o := outcomes[len(outcomes)-1]
	i := slices.IndexFunc(o.results, func(r result) bool { return r.tool == "bundle" })
	if i < 0 {
		return nil
	}
	own := o.results[i]
	add := func(measure string, limit float64, value func(way int) float64) {
		targets = append(targets, target{measure, limit, [2]float64{value(wayOut), value(wayIn)}})
	}
	against := func(measure string, limit float64, other outcome, tools ...string) {
		if other.fastest(wayOut, tools...) > 0 {
			add(measure, limit, func(way int) float64 { return own.seconds(way) / other.fastest(way, tools...) })
		}
	}
	switch part {
	case "far":
		against("time against the best peer, at "+o.delay.String(), 1.0/3, o, peers...)
	case "scale":
		against(fmt.Sprintf("time for %d images against %d", o.images, outcomes[0].images), scale+1, outcomes[0], "bundle")
	case "local":
		against("time against curl, on loopback", 1.1, o, "curl")
		against("time against the best peer, on loopback", 1, o, peers...)
		add("disk used against the distinct blobs", 1.02, func(way int) float64 { _, disk := own.worst(way); return disk / float64(o.workload.size) })
		fallthrough
	case "huge":
		add(fmt.Sprintf("peak memory in MiB, for %.1f GiB", float64(o.size)/(1<<30)), 160, func(way int) float64 { memory, _ := own.worst(way); return memory })
	}
	return targets
}

// printTargets takes the command that brings a release in.
func printTargets(targets []target, commandIn string) {
	if len(targets) == 0 {
		return
	}
	fmt.Printf("\n| Measure | At most | `pack` | `%s` |\n| --- | ---: | ---: | ---: |\n", commandIn)
	for _, t := range targets {
		fmt.Printf("| %s | %.3g |", t.measure, t.limit)
		for _, value := range t.values {
			if fmt.Printf(" %.3g", value); value > t.limit {
				fmt.Print(", missed")
			}
			fmt.Print(" |")
		}
		fmt.Println()
	}
}
