// Package cluster is what the commands that work on a cluster share: the connection,
// waiting for Flux, and the state that apply stores there.
package cluster

import (
	"context"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
)

// ErrNoKubeconfig says that no cluster is configured, which is not the same as
// one that can't be reached.
var ErrNoKubeconfig = kube.ErrNoKubeconfig

// ConnectOptions pick a cluster. The zero value picks the one that kubectl would.
type ConnectOptions struct{ Kubeconfig, Context string }

// Cluster is a connection to a Kubernetes API server.
type Cluster struct{ Kube *kube.Client }

// Connect reads the kubeconfig. It makes no request.
func Connect(opts ConnectOptions) (*Cluster, error) {
	client, err := kube.Connect(opts.Kubeconfig, opts.Context)
	if err != nil {
		return nil, err
	}
	return &Cluster{client}, nil
}

// Server is the API server's URL.
func (c *Cluster) Server() string { return c.Kube.Config.Host }

// SiteValues gives a render the site's own ConfigMaps and Secrets, each read
// once. A nil cluster has none.
func (c *Cluster) SiteValues() func(context.Context, object.ID) (*object.Object, error) {
	if c == nil {
		return nil
	}
	var read memo.Map[object.ID, *object.Object]
	return func(ctx context.Context, id object.ID) (*object.Object, error) {
		return read.Get(id, func() (*object.Object, error) { return c.Kube.Read(ctx, id) })
	}
}
