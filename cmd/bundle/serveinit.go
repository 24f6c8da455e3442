package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/serve"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// sitePath is the path of the prefix that --init suggests.
const sitePath = "site"

// initResult is what --init adds to serve's JSON.
type initResult struct {
	// Prefix is a place for releases, under the name by which nodes reach the server.
	Prefix string `json:"prefix,omitempty"`
	CA     string `json:"ca,omitempty"`
	Push   string `json:"push,omitempty"`
	Pull   string `json:"pull,omitempty"`
}

// announceInit prints the files that --init has written, and the commands that install a release with them.
func (c *call) announceInit(ctx context.Context, server *serve.Server, opts serve.Options) error {
	inFolder := func(name string) string { return filepath.Join(c.arg(0), name) }
	made := initResult{"oci://" + server.Registry + "/" + sitePath, inFolder(serve.CAFile), inFolder(serve.PushFile), inFolder(serve.PullFile)}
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
	c.suggestInstall(ctx, oci.Prefix{Registry: server.Registry, Path: sitePath}, opts.ReadOnly)
	return nil
}

// suggestInstall names the archive and the public key in the working folder, if it has one of each. Paths
// are absolute, since the commands run in another terminal.
func (c *call) suggestInstall(ctx context.Context, prefix oci.Prefix, readOnly bool) {
	c.out.Notef("Go on in another terminal.")
	archive, ref := "FILE", "REF"
	if name, record := soleArchive(ctx); name != "" {
		archive = absolute(name)
		ref = "oci://" + release.Layout{Prefix: prefix, Name: record.Name}.Release(record.Version).String()
	} else {
		c.out.Notef("FILE is the archive, and REF is what import prints.")
	}
	keys := c.list("key")
	if found, _ := filepath.Glob("*.pub"); len(keys) == 0 && len(found) == 1 {
		keys = found
		c.out.Notef("%s decides what is trusted: make sure that it is the key which the publisher has sent you.", found[0])
	}
	var trust []string
	for _, key := range keys {
		trust = append(trust, "--key", absolute(key))
	}
	if len(keys) == 0 {
		trust = []string{"--key", "PUB"}
		c.out.Notef("PUB is the publisher's public key.")
	}
	inFolder := func(name string) string { return absolute(filepath.Join(c.arg(0), name)) }
	trust = append(trust, "--ca", inFolder(serve.CAFile))
	pull := inFolder(serve.PullFile)
	if !readOnly {
		c.out.Next(slices.Concat([]string{"import", archive, "oci://" + prefix.Registry + "/" + prefix.Path}, trust, []string{"--authfile", inFolder(serve.PushFile)})...)
	}
	c.out.Next(slices.Concat([]string{"nodes", ref}, trust, []string{"--auth", pull, "--format", "containerd", "-o", "/etc/containerd/certs.d"})...)
	c.out.Next(slices.Concat([]string{"apply", ref}, trust, []string{"--pull-secret", pull, "--bootstrap"})...)
}

// soleArchive gives no name unless the working folder has exactly one archive of a release. The record is not verified.
func soleArchive(ctx context.Context) (name string, record release.Record) {
	whole, _ := filepath.Glob("*.tar")
	inParts, _ := filepath.Glob("*.tar.001")
	for _, candidate := range append(whole, inParts...) {
		if info, err := os.Stat(candidate); err != nil || !info.Mode().IsRegular() {
			continue
		}
		archive, err := airgap.Open(candidate)
		if err != nil {
			continue
		}
		claimed, err := archive.Origin().Inspect(ctx)
		_ = archive.Close()
		if err != nil {
			continue
		}
		if name != "" {
			return "", release.Record{}
		}
		name, record = candidate, claimed.Record
	}
	return name, record
}

// absolute leaves alone what names no file, such as a key in a KMS.
func absolute(name string) string {
	path, err := filepath.Abs(name)
	if _, statErr := os.Stat(name); err != nil || statErr != nil {
		return name
	}
	return path
}
