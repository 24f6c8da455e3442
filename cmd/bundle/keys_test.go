package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/sign"
)

func TestPrivateKey(t *testing.T) {
	pair := testKeys()["vendor"]
	want := orPanic(sign.ParsePublicKey(pair.Public))
	t.Setenv("VENDOR", string(pair.Private))
	cmd := command{name: "try", flags: []cli.Flag{privateKeyFlag()}, run: func(ctx context.Context, c *call) error {
		wait, err := c.loadSigner(ctx, "key")
		if err != nil {
			return err
		}
		signer, err := wait()
		if err == nil && signer.Public().Fingerprint() != want.Fingerprint() {
			t.Errorf("loaded %s", signer.Public().Fingerprint())
		}
		if words := c.publicKeyArgs(); !slices.Equal(words, []string{"--key", "PUB"}) {
			t.Errorf("suggests %q", words)
		}
		return err
	}}
	for password, want := range map[string]error{"secret": nil, "": sign.ErrInvalidKey} {
		t.Setenv(passwordVariable, password)
		if err := cmd.execute(t.Context(), ui.New(io.Discard, io.Discard), []string{"--key", "env://VENDOR"}); !errors.Is(err, want) {
			t.Errorf("with the password %q: got %v, want %v", password, err, want)
		}
	}
}
