package airgap

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bundle/bundle/pkg/release"
)

var (
	// ErrNoReceipt marks a file that does not begin as a receipt.
	ErrNoReceipt = errors.New("not a receipt")
	// ErrInvalidReceipt marks a receipt that is damaged, or of a newer format.
	ErrInvalidReceipt = errors.New("the receipt can't be read")
)

const (
	receiptTitle   = "bundle receipt "
	receiptFormat  = 1
	maxReceiptSize = 64 << 20

	receiptLegend = `# What a site holds of the releases that were brought to it, so that the next
# archive can leave that out. Every name, digest and size below comes from those
# releases; nothing names the site. A line may be struck out: that blob then
# travels again.
`
)

// FormatReceipt writes holdings as text that a person can vet. The same holdings give the same text.
func FormatReceipt(holdings release.RegistryContents) []byte {
	text := bytes.NewBufferString(receiptTitle + strconv.Itoa(receiptFormat) + "\n" + receiptLegend + "\n")
	for _, r := range holdings.Releases {
		fmt.Fprintf(text, "holds %s %s %s\n", r.Name, r.Version, r.Digest)
	}
	for _, part := range holdings.Parts {
		fmt.Fprintf(text, "\nfrom %s\n", part.Name)
		for _, desc := range part.Blobs {
			fmt.Fprintf(text, "  %s %d\n", desc.Digest, desc.Size)
		}
	}
	return text.Bytes()
}

// ReadReceipt reads what [FormatReceipt] wrote, also after a Windows editor or shell has saved it.
func ReadReceipt(from io.Reader) (holdings release.RegistryContents, err error) {
	limited := &io.LimitedReader{R: from, N: maxReceiptSize}
	lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	lines.Scan()
	format, ok := strings.CutPrefix(lines.Text(), receiptTitle)
	if !ok {
		return holdings, ErrNoReceipt
	}
	if version, err := strconv.Atoi(strings.TrimSpace(format)); err != nil || version < 1 {
		return holdings, fmt.Errorf("%w at line 1: %.100q; write it again with `bundle receipt`", ErrInvalidReceipt, lines.Text())
	} else if version > receiptFormat {
		return holdings, fmt.Errorf("%w: it has format %d, and this build reads up to format %d: upgrade bundle", ErrInvalidReceipt, version, receiptFormat)
	}
	for number := 2; lines.Scan(); number++ {
		if !readReceiptLine(&holdings, strings.Fields(lines.Text())) {
			return release.RegistryContents{}, fmt.Errorf("%w at line %d: %.100q; strike that line out, or write it again with `bundle receipt`", ErrInvalidReceipt, number, lines.Text())
		}
	}
	if err = lines.Err(); limited.N == 0 {
		err = fmt.Errorf("it is larger than %d MiB", maxReceiptSize>>20)
	}
	if err != nil {
		return release.RegistryContents{}, fmt.Errorf("%w: %w", ErrInvalidReceipt, err)
	}
	return holdings, nil
}

func readReceiptLine(into *release.RegistryContents, words []string) (ok bool) {
	switch {
	case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		return true
	case words[0] == "holds" && len(words) == 4:
		held := release.ID{Name: words[1], Version: words[2], Digest: digest.Digest(words[3])}
		into.Releases = append(into.Releases, held)
		return held.Digest.Validate() == nil
	case words[0] == "from":
		into.Parts = append(into.Parts, release.PartBlobs{Name: strings.Join(words[1:], " ")})
		return true
	case len(words) != 2:
		return false
	case len(into.Parts) == 0:
		into.Parts = []release.PartBlobs{{}}
	}
	size, err := strconv.ParseInt(words[1], 10, 64)
	desc, part := ocispec.Descriptor{Digest: digest.Digest(words[0]), Size: size}, &into.Parts[len(into.Parts)-1]
	part.Blobs = append(part.Blobs, desc)
	return err == nil && size >= 0 && desc.Digest.Validate() == nil
}
