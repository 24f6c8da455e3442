package main

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

const registryPasswordVariable = "BUNDLE_PASSWORD"

// withRegistryFlags adds to a command's own flags those that [call.client] reads.
func withRegistryFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringSliceFlag{
			Name: "via", EnvVars: []string{"BUNDLE_VIA"},
			Usage: "fetch through a proxy or cache, given as `UPSTREAM=MIRROR`; UPSTREAM is a registry, a URL prefix, or * for every registry",
		},
		&cli.StringSliceFlag{
			Name: "ca", EnvVars: []string{"BUNDLE_CA"}, KeepSpace: true, TakesFile: true,
			Usage: "also trust the certificate authority in `FILE`",
		},
		&cli.BoolFlag{Name: "plain-http", EnvVars: []string{"BUNDLE_PLAIN_HTTP"}, Usage: "allow registries without TLS beyond loopback"},
		&cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Usage: "move `N` blobs at a time, in place of 8 large and 128 small ones"},
		&cli.StringFlag{Name: "limit-rate", EnvVars: []string{"BUNDLE_LIMIT_RATE"}, Usage: "move at most `SIZE` a second in each direction, such as 500KB or 2MiB"},
		&cli.StringFlag{Name: "username", EnvVars: []string{"BUNDLE_USERNAME"}, Usage: "log in as `USER`, in place of the logins that Docker, Podman and Helm have stored"},
		&cli.StringFlag{Name: "authfile", TakesFile: true, Usage: "log in with the Docker config `FILE`, such as the push.json of serve --init"},
		&cli.BoolFlag{Name: "password-stdin", Usage: "read USER's password from stdin, not from $" + registryPasswordVariable + " or a prompt"},
		&cli.StringFlag{
			Name: "login-host", EnvVars: []string{"BUNDLE_LOGIN_HOST"},
			Usage: "the one `HOST` that gets USER's password; by default that of PREFIX, or else of REF",
		},
	)
}

// client connects as the flags say. A password goes to loginHost alone, which
// is "" for a command whose arguments name no registry.
func (c *call) client(ctx context.Context, loginHost string) (*oci.Client, error) {
	ca, err := c.certificateAuthorities()
	if err != nil {
		return nil, err
	}
	return c.clientWith(ctx, loginHost, oci.ClientOptions{CA: ca, PlainHTTP: c.Bool("plain-http")})
}

// prefixAndClient is [call.client] for a command whose first argument is a PREFIX.
func (c *call) prefixAndClient(ctx context.Context) (oci.Prefix, *oci.Client, error) {
	prefix, err := oci.ParsePrefix(c.arg(0))
	if err != nil {
		return oci.Prefix{}, nil, err
	}
	client, err := c.client(ctx, prefix.Registry)
	return prefix, client, err
}

// clientWith is [call.client] for a caller that brings its own TLS settings.
func (c *call) clientWith(ctx context.Context, loginHost string, opts oci.ClientOptions) (*oci.Client, error) {
	for _, text := range c.list("via") {
		via, err := oci.ParseVia(text)
		if err != nil {
			return nil, fmt.Errorf("--via: %w", err)
		}
		opts.Via = append(opts.Via, via)
	}
	opts.CacheDir = upstream.DefaultCacheDir()
	var err error
	opts.RateLimit, err = c.rateLimit()
	if err != nil {
		return nil, err
	}
	if err := c.readLogin(ctx, loginHost); err != nil {
		return nil, err
	}
	opts.LoginHost = c.login.host
	opts.Username = c.login.username
	opts.Password = c.login.password
	client, err := oci.NewClient(opts)
	if err != nil {
		return nil, badInputf("%w", err)
	}
	return client, nil
}

func (c *call) rateLimit() (int64, error) {
	text := c.String("limit-rate")
	if text == "" {
		return 0, nil
	}
	limit, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	inRange := limit >= 1000 && limit <= math.MaxInt64
	if err != nil || !inRange {
		return 0, badInputf("--limit-rate takes bytes a second from 1KB up, such as 500KB or 2MiB, and not %q", text)
	}
	return int64(limit), nil
}

// withJobs applies --jobs to all that the call transfers.
func (c *call) withJobs(ctx context.Context) (context.Context, error) {
	if !c.IsSet("jobs") {
		return ctx, nil
	}
	jobs := c.Int("jobs")
	if jobs < 1 || jobs > oci.MaxJobs {
		return nil, badInputf("--jobs takes a number from 1 to %d", oci.MaxJobs)
	}
	return oci.WithJobs(ctx, jobs), nil
}

// certificateAuthorities joins the files that --ca names.
func (c *call) certificateAuthorities() ([]byte, error) {
	var all []byte
	for _, file := range c.list("ca") {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, badInputf("--ca: %w", err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(data) {
			return nil, badInputf("--ca: %s holds no PEM certificate", file)
		}
		all = append(all, data...)
		if !bytes.HasSuffix(all, []byte("\n")) {
			all = append(all, '\n')
		}
	}
	return all, nil
}

// registryArgs repeats the flags with which the call reached a registry, for
// the command that it suggests next.
func (c *call) registryArgs() []string {
	var words []string
	for _, file := range c.list("ca") {
		words = append(words, "--ca", file)
	}
	if c.Bool("plain-http") {
		words = append(words, "--plain-http")
	}
	for _, flag := range []string{"username", "authfile"} {
		if c.has(flag) && !c.has("login-host") {
			words = append(words, "--"+flag, c.String(flag))
		}
	}
	return words
}
