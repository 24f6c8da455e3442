package oci

import (
	_ "crypto/sha256" // go-digest accepts only the hashes that are linked in
	_ "crypto/sha512"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// ErrInvalidReference marks text that does not name what it should.
var ErrInvalidReference = errors.New("invalid reference")

// Reference names a repository, and in it a tag, a digest, both or neither.
type Reference struct {
	Registry   string
	Repository string
	Tag        string
	Digest     digest.Digest
}

var (
	hostPattern = regexp.MustCompile(`^(?:` + reference.DomainRegexp.String() + `)$`)
	tagPattern  = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	pathPattern = regexp.MustCompile(`^[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*$`)
)

// ParseReference reads oci://host/path[:tag][@digest]. The scheme is optional,
// the first segment is always the host, and nothing is filled in by default.
// A "+" in the tag reads as "_", which is how registries hold semantic versions.
func ParseReference(text string) (Reference, error) {
	ref, err := splitReference(text)
	if err == nil {
		err = ref.check()
	}
	if err != nil {
		return Reference{}, invalidReference(text, err, "oci://HOST/PATH[:TAG][@DIGEST]")
	}
	return ref, nil
}

// loginPattern matches USER:PASSWORD@, but not a host's port.
var loginPattern = regexp.MustCompile(`^((?:\w+://)?[^/:\[]*):(?:\d+|\d*[^\d/].*)@`)

// invalidReference says what is wrong with text, and which form to write
// instead. It masks a password in the text.
func invalidReference(text string, err error, form string) error {
	name, _, _ := strings.Cut(text, "@sha256:")
	if login := loginPattern.FindStringSubmatch(name); login != nil {
		text = login[1] + ":***@" + text[len(login[0]):]
		err = errors.New("a login goes in Docker's config or in --username")
	}
	return fmt.Errorf("%w %q: %w; write %s", ErrInvalidReference, text, err, form)
}

func splitReference(text string) (Reference, error) {
	rest := strings.TrimRight(strings.TrimPrefix(text, "oci://"), "/")
	if scheme, _, found := strings.Cut(rest, "://"); found {
		return Reference{}, fmt.Errorf("the scheme is %s://", scheme)
	}
	host, rest, _ := strings.Cut(rest, "/")
	rest, sum, pinned := strings.Cut(rest, "@")
	path, tag, tagged := strings.Cut(rest, ":")
	emptyDigest := pinned && sum == ""
	emptyTag := tagged && tag == ""
	if emptyDigest || emptyTag {
		return Reference{}, errors.New("nothing follows the separator")
	}
	return Reference{
		Registry:   strings.ToLower(host),
		Repository: path,
		Tag:        strings.ReplaceAll(tag, "+", "_"),
		Digest:     digest.Digest(sum),
	}, nil
}

// Validate reports whether a registry can hold what the reference names.
func (r Reference) Validate() error {
	if err := r.check(); err != nil {
		return fmt.Errorf("%w %q: %w", ErrInvalidReference, r, err)
	}
	return nil
}

func (r Reference) check() error {
	switch {
	case !hostPattern.MatchString(r.Registry):
		return fmt.Errorf("%q is not a host", r.Registry)
	case r.Repository == "":
		return errors.New("no repository follows the host")
	case !pathPattern.MatchString(r.Repository):
		return errors.New("a path is lower-case letters and digits, joined by . _ - or /")
	case len(r.Name()) > reference.RepositoryNameTotalLengthMax:
		return fmt.Errorf("host and path are longer than %d characters", reference.RepositoryNameTotalLengthMax)
	case r.Tag != "" && !tagPattern.MatchString(r.Tag):
		return errors.New("a tag is up to 128 letters, digits and . _ -")
	case r.Digest != "":
		return r.Digest.Validate()
	}
	return nil
}

// ParseImage reads an image name as a container runtime does: "nginx" is
// docker.io/library/nginx:latest.
func ParseImage(name string) (Reference, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return Reference{}, fmt.Errorf("%w %q: %w", ErrInvalidReference, name, err)
	}
	host := reference.Domain(named)
	if host == "" {
		return Reference{}, fmt.Errorf("%w %q: what comes before the first / is not a host", ErrInvalidReference, name)
	}
	// The library takes any first segment with a capital for a host, even "Org"
	// in Org/app. Accept it only if it would be a host in lower case too.
	lower := strings.ToLower(host)
	if lower != host {
		looksLikeHost := strings.ContainsAny(host, ".:") || lower == "localhost"
		if !looksLikeHost {
			return Reference{}, fmt.Errorf("%w %q: a repository's name is in lower case", ErrInvalidReference, name)
		}
		return ParseImage(lower + strings.TrimPrefix(name, host))
	}
	return fromNamed(reference.TagNameOnly(named)), nil
}

func fromNamed(named reference.Named) Reference {
	ref := Reference{Registry: reference.Domain(named), Repository: reference.Path(named)}
	if tagged, ok := named.(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		ref.Digest = digested.Digest()
	}
	return ref
}

// Name is the registry and repository, with no tag or digest.
func (r Reference) Name() string { return r.Registry + "/" + r.Repository }

// WithTag names the tag, and no digest, in the same repository.
func (r Reference) WithTag(tag string) Reference {
	return Reference{Registry: r.Registry, Repository: r.Repository, Tag: tag}
}

// String is the fully qualified reference, with no scheme.
func (r Reference) String() string {
	text := r.Name()
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	if r.Digest != "" {
		text += "@" + r.Digest.String()
	}
	return text
}

// MarshalText writes the reference as String does.
func (r Reference) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the reference as ParseImage does.
func (r *Reference) UnmarshalText(text []byte) (err error) {
	*r, err = ParseImage(string(text))
	return err
}
