package oci

import (
	"cmp"
	"encoding/hex"
	"errors"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// Prefix is a place in a registry under which repositories are kept.
type Prefix struct {
	Registry string
	// Path is empty for the registry's root.
	Path string
}

// ParsePrefix reads oci://host[/path]. The scheme is optional.
func ParsePrefix(text string) (Prefix, error) {
	prefix, err := parsePrefix(text)
	if err != nil {
		return Prefix{}, invalidReference(text, err, "oci://HOST[/PATH]")
	}
	return prefix, nil
}

func parsePrefix(text string) (Prefix, error) {
	ref, err := splitReference(text)
	if err != nil {
		return Prefix{}, err
	}
	if ref.Tag != "" || ref.Digest != "" {
		return Prefix{}, errors.New("a prefix has no tag or digest")
	}
	prefix := Prefix{Registry: ref.Registry, Path: ref.Repository}
	// A prefix may have no path, but a reference must, so check with a placeholder.
	ref.Repository = cmp.Or(ref.Repository, "any")
	return prefix, ref.check()
}

// String is the host and path, with no scheme.
func (p Prefix) String() string { return path.Join(p.Registry, p.Path) }

// MarshalText writes the prefix as String does.
func (p Prefix) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the prefix as ParsePrefix does.
func (p *Prefix) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePrefix(string(text))
	return err
}

// Repository names a repository under the prefix.
func (p Prefix) Repository(segments ...string) Reference {
	name := strings.Join(segments, "/")
	if p.Path != "" {
		name = p.Path + "/" + name
	}
	return Reference{Registry: p.Registry, Repository: name}
}

// Mirror is where an upstream's content goes under the prefix: at
// <upstream host>/<path>, with the same tag and digest. A path can't hold a
// colon, so a port is written after "_", which no host name contains, and an
// IPv6 address is written in hex.
func (p Prefix) Mirror(upstream Reference) Reference {
	address := url.URL{Host: strings.ToLower(upstream.Registry)}
	host := address.Hostname()
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() {
		host = "ipv6_" + hex.EncodeToString(ip.AsSlice())
	}
	if port := address.Port(); port != "" {
		host += "_" + port
	}
	mirror := p.Repository(host, upstream.Repository)
	mirror.Tag = upstream.Tag
	mirror.Digest = upstream.Digest
	return mirror
}
