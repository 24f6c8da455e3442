package ui

import (
	"fmt"
	"time"

	"github.com/bundle/bundle/internal/cluster"
)

// quietWait is how long a wait goes unmentioned off a terminal, so that a quick one leaves no line in a log.
const quietWait = 2 * time.Second

// Steps prints the progress of work in a cluster, a line for each step. Call
// stop before printing anything to stdout.
func (p *Printer) Steps() (report func(cluster.Event), stop func()) {
	s := &steps{printer: p, began: time.Now(), printed: map[string]bool{}}
	return s.report, func() { p.redraw("") }
}

type steps struct {
	printer *Printer
	began   time.Time
	// waitingSince is zero unless the last event was a wait.
	waitingSince time.Time
	// printed has the lines about waiting and failing that were printed already.
	printed map[string]bool
}

func (s *steps) report(event cluster.Event) {
	text := fmt.Sprintf("%-8s %s", event.Step, event.Address)
	switch event.Step {
	case cluster.Queued:
		s.printOnce(text + ": " + event.Message)
	case cluster.Failing, cluster.Pending, cluster.Restarted:
		s.printOnce(text + ": " + oneLine(event.Message))
	case cluster.Waiting:
		s.showWait(event, text+": "+oneLine(event.Message))
	default:
		s.printer.Notef("%s", text)
		s.waitingSince = time.Time{}
	}
}

// showWait redraws one line on a terminal. Elsewhere it prints each distinct message once.
func (s *steps) showWait(event cluster.Event, text string) {
	if s.waitingSince.IsZero() {
		s.waitingSince = time.Now()
	}
	if s.printer.live {
		elapsed := time.Since(s.began).Round(time.Second)
		line := []rune(escape(fmt.Sprintf("%d/%d %s %s", event.Done, event.Total, elapsed, text)))
		width := Width(s.printer.stderr) - 1
		s.printer.redraw(string(line[:min(len(line), width)]))
	} else if time.Since(s.waitingSince) > quietWait {
		s.printOnce(text)
	}
}

func (s *steps) printOnce(text string) {
	if !s.printed[text] {
		s.printed[text] = true
		s.printer.Notef("%s", text)
	}
}
