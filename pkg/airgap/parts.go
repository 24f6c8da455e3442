package airgap

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// FAT32 is a part size that a FAT32 file system takes.
const FAT32 = 4<<30 - 1<<20

// ErrInvalidSplit marks a part size that the archive can't be cut to.
var ErrInvalidSplit = errors.New("can't split the archive")

const (
	partsFile = "parts.json"
	// partEntrySize is the room that parts.json has for each part.
	partEntrySize = 128
	// maxParts keeps the numbers at three digits, so that `cat FILE.*` joins them in order.
	maxParts        = 999
	firstPartSuffix = ".001"
	// hashedEndSize is how much of each end of a part is hashed. That finds parts
	// that were mixed up without reading them twice. The digests of the blobs
	// find all other damage.
	hashedEndSize = 4 << 10
)

// partInfo is an entry of parts.json. The first part holds that file, so its
// own entry has only a size.
type partInfo struct {
	Size int64  `json:"size"`
	Head string `json:"head,omitempty"`
	Tail string `json:"tail,omitempty"`
}

// partName is the name of a part. The first has the index 0.
func partName(base string, index int) string { return fmt.Sprintf("%s.%03d", base, index+1) }

var partNamePattern = regexp.MustCompile(`^(.*)\.(\d{3})$`)

// parsePartName is the reverse of [partName].
func parsePartName(name string) (base string, index int, ok bool) {
	match := partNamePattern.FindStringSubmatch(name)
	if match == nil {
		return "", 0, false
	}
	number, _ := strconv.Atoi(match[2])
	return match[1], number - 1, number > 0
}

// planFiles plans an archive, and returns the size of each of its files.
// partSize is zero for an archive in one file.
func planFiles(c *contents, partSize int64) (*plan, []int64, error) {
	if partSize <= 0 {
		p, err := newPlan(c, 0)
		if err != nil {
			return nil, nil, err
		}
		return p, []int64{p.size}, nil
	}
	// The list of parts takes room itself, which may call for one part more.
	// So plan again until the count is stable.
	count := int64(1)
	for {
		p, err := newPlan(c, int(count))
		if err != nil {
			return nil, nil, err
		}
		needed := (p.size-1)/partSize + 1
		listFitsFirstPart := p.partList.blobOffset() <= partSize
		if needed > maxParts || !listFitsFirstPart {
			return nil, nil, fmt.Errorf("%w of %d bytes into parts of %d: there would be too many; choose a larger size", ErrInvalidSplit, p.size, partSize)
		}
		if needed == count {
			sizes := slices.Repeat([]int64{partSize}, int(count))
			sizes[count-1] = p.size - (count-1)*partSize
			return p, sizes, nil
		}
		count = needed
	}
}

// head and tail are the two ranges of a part that are hashed.
func (p *part) head() span { return span{part: p, length: min(p.size, hashedEndSize)} }

func (p *part) tail() span {
	length := min(p.size, hashedEndSize)
	return span{part: p, offset: p.size - length, length: length}
}

func (s span) shortHash() (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(s.file, s.offset, s.length)); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

func (p *part) info() (partInfo, error) {
	head, headErr := p.head().shortHash()
	tail, tailErr := p.tail().shortHash()
	return partInfo{Size: p.size, Head: head, Tail: tail}, errors.Join(headErr, tailErr)
}

// writePartList writes parts.json into the room that the plan kept for it. All
// else must have been written.
func writePartList(files fileSet, room segment) error {
	list := []partInfo{{Size: files[0].size}}
	for _, p := range files[1:] {
		info, err := p.info()
		if err != nil {
			return p.writeFailed(err)
		}
		list = append(list, info)
	}
	filled := &plan{size: room.offset}
	if err := filled.addJSON(partsFile, list, len(list)*partEntrySize); err != nil {
		return err
	}
	_, err := files.writer(room.offset, int64(len(room.data))).Write(filled.segments[0].data)
	return err
}

// furtherParts returns the list of all parts, or nil if the first file is the whole archive.
func (r *fileReader) furtherParts() ([]partInfo, error) {
	var list []partInfo
	if err := readJSON(r, partsFile, &list); err != nil {
		return nil, err
	}
	impossible := func(info partInfo) bool { return info.Size <= 0 || info.Size > maxArchiveSize }
	if len(list) > maxParts || slices.ContainsFunc(list, impossible) {
		return nil, fmt.Errorf("%s: %w: it lists too many parts, or a part with an impossible size; copy the first part again", partsFile, oci.ErrCorrupt)
	}
	if len(list) < 2 {
		return nil, nil
	}
	first := r.files[0]
	joined := first.size > list[0].Size && !strings.HasSuffix(first.name, firstPartSuffix)
	if joined {
		return nil, nil
	}
	return list, nil
}

// openParts adds the other parts to the first. Its error names every part that is wrong.
func (r *fileReader) openParts(list []partInfo) error {
	first := r.files[0]
	base, ok := strings.CutSuffix(first.name, firstPartSuffix)
	if !ok {
		return damagedParts(fmt.Errorf("%s is the first of %d parts, and its name must end in %s", first.name, len(list), firstPartSuffix))
	}
	var problems []error
	for index, listed := range list {
		if index > 0 {
			name := partName(base, index)
			p, err := openPart(name)
			if errors.Is(err, fs.ErrNotExist) {
				problems = append(problems, fmt.Errorf("%s, part %d of %d, is missing; all parts go in one folder, where links to them will do", name, index+1, len(list)))
				continue
			}
			if err != nil {
				return err
			}
			p.start = r.files.size()
			r.files = append(r.files, p)
		}
		p := r.files[len(r.files)-1]
		found, err := p.info()
		if err != nil {
			return err
		}
		if problem := r.comparePart(p, index, found, listed); problem != nil {
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		return damagedParts(errors.Join(append(problems, r.damagedEndsError())...))
	}
	return nil
}

// comparePart returns an error for a part that is cut short or belongs elsewhere.
// A part that differs at one end only is more likely damaged than foreign. That
// end goes into damagedEnds, so that the blob there and its image get named too.
func (r *fileReader) comparePart(p *part, index int, found, listed partInfo) error {
	sameHead := index == 0 || found.Head == listed.Head
	sameTail := index == 0 || found.Tail == listed.Tail
	// A file that is shorter than the hashed end can't show whether its head is right.
	startsRight := sameHead || p.size < hashedEndSize
	bothEndsDiffer := !sameHead && !sameTail
	switch {
	case p.size < listed.Size && startsRight:
		return fmt.Errorf("%s is cut short, at %d of %d bytes; copy it again", p.name, p.size, listed.Size)
	case p.size != listed.Size || bothEndsDiffer:
		return fmt.Errorf("%s is not part %d of the archive that %s begins: it is from another release, or out of order", p.name, index+1, r.files[0].name)
	case !sameHead:
		r.damagedEnds = append(r.damagedEnds, p.head())
	case !sameTail:
		r.damagedEnds = append(r.damagedEnds, p.tail())
	}
	return nil
}

func damagedParts(err error) error { return fmt.Errorf("the archive is %w:\n%w", oci.ErrCorrupt, err) }

func (r *fileReader) damagedEndsError() error {
	var problems []error
	for _, end := range r.damagedEnds {
		problems = append(problems, fmt.Errorf("%s is %w, or from another release; copy it again", end.name, oci.ErrCorrupt))
	}
	return errors.Join(problems...)
}
