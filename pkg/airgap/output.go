package airgap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// output is an archive that is being written. Its files have partial names
// until commit gives them their final ones.
type output struct {
	destination
	files fileSet
	disk  disk
	// resumable says that an interrupted run has written to these files.
	resumable bool
}

// disk is what is known about the file system that takes an archive.
type disk struct {
	// free is negative where it is not known.
	free int64
	// noSparseFiles is set for FAT32 and exFAT, which have no sparse files. A write past
	// the end of a file first writes zeros up to there, and so does reserving space.
	// Either would write every byte twice, so such a disk is written in order.
	noSparseFiles bool
	fat32         bool
}

// writeError is a failure of the output's disk, as opposed to one of the source.
type writeError struct {
	name string
	err  error
}

func (e writeError) Error() string { return "write " + e.name + ": " + e.err.Error() }
func (e writeError) Unwrap() error { return e.err }

// writeFailed names the file by its final name, which is the one that the user knows.
func (p *part) writeFailed(err error) error { return writeError{name: p.name, err: outfile.Cause(err)} }

// createOutput opens a partial file of each size, and makes sure that the disk has room for them.
func createOutput(to destination, sizes []int64) (*output, error) {
	existing, err := to.findExisting()
	if err != nil {
		return nil, err
	}
	o := &output{destination: to}
	var start, missing int64
	for index, size := range sizes {
		p := &part{name: to.finalName(index), start: start, size: size}
		written, err := p.openPartial(to.partialName(index))
		if err != nil {
			return nil, o.abandon(p.writeFailed(err))
		}
		o.files = append(o.files, p)
		o.resumable = o.resumable || written > 0
		start += size
		missing += size - min(written, size)
		// The first file is locked now, so the interrupted run is surely over.
		if index == 0 {
			o.tidyInterruptedRun(existing, len(sizes))
		}
	}
	if err := o.reserveSpace(missing); err != nil {
		return nil, o.abandon(err)
	}
	return o, nil
}

// tidyInterruptedRun prepares an interrupted run's files for reuse. If that run was
// stopped during [output.commit], some parts have their final names, and are renamed
// back. Partial files past this archive's last part are removed.
func (o *output) tidyInterruptedRun(existing existingFiles, fileCount int) {
	partials := existing.partials
	for _, name := range existing.uncommitted {
		if os.Rename(name, name+partialSuffix) == nil {
			partials = append(partials, name+partialSuffix)
		}
	}
	lastNeeded := partName(o.target, fileCount-1) + partialSuffix
	for _, name := range partials {
		if name > lastNeeded { // the numbers all have three digits, so the names sort as they do
			_ = os.Remove(name)
		}
	}
}

// openPartial opens and locks a partial file. It returns the size of what an
// interrupted run left there.
func (p *part) openPartial(name string) (written int64, err error) {
	flag := os.O_RDWR | os.O_CREATE | os.O_EXCL
	if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() {
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(name, flag, 0o666)
	if err != nil {
		return 0, err
	}
	written, err = lockPartial(file)
	if err == nil && written > p.size {
		err = file.Truncate(p.size)
	}
	if err != nil {
		_ = file.Close()
		return 0, err
	}
	p.file = file
	p.direct = openDirect(name, os.O_RDWR)
	return written, nil
}

// lockPartial makes this process the only writer of the file, and returns its size.
func lockPartial(file *os.File) (size int64, err error) {
	locked := tryLock(file)
	opened, err := file.Stat()
	if err != nil {
		return 0, err
	}
	// Another command may have finished and renamed the file since it was opened here.
	named, err := os.Lstat(file.Name())
	stillPartial := err == nil && os.SameFile(opened, named)
	if !locked || !stillPartial {
		return 0, errors.New("another command is writing it; wait for that one, or give -o another name")
	}
	return opened.Size(), nil
}

// reserveSpace lets a full disk show before the first download.
func (o *output) reserveSpace(missing int64) error {
	first := o.files[0]
	o.disk = diskOf(first.file)
	if o.disk.fat32 && first.size >= 4<<30 {
		return first.writeFailed(errors.New("FAT32 takes no file of 4 GiB or more; add --split fat32"))
	}
	if o.disk.free >= 0 && missing > o.disk.free {
		return first.writeFailed(fmt.Errorf("no space: it needs %d MiB, and %d MiB are free; make room, or carry less with --since",
			mebibytes(missing), o.disk.free>>20))
	}
	if o.disk.noSparseFiles {
		return nil
	}
	for _, p := range o.files {
		if err := allocate(p.file, p.size); err != nil {
			return fmt.Errorf("%w (the archive takes %d MiB)", p.writeFailed(err), mebibytes(o.files.size()))
		}
	}
	return nil
}

// mebibytes rounds up.
func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

// commit gives the files their final names, and returns those. The first part
// is renamed last, so that its name always stands for a whole archive.
func (o *output) commit() (names []string, err error) {
	for _, p := range o.files {
		if err := p.file.Sync(); err != nil {
			return nil, p.writeFailed(err)
		}
		names = append(names, p.name)
	}
	if err := o.removeOlderArchive(names); err != nil {
		return nil, err
	}
	for _, p := range slices.Backward(o.files) {
		if err := p.rename(); err != nil {
			return nil, fmt.Errorf("rename %s to %s: %w", p.file.Name(), p.name, outfile.Cause(err))
		}
	}
	o.files.close()
	// Not every system can sync a folder, and the content is safe either way.
	if folder, err := os.Open(filepath.Dir(o.target)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return names, nil
}

// removeOlderArchive removes the files of an older archive that no new file
// replaces, so that none of them can be taken for the new archive. It goes from
// the last part to the first, since only the first identifies the others.
func (o *output) removeOlderArchive(newNames []string) error {
	// Look again, since writing may have taken hours.
	existing, err := o.findExisting()
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(existing.older) {
		if slices.Contains(newNames, name) {
			continue
		}
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove %s, which is from an older archive: %w; move it away", name, outfile.Cause(err))
		}
	}
	return nil
}

// rename keeps the file open where it can, so that the lock lasts until the partial name is gone.
func (p *part) rename() error {
	if os.Rename(p.file.Name(), p.name) == nil {
		return nil
	}
	p.close() // Windows renames no open file
	return os.Rename(p.file.Name(), p.name)
}

// abandon ends a write that failed with err. It keeps the partial files for the
// next run, unless they fill the disk or that run would fail in the same way.
func (o *output) abandon(err error) error {
	o.files.close()
	_, diskFailed := errors.AsType[writeError](err)
	// ErrOmitted means that the source is a delta, and lacks a blob that this archive needs.
	sourceIsBad := errors.Is(err, oci.ErrCorrupt) || errors.Is(err, release.ErrOmitted)
	if !diskFailed && !sourceIsBad {
		return fmt.Errorf("%w\nThe same command goes on from %s", err, o.partialName(0))
	}
	// The first file goes last, since it marks the others as partial.
	for _, p := range slices.Backward(o.files) {
		_ = os.Remove(p.file.Name())
	}
	return err
}
