package release

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// The limits on the bytes in a file's name are those of common file systems.
const (
	maxNameSegment = 255
	maxFileName    = 1024
	maxNameDepth   = 32
)

// FileNames checks that some files can all be written below one folder, on any
// system. The zero value is ready for use.
type FileNames struct {
	// files and folders have the name of a file that takes each path, by that path's [foldName].
	files, folders map[string]string
}

// Add fails if a name could leave the folder, or collides with one that was added before.
func (n *FileNames) Add(name string) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	if n.files == nil {
		n.files = map[string]string{}
		n.folders = map[string]string{}
	}
	folded := foldName(name)
	other := n.folders[folded]
	for at := folded; at != "." && other == ""; at = path.Dir(at) {
		other = n.files[at]
	}
	switch {
	case other == name:
		return errors.New("another file has the same name")
	case strings.HasPrefix(other, name+"/"), strings.HasPrefix(name, other+"/"):
		return fmt.Errorf("it collides with %q, since one path can't be both a file and a folder", other)
	case other != "":
		return fmt.Errorf("it collides with %q on a disk that ignores case", other)
	}
	n.files[folded] = name
	for at := path.Dir(folded); at != "."; at = path.Dir(at) {
		n.folders[at] = name
	}
	return nil
}

func checkFileName(name string) error {
	switch {
	case len(name) > maxFileName:
		return fmt.Errorf("it is longer than %d bytes", maxFileName)
	case strings.Count(name, "/") >= maxNameDepth:
		return fmt.Errorf("it has more than %d parts", maxNameDepth)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsGraphic(c) }):
		return errors.New("it has a character that can't be printed")
	case path.IsAbs(name) || strings.Contains("/"+name+"/", "/../"):
		return errors.New("it leaves the folder")
	case strings.ContainsAny(name, `\:`):
		return errors.New(`it has \ or :, with which it could leave the folder on Windows`)
	}
	for segment := range strings.SplitSeq(name, "/") {
		if withoutIgnoredEnd(segment) == "" {
			return errors.New("a part of it is empty, or has only dots and spaces")
		}
		if len(segment) > maxNameSegment {
			return fmt.Errorf("a part of it is longer than %d bytes", maxNameSegment)
		}
	}
	return nil
}

// foldName is equal for two names that some disk takes for the same. Disks may
// ignore case, and whether an accent is a character of its own.
func foldName(name string) string {
	segments := strings.Split(cases.Fold().String(strings.ToUpper(norm.NFD.String(name))), "/")
	for i, segment := range segments {
		segments[i] = withoutIgnoredEnd(segment)
	}
	return strings.Join(segments, "/")
}

// withoutIgnoredEnd drops the dots and spaces that Windows and FAT drop from the end of a name.
func withoutIgnoredEnd(segment string) string { return strings.TrimRight(segment, ". ") }
