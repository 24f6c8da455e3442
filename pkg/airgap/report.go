package airgap

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/release"
)

// A report is text for people, with a receipt at its end. It may travel in the body of a mail,
// which wraps, joins, indents and quotes lines. So its receipt is read as words: it stands
// between two markers of one word each, and each of its lines ends in a semicolon.
const (
	reportTitle  = "bundle doctor report"
	receiptBegin = "BEGIN-RECEIPT"
	receiptEnd   = "END-RECEIPT"
	// reportTitleWithin leaves room above the title for a mail's headers and a greeting.
	reportTitleWithin = 64 << 10

	reportLegend = `
What follows is the receipt: the names, digests and sizes of what the
site's registry holds, so that the next archive can leave that out. All
of it comes from the releases that were brought to the site. A line
that begins with "sha256:" may be struck out: that blob travels again.

`
)

// FormatReport puts a title above text, and a site's receipt below it. site may be nil.
// The result is ASCII, which every editor and mail program keeps as it is.
func FormatReport(text string, site *release.RegistryContents) []byte {
	report := bytes.NewBufferString(reportTitle + "\n\n")
	report.WriteString(ascii(withoutMarkers(text)))
	if site == nil {
		return report.Bytes()
	}
	report.WriteString(reportLegend + receiptBegin + "\n")
	for line := range strings.Lines(string(FormatReceipt(*site))) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			report.WriteString(strings.ReplaceAll(ascii(withoutMarkers(line)), ";", "%3B") + ";\n")
		}
	}
	report.WriteString(receiptEnd + "\n")
	return report.Bytes()
}

// withoutMarkers keeps a message that a report quotes from passing for its receipt.
func withoutMarkers(text string) string { return strings.ReplaceAll(text, "-RECEIPT", "-receipt") }

func ascii(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && (r < ' ' || r > '~') {
			return '?'
		}
		return r
	}, strings.NewReplacer("→", "->", "…", "...", "\t", " ").Replace(text))
}

// CheckReportOutput fails if a report would replace a file that is no older report.
func CheckReportOutput(path string) error {
	return outfile.Check(path, outfile.Kind{Name: "a report of doctor", Matches: func(content io.Reader) bool {
		start, _ := decoded(content).Peek(len(reportTitle))
		return string(start) == reportTitle
	}})
}

// WriteReport writes what [FormatReport] made to a file, whole or not at all.
func WriteReport(path string, report []byte) error {
	if err := CheckReportOutput(path); err != nil {
		return err
	}
	return outfile.Replace(outfile.FollowLink(path), report, 0o666)
}

// isReport consumes nothing. An archive may hold a report among its files, but has zero bytes before it.
func isReport(text *bufio.Reader) bool {
	start, _ := text.Peek(reportTitleWithin)
	if bytes.HasPrefix(start, []byte(receiptTitle)) || bytes.IndexByte(start, 0) >= 0 {
		return false
	}
	words := wordsOfMail(string(start))
	return strings.Contains(words, reportTitle) || strings.Contains(words, receiptBegin)
}

var (
	// mailMarkup matches the marks with which a reply quotes a line, and quoted-printable's soft line break.
	mailMarkup = regexp.MustCompile(`(?m)^[> \t]+|=\r?\n`)
	// longWord matches a digest, or the rest of a URL's line, also if a line break has cut it.
	longWord = regexp.MustCompile(`sha256:( ?[0-9a-f]){64}|://[^;]*`)
)

// wordsOfMail gives the words of text, with one space between them. An editor that
// saves in a Windows code page writes a no-break space as a byte that is no UTF-8.
func wordsOfMail(text string) string {
	text = mailMarkup.ReplaceAllString(strings.ToValidUTF8(text, " "), "")
	return strings.Join(strings.Fields(text), " ")
}

func readReport(from io.Reader) (release.RegistryContents, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxReceiptSize))
	if err != nil {
		return release.RegistryContents{}, fmt.Errorf("%w: %w", ErrInvalidReceipt, err)
	}
	_, receipt, hasReceipt := bytes.Cut(text, []byte(receiptBegin))
	if !hasReceipt {
		return release.RegistryContents{}, fmt.Errorf("%w: this report has none, as when doctor could not read the site's registry; leave out --since to carry everything", ErrInvalidReceipt)
	}
	receipt, _, isWhole := bytes.Cut(receipt, []byte(receiptEnd))
	if !isWhole {
		return release.RegistryContents{}, fmt.Errorf("%w: the report is cut short before %s, or is larger than %d MiB; have it sent again, as an attachment", ErrInvalidReceipt, receiptEnd, maxReceiptSize>>20)
	}
	words := longWord.ReplaceAllStringFunc(wordsOfMail(string(receipt)), func(word string) string {
		return strings.ReplaceAll(word, " ", "")
	})
	if !strings.HasPrefix(words, receiptTitle) {
		return release.RegistryContents{}, fmt.Errorf("%w: the line after %s in the report is gone; have it sent again, as an attachment", ErrInvalidReceipt, receiptBegin)
	}
	site, err := parseReceipt(strings.NewReader(strings.ReplaceAll(words, ";", "\n")))
	if err != nil {
		return site, fmt.Errorf("in the report, counting from %s: %w", receiptBegin, err)
	}
	return site, nil
}
