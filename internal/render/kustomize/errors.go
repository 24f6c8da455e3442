package kustomize

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
)

// innermost leaves of an error the base or component at fault, and the fault. For each
// base on the way there, kustomize first reports that it could not be read as a file.
func innermost(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for {
		_, quoted, _ := strings.Cut(text, "accumulateDirectory: ") // a component's error is in quotes
		unquoted, notQuoted := strconv.Unquote(quoted)
		if notQuoted != nil {
			break
		}
		text = unquoted
	}
	if match := inBase.FindStringSubmatch(text); match != nil {
		return fmt.Errorf("in %s: %s", match[1], match[2])
	}
	return errors.New(text)
}

var inBase = regexp.MustCompile(`(?s).*recursed accumulation of path '(.*?)': (.*)`)

// explainEncoding names the cause where the YAML parser met zero bytes, as it does
// in UTF-16 that has no byte order mark.
func (b *buildFS) explainEncoding(err error) error {
	if !strings.Contains(err.Error(), "control characters are not allowed") {
		return err
	}
	for _, name := range b.readOrder {
		cause := yamlfile.CheckEncoding(b.read.Files[name])
		if cause != nil && dataFile.MatchString(name) {
			return fmt.Errorf("%s: %w", name, cause)
		}
	}
	return err
}

// withoutScratchPath takes the scratch folder out of a message.
func (b *buildFS) withoutScratchPath(err error) error {
	if err == nil {
		return nil
	}
	text := strings.NewReplacer(b.root+string(filepath.Separator), "", b.root, ".").Replace(err.Error())
	return errors.New(text)
}
