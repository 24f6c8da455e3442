package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/pkg/sign"
)

const passwordVariable = "COSIGN_PASSWORD"

func publicKeyFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name: "key", EnvVars: []string{"BUNDLE_PUBLIC_KEY"}, KeepSpace: true, TakesFile: true,
		Usage: "trust the public key `PUB`: a file, env://VARIABLE or a KMS's SCHEME://ID; any one key is enough",
	}
}

func privateKeyFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "key", EnvVars: []string{"BUNDLE_PRIVATE_KEY"}, TakesFile: true,
		Usage: "sign with the private `KEY`: a file or env://VARIABLE, whose password comes from $" + passwordVariable + " or a prompt; or awskms://, gcpkms://, azurekms://, hashivault:// or a sigstore plugin's SCHEME://ID",
	}
}

// publicKeys reads the keys that a flag names, such as [publicKeyFlag].
func (c *call) publicKeys(ctx context.Context, flag string) (sign.PublicKeys, error) {
	var keys sign.PublicKeys
	for _, name := range c.list(flag) {
		key, err := readPublicKey(ctx, name)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func readPublicKey(ctx context.Context, name string) (sign.PublicKey, error) {
	if sign.InKMS(name) {
		signer, err := openKMS(ctx, name)
		if err != nil {
			return sign.PublicKey{}, err
		}
		return signer.Public(), nil
	}
	data, err := readKey(name)
	if err != nil {
		return sign.PublicKey{}, err
	}
	key, err := sign.ParsePublicKey(data)
	if err != nil {
		return key, fmt.Errorf("%s: %w", name, err)
	}
	return key, nil
}

// openKMS returns when ctx ends, which not every provider does.
func openKMS(ctx context.Context, name string) (*sign.Signer, error) {
	return interruptible(ctx, func() (*sign.Signer, error) { return sign.KMSSigner(ctx, name) })
}

// publicKeyArgs are the --key flags for the command that the call suggests next:
// its own public keys, or the one that keygen wrote beside its private key.
func (c *call) publicKeyArgs() []string {
	var words []string
	for _, name := range c.list("key") {
		words = append(words, "--key", name)
	}
	if len(words) > 0 {
		return words
	}
	if name, ok := strings.CutSuffix(c.String("key"), ".key"); ok {
		return []string{"--key", name + ".pub"}
	}
	return []string{"--key", "PUB"}
}

// loadSigner reads the private key that a flag names, and asks for its password.
// Decrypting a key is slow, so it goes on in the background while the command
// does other work. wait returns the result.
func (c *call) loadSigner(ctx context.Context, flag string) (wait func() (*sign.Signer, error), err error) {
	name := c.String(flag)
	if sign.InKMS(name) {
		signer, err := openKMS(ctx, name)
		return func() (*sign.Signer, error) { return signer, err }, err
	}
	data, err := readKey(name)
	if err != nil {
		return nil, err
	}
	if _, err := sign.ParsePublicKey(data); err == nil {
		// This is the public half. Get LoadSigner's error for that now, before asking for a password.
		_, err := sign.LoadSigner(data, nil)
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	password, given := os.LookupEnv(passwordVariable)
	if !given && canPrompt() {
		password, err = c.askPassword(ctx, "Password for "+name+": ")
		if err != nil {
			return nil, err
		}
		given = true
	}
	wait = sync.OnceValues(func() (*sign.Signer, error) {
		signer, err := sign.LoadSigner(data, []byte(password))
		switch {
		case err == nil:
			return signer, nil
		case given:
			return nil, fmt.Errorf("%s: %w", name, err)
		default:
			return nil, fmt.Errorf("%s: %w (%s is not set)", name, err, passwordVariable)
		}
	})
	go func() { _, _ = wait() }()
	return wait, nil
}

func readKey(name string) ([]byte, error) {
	if strings.Contains(name, "-----") {
		// This is PEM. The error for a missing file would print it, and it may be a private key.
		return nil, badInputf("--key takes a file's name or env://VARIABLE, not the key itself")
	}
	if variable, ok := strings.CutPrefix(name, "env://"); ok {
		if os.Getenv(variable) == "" {
			return nil, badInputf("read the key %s: $%s is not set", name, variable)
		}
		return []byte(os.Getenv(variable)), nil
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, badInputf("read the key: %w", err)
	}
	return data, nil
}
