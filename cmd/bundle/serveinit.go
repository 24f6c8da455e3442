package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/serve"
)

// initResult is what --init adds to serve's JSON.
type initResult struct {
	// Prefix is a place for releases, under the name by which nodes reach the server.
	Prefix string `json:"prefix,omitempty"`
	CA     string `json:"ca,omitempty"`
	Push   string `json:"push,omitempty"`
	Pull   string `json:"pull,omitempty"`
}

// announceInit prints the files that --init has written, and the commands that install a release with them.
func (c *call) announceInit(server *serve.Server, opts serve.Options) error {
	inFolder := func(name string) string { return filepath.Join(c.arg(0), name) }
	made := initResult{"oci://" + server.Registry + "/site", inFolder(serve.CAFile), inFolder(serve.PushFile), inFolder(serve.PullFile)}
	result := serveFolderResult{serveResult{server.Address().String(), "https://" + server.Registry}, made}
	if err := c.out.Result(result, result.Address); err != nil {
		return err
	}
	if len(server.Written) > 0 {
		c.out.Notef("Wrote %s in %s.", strings.Join(server.Written, ", "), c.arg(0))
	}
	c.out.Notef("Serving %s at %s until Ctrl-C.", c.arg(0), result.URL)
	if c.out.JSON {
		return nil
	}
	c.out.Notef("Go on in another terminal. FILE is the archive, and REF is what import prints.")
	trust := append(c.publicKeyArgs(), "--ca", made.CA)
	if !opts.ReadOnly {
		c.out.Next(slices.Concat([]string{"import", "FILE", made.Prefix}, trust, []string{"--authfile", made.Push})...)
	}
	c.out.Next(slices.Concat([]string{"nodes", "REF"}, trust, []string{"--auth", made.Pull, "--format", "containerd", "-o", "/etc/containerd/certs.d"})...)
	c.out.Next(slices.Concat([]string{"apply", "REF"}, trust, []string{"--pull-secret", made.Pull, "--bootstrap"})...)
	return nil
}
