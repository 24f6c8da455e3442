package lab

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// play puts one habit in front of a handler.
type play func(f *Front, h habit, next handler) handler

// plays has the values of `play` in products.yaml. Most give the habit's answer to some kind of request.
var plays = map[string]play{
	"tokens":            playTokens,
	"basicLogin":        playBasicLogin,
	"referrers":         playReferrers,
	"tagPages":          playTagPages,
	"regionalRedirects": playRegionalRedirects,
	"collectBlobs":      playCollectBlobs,
	"firstRequests":     playFirstRequests,

	"anyWrite": refuseIf(func(_ *Front, _ habit, c call) bool { return !c.reads() }),
	"endOfUpload": refuseIf(func(_ *Front, _ habit, c call) bool {
		return c.route == "uploads" && c.Method == http.MethodPut
	}),
	"laterChunk": refuseIf(func(_ *Front, _ habit, c call) bool {
		return !strings.HasPrefix(cmp.Or(c.Header.Get("Content-Range"), "0-"), "0-")
	}),
	"deepPath": refuseIf(func(_ *Front, h habit, c call) bool { return strings.Count(c.repository, "/") >= h.Limit }),
	"deleteOfTag": refuseIf(func(_ *Front, _ habit, c call) bool {
		return c.Method == http.MethodDelete && c.route == "manifests" && !strings.Contains(c.name, ":")
	}),
	"deleteOfChild":      refuseIf(deletesChild),
	"readOfUnsigned":     refuseIf(readsUnsigned),
	"readOfMissing":      refuseIf(func(f *Front, _ habit, c call) bool { return c.readsManifest() && f.resolve(c.place) == "" }),
	"referrersOfMissing": refuseIf(func(f *Front, _ habit, c call) bool { return c.route == "referrers" && f.resolve(c.place) == "" }),
	"pullPastAllowance":  refuseIf(pullsPastAllowance),
	"uploadToUncreated":  refuseIf(func(f *Front, h habit, c call) bool { return c.route == "uploads" && uncreated(f, h, c) != "" }),

	"uncreated":      refuse(uncreated),
	"unknownType":    refuse(unknownType),
	"missingSubject": refuse(missingSubject),
	"missingBlob":    refuse(missingBlob),
	"dockerManifest": refuse(dockerManifest),
}

// refuse gives the habit's answer to each request in which find finds something to refuse.
func refuse(find func(*Front, habit, call) string) play {
	return func(f *Front, h habit, next handler) handler {
		return func(w http.ResponseWriter, c call) {
			if refused := find(f, h, c); refused != "" {
				h.Answer.send(w, c, refused)
			} else {
				next(w, c)
			}
		}
	}
}

func refuseIf(matches func(*Front, habit, call) bool) play {
	return refuse(func(f *Front, h habit, c call) string {
		if matches(f, h, c) {
			return c.URL.Path
		}
		return ""
	})
}

func deletesChild(f *Front, _ habit, c call) bool {
	isIt := func(child ocispec.Descriptor) bool { return child.Digest.String() == c.name }
	listsIt := func(index storedManifest) bool { return slices.ContainsFunc(index.Manifests, isIt) }
	return c.Method == http.MethodDelete && slices.ContainsFunc(f.manifestsIn(c.repository), listsIt)
}

func readsUnsigned(f *Front, _ habit, c call) bool {
	if !c.readsManifest() {
		return false
	}
	sum := f.resolve(c.place)
	excuses := func(m storedManifest) bool { return m.signs == sum || m.signs != "" && m.entry.Digest.String() == sum }
	return sum != "" && !slices.ContainsFunc(f.manifestsIn(c.repository), excuses)
}

func pullsPastAllowance(f *Front, h habit, c call) bool {
	if c.Method != http.MethodGet || c.route != "manifests" {
		return false
	}
	at := place{c.repository, f.resolve(c.place)}
	f.mu.Lock()
	defer f.mu.Unlock()
	if manifest, exists := f.manifests[at]; !exists || manifest.Manifests != nil {
		return false
	}
	if f.pulls == h.Limit {
		return true
	}
	f.pulls++
	return false
}

func uncreated(f *Front, _ habit, c call) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.created[c.repository] {
		return ""
	}
	return c.repository
}

func unknownType(_ *Front, h habit, c call) string {
	if c.manifest == nil {
		return ""
	}
	for _, mediaType := range []string{c.manifest.ArtifactType, c.manifest.Config.MediaType} {
		if mediaType != "" && !slices.Contains(h.Values, mediaType) {
			return mediaType
		}
	}
	return ""
}

func missingSubject(f *Front, _ habit, c call) string {
	if c.manifest == nil || c.manifest.Subject == nil {
		return ""
	}
	subject := c.manifest.Subject.Digest.String()
	if f.resolve(place{c.repository, subject}) != "" {
		return ""
	}
	return subject
}

func missingBlob(f *Front, _ habit, c call) string {
	if c.manifest == nil {
		return ""
	}
	for _, blob := range c.manifest.blobs() {
		if f.ask(http.MethodHead, c.repository, "blobs/"+blob).Code != http.StatusOK {
			return blob
		}
	}
	return ""
}

func (m manifestFields) blobs() (digests []string) {
	for _, blob := range append([]ocispec.Descriptor{m.Config}, m.Layers...) {
		if blob.Digest != "" {
			digests = append(digests, blob.Digest.String())
		}
	}
	return digests
}

func dockerManifest(_ *Front, _ habit, c call) string {
	if mediaType := c.Header.Get("Content-Type"); c.manifest != nil && strings.Contains(mediaType, ".docker.") {
		return mediaType
	}
	return ""
}

func playFirstRequests(f *Front, h habit, next handler) handler {
	var requests atomic.Int64
	return refuseIf(func(*Front, habit, call) bool { return requests.Add(1) <= int64(h.Limit) })(f, h, next)
}

func isLoggedIn(c call) bool {
	username, password, _ := c.BasicAuth()
	return username == productUser && password == productPassword
}

func challenge(w http.ResponseWriter, c call, header string) {
	w.Header().Set("WWW-Authenticate", header)
	refusal{Status: http.StatusUnauthorized, Code: "UNAUTHORIZED", Message: "authentication required"}.send(w, c, "")
}

func playBasicLogin(_ *Front, _ habit, next handler) handler {
	return func(w http.ResponseWriter, c call) {
		if isLoggedIn(c) {
			next(w, c)
		} else {
			challenge(w, c, `Basic realm="lab"`)
		}
	}
}

// playTokens grants a login whatever scopes it asks for, and takes a token only for those.
func playTokens(f *Front, h habit, next handler) handler {
	basicWhenLapsed := slices.Contains(h.Values, "basicWhenLapsed")
	return func(w http.ResponseWriter, c call) {
		if c.URL.Path == "/token" {
			f.issueToken(w, c)
			return
		}
		name, action := c.repository, "push"
		if slices.Contains(h.Values, "scopeWithoutKey") {
			_, name, _ = strings.Cut(name, "/")
		}
		if c.reads() && c.route != "uploads" {
			action = "pull"
		}
		token, hasToken := strings.CutPrefix(c.Header.Get("Authorization"), "Bearer ")
		f.mu.Lock()
		scopes, isLive := f.tokens[token]
		f.mu.Unlock()
		covers := func(scope string) bool {
			actions, isForName := strings.CutPrefix(scope, "repository:"+name+":")
			return isForName && strings.Contains(actions, action)
		}
		switch {
		case isLive && (c.route == "" || slices.ContainsFunc(scopes, covers)), basicWhenLapsed && isLoggedIn(c):
			next(w, c)
		case hasToken && basicWhenLapsed:
			challenge(w, c, `Basic realm="lab"`)
		default:
			challenge(w, c, fmt.Sprintf(`Bearer realm="%s/token",service="lab",scope="repository:%s:%s"`, f.URL, name, action))
		}
	}
}

func (f *Front) issueToken(w http.ResponseWriter, c call) {
	if !isLoggedIn(c) {
		refusal{Status: http.StatusUnauthorized, Code: "UNAUTHORIZED", Message: "incorrect username or password"}.send(w, c, "")
		return
	}
	token := rand.Text()
	f.mu.Lock()
	f.tokens[token] = c.URL.Query()["scope"]
	f.mu.Unlock()
	_ = json.NewEncoder(w).Encode(map[string]string{"token": token})
}

func playReferrers(f *Front, h habit, next handler) handler {
	var cache sync.Map
	return func(w http.ResponseWriter, c call) {
		if c.route != "referrers" {
			next(w, c)
			return
		}
		index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: []ocispec.Descriptor{}}
		for _, manifest := range f.manifestsIn(c.repository) {
			if manifest.Subject != nil && manifest.Subject.Digest.String() == c.name {
				index.Manifests = append(index.Manifests, manifest.entry)
			}
		}
		var answer any = index
		if slices.Contains(h.Values, "cached") {
			answer, _ = cache.LoadOrStore(c.place, index)
		}
		w.Header().Set("Content-Type", ocispec.MediaTypeImageIndex)
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func playTagPages(_ *Front, h habit, next handler) handler {
	return func(w http.ResponseWriter, c call) {
		if c.route == "tags" {
			query := c.URL.Query()
			query.Set("n", strconv.Itoa(h.Limit))
			c.URL.RawQuery = query.Encode()
		}
		next(w, c)
	}
}

var centralTag = regexp.MustCompile(`^sha256-\w{64}\.(sig|att)$`)

// playRegionalRedirects serves both registries itself, each under a path of its own.
func playRegionalRedirects(f *Front, _ habit, next handler) handler {
	return func(w http.ResponseWriter, c call) {
		registry, repository, _ := strings.Cut(c.repository, "/")
		switch {
		case c.route == "":
			next(w, c)
		case registry != "central" && registry != "regional":
			to := "/v2/regional/"
			if centralTag.MatchString(c.name) {
				to = "/v2/central/"
			}
			http.Redirect(w, c.Request, strings.Replace(c.URL.RequestURI(), "/v2/", to, 1), http.StatusTemporaryRedirect)
		case registry == "regional" && c.route == "tags":
			var list struct {
				Tags []string `json:"tags"`
			}
			_ = json.NewDecoder(f.ask(http.MethodGet, repository, "tags/list").Body).Decode(&list)
			list.Tags = slices.DeleteFunc(list.Tags, centralTag.MatchString)
			_ = json.NewEncoder(w).Encode(list)
		default:
			c.URL.Path = strings.Replace(c.URL.Path, registry+"/", "", 1)
			next.ServeHTTP(w, c.Request)
		}
	}
}

// playCollectBlobs takes one write at a time, and counts time in the bytes that are uploaded.
func playCollectBlobs(f *Front, h habit, next handler) handler {
	var mu sync.Mutex
	var now int64
	arrivals := map[place]int64{}
	collect := func() {
		for blob, arrived := range arrivals {
			if now-arrived <= int64(h.Limit) {
				continue
			}
			delete(arrivals, blob)
			namesIt := func(m storedManifest) bool { return slices.Contains(m.blobs(), blob.name) }
			if !slices.ContainsFunc(f.manifestsIn(blob.repository), namesIt) {
				f.ask(http.MethodDelete, blob.repository, "blobs/"+blob.name)
				f.mu.Lock()
				f.collected++
				f.mu.Unlock()
			}
		}
	}
	return func(w http.ResponseWriter, c call) {
		if c.reads() {
			next(w, c)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		pass(next, w, c, func(answer *httptest.ResponseRecorder) {
			now += max(c.ContentLength, 0)
			if c.route == "uploads" && answer.Code == http.StatusCreated {
				arrivals[place{c.repository, answer.Header().Get("Docker-Content-Digest")}] = now
			}
			collect()
		})
	}
}
