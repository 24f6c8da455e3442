package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
)

// Chart takes the highest version in a range from an HTTP or OCI repository.
func (f *Fetcher) Chart(ctx context.Context, name string, repository sourcev1.HelmRepositorySpec, chartName, versions string) (*source.Chart, error) {
	address := strings.TrimRight(repository.URL, "/")
	request := lock.Request{Kind: lock.Chart, From: withoutCredentials(address), Chart: chartName, Ref: cmp.Or(versions, "*")}
	f.addresses.LoadOrStore(request, address)
	resolve := func() (lock.Pin, error) { return f.resolveHTTPChart(ctx, address, request) }
	load := func(pin lock.Pin) (*source.Chart, error) { return f.loadHTTPChart(ctx, address, pin) }
	if strings.HasPrefix(address, sourcev1.OCIRepositoryPrefix) {
		ref, err := f.repository(request.From+"/"+chartName, repository.Insecure)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", request, err)
		}
		resolve = func() (lock.Pin, error) { return f.resolveOCIChart(ctx, ref, request.Ref) }
		load = func(pin lock.Pin) (*source.Chart, error) {
			layer, err := f.layer(ctx, ref, pin.Digest, chart.MediaTypeLayer, chart.MediaTypeLegacyLayer)
			if err != nil {
				return nil, err
			}
			return chart.FromLayer(layer)
		}
	}
	return fetchPinned(ctx, f, name, request, resolve, func(pin lock.Pin) (*source.Chart, error) {
		return f.charts.GetContext(ctx, request, func() (*source.Chart, error) {
			loaded, err := load(pin)
			if err == nil {
				loaded.Pin = request
			}
			return loaded, err
		})
	})
}

func (f *Fetcher) resolveOCIChart(ctx context.Context, repository oci.Reference, version string) (lock.Pin, error) {
	if _, exact := parseVersion(version); !exact {
		tags, err := f.Tags(ctx, repository)
		if err != nil {
			return lock.Pin{}, err
		}
		// Helm lists only the tags that are strict versions, so a range never finds "v1.2.3".
		available := slices.DeleteFunc(chartVersions(tags), func(tag string) bool {
			_, err := semver.StrictNewVersion(tag)
			return err != nil
		})
		best, err := highestInRange(version, available)
		if err != nil {
			if loose, _ := highestInRange(version, chartVersions(tags)); loose != nil {
				err = fmt.Errorf("%w. Flux finds a tag such as %s only when it is asked for exactly", err, loose[0])
			}
			return lock.Pin{}, err
		}
		version = best[len(best)-1]
	}
	sum, err := f.resolveTag(ctx, repository, chartTag(version))
	return lock.Pin{Version: version, Digest: sum}, err
}

// A tag can't hold "+", so Helm writes "_".
func chartTag(version string) string { return strings.ReplaceAll(version, "+", "_") }

func chartVersions(tags []string) []string {
	versions := make([]string, len(tags))
	for i, tag := range tags {
		versions[i] = strings.ReplaceAll(tag, "_", "+")
	}
	return versions
}

func (f *Fetcher) resolveHTTPChart(ctx context.Context, repository string, request lock.Request) (lock.Pin, error) {
	entry, archive, err := f.findInIndex(ctx, repository, request.Chart, request.Ref)
	if err != nil {
		return lock.Pin{}, err
	}
	pin := lock.Pin{Version: entry.Version, Digest: digest.Digest("sha256:" + strings.ToLower(strings.TrimPrefix(entry.Digest, "sha256:")))}
	if archive.lockable {
		pin.Archive = withoutCredentials(archive.url)
	}
	download := func() ([]byte, error) { return f.readArchive(ctx, archive.url, repository, entry.Version) }
	hasDigest := pin.Digest.Validate() == nil // it is optional
	if hasDigest {
		_, err := f.blob(ctx, withoutCredentials(repository), pin.Digest, download)
		if !errors.Is(err, ErrMismatch) {
			return pin, err
		}
	}
	// Neither Helm nor Flux compares an archive with the index, so the pin is of what is served.
	data, err := download()
	if err != nil {
		return pin, err
	}
	pin.Digest = digest.FromBytes(data)
	if hasDigest {
		f.staleDigests.Store(fmt.Sprintf("%s %s from %s", request.Chart, pin.Version, request.From), true)
	}
	_, err = f.blob(ctx, withoutCredentials(repository), pin.Digest, download)
	return pin, err
}

// StaleDigests names the charts so far whose archive is not the one that their repository's index lists.
func (f *Fetcher) StaleDigests() []string {
	var names []string
	for name := range f.staleDigests.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}

// readArchive reads what an index links to. Like Helm, it also follows a link to a registry.
func (f *Fetcher) readArchive(ctx context.Context, link, repository, version string) ([]byte, error) {
	if !strings.HasPrefix(link, sourcev1.OCIRepositoryPrefix) {
		return f.download(ctx, link, repository)
	}
	ref, sum, err := f.resolveLink(ctx, link, version)
	if err != nil {
		return nil, err
	}
	layer, err := f.layer(ctx, ref, sum, chart.MediaTypeLayer, chart.MediaTypeLegacyLayer)
	if err != nil {
		return nil, err
	}
	return layer.Data, nil
}

