package pack

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/source/checkout"
)

const plainSecretHeading = "these Secrets are not encrypted, so whoever gets hold of the release can read them; " +
	"encrypt them with SOPS, or create them at the site and list a local copy under `standIns`"

var errSigningKey = errors.New("it holds a private signing key, which is never shipped.\n" +
	"Remove the key, encrypt the file with SOPS, or leave the file out with .sourceignore or .helmignore")

// checkSecrets looks at the files that the release would carry. A release is not
// encrypted and passes through other hands. So a signing key is a fault, and so is
// a Secret that exists only in this working copy. A plain Secret that the
// repository has committed may travel, and is named in a warning.
//
// changes and gitErr are the result of [checkout.Folder.Changes].
func (p *packer) checkSecrets(found resolved, content *contents, changes []checkout.Change, gitErr error) {
	p.checkNoSigningKey(content)

	secrets := plainSecretsOf(found.clusters)
	for _, secret := range secrets {
		p.report.warnInList(plainSecretHeading, secret.describe())
	}
	p.warnOfUnappliedSecrets(content, secrets)

	if gitErr != nil && len(secrets) > 0 {
		p.faults.inBlueprint(secrets[0].describe())(fmt.Errorf("it is not encrypted, and whether it is committed can't be checked: %w.\n"+
			"Encrypt it with SOPS, or pack a copy of the commit from `git archive`", gitErr))
	}
	p.refuseUncommittedSecrets(changes, secrets, content)
	p.refuseUncommittedKeys(changes)
}

// filesByName is the content of a chart or a source.
type filesByName = map[string][]byte

// unpackRebuiltCharts gives the files of each chart that was packaged here, from a
// folder or with other values. Any other chart is the upstream's published archive.
func unpackRebuiltCharts(clusters []*cluster) map[*source.Chart]filesByName {
	charts := map[*source.Chart]filesByName{}
	for _, c := range clusters {
		for n := range c.All() {
			isRebuilt := n.Chart != nil && n.Chart.Pin.From == ""
			if isRebuilt && charts[n.Chart] == nil {
				charts[n.Chart] = unpack(n.Chart.Data)
			}
		}
	}
	return charts
}

// unpack returns the files of a chart's archive. It ignores errors, since Helm has already loaded that archive.
func unpack(tgz []byte) filesByName {
	files := filesByName{}
	archive, err := source.Untar(tgz)
	if err != nil {
		return files
	}
	_ = fs.WalkDir(archive, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name], _ = archive.ReadFile(name)
		}
		return nil
	})
	return files
}

// checkNoSigningKey is the last line of defence. A key file in the blueprint's
// folder never gets this far, because package checkout withholds it. This finds one
// that is pasted into a manifest, or that lies in another source or a packaged chart.
func (p *packer) checkNoSigningKey(content *contents) {
	places := signingKeysIn(content.ownFiles.Files, "")
	for _, tree := range content.otherTrees {
		places = append(places, signingKeysIn(tree.Files, " in the source "+tree.name)...)
	}
	for manifest, chart := range content.charts {
		places = append(places, signingKeysInChart(content.layers[manifest], " in the chart "+chart.Name)...)
	}
	slices.Sort(places)
	for _, place := range places {
		p.faults.inBlueprint(place)(errSigningKey)
	}
}

// signingKeysIn names each file that holds a signing key, followed by where.
func signingKeysIn(files filesByName, where string) []string {
	var places []string
	for name, data := range files {
		if checkout.HoldsSigningKey(data) {
			places = append(places, name+where)
		}
	}
	return places
}

// signingKeysInChart also looks into the chart's packaged subcharts.
func signingKeysInChart(tgz []byte, where string) []string {
	files := unpack(tgz)
	places := signingKeysIn(files, where)
	for name, data := range files {
		if path.Base(path.Dir(name)) == "charts" && path.Ext(name) == ".tgz" {
			places = append(places, signingKeysInChart(data, where)...)
		}
	}
	return places
}

// plainSecret is a Secret some of whose values stand unencrypted in the release's files.
type plainSecret struct {
	placedObject
	data map[string]string
}

