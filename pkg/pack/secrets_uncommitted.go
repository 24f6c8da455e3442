package pack

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/source/checkout"
	"github.com/bundle/bundle/internal/yamlfile"
)

var errUncommittedSecret = errors.New("it gives a Secret a plain value that is not committed, and only committed Secrets are shipped.\n" +
	"Encrypt it with SOPS; or list the file under `standIns`, to render with it and not ship it; or commit it")

// refuseUncommittedSecrets makes a fault of each changed file that gives a Secret a plain value.
func (p *packer) refuseUncommittedSecrets(changes []checkout.Change, secrets []plainSecret, content *contents) {
	p.refuseDecryptedFiles(changes)
	for _, name := range slices.Sorted(maps.Keys(uncommittedValues(changes, secrets, content))) {
		p.faults.inBlueprint(name)(errUncommittedSecret)
	}
}

// refuseDecryptedFiles makes a fault of each file that is committed under SOPS, and
// is plain in the working copy.
func (p *packer) refuseDecryptedFiles(changes []checkout.Change) {
	for _, change := range changes {
		if isDecrypted(change) {
			p.faults.inBlueprint(change.Name)(fmt.Errorf("it is encrypted in Git, and decrypted in this working copy.\n"+
				"Encrypt it again, or run `git restore %s`. To render with the plain values, list a copy under `standIns`", change.Name))
		}
	}
}

// privateKey matches the start of a key for TLS, SSH, PGP or age, but no placeholder for one.
var privateKey = regexp.MustCompile(`PRIVATE KEY( BLOCK)?-----\s+[A-Za-z0-9+/]{60}|AGE-SECRET-KEY-1[A-Z0-9]{58}`)

// refuseUncommittedKeys finds a private key that is no part of any Secret, and would
// travel only because it lies in a chart's folder.
func (p *packer) refuseUncommittedKeys(changes []checkout.Change) {
	for _, change := range changes {
		isNew := func(key []byte) bool { return !bytes.Contains(withLF(change.Committed), key) }
		reportedAlready := isDecrypted(change) || checkout.HoldsSigningKey(change.Content)
		if !reportedAlready && slices.ContainsFunc(privateKey.FindAll(withLF(change.Content), -1), isNew) {
			p.faults.inBlueprint(change.Name)(errors.New("it holds a private key that is not committed.\nMove the file away, or list it in .gitignore"))
		}
	}
}

func withLF(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }

func isDecrypted(change checkout.Change) bool {
	return object.IsCiphertext(string(change.Committed)) && !object.IsCiphertext(string(change.Content))
}

// uncommittedValues gives, by the name of each changed file, the plain values that
// the change brings into Secrets. It passes over decrypted files, which are refused whole.
func uncommittedValues(changes []checkout.Change, secrets []plainSecret, content *contents) map[string][]string {
	if len(changes) == 0 {
		return nil
	}
	committed := committedFiles(content, changes)
	// A value that a committed manifest gives to a Secret is nothing new, wherever else it turns up.
	inManifests := map[string]string{}
	for _, file := range committed {
		if mayDefineSecret(file) {
			maps.Copy(inManifests, secretValuesIn(file))
		}
	}
	found := map[string][]string{}
	for _, change := range changes {
		if isDecrypted(change) {
			continue
		}
		// The file may be a Secret's manifest.
		before := secretValuesIn(change.Committed)
		for value := range secretValuesIn(change.Content) {
			if before[value] == "" {
				found[change.Name] = append(found[change.Name], value)
			}
		}
		// Or a generator, a patch or a template may take a value from it.
		searchable := checkout.Change{Content: withDecodedStrings(change.Content), Committed: withDecodedStrings(change.Committed)}
		for _, secret := range secrets {
			for key, value := range secret.data {
				if inManifests[value] != "" {
					continue
				}
				isWholeFile := value == string(change.Content) // as a secretGenerator's `files` reads it
				if isWholeFile || suppliesValue(searchable, key, value, committed) {
					found[change.Name] = append(found[change.Name], value)
				}
			}
		}
	}
	return found
}

// withDecodedStrings appends to a file the strings that YAML reads from it, and from
// the patches in it. Quotes, escapes or UTF-16 would hide those from a search.
func withDecodedStrings(file []byte) []byte {
	text := slices.Clone(file)
	var add func(value any, depth int)
	parse := func(data []byte, depth int) {
		documents, _ := yamlfile.Values(data) // what is no YAML has only its own text
		add(documents, depth)
	}
	add = func(value any, depth int) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				add(item, depth)
			}
		case map[string]any:
			add(slices.Collect(maps.Values(value)), depth)
		case string:
			text = append(text, "\n"+value...)
			if depth == 0 {
				parse([]byte(value), 1)
			}
		}
	}
	parse(file, 0)
	return text
}

// committedFiles is the content of the shipped files, as Git has them.
func committedFiles(content *contents, changes []checkout.Change) [][]byte {
	own := content.filesOfFolder()
	for _, change := range changes {
		own[change.Name] = change.Committed
	}
	files := slices.Collect(maps.Values(own))
	for _, tree := range content.otherTrees {
		if tree.folder == "" {
			files = slices.AppendSeq(files, maps.Values(tree.Files))
		}
	}
	return files
}

// suppliesValue reports whether a change is where a Secret's entry comes from. Kustomize
// does not say which file gave a value, so this goes by the text that the change adds.
func suppliesValue(change checkout.Change, key, value string, committed [][]byte) bool {
	adds := func(text string) bool {
		return bytes.Contains(change.Content, []byte(text)) && !bytes.Contains(change.Committed, []byte(text))
	}
	isCommitted := func(text string) bool {
		return slices.ContainsFunc(committed, func(file []byte) bool { return bytes.Contains(file, []byte(text)) })
	}
	// A secretGenerator reads KEY=value from a line of a file, or from a literal.
	if adds(key + "=" + value) {
		return true
	}
	// A manifest has the value in base64 under `data`, or plain under `stringData`.
	// YAML indents a value of many lines, so each line is looked for by itself.
	encoded := inBase64(value)
	for line := range strings.Lines(encoded + "\n" + value) {
		line = strings.TrimSpace(line)
		if adds(line) && !isCommitted(line) {
			// The plain text is nothing new if Git has the same value in base64.
			return !isCommitted(encoded)
		}
	}
	return false
}
