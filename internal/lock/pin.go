package lock

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"
)

// Kind says what sort of content a pin fixes.
type Kind string

// The kinds of pin.
const (
	Chart Kind = "chart"
	File  Kind = "file"
	Git   Kind = "git"
	Image Kind = "image"
	OCI   Kind = "oci"

	// Download and Local are entries of the blueprint's `files`. A File is a manifest that a build reads.
	Download Kind = "download"
	Local    Kind = "local"
)

// Request is what a repository asks of an upstream. A lock pins each one once.
type Request struct {
	Kind Kind `json:"kind" yaml:"kind"`
	// From is a URL without its credentials, an image's full reference, or a local file's path.
	From  string `json:"from"            yaml:"from"`
	Chart string `json:"chart,omitempty" yaml:"chart,omitempty"`
	// Ref is a chart's range, or a source's reference, such as "branch main".
	Ref string `json:"ref,omitempty" yaml:"ref,omitempty"`
}

// String names the request in a message.
func (r Request) String() string {
	if r.Kind == Chart {
		return fmt.Sprintf("chart %s %s from %s", r.Chart, r.Ref, r.From)
	}
	if r.Ref != "" { // a source, whose URL tells its kind
		return fmt.Sprintf("%s (%s)", r.From, r.Ref)
	}
	return fmt.Sprintf("%s %s", r.Kind, r.From)
}

func (r Request) compare(other Request) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.From, other.From),
		cmp.Compare(r.Chart, other.Chart), cmp.Compare(r.Ref, other.Ref))
}

// Pin is a request with the answer that it got.
type Pin struct {
	Request `json:",inline" yaml:",inline"`
	// Version is the chart version, or the tag that a range chose.
	Version string `json:"version,omitempty" yaml:"version,omitempty"`
	Commit  string `json:"commit,omitempty"  yaml:"commit,omitempty"`
	// Digest is a manifest's for what comes from a registry, and a file's otherwise.
	Digest digest.Digest `json:"digest,omitempty" yaml:"digest,omitempty"`
	// Size is that of a download or a local file. With it, a release can be made before the download is fetched.
	Size int64 `json:"size,omitempty" yaml:"size,omitempty"`
	// Archive is the chart's URL in an HTTP repository. With it, the repository's
	// index need not be read again.
	Archive string `json:"archive,omitempty" yaml:"archive,omitempty"`
	// Skipped marks text that only looked like an image, and that no registry had.
	Skipped bool `json:"skipped,omitempty" yaml:"skipped,omitempty"`
	// Absent says that the registry did not merely refuse to tell. Older versions of bundle
	// also skipped a refused name, so a skip without Absent is looked up again.
	Absent bool `json:"absent,omitempty" yaml:"absent,omitempty"`
	// Attachments are the signatures, attestations and SBOMs that the upstream had
	// when the pin was made.
	Attachments []Attachment `json:"attachments,omitempty" yaml:"attachments,omitempty"`
	// UsedBy names the objects that make the request. `bundle lock --update NAME`
	// finds the pin by any of these names.
	UsedBy []string `json:"usedBy,omitempty" yaml:"usedBy,omitempty,flow"`
}

// Attachment pins a signature, an attestation or an SBOM of the manifest Subject.
type Attachment struct {
	Subject digest.Digest `json:"subject" yaml:"subject"`
	// Suffix is "sig", "att" or "sbom", or empty for a referrer.
	Suffix string        `json:"suffix,omitempty" yaml:"suffix,omitempty"`
	Digest digest.Digest `json:"digest" yaml:"digest"`
}

func (a Attachment) malformed() bool {
	knownSuffix := slices.Contains([]string{"", "sig", "att", "sbom"}, a.Suffix)
	return !knownSuffix || errors.Join(a.Subject.Validate(), a.Digest.Validate()) != nil
}

// Answer is what the request resolved to, cut short for a report.
func (p Pin) Answer() string {
	if p.Skipped {
		return "skipped"
	}
	content := fmt.Sprintf("%.12s%.19s", p.Commit, p.Digest)
	if len(p.Attachments) > 0 {
		content += fmt.Sprintf(" +%d attached", len(p.Attachments))
	}
	if p.Version == "" {
		return content
	}
	return p.Version + " (" + content + ")"
}

var fullCommit = regexp.MustCompile(`^[0-9a-f]{40}$`)

func (p Pin) check() error {
	switch {
	case !slices.Contains([]Kind{Chart, Download, File, Git, Image, Local, OCI}, p.Kind):
		return errors.New("its kind must be chart, download, file, git, image, local or oci")
	case p.From == "":
		return errors.New("it lacks `from`")
	case p.Kind == Chart && (p.Chart == "" || p.Version == ""):
		return errors.New("it lacks `chart` or `version`")
	case p.Skipped && (p.Kind != Image || p.Digest != ""):
		return errors.New("only an image without a digest can be skipped")
	case p.Absent && !p.Skipped:
		return errors.New("only a skipped image can be absent")
	case p.Kind == Git && !fullCommit.MatchString(p.Commit):
		return fmt.Errorf("commit %q is not 40 hex digits", p.Commit)
	case p.Kind != Git && !p.Skipped && p.Digest.Validate() != nil:
		return fmt.Errorf("%q is not a digest", p.Digest)
	case (p.Kind == Download || p.Kind == Local) && p.Size <= 0 && p.Digest != digest.FromBytes(nil):
		return errors.New("it lacks `size`")
	case slices.ContainsFunc(p.Attachments, Attachment.malformed):
		return errors.New("an attachment needs two digests, and the suffix sig, att or sbom, or none")
	}
	return nil
}
