package upstream

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

const (
	maxDownload  = 256 << 20
	maxRedirects = 10
)

// File reads one HTTP URL.
func (f *Fetcher) File(ctx context.Context, address string) ([]byte, error) {
	download := func() ([]byte, error) {
		return f.downloads.GetContext(ctx, address, func() ([]byte, error) { return f.get(ctx, address, "", yamlfile.MaxFileBytes) })
	}
	return fetchPinned(ctx, f, "", lock.Request{Kind: lock.File, From: withoutCredentials(address)},
		func() (lock.Pin, error) {
			data, err := download()
			return lock.Pin{Digest: digest.FromBytes(data)}, err
		},
		func(pin lock.Pin) ([]byte, error) { return f.blob(ctx, pin.From, pin.Digest, download) })
}

// applyVia maps an address through --via. It gives a URL, or the absolute path of a local file or
// folder. A login in the address is the upstream's, and does not go to a mirror.
func (f *Fetcher) applyVia(address string) (mapped string, local bool) {
	for _, spelling := range []string{userinfo.ReplaceAllString(address, "$1"), address} {
		mapped = f.client.MapURL(spelling)
		if mapped != spelling {
			return mapped, filepath.IsAbs(mapped)
		}
	}
	return address, false
}

// download is get, once for each address.
func (f *Fetcher) download(ctx context.Context, address, repository string) ([]byte, error) {
	return f.downloads.GetContext(ctx, address, func() ([]byte, error) { return f.get(ctx, address, repository, maxDownload) })
}

// get reads at most limit bytes from a URL, on behalf of a Helm repository if one is given.
func (f *Fetcher) get(ctx context.Context, address, repository string, limit int64) ([]byte, error) {
	mapped, local := f.applyVia(address)
	if local {
		return readLocal(mapped, limit)
	}
	client, req, err := f.newRequest(ctx, address, repository)
	if err != nil {
		return nil, err
	}
	data, err := withSlot(ctx, f, func() ([]byte, error) { return readResponse(client, req, limit) })
	if repository != "" && errors.Is(err, oci.ErrDenied) {
		err = fmt.Errorf("%w, or give the repository's to `helm repo add`, with --pass-credentials if its charts lie on another host", err)
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", withoutCredentials(mapped), err)
	}
	return data, nil
}

// newRequest prepares a GET with its login, and a client that keeps that login from other hosts.
func (f *Fetcher) newRequest(ctx context.Context, address, repository string) (*http.Client, *http.Request, error) {
	mapped, _ := f.applyVia(address)
	target, err := parseHTTP(mapped)
	if err != nil {
		return nil, nil, err
	}
	logins, err := f.logins()
	if err != nil {
		return nil, nil, err
	}
	repository, _ = f.applyVia(repository)
	repositoryURL, _ := parseHTTP(repository) // nil where there is none, or it is a folder
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, nil, withoutURL(err)
	}
	req.Header.Set("User-Agent", "bundle")
	helm := logins.helm(repositoryURL)
	// Consent is for the hosts that the index links to, and not for a mirror of them.
	passesLogin := helm.PassCredentials && mapped == address
	isRepository := repositoryURL != nil && sameOrigin(target, repositoryURL)
	targetLogin := target.User
	if passesLogin && !isRepository {
		targetLogin = cmp.Or(targetLogin, helm.login())
	}
	client := helm.certificates(isRepository || passesLogin).Client(f.client.HTTP(), target.Host)
	// Left to itself, net/http would pass a login on to another port or a subdomain.
	authorize := func(req *http.Request, earlier []*http.Request) error {
		if len(earlier) >= maxRedirects {
			return errors.New("too many redirects")
		}
		req.Header.Del("Authorization")
		req.Header.Del("Referer")
		leftTLS := target.Scheme == "https" && req.URL.Scheme != "https"
		if leftTLS {
			return nil
		}
		login := logins.find(req.URL, repositoryURL)
		if targetLogin != nil && sameOrigin(req.URL, target) {
			login = targetLogin
		}
		if login != nil {
			password, _ := login.Password()
			req.SetBasicAuth(login.Username(), password)
		}
		return nil
	}
	client.CheckRedirect = authorize
	return client, req, authorize(req, nil)
}

// send fails unless the response has content.
func send(client *http.Client, req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	isRange := resp.StatusCode == http.StatusPartialContent && req.Header.Get("Range") != ""
	if resp.StatusCode == http.StatusOK || isRange {
		return resp, nil
	}
	defer resp.Body.Close()
	status := fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode))
	switch resp.StatusCode {
	case http.StatusNotFound, http.StatusGone:
		return nil, fmt.Errorf("%w: %s", source.ErrNoMatch, status)
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, fmt.Errorf("%w (%s); put a login for %s in ~/.netrc", oci.ErrDenied, status, resp.Request.URL.Hostname())
	default:
		return nil, errors.New(status)
	}
}

func readResponse(client *http.Client, req *http.Request, limit int64) ([]byte, error) {
	resp, err := send(client, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.ContentLength > limit {
		return nil, tooLargeError(limit)
	}
	return readAtMost(resp.Body, limit)
}

func readAtMost(from io.Reader, limit int64) ([]byte, error) {
	// Pieces are joined only at the end, so a refusal takes no more memory than the limit.
	var pieces [][]byte
	for size := int64(0); size <= limit; {
		piece, err := io.ReadAll(io.LimitReader(from, 4<<20))
		if err != nil || len(piece) == 0 {
			return slices.Concat(pieces...), err
		}
		pieces = append(pieces, piece)
		size += int64(len(piece))
	}
	return nil, tooLargeError(limit)
}

func tooLargeError(limit int64) error {
	return yamlfile.Limitf("it is larger than the limit of %d MiB; check that the URL is right", limit>>20)
}

func readLocal(path string, limit int64) ([]byte, error) {
	path, err := findLocal(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Size() > limit {
		return nil, fmt.Errorf("%s: %w", path, tooLargeError(limit))
	}
	return os.ReadFile(path)
}

// findLocal gives the file that --via has mapped a URL to.
func findLocal(path string) (string, error) {
	path, _, _ = strings.Cut(path, "?")
	if strings.Contains(filepath.ToSlash(path)+"/", "/../") {
		return "", fmt.Errorf("%s leaves the folder that --via names", path)
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	// The path is the end of a URL, so it may be percent-encoded.
	unescaped, err := url.PathUnescape(path)
	if err == nil && unescaped != path {
		return findLocal(unescaped)
	}
	return "", fmt.Errorf("%w: there is no file %s", source.ErrNoMatch, path)
}

func parseHTTP(address string) (*url.URL, error) {
	parsed, err := url.Parse(address) // its error would quote a password
	isHTTP := err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
	if !isHTTP || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not an http:// or https:// URL", withoutCredentials(address))
	}
	return parsed, nil
}

// withoutURL drops the URL that net/http puts in an error, which may hold a token.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("%w; give its CA with --ca", err)
	}
	return err
}
