package main

import (
	"context"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

func signCommand() command {
	return command{
		name:    "sign",
		group:   anywhere,
		usage:   "FILE|REF --key KEY --trust PUB",
		summary: "add a signature to a release that a trusted key has signed",
		about: "It signs the release and all that Flux pulls, and keeps the other signatures, so keys can rotate and a site can countersign. " +
			"oci://HOST/PATH/NAME with no version signs every version in the registry. An archive is written anew, to -o.",
		example: "bundle sign oci://registry.internal/site/shop --key next.key --trust cosign.pub\n" +
			"bundle sign shop.tar --key site.key --trust vendor.pub -o countersigned.tar",
		flags: withArchiveFlags(privateKeyFlag(), &cli.StringSliceFlag{
			Name: "trust", KeepSpace: true, TakesFile: true, Usage: "sign only what the public key `PUB` has signed",
		}),
		run: runSign,
	}
}

func runSign(ctx context.Context, c *call) error {
	inRegistry := isReference(c.arg(0))
	hasArchiveFlags := c.has("output") || c.has("split") || c.has("since")
	if inRegistry && hasArchiveFlags {
		return badInputf("a REF is signed in its registry, so leave out -o, --split and --since. `bundle export` then writes an archive of it")
	}
	if !inRegistry && !c.has("output") {
		return badInputf("signing an archive writes a new one: say where, with -o FILE")
	}
	trusted, err := c.publicKeys(ctx, "trust")
	if err != nil {
		return err
	}
	wait, err := c.loadSigner(ctx, "key")
	if err != nil {
		return err
	}
	signer, err := wait()
	if err != nil {
		return err
	}
	if inRegistry {
		return c.signInRegistry(ctx, trusted, signer)
	}
	return c.signArchive(ctx, trusted, signer)
}

func (c *call) signInRegistry(ctx context.Context, trusted sign.PublicKeys, signer *sign.Signer) error {
	ref, err := oci.ParseReference(c.arg(0))
	if err != nil {
		return err
	}
	client, err := c.client(ctx, ref.Registry)
	if err != nil {
		return err
	}
	signed, err := release.Countersign(ctx, client, ref, trusted, signer)
	if len(signed) == 0 {
		return err
	}
	var lines []string
	for _, one := range signed {
		if one.Changed {
			lines = append(lines, "Signed "+one.String()+".")
		} else {
			lines = append(lines, one.String()+" was signed with this key already.")
		}
	}
	if err == nil {
		defer c.out.Next(append([]string{"apply", "oci://" + ref.WithTag(signed[0].Version).String()}, c.publicKeyArgs()...)...)
	}
	return errors.Join(err, c.out.Result(signed, strings.Join(lines, "\n")))
}

func (c *call) signArchive(ctx context.Context, trusted sign.PublicKeys, signer *sign.Signer) error {
	opts, err := c.archiveOptions(ctx, nil)
	if err != nil {
		return err
	}
	origin, done, err := c.origin(ctx, c.arg(0))
	if err != nil {
		return err
	}
	defer done()
	r, err := origin.Open(ctx, trusted)
	if err != nil {
		return err
	}
	r, err = r.Countersigned(ctx, signer)
	if err != nil {
		return err
	}
	return c.writeArchive(ctx, r, nil, opts)
}
