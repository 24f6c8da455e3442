package generator

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// pathPattern repeats the artifacts for each folder that matches it.
type pathPattern struct {
	text, alias string
	folder      *regexp.Regexp
	captures    []string // with their braces
}

var (
	capture   = regexp.MustCompile(`\{[A-Za-z_]\w*\}`)
	errBraces = errors.New("a brace belongs to no capture: write captures as {name}, with letters, digits and underscores")
)

func (g *Generator) parsePattern(text string) (*pathPattern, error) {
	alias, rest, err := splitAlias(text)
	if err != nil {
		return nil, err
	}
	if err := g.checkAlias(alias); err != nil {
		return nil, err
	}
	p := &pathPattern{text: text, alias: alias, captures: capture.FindAllString(rest, -1)}
	for i, name := range p.captures {
		if slices.Index(p.captures, name) < i {
			return nil, fmt.Errorf("%s appears twice: rename one", name)
		}
		if len(validation.IsQualifiedName(strings.Trim(name, "{}"))) > 0 {
			return nil, fmt.Errorf("%s becomes a label's key: start and end it with a letter or a digit", name)
		}
	}
	templates := []string{rest}
	for _, a := range g.artifacts {
		templates = append(templates, a.Name)
		for _, step := range a.Copy {
			templates = append(templates, step.From, step.To)
		}
	}
	for _, template := range templates {
		if strings.ContainsAny(capture.ReplaceAllString(template, ""), "{}") {
			return nil, fmt.Errorf("in %q, %w", template, errBraces)
		}
		for _, name := range capture.FindAllString(template, -1) {
			if !slices.Contains(p.captures, name) {
				return nil, fmt.Errorf("%q uses %s, which the pattern does not capture: add it, or correct the name", template, name)
			}
		}
	}
	literals := capture.Split(rest, -1)
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	p.folder, err = regexp.Compile("^" + strings.Join(literals, "([^/]+)") + "$")
	return p, err
}

// expand repeats the templates for each folder that matches, with the captures filled in.
func (p *pathPattern) expand(files fs.FS, templates []artifact) ([]artifact, error) {
	var artifacts []artifact
	err := fs.WalkDir(files, ".", func(folder string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || folder == "." {
			return err
		}
		match := p.folder.FindStringSubmatch(folder)
		if match == nil {
			return nil
		}
		// Names are lower case, while paths keep the folder's spelling.
		var asIs, lowered []string
		for i, name := range p.captures {
			value := strings.ToLower(match[i+1])
			if len(validation.IsValidLabelValue(value)) > 0 {
				return fmt.Errorf("in the folder %q, %s is %q, which cannot be a label's value: rename the folder, or narrow the pattern", folder, name, value)
			}
			asIs = append(asIs, name, match[i+1])
			lowered = append(lowered, name, value)
		}
		paths, names := strings.NewReplacer(asIs...), strings.NewReplacer(lowered...)
		for _, a := range templates {
			a.Name = names.Replace(a.Name)
			a.Copy = slices.Clone(a.Copy)
			for i, step := range a.Copy {
				a.Copy[i].From = paths.Replace(step.From)
				a.Copy[i].To = paths.Replace(step.To)
			}
			artifacts = append(artifacts, a)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return artifacts, checkNames(artifacts)
}
