package cluster

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
)

// Running lists the digests of the releases, charts and sources that the
// cluster has of a blueprint. Amid an upgrade, those of both releases are there.
func (c *Cluster) Running(ctx context.Context, blueprint string) (running []digest.Digest, err error) {
	for _, kind := range []string{object.Kustomization, object.OCIRepository} {
		found, err := c.Kube.Find(ctx, object.NewID(kind, "", ""), client.MatchingLabels{emit.BlueprintLabel: blueprint})
		if err != nil {
			return nil, err
		}
		for _, o := range found {
			for _, text := range []string{
				o.GetAnnotations()[emit.DigestAnnotation], o.Text("spec", "ref", "digest"),
				o.Text("status", "artifact", "revision"), o.Text("status", "lastAppliedRevision"),
			} {
				// A revision may have a tag in front.
				if sum, err := digest.Parse(text[strings.LastIndex(text, "@")+1:]); err == nil {
					running = append(running, sum)
				}
			}
		}
	}
	return running, nil
}
