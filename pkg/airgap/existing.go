package airgap

// An archive named FILE may use the names FILE and FILE.001 to FILE.999, and
// each of these with ".partial" while it is being written. This file decides
// which existing files under those names a new archive may replace or remove.

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/outfile"
)

const partialSuffix = ".partial"

// CheckOutput returns the error with which [Write] would refuse path, so that a
// command can fail before it starts slow work. It changes nothing.
func CheckOutput(path string, opts WriteOptions) error {
	_, err := newDestination(path, opts).findExisting()
	return err
}

// destination is where an archive is to be written.
type destination struct {
	// path is the name that the user gave.
	path string
	// target is the file that path leads to, if path is a link and the archive
	// is not split. Otherwise it is path.
	target string
	split  bool
	inputs []string
}

func newDestination(path string, opts WriteOptions) destination {
	d := destination{path: path, target: path, split: opts.Split > 0, inputs: opts.Inputs}
	if !d.split {
		d.target = outfile.FollowLink(path)
	}
	return d
}

// finalName is the name of a finished file of the archive.
func (d destination) finalName(index int) string {
	if d.split {
		return partName(d.target, index)
	}
	return d.target
}

// partialName is the name of a file while it is being written. The first is
// FILE.partial whether or not the archive is split, so that its lock keeps out
// every other writer of FILE.
func (d destination) partialName(index int) string {
	if index == 0 {
		return d.target + partialSuffix
	}
	return partName(d.target, index) + partialSuffix
}

// existingFiles are the files under an archive's names that earlier runs wrote.
type existingFiles struct {
	// older are the files of an older archive, in order: FILE, then its parts.
	older []string
	// partials are the later parts that an interrupted run was writing.
	partials []string
	// uncommitted are later parts that an interrupted run had already renamed.
	uncommitted []string
}

// findExisting fails if a name that the new archive needs is taken by any other
// file, or if a file that would be replaced is one of the inputs.
func (d destination) findExisting() (existingFiles, error) {
	if d.path == "" {
		return existingFiles{}, fmt.Errorf("%w a file without a name; give -o one, such as release.tar", outfile.ErrRefused)
	}
	var found existingFiles
	for _, base := range slices.Compact([]string{d.target, d.path}) {
		if err := d.classifyFiles(base, &found); err != nil {
			return existingFiles{}, err
		}
	}
	var inputs []string
	for _, input := range d.inputs {
		base := strings.TrimSuffix(input, firstPartSuffix)
		inputs = append(inputs, input)
		if base != input || !exists(input) { // the input is in parts
			inputs = append(inputs, numberedFiles(base, "")...)
		}
	}
	replaced := slices.Concat(found.older, found.partials, found.uncommitted, []string{d.partialName(0)})
	return found, outfile.CheckNotInput(replaced, inputs)
}

// classifyFiles adds the files of one base name to found. A file that no earlier
// run wrote is left alone if the new archive does not need its name. A split
// archive needs every number, since a stray part would spoil `cat FILE.*`.
func (d destination) classifyFiles(base string, found *existingFiles) error {
	if base == d.target {
		if err := d.classifyPartials(found); err != nil {
			return err
		}
		err := outfile.Check(base, archiveKind)
		if err != nil && !d.split {
			return err
		}
		if err == nil && exists(base) {
			found.older = append(found.older, base)
		}
	}
	olderParts := readPartList(partName(base, 0))
	interruptedParts := readPartList(base + partialSuffix)
	for _, name := range numberedFiles(base, "") {
		_, index, _ := parsePartName(name)
		err := outfile.Check(name, partKind(name, index, olderParts))
		// The new archive replaces an older one's parts. If it is split, it replaces any other file that may be overwritten too.
		isReplaced := err == nil && (d.split || index < len(olderParts))
		switch {
		case isReplaced:
			found.older = append(found.older, name)
		case index > 0 && isListedPart(name, index, interruptedParts):
			found.uncommitted = append(found.uncommitted, name)
		case d.split:
			return err
		}
	}
	return nil
}

