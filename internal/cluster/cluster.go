// Package cluster has what the commands that work on a cluster share. Each command
// is a package below it.
//
//   - A [Session] is one command's work on one blueprint. It has the timeout, reports
//     progress, and waits for Flux. [Cluster.Exclusively] runs one under the Lease.
//   - A [Forecast] is a reading of the cluster with what package transition decides
//     about it. A session holds, protects and deletes objects as a forecast says.
//   - [SiteState] is what apply stores in the cluster for later commands.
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

// SiteValues returns the function through which a render reads the site's own
// ConfigMaps and Secrets. It reads each only once. A nil cluster returns nil.
func (c *Cluster) SiteValues() func(context.Context, object.ID) (*object.Object, error) {
	if c == nil {
		return nil
	}
	var read memo.Map[object.ID, *object.Object]
	return func(ctx context.Context, id object.ID) (*object.Object, error) {
		return read.Get(id, func() (*object.Object, error) {
			if id.Kind != object.InputProvider {
				return c.Kube.Read(ctx, id)
			}
			providers, err := c.Kube.Find(ctx, id)
			return object.NewList(providers), err
		})
	}
}
