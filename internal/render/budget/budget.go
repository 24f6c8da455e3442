// Package budget stops a Go template that prints too much, builds too much or
// never ends. Charts and ResourceSets are such templates.
//
// text/template can't be interrupted, and Helm's engine hides its writer. So
// [Instrument] inserts calls into a template's text, and [Budget.Funcs] supplies
// the functions that they call. Each counts some work, and fails the template
// once a limit is passed. Nothing is timed or sampled, so a template passes or
// fails alike on every machine.
package budget

import (
	"runtime"
	"sync"

	"github.com/bundle/bundle/internal/yamlfile"
)

// The limits for one render, which docs/rendering.md states.
const (
	// maxPrinted bounds the output. What a named template prints counts again
	// where its caller prints the result.
	maxPrinted = 48 << 20
	// maxValue bounds one string or list.
	maxValue = 32 << 20
	// maxBuilt bounds the output together with all values that functions return.
	maxBuilt = 256 << 20
	// maxSteps bounds the time. A step is about one word of an action, evaluated once.
	maxSteps = 10_000_000
	// maxCallDepth is how deep include, template and tpl may call each other.
	maxCallDepth = 300
)

// bytesPerStep is how much text a function gets through in the time of one step.
const bytesPerStep = 128

// A render that has built more than largeAfter bytes must hold largeRender to go
// on. So when several runaway charts render side by side, only one grows at a time.
const largeAfter = 24 << 20

var largeRender sync.Mutex

// Budget counts the work of one render. Its zero value is ready to use. It is
// not safe for concurrent use, and must be closed.
type Budget struct {
	printed, built, steps, callDepth int

	isLarge bool
	err     error
}

// Err is the limit that the render passed, if any. It is a [yamlfile.ErrLimit].
func (b *Budget) Err() error { return b.err }

// Close ends the render.
func (b *Budget) Close() {
	if !b.isLarge {
		return
	}
	if b.err != nil {
		runtime.GC() // frees what this render held, before the next one grows
	}
	b.isLarge = false
	largeRender.Unlock()
}

// stop fails the template. text/template turns a panic in a function into an
// error, which also works for the functions that have no error to return.
func (b *Budget) stop(err error) {
	b.err = err
	panic(err)
}

func (b *Budget) step(count int) {
	b.steps += count
	if b.steps > maxSteps {
		b.stop(yamlfile.Limitf("the templates run for more than %d million steps, which is the limit: look for a loop that is far too long", maxSteps/1_000_000))
	}
}

func (b *Budget) print(size int) {
	b.printed += size
	if b.printed > maxPrinted {
		b.stop(yamlfile.Limitf("the templates print more than %d MiB, which is the limit: look for a loop that is far too long", maxPrinted>>20))
	}
	b.build(size)
}

// checkValue stops before a value of this size is made.
func (b *Budget) checkValue(size int) {
	if size > maxValue {
		b.stop(yamlfile.Limitf("a template makes a string or a list of more than %d MiB, which is the limit: check the count or the loop that it comes from", maxValue>>20))
	}
}

func (b *Budget) build(size int) {
	b.built += size
	if b.built > maxBuilt {
		b.stop(yamlfile.Limitf("the templates build more than %d MiB of strings and lists, which is the limit: look for a loop that is far too long", maxBuilt>>20))
	}
	if b.built > largeAfter && !b.isLarge {
		largeRender.Lock()
		b.isLarge = true
	}
}

func (b *Budget) enter() {
	b.callDepth++
	if b.callDepth > maxCallDepth {
		b.stop(yamlfile.Limitf("the templates call each other more than %d deep, which is the limit: look for an include or a tpl that calls itself", maxCallDepth))
	}
}
