package checkout

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sort"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// objectStore is go-git's storage, except that it searches the index of a pack on disk.
// go-git loads each index whole, at about 110 bytes for every object in the history. A
// repository that bots commit to has millions, and only the last commit is needed here.
type objectStore struct {
	*filesystem.Storage
	cache cache.Object
	packs []plumbing.Hash
}

// EncodedObject leaves to go-git what no pack of this repository has: loose objects,
// and those of the repository that a clone refers to.
func (s *objectStore) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	if found, ok := s.cache.Get(hash); ok {
		return found, nil
	}
	for _, pack := range s.packs {
		found, err := s.readPacked(s.Filesystem().Join("objects", "pack", "pack-"+pack.String()), hash)
		if err == nil {
			return found, nil
		}
	}
	return s.Storage.EncodedObject(kind, hash)
}

func (s *objectStore) readPacked(name string, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	indexFile, err := s.Filesystem().Open(name + ".idx")
	if err != nil {
		return nil, err
	}
	defer func() { _ = indexFile.Close() }()
	index := packIndex{file: indexFile}
	if _, err := index.FindOffset(hash); err != nil {
		return nil, err
	}
	pack, err := s.Filesystem().Open(name + ".pack")
	if err != nil {
		return nil, err
	}
	defer func() { _ = pack.Close() }()
	return packfile.NewPackfileWithCache(index, nil, pack, s.cache, 0).Get(hash)
}

// packIndex reads a pack's .idx file, of version 2. After its header, that has five tables:
// the count of hashes up to each first byte, the sorted hashes, their checksums, their
// offsets, and the offsets past 2 GiB.
type packIndex struct {
	// Index is nil, and only fills in the methods that reading an object never calls.
	idxfile.Index

	file billy.File
}

const (
	indexHeader = "\xfftOc\x00\x00\x00\x02"
	hashesStart = int64(len(indexHeader)) + 256*4
	hashSize    = int64(len(plumbing.ZeroHash))
	// isLarge marks an offset that is a position in the table of large offsets.
	isLarge = 1 << 31
)

// FindOffset gives the place of an object in the pack.
func (x packIndex) FindOffset(hash plumbing.Hash) (int64, error) {
	var faults error
	read := func(at, size int64) []byte {
		data := make([]byte, size)
		_, err := io.ReadFull(io.NewSectionReader(x.file, at, size), data)
		faults = errors.Join(faults, err)
		return data
	}
	if string(read(0, int64(len(indexHeader)))) != indexHeader {
		return 0, idxfile.ErrUnsupportedVersion
	}
	count := int64(binary.BigEndian.Uint32(read(hashesStart-4, 4)))
	position, isFound := sort.Find(int(count), func(i int) int {
		return bytes.Compare(hash[:], read(hashesStart+int64(i)*hashSize, hashSize))
	})
	if !isFound {
		return 0, plumbing.ErrObjectNotFound
	}
	offsetsStart := hashesStart + count*(hashSize+4)
	offset := int64(binary.BigEndian.Uint32(read(offsetsStart+int64(position)*4, 4)))
	if offset >= isLarge {
		offset = int64(binary.BigEndian.Uint64(read(offsetsStart+count*4+(offset-isLarge)*8, 8)))
	}
	return offset, faults
}

// FindHash is asked only for the key under which a delta's base may be cached. The
// index can't say without being read whole, and nothing is cached under the zero hash.
func (packIndex) FindHash(int64) (plumbing.Hash, error) { return plumbing.ZeroHash, nil }
