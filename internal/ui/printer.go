// Package ui prints for the command line: results to stdout, as text or JSON,
// and everything else to stderr. Text may come from a release that someone
// else made, so nothing that is printed can control the terminal.
package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

type colour string

const (
	red    colour = "\x1b[1;31m"
	yellow colour = "\x1b[1;33m"
	cyan   colour = "\x1b[36m"
	reset  colour = "\x1b[0m"
)

// Printer is safe for concurrent use.
type Printer struct {
	// JSON makes results JSON in place of text.
	JSON bool
	// Verbose prints long warnings whole.
	Verbose bool

	stdout, stderr io.Writer
	// live says that stderr is a terminal on which a line can be redrawn.
	live     bool
	coloured bool

	mu sync.Mutex
	// drawn is the width of the progress bar on the cursor's line.
	drawn int
}

// New makes a printer that suits what the two streams lead to.
func New(stdout, stderr io.Writer) *Printer {
	live := Width(stderr) > 0 && os.Getenv("TERM") != "dumb"
	// Windows consoles that would print the codes as text set no TERM.
	coloured := live && os.Getenv("TERM") != "" && os.Getenv("NO_COLOR") == ""
	return &Printer{stdout: stdout, stderr: stderr, live: live, coloured: coloured}
}

// Width is the number of columns of the terminal behind w, or 0 if it is none.
func Width(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// Result prints value as JSON if that was asked for, and text otherwise.
func (p *Printer) Result(value any, text string) error {
	if p.JSON {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(value); err != nil {
			return fmt.Errorf("encode the result: %w", err)
		}
		text = encoded.String()
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return p.print(escape(text))
}

// Document is [Printer.Result] for output that a program will read, such as
// YAML. Unless it goes to a terminal, it is printed byte for byte.
func (p *Printer) Document(value any, document []byte) error {
	if p.JSON || Width(p.stdout) > 0 {
		return p.Result(value, string(document))
	}
	return p.print(string(document))
}

func (p *Printer) print(text string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	if _, err := io.WriteString(p.stdout, text); err != nil {
		return fmt.Errorf("print the result: %w", err)
	}
	return nil
}

// Notef says what was done.
func (p *Printer) Notef(format string, args ...any) { p.say("", "", fmt.Sprintf(format, args...)) }

// Warnf says what deserves a look, though the command goes on. A long warning
// is cut short, so its first line must hold the count and the advice.
func (p *Printer) Warnf(format string, args ...any) {
	p.say(yellow, "warning: ", p.shorten(fmt.Sprintf(format, args...)))
}

// Warnings prints each text as a warning of its own.
func (p *Printer) Warnings(texts []string) {
	for _, text := range texts {
		p.Warnf("%s", text)
	}
}

// WarnList is one warning about many things: a headline, and then a line for
// each item. With no items it prints nothing.
func (p *Printer) WarnList(headline string, items []string) {
	if len(items) > 0 {
		p.Warnf("%s", list(headline, items))
	}
}

// NoteList is [Printer.WarnList] for what needs no action.
func (p *Printer) NoteList(headline string, items []string) {
	if len(items) > 0 {
		p.Notef("%s", p.shortenTo(maxNoteLines, list(headline, items)))
	}
}

func list(headline string, items []string) string {
	return headline + "\n  " + strings.Join(items, "\n  ")
}

// These keep one list from pushing the warnings off the screen.
const (
	maxWarningLines = 10
	maxNoteLines    = 5
)

func (p *Printer) shorten(warning string) string { return p.shortenTo(maxWarningLines, warning) }

// shortenTo cuts a text to maxLines, of which the last says how to see the rest.
func (p *Printer) shortenTo(maxLines int, text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if p.Verbose || len(lines) <= maxLines {
		return text
	}
	shown := lines[:maxLines-1]
	return fmt.Sprintf("%s\n  ... and %d more; --verbose shows all", strings.Join(shown, "\n"), len(lines)-len(shown))
}

// Errorf says why the command failed.
func (p *Printer) Errorf(format string, args ...any) {
	p.say(red, "error: ", fmt.Sprintf(format, args...))
}

// Next suggests the command that likely follows, given as the words after
// "bundle". With --json it prints nothing.
func (p *Printer) Next(words ...string) {
	if p.JSON {
		return
	}
	p.say(cyan, "next: ", Command(words...))
}

// Prompt asks a question, and leaves the cursor behind it.
func (p *Printer) Prompt(question string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.writeStderr(escape(question))
}

func (p *Printer) say(shade colour, label, text string) {
	if p.coloured && label != "" {
		label = string(shade) + label + string(reset)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.writeStderr(label + escape(strings.TrimRight(text, "\n")) + "\n")
}

// erase takes the progress bar off the screen, so that a line can be printed.
func (p *Printer) erase() {
	if p.drawn > 0 {
		p.writeStderr("\r" + strings.Repeat(" ", p.drawn) + "\r")
		p.drawn = 0
	}
}

// writeStderr ignores an error, since there is nowhere left to report it.
func (p *Printer) writeStderr(text string) { _, _ = io.WriteString(p.stderr, text) }
