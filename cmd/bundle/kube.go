package main

import (
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
)

// withKubeFlags adds to a command's own flags those that [call.connect] reads.
func withKubeFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringFlag{Name: "kubeconfig", TakesFile: true, Usage: "find the cluster in `FILE`, and not in $KUBECONFIG or ~/.kube/config"},
		&cli.StringFlag{Name: "context", Usage: "use the kubeconfig's context `NAME`"},
	)
}

// checkKubeconfig fails if --kubeconfig was given and names no file, even where the command would not read it.
func (c *call) checkKubeconfig() error {
	if !c.IsSet("kubeconfig") {
		return nil
	}
	if _, err := os.Stat(c.String("kubeconfig")); err != nil {
		return badInputf("--kubeconfig %q names no file: %w", c.String("kubeconfig"), errors.Unwrap(err))
	}
	return nil
}

// connect fails with [cluster.ErrNoKubeconfig] if no cluster is configured.
func (c *call) connect() (*cluster.Cluster, error) {
	target, err := cluster.Connect(cluster.ConnectOptions{Kubeconfig: c.String("kubeconfig"), Context: c.String("context")})
	if err != nil && !errors.Is(err, cluster.ErrNoKubeconfig) {
		err = badInputf("%w", err)
	}
	return target, err
}

// namesCluster reports whether the user has picked a cluster with a flag.
func (c *call) namesCluster() bool { return c.has("kubeconfig") || c.has("context") }

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Usage: "wait up to `DURATION`, such as 10m, through failures and an API server that is away; without it, up to 30m while Flux makes progress"}
}

// waitOptions reads [timeoutFlag], and shows progress until stopProgress is called.
func (c *call) waitOptions() (opts cluster.WaitOptions, stopProgress func()) {
	progress, stop := c.out.Steps()
	return cluster.WaitOptions{Timeout: c.Duration("timeout"), Progress: progress}, stop
}
