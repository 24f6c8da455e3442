package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// readLogin fills in c.login for --username, the first time that it is called.
// The password is for the host of --login-host, or else for defaultHost.
func (c *call) readLogin(ctx context.Context, defaultHost string) error {
	if !c.has("username") && c.Bool("password-stdin") {
		return badInputf("--password-stdin needs --username")
	}
	if !c.has("username") || c.login.host != "" {
		return nil
	}
	host, err := c.loginHost(defaultHost)
	if err != nil {
		return err
	}
	password, err := c.registryPassword(ctx, c.String("username")+" at "+host)
	if err != nil {
		return err
	}
	c.login.host = host
	c.login.password = password
	return nil
}

func (c *call) loginHost(fallback string) (string, error) {
	host := cmp.Or(c.String("login-host"), fallback)
	if host == "" {
		return "", badInputf("--username needs --login-host here, to say which registry gets the password")
	}
	prefix, err := oci.ParsePrefix(host)
	if err != nil {
		return "", fmt.Errorf("--login-host: %w", err)
	}
	return prefix.Registry, nil
}

func (c *call) registryPassword(ctx context.Context, account string) (string, error) {
	if !c.Bool("password-stdin") && os.Getenv(registryPasswordVariable) != "" {
		return os.Getenv(registryPasswordVariable), nil
	}
	if canPrompt() {
		return c.askPassword(ctx, "Password for "+account+": ")
	}
	if !c.Bool("password-stdin") {
		return "", badInputf("no password for %s; add --password-stdin, or set %s", account, registryPasswordVariable)
	}
	data, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(os.Stdin) })
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	password := strings.TrimRight(string(data), "\r\n")
	if password == "" {
		return "", badInputf("--password-stdin: stdin holds no password")
	}
	return password, nil
}