func (d destination) classifyPartials(found *existingFiles) error {
	first := d.partialName(0)
	if err := checkPartial(first, unfinishedKind); err != nil {
		return err
	}
	// A later part may hold any bytes, so only the first shows that a run was interrupted.
	interrupted := exists(first)
	laterKind := outfile.Kind{Name: unfinishedKind.Name, Matches: func(io.Reader) bool { return interrupted }}
	for _, name := range numberedFiles(d.target, partialSuffix) {
		if name == partName(d.target, 0)+partialSuffix {
			continue // no run uses this name
		}
		err := checkPartial(name, laterKind)
		if err == nil {
			found.partials = append(found.partials, name)
		} else if d.split {
			return err
		}
	}
	return nil
}

// checkPartial refuses a link too. A partial file is written in place, so the
// file behind the link would change.
func checkPartial(name string, kind outfile.Kind) error {
	info, err := os.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%w %s: it is in the way, and is no regular file; give -o another name, or move it away", outfile.ErrRefused, name)
	}
	return outfile.Check(name, kind)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// numberedFiles lists the existing files that are named base.NNN plus the suffix, in order.
func numberedFiles(base, suffix string) []string {
	entries, _ := os.ReadDir(filepath.Dir(base))
	var names []string
	for _, entry := range entries {
		numbered, hasSuffix := strings.CutSuffix(entry.Name(), suffix)
		itsBase, index, isPart := parsePartName(numbered)
		if hasSuffix && isPart && itsBase == filepath.Base(base) {
			names = append(names, partName(base, index)+suffix)
		}
	}
	return names
}

// archiveKind matches an archive in one file or its first part, also if that is cut short.
var archiveKind = outfile.Kind{Name: "an archive that `bundle` wrote", Matches: func(content io.Reader) bool {
	start, want := readStart(content)
	return len(start) >= blockSize && bytes.HasPrefix(want, start)
}}

// unfinishedKind also matches a file whose space was reserved, but not yet written.
var unfinishedKind = outfile.Kind{Name: "left from an interrupted run of `bundle`", Matches: func(content io.Reader) bool {
	start, want := readStart(content)
	onlyZeros := len(bytes.Trim(start, "\x00")) == 0
	return onlyZeros || bytes.HasPrefix(want, start)
}}

// readStart returns the first bytes of content, and those with which every archive starts.
func readStart(content io.Reader) (start, want []byte) {
	var first plan
	_ = first.addLayoutFile() // its header is constant and valid
	want = first.segments[0].data
	start, _ = io.ReadAll(io.LimitReader(content, int64(len(want))))
	return start, want
}

// partKind matches a part of the archive that has the given list of parts.
func partKind(name string, index int, list []partInfo) outfile.Kind {
	if index == 0 {
		return archiveKind
	}
	return outfile.Kind{
		Name:    "a part of an archive that begins in the same folder",
		Matches: func(io.Reader) bool { return isListedPart(name, index, list) },
	}
}

// readPartList returns nil unless the file is the first part of an archive.
func readPartList(name string) []partInfo {
	first, err := openPart(name)
	if err != nil {
		return nil
	}
	defer first.close()
	reader := &fileReader{files: fileSet{first}}
	_ = reader.scan() // a first part usually ends in the middle of the tar
	var list []partInfo
	if err := readJSON(reader, partsFile, &list); err != nil {
		return nil
	}
	return list
}

// isListedPart accepts a part that is cut short or damaged, as long as one of its ends is as listed.
func isListedPart(name string, index int, list []partInfo) bool {
	if index >= len(list) {
		return false
	}
	p, err := openPart(name)
	if err != nil {
		return false
	}
	defer p.close()
	found, err := p.info()
	return err == nil && (found.Head == list[index].Head || found.Tail == list[index].Tail)
}
