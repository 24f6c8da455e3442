package upstream

import (
	"bufio"
	"io"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
)

// maxGitObject is above the largest file that GitHub takes.
const maxGitObject = 128 << 20

// storePack unpacks what a Git server sends. go-git holds all of it in memory, so the pack
// first goes to a temporary file, and its sizes are checked on the way.
func (c cache) storePack(pack io.Reader, into storer.Storer) error {
	spool, err := outfile.Nameless(outfile.ScratchFolder(c.Dir))
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := checkPack(io.TeeReader(io.LimitReader(pack, source.MaxBytes), spool)); err != nil {
		return err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return packfile.UpdateObjectStorage(into, bufio.NewReader(spool))
}

// checkPack reads a pack to its end, unless it passes a limit.
func checkPack(pack io.Reader) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	var total int64
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		total += header.Length
		if header.Length > maxGitObject || total > source.MaxBytes {
			return yamlfile.Limitf("the server sends a file of more than %d MiB, or more than %d MiB in all, which is the limit; "+
				"clone it yourself, and use --via URL=FOLDER", maxGitObject>>20, source.MaxBytes>>20)
		}
	}
	_, err = scanner.Checksum()
	return err
}
