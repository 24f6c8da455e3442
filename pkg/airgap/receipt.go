package airgap

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

var (
	// ErrNoReceipt marks a file that does not begin as a receipt.
	ErrNoReceipt = errors.New("not a receipt")
	// ErrInvalidReceipt marks a receipt that is damaged, or of a newer format.
	ErrInvalidReceipt = errors.New("the receipt can't be read")
)

const (
	receiptTitle = "bundle receipt "
	// receiptFormat 1 is that of the builds that know no patches.
	receiptFormat  = 2
	maxReceiptSize = 64 << 20

	receiptLegend = `# What a site holds of the releases that were brought to it, so that the next
# archive can leave that out. Every name, digest and size below comes from those
# releases; nothing names the site. A line may be struck out: that blob then
# travels again.
`
)

// FormatReceipt writes what a site holds as text that a person can vet. The
// same contents always give the same text.
func FormatReceipt(site release.RegistryContents) []byte {
	format := receiptFormat
	if site.NoPatches {
		format = 1
	}
	text := bytes.NewBufferString(receiptTitle + strconv.Itoa(format) + "\n" + receiptLegend + "\n")
	for _, r := range site.Releases {
		fmt.Fprintf(text, "holds %s %s %s\n", r.Name, r.Version, r.Digest)
	}
	for _, part := range site.Parts {
		fmt.Fprintf(text, "\nfrom %s\n", part.Name)
		if part.URL != "" {
			fmt.Fprintf(text, "  url %s\n", strings.Join(strings.Fields(part.URL), "%20"))
		}
		shared := maps.Clone(part.Places)
		for _, desc := range part.Blobs {
			fmt.Fprintf(text, "  %s %d", desc.Digest, desc.Size)
			if place, isLayer := part.Places[desc.Digest]; isLayer {
				text.WriteString(" " + formatPlace(place))
			}
			text.WriteString("\n")
			delete(shared, desc.Digest)
		}
		for _, sum := range slices.Sorted(maps.Keys(shared)) {
			fmt.Fprintf(text, "  shares %s %s\n", sum, formatPlace(shared[sum]))
		}
	}
	return text.Bytes()
}

func formatPlace(place oci.Place) string {
	return strings.TrimSpace(fmt.Sprintf("layer %d %s", place.Position, place.Platform))
}

// WriteReceipt writes a receipt to a file, whole or not at all. It replaces an
// older receipt, and refuses to replace any other kind of file.
func WriteReceipt(path string, site release.RegistryContents) error {
	if err := outfile.Check(path, receiptKind); err != nil {
		return err
	}
	return outfile.Replace(outfile.FollowLink(path), FormatReceipt(site), 0o666)
}

// receiptKind also matches a receipt that is damaged after its first words.
var receiptKind = outfile.Kind{Name: "a receipt", Matches: func(content io.Reader) bool {
	_, err := parseReceipt(decoded(content))
	return !errors.Is(err, ErrNoReceipt)
}}

// ReadReceipt reads what [FormatReceipt] or [FormatReport] wrote. It accepts the line ends and
// the byte order mark, of UTF-8 or UTF-16, that a Windows editor or shell may have added.
func ReadReceipt(from io.Reader) (release.RegistryContents, error) {
	text := decoded(from)
	if isReport(text) {
		return readReport(text)
	}
	return parseReceipt(text)
}

// decoded gives text as UTF-8 with no byte order mark.
func decoded(from io.Reader) *bufio.Reader {
	return bufio.NewReaderSize(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), reportTitleWithin)
}

func parseReceipt(text io.Reader) (release.RegistryContents, error) {
	limited := &io.LimitedReader{R: text, N: maxReceiptSize}
	lines := bufio.NewScanner(limited)
	lines.Scan()
	format, err := readReceiptTitle(lines.Text())
	if err != nil {
		return release.RegistryContents{}, err
	}
	site := release.RegistryContents{NoPatches: format == 1}
	for number := 2; lines.Scan(); number++ {
		if !readReceiptLine(&site, strings.Fields(lines.Text())) {
			return release.RegistryContents{}, fmt.Errorf("%w at line %d: %.100q; strike that line out, or write it again with `bundle receipt`",
				ErrInvalidReceipt, number, lines.Text())
		}
	}
	if limited.N == 0 {
		return release.RegistryContents{}, fmt.Errorf("%w: it is larger than %d MiB; prune the site, and write it again with `bundle receipt`",
			ErrInvalidReceipt, maxReceiptSize>>20)
	}
	if err := lines.Err(); err != nil {
		return release.RegistryContents{}, fmt.Errorf("%w: %w", ErrInvalidReceipt, err)
	}
	return site, nil
}

func readReceiptTitle(line string) (format int, err error) {
	hasZeros := strings.Contains(line, "\x00")
	if hasZeros && strings.HasPrefix(strings.ReplaceAll(line, "\x00", ""), receiptTitle) {
		return 0, fmt.Errorf("%w: it has zero bytes, as UTF-16 with no byte order mark does; save it as UTF-8", ErrInvalidReceipt)
	}
	text, ok := strings.CutPrefix(line, receiptTitle)
	if !ok {
		return 0, ErrNoReceipt
	}
	format, err = strconv.Atoi(strings.TrimSpace(text))
	if err != nil || format < 1 {
		return 0, fmt.Errorf("%w at line 1: %.100q; write it again with `bundle receipt`", ErrInvalidReceipt, line)
	}
	if format > receiptFormat {
		return 0, fmt.Errorf("%w: it has format %d, and this build reads up to format %d: upgrade bundle", ErrInvalidReceipt, format, receiptFormat)
	}
	return format, nil
}

// readReceiptLine adds what one line says to site, and reports whether the line is valid.
func readReceiptLine(site *release.RegistryContents, words []string) (valid bool) {
	switch {
	case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		return true
	case words[0] == "holds" && len(words) == 4:
		id := release.ID{Name: words[1], Version: words[2], Digest: digest.Digest(words[3])}
		site.Releases = append(site.Releases, id)
		return id.Digest.Validate() == nil
	case words[0] == "from":
		site.Parts = append(site.Parts, release.PartBlobs{Name: strings.Join(words[1:], " ")})
		return true
	case words[0] == "url" && len(words) == 2:
		lastPart(site).URL = words[1]
		return true
	case len(words) == 2:
		return readBlobLine(site, digest.Digest(words[0]), words[1])
	case len(words) >= 4 && words[2] == "layer" && words[0] == "shares":
		return readPlace(site, digest.Digest(words[1]), words[3:])
	case len(words) >= 4 && words[2] == "layer":
		return readPlace(site, digest.Digest(words[0]), words[3:]) && readBlobLine(site, digest.Digest(words[0]), words[1])
	}
	return false
}

// readPlace takes the words after "layer".
func readPlace(site *release.RegistryContents, layer digest.Digest, words []string) (valid bool) {
	position, err := strconv.Atoi(words[0])
	part := lastPart(site)
	if part.Places == nil {
		part.Places = map[digest.Digest]oci.Place{}
	}
	part.Places[layer] = oci.Place{Position: position, Platform: strings.Join(words[1:], " ")}
	return err == nil && layer.Validate() == nil
}

func readBlobLine(site *release.RegistryContents, blob digest.Digest, sizeText string) (valid bool) {
	size, err := strconv.ParseInt(sizeText, 10, 64)
	validSize := err == nil && size >= 0
	if !validSize || blob.Validate() != nil {
		return false
	}
	part := lastPart(site)
	part.Blobs = append(part.Blobs, ocispec.Descriptor{Digest: blob, Size: size})
	return true
}

func lastPart(site *release.RegistryContents) *release.PartBlobs {
	// The "from" line above may have been struck out.
	if len(site.Parts) == 0 {
		site.Parts = []release.PartBlobs{{}}
	}
	return &site.Parts[len(site.Parts)-1]
}