// resolveLink gives the repository and the manifest of an oci:// link. With no tag, it means the chart's version.
func (f *Fetcher) resolveLink(ctx context.Context, link, version string) (oci.Reference, digest.Digest, error) {
	ref, err := oci.ParseReference(chartTag(link))
	if err != nil {
		return ref, "", fmt.Errorf("the index's link: %w", err)
	}
	tag, sum := cmp.Or(ref.Tag, chartTag(version)), ref.Digest
	ref.Tag, ref.Digest = "", ""
	if sum == "" {
		sum, err = f.resolveTag(ctx, ref, tag)
	}
	return ref, sum, err
}

func (f *Fetcher) loadHTTPChart(ctx context.Context, repository string, pin lock.Pin) (*source.Chart, error) {
	data, err := f.blob(ctx, pin.From, pin.Digest, func() ([]byte, error) {
		if link := f.pinnedArchive(repository, pin); link != "" {
			data, err := f.readArchive(ctx, link, repository, pin.Version)
			if err == nil && pin.Digest.Algorithm().FromBytes(data) == pin.Digest {
				return data, nil
			}
		}
		// The archive may have moved since it was pinned, or a mirror may keep it
		// elsewhere, so ask the index. The pinned digest is checked either way.
		_, archive, err := f.findInIndex(ctx, repository, pin.Chart, pin.Version)
		if err != nil {
			return nil, err
		}
		return f.readArchive(ctx, archive.url, repository, pin.Version)
	})
	if err != nil {
		return nil, err
	}
	return chart.FromArchive(data)
}

// pinnedArchive is the link that a pin has, which saves reading the index. It is empty if the repository's
// login goes wherever a link leads: the user has allowed that for the index's links, and not for a lock's.
func (f *Fetcher) pinnedArchive(repository string, pin lock.Pin) string {
	logins, _ := f.logins() // the download reports a failure
	repository, _ = f.applyVia(repository)
	repositoryURL, _ := parseHTTP(repository)
	if logins.helm(repositoryURL).PassCredentials {
		return ""
	}
	return pin.Archive
}

type archiveLocation struct {
	url string
	// lockable says that the URL holds no secret and names no mirror, and so may go in a lock.
	lockable bool
}

// findInIndex picks a chart's version from a Helm repository's index.yaml.
func (f *Fetcher) findInIndex(ctx context.Context, repository, chartName, versions string) (entry indexEntry, archive archiveLocation, err error) {
	indexURL, err := resolveURL(repository, "index.yaml")
	if err != nil {
		return entry, archive, err
	}
	listing, err := f.indexes.GetContext(ctx, repository, func() (*index, error) {
		text, err := f.get(ctx, indexURL.String(), repository, maxDownload)
		return newIndex(text), err
	})
	if err != nil {
		return entry, archive, err
	}
	entry, err = listing.find(chartName, versions)
	if err != nil {
		return entry, archive, err
	}
	if len(entry.URLs) == 0 {
		return entry, archive, fmt.Errorf("%w: the index gives no URL for version %s", source.ErrNoMatch, entry.Version)
	}
	archive, err = f.archiveURL(repository, entry.URLs[0])
	return entry, archive, err
}

// archiveURL resolves a link of an index against the repository's own URL. A
// mirror may have rewritten the link to point at itself. That is undone where
// possible, so that the lock is the same with and without --via.
func (f *Fetcher) archiveURL(repository, link string) (archiveLocation, error) {
	mirror, local := f.applyVia(repository)
	if mirror != repository && !local {
		home, err := resolveURL(mirror, ".")
		if err != nil {
			return archiveLocation{}, err
		}
		target, err := resolveURL(mirror, link)
		if err != nil {
			return archiveLocation{}, err
		}
		if sameOrigin(target, home) {
			rest, below := strings.CutPrefix(target.EscapedPath(), home.EscapedPath())
			if !below || target.RawQuery != home.RawQuery {
				return archiveLocation{url: target.String()}, nil
			}
			link = "./" + rest
		}
	}
	target, err := resolveURL(repository, link)
	if err != nil {
		return archiveLocation{}, err
	}
	return archiveLocation{url: target.String(), lockable: target.RawQuery == ""}, nil
}

// resolveURL follows Helm: a repository's URL is a folder, whose query goes with every relative link.
func resolveURL(repository, link string) (*url.URL, error) {
	base, err := parseHTTP(repository)
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(link)
	if err != nil {
		return nil, fmt.Errorf("the index links to %q, which is no URL", withoutCredentials(link))
	}
	resolved := base.JoinPath("/").ResolveReference(parsed)
	if !parsed.IsAbs() && base.RawQuery != "" {
		resolved.RawQuery = base.RawQuery
	}
	return resolved, nil
}
