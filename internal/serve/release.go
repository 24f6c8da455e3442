package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/distribution/distribution/v3/registry/api/errcode"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// ListenRelease binds the address for a read-only registry that holds one
// release, under the empty prefix. Only what the record reaches is served, and
// each blob is hashed on its way out.
func ListenRelease(ctx context.Context, r *release.Release, opts Options) (*Server, error) {
	items, err := r.RegistryItems(ctx, oci.Prefix{})
	if err != nil {
		return nil, err
	}
	registry := &releaseRegistry{repositories: map[string]*releaseRepository{}}
	for _, item := range items {
		if err := registry.add(ctx, item); err != nil {
			return nil, err
		}
	}
	opts.ReadOnly = true
	return listen(ctx, opts, func(s *Server) error {
		registry.log = s.log
		return s.setUp(opts, func() (http.Handler, error) { return registry, nil })
	})
}

// releaseRegistry answers the reading half of the distribution protocol from one release.
type releaseRegistry struct {
	repositories map[string]*releaseRepository
	log          *log.Logger
}

type releaseRepository struct {
	tags      map[string]digest.Digest
	manifests map[digest.Digest]oci.Manifest
	// blobs has a graph of each single blob, which knows how to read and verify it.
	blobs map[digest.Digest]*oci.Graph
	// referrers is keyed by their subject.
	referrers map[digest.Digest][]ocispec.Descriptor
}

func (reg *releaseRegistry) add(ctx context.Context, item oci.Item) error {
	repo := reg.repositories[item.To.Repository]
	if repo == nil {
		repo = &releaseRepository{
			tags:      map[string]digest.Digest{},
			manifests: map[digest.Digest]oci.Manifest{},
			blobs:     map[digest.Digest]*oci.Graph{},
			referrers: map[digest.Digest][]ocispec.Descriptor{},
		}
		reg.repositories[item.To.Repository] = repo
	}
	if item.To.Tag != "" {
		repo.tags[item.To.Tag] = item.Descriptor.Digest
	}
	graph, err := oci.Walk(ctx, []oci.Item{item})
	if err != nil {
		return err
	}
	maps.Copy(repo.blobs, graph.SplitByBlob())
	for _, manifest := range graph.Manifests() {
		repo.addManifest(manifest)
	}
	return nil
}

func (repo *releaseRepository) addManifest(manifest oci.Manifest) {
	desc := manifest.Descriptor
	if _, known := repo.manifests[desc.Digest]; known {
		return
	}
	repo.manifests[desc.Digest] = manifest
	var parsed ocispec.Manifest
	if json.Unmarshal(manifest.Data, &parsed) != nil || parsed.Subject == nil {
		return
	}
	subject := parsed.Subject.Digest
	repo.referrers[subject] = append(repo.referrers[subject], ocispec.Descriptor{
		MediaType:    desc.MediaType,
		Digest:       desc.Digest,
		Size:         desc.Size,
		ArtifactType: cmp.Or(parsed.ArtifactType, parsed.Config.MediaType),
		Annotations:  parsed.Annotations,
	})
}

func (reg *releaseRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	to := routeOf(r)
	repo := reg.repositories[to.repository]
	switch {
	case r.URL.Path == "/v2/" || r.URL.Path == "/v2":
		writeJSON(w, "application/json", struct{}{})
	case r.URL.Path == "/v2/_catalog":
		names := paginate(w, r, slices.Sorted(maps.Keys(reg.repositories)))
		writeJSON(w, "application/json", map[string]any{"repositories": names})
	case repo == nil:
		_ = errcode.ServeJSON(w, errcode.ErrorCodeNameUnknown)
	case to.kind == "tags":
		tags := paginate(w, r, slices.Sorted(maps.Keys(repo.tags)))
		writeJSON(w, "application/json", map[string]any{"name": to.repository, "tags": tags})
	case to.kind == "referrers":
		writeJSON(w, ocispec.MediaTypeImageIndex, ocispec.Index{
			Versioned: specs.Versioned{SchemaVersion: 2},
			MediaType: ocispec.MediaTypeImageIndex,
			Manifests: append([]ocispec.Descriptor{}, repo.referrers[digest.Digest(to.name)]...),
		})
	case to.kind == "manifests":
		repo.serveManifest(w, to.name)
	default:
		reg.serveBlob(w, r, repo.blobs[digest.Digest(to.name)])
	}
}

func setContentHeaders(w http.ResponseWriter, mediaType string, content digest.Digest, length int64) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", content.String())
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
}

func (repo *releaseRepository) serveManifest(w http.ResponseWriter, tagOrDigest string) {
	manifest, ok := repo.manifests[cmp.Or(repo.tags[tagOrDigest], digest.Digest(tagOrDigest))]
	if !ok {
		_ = errcode.ServeJSON(w, errcode.ErrorCodeManifestUnknown)
		return
	}
	setContentHeaders(w, manifest.Descriptor.MediaType, manifest.Descriptor.Digest, manifest.Descriptor.Size)
	_, _ = w.Write(manifest.Data)
}

// serveBlob always reads a blob from its start, even for a range, since only
// the whole can be verified.
func (reg *releaseRegistry) serveBlob(w http.ResponseWriter, r *http.Request, blob *oci.Graph) {
	if blob == nil {
		_ = errcode.ServeJSON(w, errcode.ErrorCodeBlobUnknown)
		return
	}
	desc := blob.Blobs()[0]
	status := http.StatusOK
	start, ranged := resumeOffset(r.Header.Get("Range"), desc.Size)
	if ranged {
		status = http.StatusPartialContent
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, desc.Size-1, desc.Size))
	}
	setContentHeaders(w, "application/octet-stream", desc.Digest, desc.Size-start)
	w.WriteHeader(status)
	if r.Method == http.MethodHead {
		return
	}
	body := &skipWriter{to: w, skip: start}
	err := blob.Copy(r.Context(), func(ocispec.Descriptor) io.Writer { return body }, nil)
	if err == nil {
		return
	}
	clientLeft := body.failed || r.Context().Err() != nil
	if !clientLeft {
		reg.log.Printf("not served: %v; copy the archive again, and restart", err)
	}
	// This drops the connection, so that the client can't take what it got for the whole blob.
	panic(http.ErrAbortHandler)
}

// resumeOffset accepts only a range that runs to the end of the blob, which is
// how clients resume. For any other range the whole blob is sent.
func resumeOffset(header string, size int64) (start int64, ok bool) {
	_, _ = fmt.Sscanf(header, "bytes=%d-", &start)
	inBlob := start >= 0 && start < size
	toTheEnd := header == fmt.Sprintf("bytes=%d-", start) || header == fmt.Sprintf("bytes=%d-%d", start, size-1)
	if !inBlob || !toTheEnd {
		return 0, false
	}
	return start, true
}

// skipWriter drops the first bytes that are written to it.
type skipWriter struct {
	to     io.Writer
	skip   int64
	failed bool
}

func (s *skipWriter) Write(data []byte) (int, error) {
	skipped := min(s.skip, int64(len(data)))
	s.skip -= skipped
	n, err := s.to.Write(data[skipped:])
	s.failed = err != nil
	return int(skipped) + n, err
}
