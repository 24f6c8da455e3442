package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// isReference tells a REF from a FILE. Without oci://, a REF has a version or
// a digest, and no file has its name.
func isReference(text string) bool {
	if strings.Contains(text, "://") {
		return true
	}
	if _, err := os.Stat(text); err == nil {
		return false
	}
	ref, err := oci.ParseReference(text)
	return err == nil && (ref.Tag != "" || ref.Digest != "")
}

// origin finds the release that a FILE|REF argument names. Call done when it is no longer read.
func (c *call) origin(ctx context.Context, text string) (origin release.Origin, done func(), err error) {
	if !isReference(text) {
		archive, err := airgap.Open(text)
		if err != nil {
			return origin, nil, err
		}
		return archive.Origin(), func() { _ = archive.Close() }, nil
	}
	ref, err := oci.ParseReference(text)
	if err != nil {
		return origin, nil, err
	}
	loginHost := ref.Registry
	if c.namesOtherRegistry(ref.Registry) {
		loginHost = "" // only the user knows which of the two the password is for
	}
	client, err := c.client(ctx, loginHost)
	if err != nil {
		return origin, nil, err
	}
	return release.InRegistry(client, ref), func() {}, nil
}

// withOriginOrStdin calls use with the release that the first argument names, which may be - for stdin.
func (c *call) withOriginOrStdin(ctx context.Context, use func(release.Origin) error) error {
	if c.arg(0) != standardStream {
		origin, done, err := c.origin(ctx, c.arg(0))
		if err != nil {
			return err
		}
		defer done()
		return use(origin)
	}
	if canPrompt() {
		return badInputf("stdin is a terminal; pipe an archive in, or name a FILE")
	}
	wouldAskForPassword := c.has("username") && os.Getenv(registryPasswordVariable) == ""
	if c.Bool("password-stdin") || wouldAskForPassword {
		return badInputf("stdin carries the archive; give the password in $%s, without --password-stdin", registryPasswordVariable)
	}
	_, err := interruptible(ctx, func() ([]byte, error) {
		origin, err := airgap.OpenStream(os.Stdin, "stdin")
		if err != nil {
			return nil, err
		}
		return nil, use(origin)
	})
	return err
}

// namesOtherRegistry reports whether an argument or a --since is a REF on another host.
func (c *call) namesOtherRegistry(host string) bool {
	return slices.ContainsFunc(append(c.list("since"), c.Args().Slice()...), func(text string) bool {
		ref, err := oci.ParseReference(text)
		return err == nil && isReference(text) && ref.Registry != host
	})
}

// openVerified returns the release at origin if a key of [publicKeyFlag] signed it.
func (c *call) openVerified(ctx context.Context, origin release.Origin) (*release.Release, error) {
	keys, err := c.publicKeys(ctx, "key")
	if err != nil {
		return nil, err
	}
	return origin.Open(ctx, keys)
}

// readClaims opens a FILE|REF for a command that only looks, and so needs no key. It
// checks the signatures if it has one.
func (c *call) readClaims(ctx context.Context, text string) (claimed release.Unverified, done func(), err error) {
	origin, done, err := c.origin(ctx, text)
	if err != nil {
		return claimed, nil, err
	}
	claimed, err = c.claimsAt(ctx, origin)
	if err != nil {
		done()
		return claimed, nil, err
	}
	return claimed, done, nil
}

func (c *call) claimsAt(ctx context.Context, origin release.Origin) (release.Unverified, error) {
	if !c.has("key") {
		return origin.Inspect(ctx)
	}
	r, err := c.openVerified(ctx, origin)
	if err != nil {
		return release.Unverified{}, err
	}
	return r.Claims(), nil
}

func (c *call) warnIfUnverified() {
	if !c.has("key") {
		c.out.Warnf("nothing was verified: this is what the release says of itself; add --key PUB to check its signatures")
	}
}
