package main

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A render makes much garbage and keeps little. By default Go collects whenever the heap
// has doubled, which is needlessly often for a small heap, and too late for a larger one.
const (
	// Below smallHeap, the heap may grow threefold. That makes a small render a tenth faster.
	smallHeap = 32 << 20
	// heapBudget leaves the process, with its own code, under 256 MiB.
	heapBudget = 164 << 20
	// With more than maxLive, keeping to the budget would leave the collector no rest.
	maxLive = 104 << 20
)

// paceCollector tunes the garbage collector for a render, until ctx ends. Where the
// user has set GOGC or GOMEMLIMIT, it does nothing.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	go func() {
		defer debug.SetGCPercent(100)
		defer debug.SetMemoryLimit(math.MaxInt64)
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for previous := int64(-1); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			metrics.Read(sample)
			if live := int64(sample[0].Value.Uint64()); live != previous {
				paceFor(live)
				previous = live
			}
		}
	}()
}

func paceFor(live int64) {
	percent := 100
	if live < smallHeap {
		percent = 200
	}
	debug.SetGCPercent(percent)
	// Past maxLive the limit rises steeply, so that Go's default soon takes over.
	debug.SetMemoryLimit(heapBudget + 8*max(0, live-maxLive))
}
