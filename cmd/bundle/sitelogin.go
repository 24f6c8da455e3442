package main

import (
	"context"
	"os"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/transport"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// dockerConfig is the content of the file that --pull-secret, --auth or --authfile names, or nil without that flag.
func (c *call) dockerConfig(flag string) ([]byte, error) {
	if !c.has(flag) {
		return nil, nil
	}
	return c.dockerConfigs.Get(flag, func() ([]byte, error) {
		data, err := os.ReadFile(c.String(flag))
		if err != nil {
			return nil, badInputf("--%s: %w", flag, err)
		}
		return data, nil
	})
}

// siteLogin serves a user who has no working login for ref's registry. It takes the
// one that the command is to give Flux or the nodes, or else the one that Flux has in
// target, which may be nil.
func (c *call) siteLogin(target *cluster.Cluster, site emit.Site, ref oci.Reference) oci.LoginFunc {
	return func(ctx context.Context, host string) (username, password string) {
		if host != transport.DialHost(ref.Registry) {
			return "", ""
		}
		var config []byte
		addresses := []string{ref.Name()}
		for _, flag := range []string{"pull-secret", "auth"} {
			if c.has(flag) {
				config, _ = c.dockerConfig(flag) // the command has checked that it can be read
				// The file may know the registry by the cluster's name for it.
				addresses = append(addresses, site.Registry.Repository(release.LayoutOf(ref).Name).Name())
			}
		}
		if config == nil {
			config = target.PullSecret(ctx, site)
		}
		login, _ := emit.FindLogin("", config, addresses...) // with none, the registry's refusal says what to do
		return login.Username, login.Password
	}
}
