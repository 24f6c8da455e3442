package serve

import (
	"net/http"
	"regexp"

	"github.com/distribution/reference"
)

// route is a request's path in the distribution protocol: /v2/<repository>/<kind>/<name>.
type route struct {
	// repository is safe to use in a file's path.
	repository string
	// kind is "manifests", "blobs", "referrers" or "tags". It is empty for any other path.
	kind string
	// name is a digest, a tag, or "list". It is not validated.
	name string
}

var routePattern = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|referrers|tags)/([^/]+)$`)

func routeOf(r *http.Request) route {
	match := routePattern.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return route{}
	}
	if _, err := reference.WithName(match[1]); err != nil {
		return route{}
	}
	return route{repository: match[1], kind: match[2], name: match[3]}
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }
