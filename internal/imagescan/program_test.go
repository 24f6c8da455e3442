package imagescan

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readBytes(program []byte) (lines, names []string, err error) {
	text, names, err := readProgram(io.NewSectionReader(bytes.NewReader(program), 0, int64(len(program))), newTextSearch())
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n"), names, err
}

func TestCompiledPrograms(t *testing.T) {
	wantImages := []string{
		"docker.io/library/busybox:1.36", "docker.io/library/redis:8.0",
		"docker.io/shop/backup:2.1", "docker.io/shop/proxy:v1.39.0",
		"ghcr.io/shop/agent:0.5.0", "ghcr.io/shop/csi:1.10", "ghcr.io/shop/db:16.4", "ghcr.io/shop/db:17.0",
		"ghcr.io/shop/exporter:0.15.0", "ghcr.io/shop/linked:9.1", "ghcr.io/shop/server:1.2.3", "ghcr.io/shop/server:1.2.4",
		"ghcr.io/shop/spilo:4.0-p2", "quay.io/shop/pooler:1.23",
	}
	wantStrings := []string{"v3.32.1", "redis:8.0", "ghcr.io/shop/server:1.2.3", `name:"docker_image" default:"ghcr.io/shop/spilo:4.0-p2"`}
	for _, build := range []struct{ arch, mode string }{{"amd64", "exe"}, {"amd64", "pie"}, {"arm64", "exe"}} {
		t.Run(build.arch+" "+build.mode, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "operator")
			cmd := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-buildmode="+build.mode,
				"-ldflags=-s -w -X main.release=ghcr.io/shop/linked:9.1", "-o", file, ".")
			cmd.Dir = "testdata/operator"
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+build.arch)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			program, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			lines, names, err := readBytes(program)
			if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(names, wantImages) {
				t.Errorf("got the images\n%q, want\n%q", names, wantImages)
			}
			for _, want := range wantStrings {
				if _, found := slices.BinarySearch(lines, want); !found {
					t.Errorf("the strings lack %q", want)
				}
			}
			if _, _, err := readBytes(program[:len(program)/2]); !errors.Is(err, errMalformed) {
				t.Errorf("half of the program gave %v", err)
			}
		})
	}
}

// tinyProgram is the least that passes for a Go program. Its data has the address
// and the length of each string. change may damage its headers.
func tinyProgram(change func(*elf.Header64, []elf.Section64), constants ...string) []byte {
	const base, names = 0x400000, "\x00.rodata\x00.go.buildinfo\x00.text\x00.rela\x00"
	start := uint64(binary.Size(elf.Header64{}))
	var rodata, data []byte
	for _, constant := range constants {
		data = littleEndian.AppendUint64(data, base+start+uint64(len(rodata)))
		data = littleEndian.AppendUint64(data, uint64(len(constant)))
		rodata = append(rodata, constant...)
	}
	rodata = append(rodata, make([]byte, 8-len(rodata)%8)...)
	var body []byte
	var table []elf.Section64
	add := func(name string, kind elf.SectionType, flags elf.SectionFlag, content []byte) {
		offset := start + uint64(len(body))
		table = append(table, elf.Section64{
			Name: uint32(strings.Index(names, name)), Type: uint32(kind), Flags: uint64(flags),
			Addr: base + offset, Off: offset, Size: uint64(len(content)),
		})
		body = append(body, content...)
	}
	add(".rodata", elf.SHT_PROGBITS, elf.SHF_ALLOC, rodata)
	add(".go.buildinfo", elf.SHT_PROGBITS, elf.SHF_ALLOC, data)
	// An instruction that takes an address, with a length after it, for amd64 and for arm64.
	add(".text", elf.SHT_PROGBITS, elf.SHF_ALLOC|elf.SHF_EXECINSTR, []byte("\x48\x8d\x05\xf0\xff\xff\xff\xbb\x01\x00\x00\x00\x00\x00\x00\x90\x00\x00\x00\x91\x21\x00\x80\xd2"))
	add(".rela", elf.SHT_RELA, elf.SHF_ALLOC, make([]byte, 24)) //nolint:misspell // ELF's own name
	add("", elf.SHT_STRTAB, 0, []byte(names))
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64),
		Shoff: start + uint64(len(body)), Shnum: uint16(len(table)), Shstrndx: uint16(len(table) - 1),
	}
	if change != nil {
		change(&header, table)
	}
	file, _ := binary.Append(nil, littleEndian, header)
	file, _ = binary.Append(append(file, body...), littleEndian, table)
	return file
}

func TestMalformedPrograms(t *testing.T) {
	type sections = []elf.Section64
	for name, tt := range map[string]struct {
		change func(*elf.Header64, sections)
		want   string
	}{
		"a section past the end": {func(_ *elf.Header64, s sections) { s[0].Off = 1 << 63 }, "malformed"},
		"a huge section":         {func(_ *elf.Header64, s sections) { s[0].Size = 1 << 62 }, "malformed"},
		"a name past the end":    {func(_ *elf.Header64, s sections) { s[0].Name = 1 << 31 }, "malformed"},
		"huge names":             {func(_ *elf.Header64, s sections) { s[4].Size = 1 << 40 }, "malformed"},
		"a table past the end":   {func(h *elf.Header64, _ sections) { h.Shoff = 1 << 63 }, "malformed"},
		"too many sections":      {func(h *elf.Header64, _ sections) { h.Shnum = 65535 }, "malformed"},
		"no sections":            {func(h *elf.Header64, _ sections) { h.Shnum = 0 }, "no table of sections"},
		"another machine":        {func(h *elf.Header64, _ sections) { h.Machine = uint16(elf.EM_RISCV) }, "RISCV"},
		"another language":       {func(_ *elf.Header64, s sections) { s[1].Name = 0 }, "not a Go program"},
	} {
		_, names, err := readBytes(tinyProgram(tt.change, "ghcr.io/shop/db:1.0"))
		if err == nil || !strings.Contains(err.Error(), tt.want) || names != nil {
			t.Errorf("%s: got %q, %v; want %s", name, names, err, tt.want)
		}
	}
}

func FuzzProgram(f *testing.F) {
	constants := []string{"ghcr.io/shop/db:1.0", "\x03\x01A\x0bdefault:\"x\"", "apiVersion: v1\n---\nimage: a/b:1.0\n"}
	f.Add(tinyProgram(nil, constants...))
	f.Add(tinyProgram(func(h *elf.Header64, _ []elf.Section64) { h.Machine = uint16(elf.EM_AARCH64) }, constants...))
	f.Fuzz(func(t *testing.T, program []byte) {
		lines, names, err := readBytes(program)
		if err != nil && names != nil {
			t.Errorf("got both %q and %v", names, err)
		}
		for i, line := range lines {
			if len(line) > maxStringLength || i > 0 && line <= lines[i-1] {
				t.Errorf("the string %q is too long, or out of order", line)
			}
		}
	})
}
