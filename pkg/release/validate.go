package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/jsonlimit"
	"github.com/bundle/bundle/internal/sigset"
	"github.com/bundle/bundle/pkg/oci"
)

// The record's limits are far above a large fleet's record. docs/formats.md states them.
const (
	maxRecordSize    = 64 << 20
	maxRedirectDepth = 32
	// maxChartAttachments leaves room for the release's own signatures, which count against the same limit.
	maxChartAttachments = sigset.MaxSignatures - 20
)

// recordLimits bound the memory that decoding takes. The named lists are those whose entries cost the most.
var recordLimits = jsonlimit.Limits{
	Values:      2_000_000,
	ListEntries: 500_000,
	Lists: map[string]int{
		"clusters": 10_000, "kustomizations": 100_000, "attachments": 100_000,
		"charts": 10_000, "sources": 10_000, "images": 100_000, "files": MaxFiles,
	},
}

var errRecordTooLarge = fmt.Errorf("%w: its record is larger than the limit of %d MiB", ErrInvalid, maxRecordSize>>20)

func checkRecordLimits(data []byte) error {
	if len(data) > maxRecordSize {
		return errRecordTooLarge
	}
	if err := recordLimits.Check(data); err != nil {
		return fmt.Errorf("%w: its record is past the format's limits: it has %w", ErrInvalid, err)
	}
	return nil
}

func decodeRecord(data []byte) (Record, error) {
	if err := checkRecordLimits(data); err != nil {
		return Record{}, err
	}
	// The format is read first, since a newer record may not fit these types.
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil || header.Format < 1 {
		return Record{}, fmt.Errorf("%w: its config is no record", ErrInvalid)
	}
	if header.Format > Format {
		return Record{}, fmt.Errorf("the release has format %d, and this build reads up to format %d: upgrade bundle", header.Format, Format)
	}
	var record Record
	if err := json.Unmarshal(data, &record); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return record, record.validate()
}

// validate checks each field that becomes a path or a tag in a registry, and
// that the record refers only to charts and sources that it carries.
func (r Record) validate() error {
	var problems []error
	report := func(kind, name string, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s %.300q: %w", kind, name, err))
		}
	}
	layout := Layout{Prefix: oci.Prefix{Registry: "registry"}, Name: r.Name}
	if err := checkName(layout); err != nil {
		report("name", r.Name, err)
		layout.Name = "name" // or every check below would fail for the same reason
	}
	report("version", r.Version, checkVersion(layout, r.Version))

	pinned := map[oci.Reference]digest.Digest{}
	for _, image := range r.Images {
		report("image", image.Ref.String(), checkImage(layout, image, pinned))
	}
	// The empty digest stands for the release's own tree.
	carried := map[digest.Digest]bool{"": true}
	for _, chart := range slices.Concat(r.Charts, r.plainCopies()) {
		carried[chart.Digest] = true
		report("chart", chart.Name, checkChart(layout, chart))
	}
	for _, source := range r.Sources {
		carried[source.Digest] = true
		report("source", source.Name, checkPart(layout.Source(source), source.Manifest))
	}
	var fileNames FileNames
	for _, file := range r.Files {
		report("file", file.Name, checkFile(layout, file, &fileNames))
	}
	for _, cluster := range r.Clusters {
		for _, k := range cluster.Kustomizations {
			report("Kustomization", k.Name, r.checkKustomization(k, carried))
		}
	}
	for key, redirects := range r.Redirects {
		report("redirects", key, checkRedirects(redirects, carried, 0))
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w: %w", ErrInvalid, joinFirst(problems))
	}
	return nil
}

func checkName(layout Layout) error {
	if layout.Name == markerRepository {
		return errors.New("the registry layout reserves it; choose another")
	}
	// The name is both a repository's last segment and the marker's tag.
	fits := layout.Release("").Validate() == nil && layout.marker().Validate() == nil
	if layout.Name == "" || !fits {
		return errors.New("a name is up to 128 lower-case letters and digits, joined by . _ or -")
	}
	return nil
}

