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
// has doubled, which is needlessly often for a small heap, and too late for a large one.
const (
	// smallHeapPercent lets a small heap grow threefold. That makes a small render a tenth faster.
	smallHeapPercent = 200
	// heapBudget leaves the process, with its own code, under 256 MiB.
	heapBudget = 160 << 20
	// minHeadroom is for garbage and the runtime's own use. With less, the collector would never rest.
	minHeadroom = 56 << 20
)

// paceCollector tunes the garbage collector for a render, until ctx ends. It holds the heap
// to [heapBudget] for as long as what is live fits. It lets a small heap grow faster once
// ready has returned. Where the user has set GOGC or GOMEMLIMIT, it does nothing.
func paceCollector(ctx context.Context, ready func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	go func() {
		ready()
		previous := debug.SetGCPercent(smallHeapPercent)
		<-ctx.Done()
		debug.SetGCPercent(previous)
	}()
	go func() {
		defer debug.SetMemoryLimit(math.MaxInt64)
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for limit := int64(0); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			metrics.Read(live)
			// Past the budget, each live byte adds two, as under Go's default.
			wanted := heapBudget + 2*max(0, int64(live[0].Value.Uint64())-(heapBudget-minHeadroom))
			if wanted != limit {
				limit = wanted
				debug.SetMemoryLimit(limit)
			}
		}
	}()
}
