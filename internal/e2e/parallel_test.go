package e2e

import (
	"flag"
	"os"
	"path"
	"runtime"
	"sync"
	"testing"
)

// TestMain lifts Go's own limit on parallel tests, since [parallel] sets the limits.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "1000"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// turns has a semaphore for the subtests of each test, and under "." that of the top-level tests.
var turns sync.Map

// parallel is t.Parallel, except that a test keeps its turn until its subtests have ended. Go would start every
// top-level test before any subtest, and a dozen clusters that only wait would take half of the processor.
func parallel(t *testing.T) {
	t.Helper()
	t.Parallel()
	parent, limit := path.Dir(t.Name()), 2
	if parent == "." {
		limit = runtime.GOMAXPROCS(0) + 1
	}
	stored, _ := turns.LoadOrStore(parent, make(chan struct{}, limit))
	semaphore := stored.(chan struct{})
	semaphore <- struct{}{}
	t.Cleanup(func() { <-semaphore })
}
