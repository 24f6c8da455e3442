package airgap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// fileReader reads the entries of an archive on a disk, in any order.
type fileReader struct {
	files   fileSet
	entries map[string]entry
	// damagedEnds are the ends of parts that differ from the list of parts.
	damagedEnds []span
}

// readLayout starts from the first file, opens the further parts that it lists,
// and finds every entry. Damage that leaves the index readable is no error
// here. It goes into the layout, so that a check can name all that is affected.
func (r *fileReader) readLayout() (release.ImageLayout, error) {
	name := r.files[0].name
	damage := r.scan()
	list, err := r.furtherParts()
	if err != nil {
		return release.ImageLayout{}, fmt.Errorf("%s: %w", name, err)
	}
	if len(list) > 0 {
		if err := r.openParts(list); err != nil {
			return release.ImageLayout{}, err
		}
		damage = errors.Join(r.damagedEndsError(), r.scan())
	}
	if isDiskError(damage) {
		return release.ImageLayout{}, damage
	}
	if _, ok := r.entries[ocispec.ImageIndexFile]; !ok {
		return release.ImageLayout{}, r.explainMissingIndex(damage)
	}
	layout, err := readImageLayout(name, r)
	if err != nil {
		return layout, errors.Join(damage, err)
	}
	layout.Damage = damage
	return layout, nil
}

// isDiskError tells a file that can't be read from one whose content is wrong.
func isDiskError(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func (r *fileReader) explainMissingIndex(damage error) error {
	if damage != nil && r.resemblesArchive() {
		return damage
	}
	name := r.files[0].name
	if base, index, ok := parsePartName(name); ok && index > 0 {
		return fmt.Errorf("%s: %w: give the first part, %s", name, release.ErrInvalid, partName(base, 0))
	}
	return notAnArchive(name)
}

// resemblesArchive tells an archive that is damaged in its first blocks from some other kind of file.
func (r *fileReader) resemblesArchive() bool {
	start := make([]byte, 2*blockSize)
	n, _ := r.files.ReadAt(start, 0)
	hasLayoutEntry := bytes.HasPrefix(start, []byte(ocispec.ImageLayoutFile)) || bytes.Contains(start, []byte("imageLayoutVersion"))
	return n == 0 || hasLayoutEntry
}

// scan finds the entries by seeking from one tar header to the next. If it
// meets damage, the entries before that are kept.
func (r *fileReader) scan() error {
	size := r.files.size()
	headers := newScanner(io.NewSectionReader(r.files, 0, size))
	r.entries = headers.entries
	for {
		name, err := headers.next()
		found := r.entries[name]
		if err == nil && found.size > size-found.offset {
			delete(r.entries, name)
			err = errCutShort
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case isDiskError(err):
			return err
		case errors.Is(err, errCutShort) && len(r.files) == 1:
			return fmt.Errorf("%s is %w: %w after %d bytes; copy it again", r.files[0].name, oci.ErrCorrupt, err, size)
		case err != nil:
			where := r.files.namesAt(headers.nextHeader, blockSize)
			return fmt.Errorf("%s is %w: at byte %d of the archive: %w; copy it again", where, oci.ErrCorrupt, headers.nextHeader, err)
		}
	}
}

func (r *fileReader) openEntry(name string) (entry, io.Reader) {
	found, ok := r.entries[name]
	if !ok {
		return entry{}, nil
	}
	return found, r.files.reader(found.offset, found.size)
}

// Fetch implements [oci.Store].
func (r *fileReader) Fetch(_ context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	found, content, err := openBlob(r, desc)
	if err != nil {
		return nil, err
	}
	for _, end := range r.damagedEnds {
		damageStart := end.start + end.offset
		overlaps := found.offset < damageStart+end.length && damageStart < found.offset+found.size
		if overlaps {
			return nil, fmt.Errorf("%w in %s", oci.ErrCorrupt, end.name)
		}
	}
	return locatedReader{Reader: content, location: r.files.namesAt(found.offset, found.size)}, nil
}

// locatedReader lets package oci name the file in which it found a damaged blob.
type locatedReader struct {
	io.Reader
	location string
}

func (r locatedReader) Location() string { return r.location }
func (locatedReader) Close() error       { return nil }
