package ui

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const hostile = "a\x1b[2Jb\rc\u009bd\u202ee\x7f"

func capture() (p *Printer, stdout, stderr *bytes.Buffer) {
	stdout, stderr = new(bytes.Buffer), new(bytes.Buffer)
	return New(stdout, stderr), stdout, stderr
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTextCannotControlTheTerminal(t *testing.T) {
	const safe = `a\u001b[2Jb\u000dc\u009bd\u202ee\u007f`
	p, stdout, stderr := capture()
	if err := p.Result(nil, hostile+"\x9b"); err != nil {
		t.Fatal(err)
	}
	p.Notef("%s", hostile)
	p.Warnf("%s", hostile)
	p.Errorf("%s", hostile)
	p.Next("import", hostile)
	expect(t, stdout.String(), safe+"\ufffd\n")
	expect(t, stderr.String(), safe+"\nwarning: "+safe+"\nerror: "+safe+"\nnext: bundle import '"+safe+"'\n")
}

func TestJSONIsEscapedAndKeepsItsMeaning(t *testing.T) {
	p, stdout, stderr := capture()
	p.JSON = true
	if err := p.Result(hostile, "text"); err != nil {
		t.Fatal(err)
	}
	p.Next("import")
	expect(t, stdout.String(), `"a\u001b[2Jb\rc\u009bd\u202ee\u007f"`+"\n")
	expect(t, stderr.String(), "")
	var decoded string
	if err := json.Unmarshal(stdout.Bytes(), &decoded); err != nil {
		t.Fatal(err)
	}
	expect(t, decoded, hostile)
}

func TestDocumentReachesAPipeUnchanged(t *testing.T) {
	p, stdout, _ := capture()
	if err := p.Document(nil, []byte(hostile)); err != nil {
		t.Fatal(err)
	}
	expect(t, stdout.String(), hostile)
}

func TestNextCanBePasted(t *testing.T) {
	p, _, stderr := capture()
	p.Next("import", "Ann's file.tar", "oci://host:5000/site", "*=x")
	expect(t, stderr.String(), `next: bundle import 'Ann'\''s file.tar' oci://host:5000/site '*=x'`+"\n")
}

func TestTable(t *testing.T) {
	expect(t, Table([][]string{{"NAME", "SIZE"}, {"café", "1"}, {"a\nb\tc", ""}}), "NAME    SIZE\ncafé    1\na\\nb c\n")
}

func TestWrap(t *testing.T) {
	expect(t, Wrap("ab ", "one two three unbreakable", 10), "ab one two\n   three\n   unbreakable\n")
}

func TestProgressOffATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, stderr := capture()
		progress := p.Progress("Importing")
		time.Sleep(time.Minute)
		progress.Expect(40 << 20)
		progress.Advance(10 << 20)
		time.Sleep(logEvery + time.Second)
		progress.Stop()
		progress.Stop()
		expect(t, stderr.String(), "Importing: 10 MiB of 40 MiB, 2.0 MiB/s, 15s left\n")
	})
}

func TestBarFitsTheTerminal(t *testing.T) {
	half := transferStatus{label: "Importing", done: 512 << 20, total: 1 << 30, elapsed: 4 * time.Second}
	expect(t, half.bar(79), "Importing [==========           ] 512 MiB of 1.0 GiB, 128 MiB/s, 4s left")
	expect(t, half.bar(28), "Importing 512 MiB of 1.0 GiB")
	for _, done := range []int64{-1, 0, 1, 1 << 30, 2 << 30} {
		for width := range 120 {
			if line := (transferStatus{label: "Importing", done: done, total: 1 << 30, elapsed: time.Hour}).bar(width); len(line) > width {
				t.Fatalf("%q is wider than %d", line, width)
			}
		}
	}
}

func TestAMessageTakesTheBarsPlace(t *testing.T) {
	p, _, stderr := capture()
	p.redraw("a long bar")
	p.redraw("short")
	p.Notef("note")
	expect(t, stderr.String(), "\ra long bar\rshort     \r"+strings.Repeat(" ", 5)+"\rnote\n")
}
