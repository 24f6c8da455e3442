package imagescan

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// This file reads an ELF file's table of sections. elf.NewFile is not used, since it
// takes as much memory as a malformed file asks for.

const (
	// Linkers write a few dozen sections.
	maxSections         = 512
	maxDataSections     = 32
	maxSectionNameBytes = 64 << 10
	// maxRelocationBytes is for four million relocations, each of which costs a read.
	maxRelocationBytes = 24 << 22
)

var (
	errNotGo     = errors.New("it is not a Go program")
	errMalformed = errors.New("the program is cut short or malformed")

	littleEndian = binary.LittleEndian

	goSections = []string{".go.buildinfo", ".note.go.buildid", ".gopclntab"}
	// tableSections are large, and hold neither strings nor their addresses.
	tableSections = []string{".gopclntab", ".data.rel.ro.gopclntab", ".eh_frame", ".eh_frame_hdr", ".typelink"}
)

// section is a part of the file, with its address in the running program.
type section struct{ address, offset, size uint64 }

// layout has the sections of a Go program, by what they hold.
type layout struct {
	machine                 elf.Machine
	code, data, relocations []section
}

func readLayout(file *io.SectionReader) (*layout, error) {
	var header elf.Header64
	if err := readStruct(file, 0, &header); err != nil {
		return nil, err
	}
	is64BitLittleEndian := elf.Class(header.Ident[elf.EI_CLASS]) == elf.ELFCLASS64 && elf.Data(header.Ident[elf.EI_DATA]) == elf.ELFDATA2LSB
	if !is64BitLittleEndian || elf.Type(header.Type) == elf.ET_REL {
		return nil, errNotGo
	}
	if header.Shnum == 0 {
		return nil, errors.New("the program has no table of sections, as after UPX")
	}
	if header.Shnum > maxSections || header.Shstrndx >= header.Shnum {
		return nil, errMalformed
	}
	table := make([]elf.Section64, header.Shnum)
	if err := readStruct(file, header.Shoff, table); err != nil {
		return nil, err
	}
	names := make([]byte, min(table[header.Shstrndx].Size, maxSectionNameBytes))
	if err := readStruct(file, table[header.Shstrndx].Off, names); err != nil {
		return nil, err
	}
	return sortSections(elf.Machine(header.Machine), table, names, uint64(file.Size()))
}

func readStruct(file *io.SectionReader, offset uint64, into any) error {
	if offset > uint64(file.Size()) {
		return errMalformed
	}
	err := binary.Read(io.NewSectionReader(file, int64(offset), file.Size()), littleEndian, into)
	if err != nil && !isLocalFailure(err) {
		return errMalformed
	}
	return err
}

func sortSections(machine elf.Machine, table []elf.Section64, names []byte, fileSize uint64) (*layout, error) {
	l := &layout{machine: machine}
	isGo := false
	bytesLeft := fileSize // sections that overlap would multiply the work
	for _, header := range table {
		kind, flags := elf.SectionType(header.Type), elf.SectionFlag(header.Flags)
		if kind == elf.SHT_NOBITS || flags&elf.SHF_ALLOC == 0 {
			continue
		}
		if header.Size > bytesLeft || header.Off > fileSize-header.Size || int64(header.Name) > int64(len(names)) {
			return nil, errMalformed
		}
		bytesLeft -= header.Size
		name, _, _ := bytes.Cut(names[header.Name:], []byte{0})
		isGo = isGo || slices.Contains(goSections, string(name))
		s := section{address: header.Addr, offset: header.Off, size: header.Size}
		switch {
		case kind == elf.SHT_RELA: //nolint:misspell // ELF's own name
			l.relocations = append(l.relocations, s)
		case kind != elf.SHT_PROGBITS, slices.Contains(tableSections, string(name)):
		case flags&elf.SHF_EXECINSTR != 0:
			l.code = append(l.code, s)
		default:
			l.data = append(l.data, s)
		}
	}
	slices.SortFunc(l.data, func(a, b section) int { return cmp.Compare(a.offset, b.offset) })
	switch {
	case !isGo:
		return nil, errNotGo
	case machine != elf.EM_X86_64 && machine != elf.EM_AARCH64:
		return nil, fmt.Errorf("the program is for %s, and only those for amd64 and arm64 are read", machine)
	case len(l.data) > maxDataSections, totalSize(l.relocations) > maxRelocationBytes:
		return nil, errMalformed
	case totalSize(l.data) > maxDataBytes:
		return nil, fmt.Errorf("the program has more than %d MiB of data", maxDataBytes>>20)
	}
	return l, nil
}

func totalSize(sections []section) (size uint64) {
	for _, s := range sections {
		size += s.size
	}
	return size
}

// locate gives the place in the file of an address in the program's data, and how many
// bytes of its section follow. That is 0 for any other address.
func (l *layout) locate(address uint64) (offset, room uint64) {
	for _, s := range l.data {
		if within := address - s.address; within < s.size {
			return s.offset + within, s.size - within
		}
	}
	return 0, 0
}

// window reads a file through a buffer, which suits reads that mostly go forward.
type window struct {
	file   *io.SectionReader
	buffer []byte
	// start is the offset of the buffer's first byte.
	start uint64
	// err is the first failure of the disk.
	err error
}

func newWindow(file *io.SectionReader, size int) *window {
	return &window{file: file, buffer: make([]byte, 0, size)}
}

// at gives length bytes, or fewer at the end of the file or past the buffer's size.
// They are valid until the next call.
func (w *window) at(offset, length uint64) []byte {
	if offset < w.start || offset+length > w.start+uint64(len(w.buffer)) {
		n, err := w.file.ReadAt(w.buffer[:cap(w.buffer)], int64(offset))
		if w.err == nil && isLocalFailure(err) {
			w.err = err
		}
		w.start, w.buffer = offset, w.buffer[:n]
	}
	rest := w.buffer[offset-w.start:]
	return rest[:min(length, uint64(len(rest)))]
}
