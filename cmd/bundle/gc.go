package main

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"
)

// A render makes much garbage and keeps little. By default Go collects whenever the heap
// has doubled, which is needlessly often for a small heap, and too late for a larger one.
const (
	// Below smallHeap, the heap may grow threefold. That makes a small render a tenth faster.
	smallHeap = 32 << 20
	// heapBudget leaves the process, with its own code, under 256 MiB.
	heapBudget = 160 << 20
	// noBudget is for `render`, which holds all that it prints, and so could only keep to one slowly.
	noBudget = 1 << 50
	// With more than maxLasting in use, keeping to the budget would leave the collector no rest.
	maxLasting = 100 << 20
	// collections is how many must find that much, since one large chart takes it for a moment.
	collections = 12
)

// paceCollector tunes the garbage collector for a render or for patching, until ctx ends. Where the
// user has set GOGC or GOMEMLIMIT, it does nothing.
func paceCollector(ctx context.Context, budget int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	go func() {
		defer debug.SetGCPercent(100)
		defer debug.SetMemoryLimit(math.MaxInt64)
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		var recent []int64
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			metrics.Read(sample)
			live := int64(sample[0].Value.Uint64())
			if len(recent) == 0 || live != recent[0] {
				recent = slices.Insert(recent[:min(len(recent), collections-1)], 0, live)
				paceFor(budget, live, slices.Min(recent))
			}
		}
	}()
}

// paceFor takes what the last collection left, and what has lasted through the last several.
func paceFor(budget, live, lasting int64) {
	percent := 100
	if live < smallHeap {
		percent = 200
	}
	debug.SetGCPercent(percent)
	// Past maxLasting the limit rises steeply, so that Go's default soon takes over.
	debug.SetMemoryLimit(budget + 4*max(0, lasting-maxLasting))
}
