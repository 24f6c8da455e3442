package kustomize

import (
	"crypto/sha256"
	"io/fs"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
)

// inputs has every question that a build asked of its tree, with the answer. The files
// that were read are not enough: a new file in a folder that Flux scans changes a build too.
type inputs struct {
	asked   []question
	answers map[question]string
	// hasRemote says that the build also depends on what an upstream served.
	hasRemote bool
}

type question struct {
	about subject
	name  string
}

type subject int

const (
	askType subject = iota
	askListing
	askContent
)

// These are answers. A listing or a content that could not be read is isAbsent too.
const (
	isAbsent = "absent"
	isFolder = "folder"
	isFile   = "file"
)

func (in *inputs) add(q question, answer string) {
	if in.answers == nil {
		in.answers = map[question]string{}
	}
	if _, isKnown := in.answers[q]; !isKnown {
		in.asked = append(in.asked, q)
		in.answers[q] = answer
	}
}

// HoldsFor reports whether building the same spec on another tree would give this output.
// It asks in the build's order and stops at the first difference, so it looks at
// nothing that a build on that tree would not.
func (out *Output) HoldsFor(tree fs.FS) bool {
	if out.inputs.hasRemote {
		return false
	}
	for _, q := range out.inputs.asked {
		if q.ask(tree) != out.inputs.answers[q] {
			return false
		}
	}
	return true
}

func (q question) ask(tree fs.FS) string {
	switch q.about {
	case askType:
		return typeOf(fs.Stat(tree, q.name))
	case askListing:
		return listingOf(fs.ReadDir(tree, q.name))
	}
	return hashOf(yamlfile.ReadFileFS(tree, q.name))
}

func typeOf(info fs.FileInfo, err error) string {
	switch {
	case err != nil:
		return isAbsent
	case info.IsDir():
		return isFolder
	}
	return isFile
}

func listingOf(entries []fs.DirEntry, err error) string {
	if err != nil {
		return isAbsent
	}
	var listing strings.Builder
	for _, entry := range entries {
		listing.WriteString(fs.FormatDirEntry(entry) + "\x00")
	}
	return listing.String()
}

func hashOf(data []byte, err error) string {
	if err != nil {
		return isAbsent
	}
	sum := sha256.Sum256(data)
	return string(sum[:])
}
