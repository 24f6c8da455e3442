package upstream

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"
)

// cache is a folder of files that are named after their content. It only saves
// work, so its errors are ignored: a file that can't be read counts as absent,
// and one that can't be written is fetched again next time.
type cache struct{ dir string }

func newCache(dir string) cache {
	return cache{cmp.Or(dir, DefaultCacheDir())}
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
	data, ok := c.read(want.Algorithm().String(), want.Encoded())
	return data, ok && want.Algorithm().FromBytes(data) == want
}

func (c cache) putBlob(name digest.Digest, data []byte) {
	c.write(name.Algorithm().String(), name.Encoded(), data)
}

// read leaves verifying to its caller.
func (c cache) read(kind, name string) ([]byte, bool) {
	if c.dir == "" {
		return nil, false
	}
	data, err := os.ReadFile(filepath.Join(c.dir, kind, name))
	return data, err == nil
}

// write does not sync: a file that a crash cuts short fails its check, and is fetched again.
func (c cache) write(kind, name string, data []byte) {
	folder := filepath.Join(c.dir, kind)
	if c.dir == "" || os.MkdirAll(folder, 0o700) != nil {
		return
	}
	file, err := os.CreateTemp(folder, ".partial-*")
	if err != nil {
		return
	}
	_, err = file.Write(data)
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), filepath.Join(folder, name))
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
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
		c.write(repositoriesFolder, digest.FromString(repository).Encoded(), nil)
	}
	if _, ok := c.blob(sum); !ok {
		c.putBlob(sum, data)
	}
}

func (c *manifestCache) Knows(repository string) bool {
	_, exists := c.read(repositoriesFolder, digest.FromString(repository).Encoded())
	known, _ := c.known.LoadOrStore(repository, exists)
	return known == true
}
