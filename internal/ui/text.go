package ui

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// escape replaces each character that could move the cursor, restyle the screen
// or reorder text. It uses JSON's \uXXXX form, so escaped JSON means the same.
func escape(text string) string {
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		isControl := unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
		if isControl && r != '\n' && r != '\t' {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func shellQuote(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@=+,", r)
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Command is a command line to paste into a shell, given as the words after "bundle".
func Command(words ...string) string {
	return Shell(append([]string{"bundle"}, words...)...)
}

// Shell is a command line of any program, to paste into a shell.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellQuote(word)
	}
	return strings.Join(quoted, " ")
}

// Size spells a number of bytes, as in "1.2 GiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Count spells a number of things, as in "1 image" and "3 images".
func Count(n int, noun string) string {
	return english.Plural(n, noun, "")
}

// Each formats every item with the same format, for [Printer.WarnList].
func Each[T any](items []T, format string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = fmt.Sprintf(format, item)
	}
	return lines
}

var longDigest = regexp.MustCompile(`(sha256:\w{12})\w+`)

// shortDigests cuts each digest in text to 12 digits.
func shortDigests(text string) string { return longDigest.ReplaceAllString(text, "$1") }

// oneLine makes text fit for a table's cell: one line, with short digests.
func oneLine(text string) string {
	return strings.Join(strings.Fields(shortDigests(text)), " ")
}

// Table lines up rows in columns. A cell can't break out of its row.
func Table(rows [][]string) string {
	flatten := strings.NewReplacer("\n", `\n`, "\t", " ")
	cells := make([][]string, len(rows))
	widths := map[int]int{}
	for i, row := range rows {
		for column, cell := range row {
			cell = flatten.Replace(escape(cell))
			cells[i] = append(cells[i], cell)
			widths[column] = max(widths[column], utf8.RuneCountInString(cell))
		}
	}
	var table strings.Builder
	for _, row := range cells {
		var line strings.Builder
		for column, cell := range row {
			fmt.Fprintf(&line, "%-*s  ", widths[column], cell)
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return table.String()
}

// Wrap fills lines of at most width columns with the words of text. The first
// line starts with lead, and the others are indented as far.
func Wrap(lead, text string, width int) string {
	indent := utf8.RuneCountInString(lead)
	var wrapped strings.Builder
	wrapped.WriteString(lead)
	column := indent
	for i, word := range strings.Fields(text) {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+length > width:
			wrapped.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		default:
			wrapped.WriteString(" ")
			column++
		}
		wrapped.WriteString(word)
		column += length
	}
	return wrapped.String() + "\n"
}