func (s plainSecret) describe() string {
	return s.cluster.Secrets().Hide(s.node.WhereIs(s.Object))
}

// shortestLiteral keeps a chart's Secret from counting as plain just because a value
// such as "admin" also stands in the chart's files.
const shortestLiteral = 8

func plainSecretsOf(clusters []*cluster) []plainSecret {
	charts := unpackRebuiltCharts(clusters)
	var secrets []plainSecret
	seen := map[*object.Object]bool{}
	for _, c := range clusters {
		for n := range c.All() {
			objects := n.Objects
			if n.Build != nil {
				objects = n.Build.Objects // before substitution, since those values don't travel
			}
			for _, o := range objects {
				if !redact.IsSecret(o.Unstructured) || seen[o] {
					continue
				}
				seen[o] = true
				data := literalData(o)
				if n.Build == nil { // a chart or a ResourceSet made it, often from values that don't travel
					maps.DeleteFunc(data, func(_, value string) bool { return !isWrittenInTemplate(n, charts[n.Chart], value) })
				}
				if len(data) > 0 {
					secrets = append(secrets, plainSecret{placedObject{o, n, c}, data})
				}
			}
		}
	}
	return secrets
}

var onlyVariables = regexp.MustCompile(`^\s*(\$\{[^{}:=]*\}\s*)+$`)

// literalData is a Secret's plain data, less the values that Flux fills in at the site.
func literalData(secret *object.Object) map[string]string {
	data := redact.PlainData(secret.Unstructured)
	maps.DeleteFunc(data, func(_, value string) bool { return onlyVariables.MatchString(value) })
	return data
}

// isWrittenInTemplate reports whether a value is written, plain or in base64, in the files
// of a rebuilt chart or in the manifest of a ResourceSet.
func isWrittenInTemplate(n *render.Node, chartFiles filesByName, value string) bool {
	if len(value) < shortestLiteral {
		return false
	}
	if n.ID.Kind == object.ResourceSet && n.Parent.Build != nil {
		return n.Parent.Build.Mentions(value) || n.Parent.Build.Mentions(inBase64(value))
	}
	for _, data := range chartFiles {
		if bytes.Contains(data, []byte(value)) || bytes.Contains(data, []byte(inBase64(value))) {
			return true
		}
	}
	return false
}

func inBase64(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }

// warnOfUnappliedSecrets warns of the plain Secrets that are in a shipped file but
// in no build's output, because an overlay deletes them or replaces their data.
func (p *packer) warnOfUnappliedSecrets(content *contents, applied []plainSecret) {
	warnedOf := map[string]bool{}
	for _, secret := range applied {
		for _, value := range secret.data {
			warnedOf[value] = true
		}
	}
	search := func(files filesByName, in string) {
		for name, data := range files {
			if !mayDefineSecret(data) {
				continue
			}
			for value, address := range secretValuesIn(data) {
				if !warnedOf[value] {
					p.report.warnInList(plainSecretHeading, address+" ("+name+in+")")
				}
			}
		}
	}
	search(content.ownFiles.Files, "")
	for _, tree := range content.otherTrees {
		search(tree.Files, " in the source "+tree.name)
	}
}

// secretKindLine matches a manifest's own kind, in block or flow style. It passes
// over most references to a Secret, which are indented or are list items.
var secretKindLine = regexp.MustCompile(`^(kind: *["']?Secret\b|\s*\{|\s*"kind")`)

// mayDefineSecret spares most files a second parse.
func mayDefineSecret(file []byte) bool {
	isList := bytes.Contains(file, []byte("kind: List"))
	for line := range bytes.Lines(file) {
		if bytes.Contains(line, []byte(object.Secret)) && (isList || secretKindLine.Match(line)) {
			return true
		}
	}
	return false
}

// secretValuesIn gives the plain values of the Secrets in a manifest file, each with its Secret's address.
func secretValuesIn(file []byte) map[string]string {
	objects, _ := object.Parse(bytes.NewReader(file)) // what is no manifest defines no Secret
	values := map[string]string{}
	for _, content := range objects {
		o := object.New(content)
		for _, value := range literalData(o) {
			values[value] = o.Address()
		}
	}
	return values
}
