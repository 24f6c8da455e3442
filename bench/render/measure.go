//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// timing is one row of the table.
type timing struct {
	name     string
	commands [][]string
	// against is the row that this one is also shown as a multiple of, if any.
	against *timing
	// sameObjects demands that the commands print as many objects as those of against.
	sameObjects bool
	// prints, if set, is text that the sample's last lines must hold.
	prints string
	// fails, if set, is text with which the commands must fail.
	fails   string
	samples []sample
}

type sample struct {
	took, cpu time.Duration
	// objects is how many the commands printed.
	objects int
	// peak is the most memory that any of them held, in bytes.
	peak int64
	// lastLines are the end of what the last command printed.
	lastLines string
}

// sample runs a row once more.
func (b *bench) sample(ctx context.Context, t *timing) error {
	s, err := b.measure(ctx, t.commands...)
	switch {
	case t.fails != "" && err == nil:
		return fmt.Errorf("%s did not fail", t.name)
	case err != nil && (t.fails == "" || !strings.Contains(err.Error(), t.fails)):
		return err
	case !strings.Contains(s.lastLines, t.prints):
		return fmt.Errorf("%s did not print %q, but:\n%s", t.name, t.prints, s.lastLines)
	case t.sameObjects && (s.objects == 0 || s.objects != t.against.samples[0].objects):
		return fmt.Errorf("%s printed %d objects, and %s %d", t.name, s.objects, t.against.name, t.against.samples[0].objects)
	}
	t.samples = append(t.samples, s)
	return nil
}

// measure runs commands one after another, without the user's settings and logins.
func (b *bench) measure(ctx context.Context, commands ...[]string) (s sample, err error) {
	for _, command := range commands {
		var stdout, stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Env = []string{"HOME=" + b.dir, "PATH=" + os.Getenv("PATH"), "COSIGN_PASSWORD=bench"}
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		began := time.Now()
		err := cmd.Run()
		if cmd.ProcessState == nil {
			return s, err
		}
		s.took += time.Since(began)
		s.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		s.objects += bytes.Count(stdout.Bytes(), []byte("\nkind: "))
		s.lastLines = string(stdout.Bytes()[max(0, stdout.Len()-1000):])
		s.peak = max(s.peak, peakOf(cmd.ProcessState))
		if err != nil {
			return s, fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, &stderr)
		}
	}
	return s, nil
}

// peakOf gives a process's largest resident size. On Linux that is at least the size of
// this program, which must therefore stay small.
func peakOf(state *os.ProcessState) int64 {
	peak := int64(state.SysUsage().(*syscall.Rusage).Maxrss) //nolint:unconvert // it has 32 bits on some systems
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}

// column is one measure in the table.
type column struct {
	title, format string
	of            func(sample) float64
}

var columns = []column{
	{"Time", "%.2f s", func(s sample) float64 { return s.took.Seconds() }},
	{"CPU time", "%.2f s", func(s sample) float64 { return s.cpu.Seconds() }},
	{"Peak memory", "%.0f MiB", func(s sample) float64 { return float64(s.peak) / (1 << 20) }},
}

func (t *timing) median(c column) float64 {
	values := make([]float64, len(t.samples))
	for i, s := range t.samples {
		values[i] = c.of(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (t *timing) cell(c column) string {
	text := fmt.Sprintf(c.format, t.median(c))
	if t.against != nil {
		text += fmt.Sprintf(" (%.2fx)", t.median(c)/t.against.median(c))
	}
	return text
}

// printTable prints Markdown.
func printTable(cases []*timing) {
	printRow := func(name string, cell func(column) string) {
		fmt.Printf("| %-48s |", name)
		for _, c := range columns {
			fmt.Printf(" %16s |", cell(c))
		}
		fmt.Println()
	}
	printRow("Case", func(c column) string { return c.title })
	printRow("---", func(column) string { return "---:" })
	for _, t := range cases {
		printRow(t.name, t.cell)
	}
}
