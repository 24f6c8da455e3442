package airgap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ErrNotAnArchive marks a file or a stream of some other kind. It is a [release.ErrInvalid].
var ErrNotAnArchive = fmt.Errorf("%w: it is not an uncompressed archive from `bundle pack` or `bundle export`", release.ErrInvalid)

// Archive is an open archive, of which nothing is trusted yet. It must stay
// open for as long as a release from it is in use. Each byte is hashed when it
// is used, so a file that changes meanwhile is found damaged.
type Archive struct {
	reader *fileReader
	origin release.Origin
}

// Open reads the archive's table of contents, and no blob. For an archive in
// parts, path is the first part, with or without its ".001". If both path and
// path.001 are archives, and they differ, Open refuses to choose.
func Open(path string) (*Archive, error) {
	first, err := openFirstPart(path)
	if err != nil {
		return nil, err
	}
	reader := &fileReader{files: fileSet{first}}
	layout, err := reader.readLayout()
	if err == nil && first.name == path {
		err = checkNoOtherParts(reader, path)
	}
	if err != nil {
		reader.files.close()
		return nil, markUnverified(err)
	}
	return &Archive{reader: reader, origin: release.InImageLayout(layout)}, nil
}

// Origin opens, inspects or verifies the release in the archive.
func (a *Archive) Origin() release.Origin { return a.origin }

// Close closes the files.
func (a *Archive) Close() error {
	a.reader.files.close()
	return nil
}

func openFirstPart(path string) (*part, error) {
	whole, err := openPart(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return whole, err
	}
	if first, partErr := openPart(partName(path, 0)); partErr == nil {
		return first, nil
	}
	return nil, err
}

func openPart(path string) (*part, error) {
	// Look before opening, since opening a pipe would wait for its writer.
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s: %w: it is a folder; name the archive that `bundle pack` wrote", path, release.ErrInvalid)
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: %w: an archive is a regular file; only `bundle import -` and `bundle extract -` read a pipe", path, release.ErrInvalid)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err = file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &part{name: path, file: file, direct: openDirect(path, os.O_RDONLY), size: info.Size()}, nil
}

// checkNoOtherParts fails if path.001 begins another archive than the one at
// path. The name path stands for either, and one of the two is out of date.
// They agree if path was joined from the parts, or holds the same release.
func checkNoOtherParts(whole *fileReader, path string) error {
	first, err := openPart(partName(path, 0))
	if err != nil {
		return nil
	}
	parts := &fileReader{files: fileSet{first}}
	defer func() { parts.files.close() }()
	// Damaged or missing parts do not matter here, only which archive they belong to.
	_, _ = parts.readLayout()
	if _, isFirstPart := parts.entries[partsFile]; !isFirstPart {
		return nil
	}
	for _, name := range []string{ocispec.ImageIndexFile, deltaFile} {
		if whole.entries[name].checksum != parts.entries[name].checksum {
			return ambiguousNameError{path}
		}
	}
	return nil
}

// ambiguousNameError is a [release.ErrInvalid] with a message of its own.
type ambiguousNameError struct{ path string }

func (e ambiguousNameError) Error() string {
	return fmt.Sprintf("%[1]s and %[2]s are two different archives under one name; move the outdated one away, or name %[2]s to use the parts",
		e.path, partName(e.path, 0))
}

func (ambiguousNameError) Unwrap() error { return release.ErrInvalid }

func notAnArchive(name string) error {
	return fmt.Errorf("%s: %w", name, ErrNotAnArchive)
}

// markUnverified makes damage a [release.ErrUnverified] too, as it is for a release in a registry.
func markUnverified(err error) error {
	if errors.Is(err, oci.ErrCorrupt) && !errors.Is(err, release.ErrUnverified) {
		return fmt.Errorf("%w: %w", release.ErrUnverified, err)
	}
	return err
}
