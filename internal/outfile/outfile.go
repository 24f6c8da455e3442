// Package outfile keeps a command's output from destroying a file. An output
// may replace only an empty file or an older output of its own kind, and never
// one of the command's inputs. A small output is replaced whole or not at all.
// The package also has the files that a command keeps for itself: its cache and its scratch files.
package outfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrRefused marks an output that was not written, because a file that must
// be kept is in its place.
var ErrRefused = errors.New("refusing to overwrite")

// Kind is a kind of file that a command writes.
type Kind struct {
	// Name completes the sentence "it is not ...", such as "a receipt".
	Name string
	// Matches reads as much as it needs to tell whether content is of this kind.
	Matches func(content io.Reader) bool
}

// Check returns nil if an output of the given kind may be written to path: if
// nothing is there, or an empty file, or a file of that kind. A link counts as
// the file that it leads to.
func Check(path string, kind Kind) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%w %s: %w; give -o another name", ErrRefused, path, Cause(err))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%w %s: it is not a regular file; give -o the name of one", ErrRefused, path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w %s: it can't be read to see what it is (%w); give -o another name", ErrRefused, path, Cause(err))
	}
	defer file.Close()
	if !kind.Matches(file) {
		return fmt.Errorf("%w %s: it is not %s; give -o another name, or move that file away", ErrRefused, path, kind.Name)
	}
	return nil
}

// CheckNotInput fails if any of the outputs is one of the inputs, under any
// name or through any link. Names that lead to no file are skipped.
func CheckNotInput(outputs, inputs []string) error {
	var read []fs.FileInfo
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil {
			read = append(read, info)
		}
	}
	for _, output := range outputs {
		written, err := os.Stat(output)
		if err != nil {
			continue
		}
		for _, input := range read {
			if os.SameFile(written, input) {
				return fmt.Errorf("%w %s: this command also reads it; give -o another name", ErrRefused, output)
			}
		}
	}
	return nil
}

// FollowLink returns the file that path leads to if path is a symbolic link,
// and else path itself. Replacing that file leaves the link in place.
func FollowLink(path string) string {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return path
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return target
}

// Replace writes data to a temporary file, and renames that to path once it is
// on the disk. After any failure, path is as it was. The new file has the
// permissions perm, less the umask.
func Replace(path string, data []byte, perm fs.FileMode) error {
	err := writeByRename(path, perm, func(file *os.File) error {
		_, err := file.Write(data)
		return cmp.Or(err, file.Sync())
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, Cause(err))
	}
	return nil
}

// writeByRename has write fill a temporary file, and renames that to path unless anything fails.
func writeByRename(path string, perm fs.FileMode, write func(*os.File) error) error {
	temporary := filepath.Join(filepath.Dir(path), ".bundle-"+rand.Text())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = cmp.Or(write(file), file.Close())
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// Cause strips the file names from an error of package os, so that a message
// can name the output and not a temporary file.
func Cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return failed.Err
	}
	return err
}