func checkVersion(layout Layout, version string) error {
	const maxTagLength = 128
	if len(version) > maxTagLength {
		return fmt.Errorf("it is longer than the %d characters that a tag may have", maxTagLength)
	}
	if _, err := semver.NewVersion(version); err != nil {
		return errors.New("it is not a semantic version, such as 1.4.0")
	}
	return layout.Release(version).Validate()
}

// checkImage also adds the image to pinned, which has the digests of the images before it.
func checkImage(layout Layout, image Image, pinned map[oci.Reference]digest.Digest) error {
	normalized, err := oci.ParseImage(image.Ref.String())
	if err != nil || normalized != image.Ref {
		return errors.New("it is not a fully qualified image name")
	}
	earlier, isRepeated := pinned[image.Ref]
	differsFromEarlier := isRepeated && earlier != image.Digest
	differsFromName := image.Ref.Digest != "" && image.Ref.Digest != image.Digest
	if differsFromEarlier || differsFromName {
		return errors.New("it is pinned to two digests")
	}
	pinned[image.Ref] = image.Digest
	if err := checkPart(layout.Image(image), image.Manifest); err != nil {
		return err
	}
	return checkAttachments(layout.Image(image), image.Attachments)
}

func checkChart(layout Layout, chart Chart) error {
	if strings.Contains(chart.Name, "/") || chart.Version == "" {
		return errors.New("a chart needs a name with no slash, and a version")
	}
	ref := layout.Chart(chart)
	if err := checkPart(ref, chart.Manifest); err != nil {
		return err
	}
	if chart.ByVersion {
		if err := ref.WithTag(chart.ExactVersion()).Validate(); err != nil {
			return err
		}
	}
	if len(chart.Attachments) > maxChartAttachments {
		return fmt.Errorf("it has more than %d attachments", maxChartAttachments)
	}
	return checkAttachments(ref, chart.Attachments)
}

func checkAttachments(owner oci.Reference, attachments []Attachment) error {
	for _, a := range attachments {
		isKnownSuffix := slices.Contains([]string{"", SignatureSuffix, AttestationSuffix, SBOMSuffix}, a.Suffix)
		if !isSHA256(a.Subject) || !isKnownSuffix {
			return errors.New("an attachment needs a SHA-256 digest as its subject, and a suffix of cosign's or none")
		}
		if err := checkPart(withDigest(owner, a.Digest), a.Manifest); err != nil {
			return fmt.Errorf("an attachment: %w", err)
		}
	}
	return nil
}

func checkPart(ref oci.Reference, manifest Manifest) error {
	isDescribed := manifest.Size > 0 && manifest.MediaType != ""
	if !isSHA256(manifest.Digest) || !isDescribed {
		return errors.New("it needs a media type, a size and a SHA-256 digest")
	}
	return ref.Validate()
}

// isSHA256 accepts no other algorithm, because registries know a tagged manifest by its SHA-256 alone.
func isSHA256(sum digest.Digest) bool {
	return sum.Validate() == nil && sum.Algorithm() == digest.SHA256
}

func (r Record) checkKustomization(k Kustomization, carried map[digest.Digest]bool) error {
	if !carried[k.Source] {
		return errors.New("its source is not in the record")
	}
	if _, ok := r.Redirects[k.Redirects]; !ok && k.Redirects != "" {
		return errors.New("its redirects are not in the record")
	}
	return nil
}

func checkRedirects(redirects []Redirect, carried map[digest.Digest]bool, depth int) error {
	if depth > maxRedirectDepth {
		return fmt.Errorf("they nest deeper than %d", maxRedirectDepth)
	}
	for _, redirect := range redirects {
		if !carried[redirect.Artifact] {
			return fmt.Errorf("%.300q points at %.300q, which is not in the record", redirect.Target.Name, redirect.Artifact)
		}
		for _, watched := range redirect.Watched {
			if !carried[watched.Artifact] {
				return fmt.Errorf("%.300q watches %.300q, which is not in the record", redirect.Target.Name, watched.Artifact)
			}
		}
		if err := checkRedirects(redirect.Children, carried, depth+1); err != nil {
			return err
		}
	}
	return nil
}
