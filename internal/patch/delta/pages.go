package delta

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"math/bits"
	"slices"
)

// Neither text fits in memory. So the target is searched a piece at a time, among the pages of the base that are
// most like that piece. Content decides this and not paths, so a file is found that was renamed, or is no file at all.
const (
	pieceSize = 4<<20 - bytes.MinRead // so that its buffer does not double
	pageSize  = 1 << 16
	maxPages  = 256

	// A large base gets fewer anchors, so that their table stays within 16 MiB.
	maxAnchorBits = 21
	minAnchorGap  = 64
)

// A pageIndex knows which page of the base has an anchor. Anchors are the places where the hash of the last 32 bytes
// has some rare form, so the same content has the same anchors wherever it lies.
type pageIndex struct {
	pages     int
	threshold uint64
	anchors   []anchor // by hash
}

type anchor struct {
	check uint32
	page  uint32 // from 1
}

var gear = func() (table [256]uint64) {
	state := uint64(1)
	for i := range table {
		state = state*6364136223846793005 + 1442695040888963407
		table[i] = state ^ state>>29
	}
	return table
}()

func newPageIndex(base *io.SectionReader) (*pageIndex, error) {
	// The table ends up half full.
	anchorBits := min(bits.Len64(uint64(2*base.Size()/minAnchorGap)), maxAnchorBits)
	gap := max(minAnchorGap, 2*base.Size()>>anchorBits)
	x := &pageIndex{
		pages:     int((base.Size() + pageSize - 1) / pageSize),
		threshold: ^uint64(0) / uint64(gap),
		anchors:   make([]anchor, 1<<anchorBits),
	}
	buf := make([]byte, pageSize)
	for page := range x.pages {
		text, err := readPage(buf[:0], base, page)
		if err != nil {
			return nil, err
		}
		x.eachAnchor(text, func(slot *anchor, check uint32) {
			if slot.page == 0 {
				*slot = anchor{check, uint32(page + 1)}
			}
		})
	}
	return x, nil
}

func (x *pageIndex) eachAnchor(text []byte, visit func(slot *anchor, check uint32)) {
	var hash, last uint64
	threshold := x.threshold
	for _, b := range text {
		hash = hash<<2 + gear[b]
		if hash < threshold && hash != last {
			last = hash
			mixed := hash * 0x9e3779b97f4a7c15
			visit(&x.anchors[int(mixed>>(64-maxAnchorBits))&(len(x.anchors)-1)], uint32(mixed>>8))
		}
	}
}

// pagesLike returns, in order, the pages that share most anchors with piece, and their neighbours.
func (x *pageIndex) pagesLike(piece []byte) []int {
	shared := map[int]int{}
	x.eachAnchor(piece, func(slot *anchor, check uint32) {
		if slot.page > 0 && slot.check == check {
			shared[int(slot.page-1)]++
		}
	})
	// A table of addresses may share no anchor, yet lies next to what does.
	const reach = 8
	scores := map[int]int{}
	for page, count := range shared {
		for near := max(0, page-reach); near <= min(page+reach, x.pages-1); near++ {
			scores[near] += count << (reach - max(near-page, page-near))
		}
	}
	pages := slices.SortedFunc(maps.Keys(scores), func(a, b int) int { return cmp.Or(scores[b]-scores[a], a-b) })
	pages = pages[:min(len(pages), maxPages)]
	slices.Sort(pages)
	return pages
}

// readPage appends a page to buf, which has room for it.
func readPage(buf []byte, base *io.SectionReader, page int) ([]byte, error) {
	offset := int64(page) * pageSize
	end := len(buf) + int(min(pageSize, base.Size()-offset))
	_, err := base.ReadAt(buf[len(buf):end], offset)
	return buf[:end], err
}
