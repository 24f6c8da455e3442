package operators

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/pkg/oci"
)

// OpenImage has the questions that rules can ask about an image. Each has a fixed
// wording, under which the lock keeps its answer.
type OpenImage struct {
	*registry
	image oci.Reference
}

// Open lets a caller ask about an image as a rule can. The image is read only if the lock lacks an answer.
func (f *Finder) Open(ctx context.Context, image oci.Reference) OpenImage {
	return OpenImage{&registry{ctx: ctx, upstream: f.upstream, ignores: f.settings.Ignores}, image}
}

// strings lists the strings of the image's programs that wholly match a pattern.
func (o OpenImage) strings(pattern string) ([]string, error) {
	whole, err := wholeMatch(pattern)
	if err != nil {
		return nil, err
	}
	return o.lookInto(o.image, "strings "+pattern, func(contents *imagescan.Contents) []string {
		return stringsOf(contents.Programs, whole)
	})
}

func stringsOf(programs []imagescan.Program, pattern *regexp.Regexp) (found []string) {
	for _, program := range programs {
		found = append(found, matching(pattern, program.Strings)...)
	}
	return sortedSet(found)
}

// programImages lists the images that the image's programs name in full.
func (o OpenImage) programImages() ([]string, error) {
	return o.lookInto(o.image, "images in programs", func(contents *imagescan.Contents) []string {
		return imagesOf(contents.Programs)
	})
}

func imagesOf(programs []imagescan.Program) (found []string) {
	for _, program := range programs {
		found = append(found, program.Images...)
	}
	return sortedSet(found)
}

// Paths lists the text files whose path wholly matches a pattern.
func (o OpenImage) Paths(pattern string) ([]string, error) {
	whole, err := wholeMatch(pattern)
	if err != nil {
		return nil, err
	}
	return o.lookInto(o.image, "files "+pattern, func(contents *imagescan.Contents) (paths []string) {
		for _, file := range contents.Files {
			paths = append(paths, file.Path)
		}
		return matching(whole, paths)
	})
}

// eachFile asks one question of each file whose path wholly matches a pattern.
func (o OpenImage) eachFile(pattern, question string, find func(imagescan.File) []string) (map[string][]string, error) {
	paths, err := o.Paths(pattern)
	if err != nil {
		return nil, err
	}
	found := map[string][]string{}
	for _, path := range paths {
		found[path], err = o.askOfFile(path, question, find)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (o OpenImage) askOfFile(path, question string, find func(imagescan.File) []string) ([]string, error) {
	return o.lookInto(o.image, question+" "+path, func(contents *imagescan.Contents) []string {
		if i := slices.IndexFunc(contents.Files, func(file imagescan.File) bool { return file.Path == path }); i >= 0 {
			return find(contents.Files[i])
		}
		return nil
	})
}

// Files gives the text of each file that matches, by its path.
func (o OpenImage) Files(pattern string) (map[string]string, error) {
	found, err := o.eachFile(pattern, "text of", func(file imagescan.File) []string { return []string{file.Text} })
	texts := map[string]string{}
	for path, text := range found {
		texts[path] = strings.Join(text, "")
	}
	return texts, err
}

// FileImages gives the images that each file that matches names, by its path.
func (o OpenImage) FileImages(pattern string) (map[string][]string, error) {
	return o.eachFile(pattern, "images in", func(file imagescan.File) []string { return file.Images })
}

// env gives the variables that the image itself sets.
func (o OpenImage) env() (map[string]string, error) {
	pairs, err := o.lookInto(o.image, "env", func(contents *imagescan.Contents) (pairs []string) {
		for _, name := range slices.Sorted(maps.Keys(contents.Env)) {
			pairs = append(pairs, name+"="+contents.Env[name])
		}
		return pairs
	})
	env := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env, err
}
