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
	"regexp"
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
	registry := &inPlace{repositories: map[string]*repository{}, log: cmp.Or(opts.ErrorLog, log.New(io.Discard, "", 0))}
	for _, item := range items {
		if err := registry.add(ctx, item); err != nil {
			return nil, err
		}
	}
	opts.ReadOnly = true
	return listen(ctx, opts, func(*Server) (http.Handler, error) { return registry, nil })
}

// inPlace speaks the reading half of the distribution protocol.
type inPlace struct {
	repositories map[string]*repository
	log          *log.Logger
}

type repository struct {
	tags      map[string]digest.Digest
	manifests map[digest.Digest]oci.Manifest
	blobs     map[digest.Digest]*oci.Graph
	referrers map[digest.Digest][]ocispec.Descriptor
}

func (p *inPlace) add(ctx context.Context, item oci.Item) error {
	repo := p.repositories[item.To.Repository]
	if repo == nil {
		repo = &repository{map[string]digest.Digest{}, map[digest.Digest]oci.Manifest{}, map[digest.Digest]*oci.Graph{}, map[digest.Digest][]ocispec.Descriptor{}}
		p.repositories[item.To.Repository] = repo
	}
	if item.To.Tag != "" {
		repo.tags[item.To.Tag] = item.Descriptor.Digest
	}
	graph, err := oci.Walk(ctx, []oci.Item{item})
	if err != nil {
		return err
	}
	maps.Copy(repo.blobs, graph.Apart())
	for _, manifest := range graph.Manifests() {
		desc := manifest.Descriptor
		var parsed ocispec.Manifest
		if _, known := repo.manifests[desc.Digest]; !known && json.Unmarshal(manifest.Data, &parsed) == nil && parsed.Subject != nil {
			repo.referrers[parsed.Subject.Digest] = append(repo.referrers[parsed.Subject.Digest], ocispec.Descriptor{
				MediaType: desc.MediaType, Digest: desc.Digest, Size: desc.Size,
				ArtifactType: cmp.Or(parsed.ArtifactType, parsed.Config.MediaType), Annotations: parsed.Annotations,
			})
		}
		repo.manifests[desc.Digest] = manifest
	}
	return nil
}

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|referrers|tags)/([^/]+)$`)

func (p *inPlace) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	match := route.FindStringSubmatch(r.URL.Path)
	switch {
	case r.URL.Path == "/v2/" || r.URL.Path == "/v2":
		answer(w, "application/json", struct{}{})
	case r.URL.Path == "/v2/_catalog":
		answer(w, "application/json", map[string]any{"repositories": page(w, r, slices.Sorted(maps.Keys(p.repositories)))})
	case match == nil || p.repositories[match[1]] == nil:
		_ = errcode.ServeJSON(w, errcode.ErrorCodeNameUnknown)
	case match[2] == "tags":
		answer(w, "application/json", map[string]any{"name": match[1], "tags": page(w, r, slices.Sorted(maps.Keys(p.repositories[match[1]].tags)))})
	case match[2] == "referrers":
		answer(w, ocispec.MediaTypeImageIndex, ocispec.Index{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex,
			Manifests: append([]ocispec.Descriptor{}, p.repositories[match[1]].referrers[digest.Digest(match[3])]...),
		})
	case match[2] == "manifests":
		p.repositories[match[1]].serveManifest(w, match[3])
	default:
		p.serveBlob(w, r, p.repositories[match[1]].blobs[digest.Digest(match[3])])
	}
}

func answer(w http.ResponseWriter, mediaType string, value any) {
	w.Header().Set("Content-Type", mediaType)
	_ = json.NewEncoder(w).Encode(value)
}

// page cuts a sorted list as the parameters "last" and "n" say.
func page(w http.ResponseWriter, r *http.Request, names []string) []string {
	query := r.URL.Query()
	names = slices.DeleteFunc(names, func(name string) bool { return name <= query.Get("last") })
	if n, err := strconv.Atoi(query.Get("n")); err == nil && n >= 0 && n < len(names) {
		if names = names[:n]; n > 0 {
			query.Set("last", names[n-1])
			w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.Path, query.Encode()))
		}
	}
	return append([]string{}, names...)
}

func describe(w http.ResponseWriter, mediaType string, sum digest.Digest, length int64) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", sum.String())
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
}

func (repo *repository) serveManifest(w http.ResponseWriter, name string) {
	manifest, ok := repo.manifests[cmp.Or(repo.tags[name], digest.Digest(name))]
	if !ok {
		_ = errcode.ServeJSON(w, errcode.ErrorCodeManifestUnknown)
		return
	}
	describe(w, manifest.Descriptor.MediaType, manifest.Descriptor.Digest, manifest.Descriptor.Size)
	_, _ = w.Write(manifest.Data)
}

// serveBlob honours only a range that runs to the end, with which clients
// resume. It reads from the start even so, since only the whole can be verified.
func (p *inPlace) serveBlob(w http.ResponseWriter, r *http.Request, blob *oci.Graph) {
	if blob == nil {
		_ = errcode.ServeJSON(w, errcode.ErrorCodeBlobUnknown)
		return
	}
	desc, body := blob.Blobs()[0], &skipping{to: w}
	asked, status := r.Header.Get("Range"), http.StatusOK
	var from int64
	_, _ = fmt.Sscanf(asked, "bytes=%d-", &from)
	toTheEnd := fmt.Sprintf("%d-%d", from, desc.Size-1)
	if 0 <= from && from < desc.Size && (asked == fmt.Sprintf("bytes=%d-", from) || asked == "bytes="+toTheEnd) {
		body.skip, status = from, http.StatusPartialContent
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %s/%d", toTheEnd, desc.Size))
	}
	describe(w, "application/octet-stream", desc.Digest, desc.Size-body.skip)
	w.WriteHeader(status)
	if r.Method == http.MethodHead {
		return
	}
	if err := blob.Copy(r.Context(), func(ocispec.Descriptor) io.Writer { return body }, nil); err != nil {
		if !body.broken && r.Context().Err() == nil {
			p.log.Printf("not served: %v", err)
		}
		panic(http.ErrAbortHandler) // the client must not take what it got for the whole
	}
}

type skipping struct {
	to     io.Writer
	skip   int64
	broken bool
}

func (s *skipping) Write(data []byte) (int, error) {
	skipped := min(s.skip, int64(len(data)))
	s.skip -= skipped
	n, err := s.to.Write(data[skipped:])
	s.broken = err != nil
	return int(skipped) + n, err
}
