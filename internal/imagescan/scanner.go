// Package imagescan reads what an operator's image says about the images that the
// operator starts: the strings of its Go programs, and its manifests and other text files.
//
// It runs nothing from the image. Each layer is streamed once, and what it holds is
// cached under the layer's digest. Memory does not grow with the image: what lies past
// a limit is listed in [Contents.Unread].
package imagescan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bundle/bundle/internal/outfile"
	"github.com/bundle/bundle/pkg/oci"
)

// The limits, which docs/images.md states.
const (
	// maxLayerBytes bounds one layer, unpacked.
	maxLayerBytes = 8 << 30
	// maxZstdWindow is the memory that a layer's decoder may ask for.
	maxZstdWindow = 32 << 20
	// maxFiles bounds the files of all layers together.
	maxFiles = 500_000
	// maxLayerText bounds the text that is searched for images in one layer.
	maxLayerText = 256 << 20
	// maxProgramBytes bounds one program, and maxDataBytes what in it is neither code nor tables.
	maxProgramBytes = 1 << 30
	maxDataBytes    = 128 << 20
	// maxStrings and maxStringBytes bound the strings of one program.
	maxStrings     = 1 << 20
	maxStringBytes = 12 << 20
	// maxImages bounds the names in one file or program.
	maxImages = 10_000
	// maxContentBytes bounds a [Contents].
	maxContentBytes = 24 << 20

	// maxStringLength and maxTextLength are what is kept of a string and of a text file.
	maxStringLength = 256
	maxTextLength   = 64 << 10
)

// Contents is an image as a container would see it, after whiteouts and
// replacements by later layers. Its lists are sorted by path.
type Contents struct {
	// Env is from the image's config, and Command is its Entrypoint and Cmd.
	Env      map[string]string
	Command  []string
	Programs []Program
	Files    []File
	// Unread has "PATH: why" for each program, file or layer that is huge, cut or malformed.
	Unread []string
}

// Program is a Go program for amd64 or arm64.
type Program struct {
	// Path is absolute.
	Path string
	// Strings are its constants and struct tags that are printable, one line, and at
	// most 256 bytes long. They are sorted and distinct.
	Strings []string
	// Images are the full names of those strings that are plainly images, and of the
	// images in the manifests that are embedded in the program.
	Images []string
}

// File is a manifest, a template or a configuration file.
type File struct {
	// Path is absolute.
	Path string
	// Text is the first 64 KiB.
	Text string
	// Images are the full names of the images that the whole file names.
	Images []string
}

// Scanner reads images. It is safe for concurrent use.
type Scanner struct {
	cache outfile.Cache
	// reading makes reads take turns. So their memory does not add up, and a layer
	// that two images share is fetched once.
	reading sync.Mutex
}

// New makes a scanner that caches below cacheDir, or nowhere if that is empty.
func New(cacheDir string) *Scanner { return &Scanner{cache: outfile.Cache{Dir: cacheDir}} }

// Read reads an image, or one Linux platform of an index. It fails only if the image
// can't be fetched, does not match its digest, or is [oci.ErrNotImage].
//
// The scanner keeps nothing in memory, so a second Read of an image reads the cache again.
func (s *Scanner) Read(ctx context.Context, artifact oci.Artifact) (*Contents, error) {
	image, err := artifact.ReadImage(ctx)
	if err != nil {
		return nil, err
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	files := newFileSystem()
	for _, layer := range slices.Backward(image.Layers) {
		if err := s.eachRecord(ctx, artifact.Store, layer, files.add); err != nil {
			return nil, fmt.Errorf("read the image's files: %w", err)
		}
		files.depth++
	}
	contents := files.contents()
	contents.Command = slices.Concat(image.Config.Entrypoint, image.Config.Cmd)
	contents.Env = map[string]string{}
	for _, variable := range image.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		contents.Env[name] = value
	}
	return contents, nil
}
