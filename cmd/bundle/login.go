package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
)

// readLogin fills in c.login for --username or --authfile, the first time that it is called.
// The password is for the host of --login-host, or else for defaultHost.
func (c *call) readLogin(ctx context.Context, defaultHost string) error {
	if !c.has("username") && c.Bool("password-stdin") {
		return badInputf("--password-stdin needs --username")
	}
	if c.has("username") && c.has("authfile") {
		return badInputf("--username and --authfile each give a login; leave one out")
	}
	isGiven := c.has("username") || c.has("authfile")
	if !isGiven || c.login.host != "" {
		return nil
	}
	host, err := c.loginHost(defaultHost)
	if err != nil {
		return err
	}
	login := emit.Login{Username: c.String("username")}
	if c.has("authfile") {
		login, err = c.loginFromFile(host)
	} else {
		login.Password, err = c.registryPassword(ctx, login.Username+" at "+host)
	}
	if err != nil {
		return err
	}
	c.login.host = host
	c.login.username = login.Username
	c.login.password = login.Password
	return nil
}

// loginFromFile takes the login of --authfile that best fits the call's PREFIX or REF on the host.
func (c *call) loginFromFile(host string) (emit.Login, error) {
	config, err := c.dockerConfig("authfile")
	if err != nil {
		return emit.Login{}, err
	}
	address := host
	for _, arg := range c.Args().Slice() {
		if ref, err := oci.ParseReference(arg); err == nil && ref.Registry == host {
			address = ref.Name()
		}
	}
	return emit.FindLogin("--authfile "+c.String("authfile"), config, address)
}

func (c *call) loginHost(fallback string) (string, error) {
	host := cmp.Or(c.String("login-host"), fallback)
	if host == "" {
		return "", badInputf("%s needs --login-host here, to say which registry gets the password", c.loginFlag())
	}
	prefix, err := oci.ParsePrefix(host)
	if err != nil {
		return "", fmt.Errorf("--login-host: %w", err)
	}
	return prefix.Registry, nil
}

func (c *call) loginFlag() string {
	if c.has("authfile") {
		return "--authfile"
	}
	return "--username"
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
