package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The Go runtime's memory is held to these, which leaves the whole process under 512 MiB.
const (
	// softMemoryCap makes the garbage collector work harder.
	softMemoryCap = 320 << 20
	hardMemoryCap = 420 << 20
)

// withMemoryCap runs work, and gives it up with an error once it holds too much
// memory. It is for reading a release that nobody has vouched for: the format's
// limits bound each thing in it, but not their sum. work is not stopped, so the
// program must exit after such an error. With --key there is no cap.
func (c *call) withMemoryCap(subject string, work func() error) error {
	if c.has("key") {
		return work()
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(softMemoryCap))
	done := make(chan error, 1)
	go func() { done <- work() }()

	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
		}
		metrics.Read(samples)
		if held := samples[0].Value.Uint64() - samples[1].Value.Uint64(); held > hardMemoryCap {
			return badInputf("%s takes more memory than an unverified release may; add --key PUB, which lifts that limit for a release that you trust", subject)
		}
	}
}
