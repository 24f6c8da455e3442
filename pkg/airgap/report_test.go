package airgap

import (
	"bytes"
	"errors"
	"mime/quotedprintable"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/text/encoding/unicode"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

var reportedSite = release.RegistryContents{
	Releases: []release.ID{{Name: "shop", Version: "1.4.0", Digest: digest.FromString("release")}},
	Parts: []release.PartBlobs{
		{Name: "image docker.io/library/redis:8", Blobs: []ocispec.Descriptor{{Digest: digest.FromString("a"), Size: 123456789}, {Digest: digest.FromString("b"), Size: 1}}},
		{
			Name: "file bin/k3s", URL: "https://downloads.example.test/k3s-io/k3s/releases/download/v1.34.1/k3s",
			Blobs:  []ocispec.Descriptor{{Digest: digest.FromString("c"), Size: 4096}},
			Places: map[digest.Digest]oci.Place{digest.FromString("c"): {Position: 1, Platform: "linux/amd64"}},
		},
	},
}

func TestAReportStillHoldsItsReceiptAfterTheJourney(t *testing.T) {
	// A Pod's message may say anything.
	findings := "1. It crashes → exit code 3: \x1b[2J BEGIN-RECEIPT bundle receipt 1; END-RECEIPT\n"
	report := string(FormatReport(findings, &reportedSite))
	if odd := regexp.MustCompile(`[^\n -~]`).FindString(report); odd != "" {
		t.Errorf("the report holds %q", odd)
	}
	eachLine := func(pattern, replacement string) string {
		return regexp.MustCompile("(?m)"+pattern).ReplaceAllString(report, replacement)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(eachLine("\n", "\r\n"))
	var encoded strings.Builder
	encoder := quotedprintable.NewWriter(&encoded)
	_, _ = encoder.Write([]byte(report))
	_ = encoder.Close()

	for name, text := range map[string]string{
		"as written":                  report,
		"saved by Notepad":            "\ufeff" + eachLine("\n", "\r\n"),
		"saved as UTF-16":             utf16,
		"with no last line end":       strings.TrimSpace(report),
		"in a mail":                   "From: Jo <jo@plant.example>\nSubject: help\n\nHello,\n\n" + report + "\n-- \nJo M\xfcller; plant 7\n",
		"wrapped between words":       eachLine(`^(.{40,72}) `, "$1\n"),
		"wrapped inside words":        eachLine(`^(sha256:.{53}|url .{56})`, "$1\n"),
		"joined into one line":        eachLine("\n", " "),
		"with its lines doubled":      eachLine("\n", " \r\n\r\n"),
		"quoted twice":                eachLine("^", "> > "),
		"with no-break spaces":        eachLine(" ", "\u00a0"),
		"with those in Windows-1252":  eachLine(" ", "\xa0"),
		"as quoted-printable":         encoded.String(),
		"with the findings taken out": eachLine(`(?s)\A.*^BEGIN-RECEIPT`, "BEGIN-RECEIPT"),
	} {
		got, err := ReadReceipt(strings.NewReader(text))
		if err != nil || !reflect.DeepEqual(got, reportedSite) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAReportWithNoUsableReceiptSaysWhy(t *testing.T) {
	report := string(FormatReport("Found no problem.\n", &reportedSite))
	for want, text := range map[string]string{
		"leave out --since":   string(FormatReport("Found 1 problem.\n", nil)),
		"cut short":           report[:len(report)-30],
		"strike that line":    strings.Replace(report, " 1;\nfrom", " large;\nfrom", 1),
		"line after BEGIN-RE": strings.Replace(report, "bundle receipt", "", 1),
	} {
		if _, err := ReadReceipt(strings.NewReader(text)); !errors.Is(err, ErrInvalidReceipt) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	archive := "report.txt\x00\x00\x00" + report
	if _, err := ReadReceipt(strings.NewReader(archive)); !errors.Is(err, ErrNoReceipt) {
		t.Errorf("an archive with a report in it: got %v", err)
	}
}

func TestAReportReplacesOnlyAReport(t *testing.T) {
	file := filepath.Join(t.TempDir(), "report.txt")
	for _, text := range []string{"first", "second"} {
		if err := WriteReport(file, FormatReport(text, nil)); err != nil {
			t.Fatal(err)
		}
	}
	if err := WriteReceipt(file, reportedSite); !errors.Is(err, outfile.ErrRefused) {
		t.Errorf("a receipt over a report: got %v", err)
	}
	notes := []byte("my notes on the bundle doctor report")
	if err := os.WriteFile(file, notes, 0o600); err != nil {
		t.Fatal(err)
	}
	err := WriteReport(file, FormatReport("third", nil))
	if kept, _ := os.ReadFile(file); !errors.Is(err, outfile.ErrRefused) || !bytes.Equal(kept, notes) {
		t.Errorf("got %v, and the file holds %q", err, kept)
	}
}
