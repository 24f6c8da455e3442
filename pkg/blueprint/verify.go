package blueprint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
)

// Rule is an entry of `verify`. One of Image, Chart and Source says what it covers. Then
// it has a Key, an Issuer with a Subject, or a Keyring to check that with, or else Waive.
type Rule struct {
	// Image is a pattern as in [Images.Ignores].
	Image string
	// Chart is a pattern for a chart's URL, which ends in its name.
	Chart string
	// Source is a pattern for the address of an object that has a `verify` of its own.
	Source string
	// Key and Keyring are clean slash paths, from the blueprint's folder. Key may also be a KMS's SCHEME://ID.
	Key, Keyring string
	// Issuer and Subject are patterns for the certificate of a keyless signature. In
	// them, * matches anything.
	Issuer, Subject string
	// Waive is the reason for not checking.
	Waive string
	Line  int
}

type ruleEntry struct {
	Image   string `json:"image" jsonschema_description:"A pattern of images, as under images.ignore."`
	Chart   string `json:"chart" jsonschema_description:"A pattern of charts, each named by its repository's URL, a slash and its name."`
	Source  string `json:"source" jsonschema_description:"Kind/namespace/name of an object whose own verify is waived. * matches anything."`
	Key     string `json:"key" jsonschema_description:"The file of a cosign public key, or the SCHEME://ID of a key in a KMS."`
	Issuer  string `json:"issuer" jsonschema_description:"The OIDC issuer of a keyless signature. * matches anything."`
	Subject string `json:"subject" jsonschema_description:"The subject of a keyless signature. * matches anything."`
	Keyring string `json:"keyring" jsonschema_description:"The file of a PGP keyring, for a chart's Helm provenance."`
	Waive   string `json:"waive" jsonschema_description:"The reason for not checking, which goes into the release."`
}

// MatchesImage reports whether the rule is about the image.
func (r Rule) MatchesImage(image string) bool {
	return r.Image != "" && Images{Ignore: []string{r.Image}}.Ignores(image)
}

// MatchesChart reports whether the rule is about the chart at a URL. The pattern may
// leave out the scheme.
func (r Rule) MatchesChart(url string) bool {
	_, bare, _ := strings.Cut(url, "://")
	return r.Chart != "" && (matchGlob(r.Chart, url) || matchGlob(r.Chart, bare))
}

// MatchesSource reports whether the rule is about the source at Kind/namespace/name.
func (r Rule) MatchesSource(address string) bool {
	return r.Source != "" && matchGlob(r.Source, address)
}

func countSet(fields ...string) int {
	return len(slices.DeleteFunc(fields, func(field string) bool { return field == "" }))
}

// kmsKey allows no slash in the scheme, which becomes part of the name of a plugin to run.
var kmsKey = regexp.MustCompile(`^[a-z][a-z0-9-]*://`)

func (r *reader) ruleKey(n *yamlfile.Node, key string) string {
	if !kmsKey.MatchString(key) {
		return r.relativePath(n, key)
	}
	if rest, isAWS := strings.CutPrefix(key, "awskms://"); isAWS && !strings.HasPrefix(rest, "/") {
		r.Faultf(n, "a blueprint can't choose the host that gets your AWS session. Write awskms:///ID, and set AWS_ENDPOINT_URL_KMS.")
	}
	return key
}

func (r *reader) rules(root *yamlfile.Node, entries []ruleEntry) (rules []Rule) {
	for i, entry := range entries {
		n := root.Item("verify", i)
		rule := Rule{
			Image: trimImage(entry.Image), Chart: strings.TrimRight(entry.Chart, "/"), Source: entry.Source,
			Issuer: entry.Issuer, Subject: entry.Subject, Waive: strings.TrimSpace(entry.Waive), Line: n.Line,
		}
		if entry.Key != "" {
			rule.Key = r.ruleKey(n.At("key"), entry.Key)
		}
		if entry.Keyring != "" {
			rule.Keyring = r.relativePath(n.At("keyring"), entry.Keyring)
		}
		switch {
		case countSet(rule.Image, rule.Chart, rule.Source) != 1:
			r.Faultf(n, `say what the entry is about with exactly one of "image", "chart" and "source".`)
		case rule.Waive == "true" || rule.Waive == "false":
			r.Faultf(n.At("waive"), "this takes the reason, which goes into the release. Write it in words, or remove the entry.")
		case countSet(rule.Key, rule.Issuer+rule.Subject, rule.Keyring, rule.Waive) != 1:
			r.Faultf(n, `give exactly one of "key", "issuer" with "subject", "keyring" and "waive". To accept either of two signers, repeat the entry.`)
		case countSet(rule.Issuer, rule.Subject) == 1:
			r.Faultf(n, `a keyless check needs both "issuer" and "subject".`)
		case rule.Source != "" && rule.Waive == "":
			r.Faultf(n, `a source is checked as its own spec.verify says, and an entry can only "waive" that.`)
		case rule.Keyring != "" && rule.Chart == "":
			r.Faultf(n.At("keyring"), `only a chart has Helm provenance. For an image, give a cosign "key".`)
		}
		rules = append(rules, rule)
	}
	return rules
}
