package upstream

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/outfile"
)

// cache has what was fetched, under the digest of its content.
type cache struct{ outfile.Cache }

func newCache(dir string) cache {
	return cache{outfile.Cache{Dir: cmp.Or(dir, DefaultCacheDir())}}
}

// DefaultCacheDir is $BUNDLE_CACHE, or else in the user's cache folder. It is empty if there is neither.
func DefaultCacheDir() string {
	if dir := os.Getenv("BUNDLE_CACHE"); dir != "" {
		return dir
	}
	base, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(base, "bundle")
}

func (c cache) blob(want digest.Digest) ([]byte, bool) {
	data, ok := c.Read(want.Algorithm().String(), want.Encoded())
	return data, ok && want.Algorithm().FromBytes(data) == want
}

func (c cache) putBlob(name digest.Digest, data []byte) {
	c.Write(name.Algorithm().String(), name.Encoded(), bytes.NewReader(data))
}

// manifestCache is the cache as an [oci.ManifestCache].
type manifestCache struct {
	cache
	// known says of each repository whether the cache knew it when this run first asked.
	known sync.Map
}

// repositoriesFolder has an empty file for each repository of which the cache has a manifest.
const repositoriesFolder = "repositories"

func (c *manifestCache) Get(sum digest.Digest) ([]byte, bool) { return c.blob(sum) }

func (c *manifestCache) Add(repository string, sum digest.Digest, data []byte) {
	if !c.Knows(repository) {
		c.Write(repositoriesFolder, digest.FromString(repository).Encoded(), bytes.NewReader(nil))
	}
	if _, ok := c.blob(sum); !ok {
		c.putBlob(sum, data)
	}
}

func (c *manifestCache) Knows(repository string) bool {
	_, exists := c.Read(repositoriesFolder, digest.FromString(repository).Encoded())
	known, _ := c.known.LoadOrStore(repository, exists)
	return known == true
}
