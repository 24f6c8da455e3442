package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/pkg/sign"
)

func keygenCommand() command {
	return command{
		name:    "keygen",
		group:   connectedSide,
		summary: "make a key pair for signing releases",
		about: "The keys are in cosign's format, and existing files are never overwritten. " +
			"The private key's password comes from $" + passwordVariable + " or a prompt.",
		example: "bundle keygen -o vendor\nbundle keygen --from hashivault://release -o vendor",
		flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "cosign", Usage: "write `NAME`.key and NAME.pub"},
			&cli.StringFlag{Name: "from", TakesFile: true, Usage: "make no key, and write only NAME.pub for the private `KEY`, such as one in a KMS"},
		},
		run: runKeygen,
	}
}

type keygenResult struct {
	PrivateKey  string `json:"privateKey"`
	PublicKey   string `json:"publicKey"`
	Fingerprint string `json:"fingerprint"`
}

func runKeygen(ctx context.Context, c *call) error {
	name := strings.TrimSuffix(c.String("output"), ".key")
	result := keygenResult{PrivateKey: name + ".key", PublicKey: name + ".pub"}
	if c.IsSet("from") {
		return c.writePublicKey(ctx, result.PublicKey)
	}
	if err := checkKeyOutputs(result.PrivateKey, result.PublicKey); err != nil {
		return err
	}
	password, err := c.newPassword(ctx)
	if err != nil {
		return err
	}
	pair, err := sign.GenerateKeyPair([]byte(password))
	if err != nil {
		return err
	}
	public, err := sign.ParsePublicKey(pair.Public)
	if err != nil {
		return err
	}
	if err := createFile(result.PrivateKey, pair.Private, 0o600); err != nil {
		return err
	}
	if err := createFile(result.PublicKey, pair.Public, 0o644); err != nil {
		return errors.Join(err, os.Remove(result.PrivateKey))
	}
	if password == "" {
		c.out.Warnf("%s has no password, so whoever reads it can sign. For a key with one, set $%s and run this again with another -o", result.PrivateKey, passwordVariable)
	}
	result.Fingerprint = public.Fingerprint()
	return c.reportKeys(result, " (keep it secret)")
}

// writePublicKey writes the public half of the key that --from names.
func (c *call) writePublicKey(ctx context.Context, file string) error {
	if err := checkKeyOutputs(file); err != nil {
		return err
	}
	wait, err := c.loadSigner(ctx, "from")
	if err != nil {
		return err
	}
	signer, err := wait()
	if err != nil {
		return err
	}
	if err := createFile(file, signer.Public().PEM(), 0o644); err != nil {
		return err
	}
	return c.reportKeys(keygenResult{PrivateKey: c.String("from"), PublicKey: file, Fingerprint: signer.Public().Fingerprint()}, "")
}

func checkKeyOutputs(files ...string) error {
	for _, file := range files {
		if _, err := os.Lstat(file); err == nil {
			return badInputf("%s exists, and keys are never overwritten; choose another name with -o", file)
		}
	}
	return checkOutputFolder(files[0])
}

func (c *call) reportKeys(result keygenResult, privateKeyNote string) error {
	defer c.out.Next("pack", "DIR", "--key", result.PrivateKey, "-o", "release.tar")
	return c.out.Result(result, fmt.Sprintf("Private key: %s%s\nPublic key:  %s (give it to each site)\nFingerprint: %s",
		result.PrivateKey, privateKeyNote, result.PublicKey, result.Fingerprint))
}

func (c *call) newPassword(ctx context.Context) (string, error) {
	password, given := os.LookupEnv(passwordVariable)
	if given || !canPrompt() {
		return password, nil
	}
	password, err := c.askPassword(ctx, "Password for the new key: ")
	if err != nil {
		return "", err
	}
	again, err := c.askPassword(ctx, "The same again: ")
	if err == nil && again != password {
		return "", badInputf("the passwords differ; no key was written")
	}
	return password, err
}

// createFile writes a new file whole, or leaves none.
func createFile(name string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}
