package imagescan

import (
	"fmt"
	"hash/maphash"
	"maps"
	"path"
	"slices"
	"strings"
)

// fileSystem merges the records of an image's layers. It takes the top layer first, so
// that the operator's own files are kept where the base image's would exceed a limit.
type fileSystem struct {
	// depth counts the layers above the one that is being added.
	depth int32
	// hiddenBelow has, for the hash of each path so far, the depth of the highest layer
	// that has or deletes it. A hash takes far less memory than a path.
	hiddenBelow map[uint64]int32
	seed        maphash.Seed

	kept      map[string]record
	keptBytes int
	// overflow says which limit was passed first.
	overflow string
}

func newFileSystem() *fileSystem {
	return &fileSystem{hiddenBelow: map[uint64]int32{}, seed: maphash.MakeSeed(), kept: map[string]record{}}
}

func (f *fileSystem) add(r record) {
	if len(f.hiddenBelow) >= maxFiles {
		f.leaveOut(r, fmt.Sprintf("the image has more than %d files", maxFiles))
		return
	}
	if f.isHidden(r.Path) {
		return
	}
	f.hiddenBelow[maphash.String(f.seed, r.Path)] = f.depth
	if r.Kind == whiteout { // it leaves the files of its own layer alone
		return
	}
	delete(f.kept, r.Path) // of two entries in one layer, the later one counts
	if r.Kind == otherFile {
		return
	}
	if f.keptBytes+r.size() > maxContentBytes {
		f.leaveOut(r, fmt.Sprintf("the image has more than %d MiB of strings and text", maxContentBytes>>20))
		return
	}
	f.kept[r.Path] = r
	f.keptBytes += r.size()
}

func (f *fileSystem) leaveOut(r record, why string) {
	if f.overflow == "" {
		f.overflow = r.Path + " and others: " + why
	}
}

// isHidden reports whether a higher layer has replaced or deleted a path, or a folder above it.
func (f *fileSystem) isHidden(name string) bool {
	for {
		depth, found := f.hiddenBelow[maphash.String(f.seed, name)]
		if found && depth < f.depth {
			return true
		}
		folder := path.Dir(name)
		if folder == name {
			return false
		}
		name = folder
	}
}

func (f *fileSystem) contents() *Contents {
	contents := &Contents{}
	for _, name := range slices.Sorted(maps.Keys(f.kept)) {
		switch r := f.kept[name]; r.Kind {
		case goProgram:
			lines := strings.Split(r.Text, "\n")
			contents.Programs = append(contents.Programs, Program{Path: name, Strings: lines[:len(lines)-1], Images: r.Images})
		case textFile:
			contents.Files = append(contents.Files, File{Path: name, Text: r.Text, Images: r.Images})
		default:
			contents.Unread = append(contents.Unread, name+": "+r.Text)
		}
	}
	if f.overflow != "" {
		contents.Unread = append(contents.Unread, f.overflow)
	}
	return contents
}
