package ui

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	redrawEvery = 100 * time.Millisecond
	logEvery    = 5 * time.Second
	minBarWidth = 10
	maxBarWidth = 30
)

// Progress shows a transfer: as a bar on a terminal, and as a line every few
// seconds elsewhere. Workers only count, so a slow terminal never holds them up.
type Progress struct {
	printer *Printer
	label   string

	total, done atomic.Int64
	start, stop sync.Once
	stopped     chan struct{}
	drawing     sync.WaitGroup
}

// Progress shows nothing until bytes are expected. The caller must stop it.
func (p *Printer) Progress(label string) *Progress {
	return &Progress{printer: p, label: label, stopped: make(chan struct{})}
}

// Expect adds bytes to the work ahead.
func (p *Progress) Expect(bytes int64) {
	if p.total.Add(bytes) > 0 {
		p.start.Do(func() { p.drawing.Go(p.draw) })
	}
}

// Advance counts bytes as done. A negative number takes back a failed attempt.
func (p *Progress) Advance(bytes int64) { p.done.Add(bytes) }

// Stop takes the bar off the screen. It may be called more than once.
func (p *Progress) Stop() {
	p.start.Do(func() {}) // so that a late Expect starts no drawing
	p.stop.Do(func() { close(p.stopped) })
	p.drawing.Wait()
}

func (p *Progress) draw() {
	interval := logEvery
	if p.printer.live {
		interval = redrawEvery
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	began := time.Now()
	for {
		select {
		case <-p.stopped:
			p.printer.redraw("")
			return
		case <-ticker.C:
		}
		now := transferStatus{label: p.label, done: p.done.Load(), total: p.total.Load(), elapsed: time.Since(began)}
		if p.printer.live {
			// Some terminals wrap as soon as the last column is written.
			p.printer.redraw(now.bar(Width(p.printer.stderr) - 1))
		} else {
			p.printer.Notef("%s: %s", p.label, now.figures())
		}
	}
}

func (p *Printer) redraw(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if line == "" {
		p.erase()
		return
	}
	p.writeStderr(fmt.Sprintf("\r%-*s", p.drawn, line))
	p.drawn = len(line)
}

type transferStatus struct {
	label       string
	done, total int64
	elapsed     time.Duration
}

func (s transferStatus) fraction() float64 {
	return min(max(float64(s.done)/float64(max(s.total, 1)), 0), 1)
}

func (s transferStatus) figures() string {
	text := Size(min(s.done, s.total)) + " of " + Size(s.total)
	if s.done <= 0 {
		return text
	}
	rate := float64(s.done) / s.elapsed.Seconds()
	text += ", " + Size(int64(rate)) + "/s"
	if s.done < s.total {
		left := time.Duration(float64(s.total-s.done) / rate * float64(time.Second))
		text += ", " + max(left.Round(time.Second), time.Second).String() + " left"
	}
	return text
}

// bar is the line for a terminal. To fit in width it drops first the bar itself,
// and then the end of the figures.
func (s transferStatus) bar(width int) string {
	// The room for figures is fixed, so that the bar keeps its length as they change.
	const rest = len(" [] 1000 MiB of 1000 MiB, 1000 MiB/s, 10m10s left")
	line := s.label + " " + s.figures()
	cells := min(width-len(s.label)-rest, maxBarWidth)
	if cells >= minBarWidth {
		filled := strings.Repeat("=", int(s.fraction()*float64(cells)))
		line = fmt.Sprintf("%s [%-*s] %s", s.label, cells, filled, s.figures())
	}
	return line[:min(len(line), max(width, 0))]
}
