package budget

import "runtime"

// maxTurns bounds the memory of a render on a machine with many cores.
const maxTurns = 8

var turns = make(chan struct{}, min(runtime.GOMAXPROCS(0), maxTurns))

// TakeTurn waits until a core is free for a run of kustomize or Helm. Such a run holds
// some twenty times the size of its YAML, and more runs than cores would finish no sooner.
// Turns must not nest.
func TakeTurn() (done func()) {
	turns <- struct{}{}
	return func() { <-turns }
}
