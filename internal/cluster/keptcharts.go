package cluster

import (
	"cmp"
	"context"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redirect"
	"github.com/bundle/bundle/pkg/release"
)

// KeptCharts gives [emit.Site.KeptCharts] for the HelmReleases in a tree.
func KeptCharts(tree *kube.Tree, record release.Record) map[string]digest.Digest {
	keepable := emit.KeepableCharts(record)
	kept := map[string]digest.Digest{}
	for _, n := range tree.Nodes {
		source := n.SourceID()
		named := redirect.Reference{Kind: source.Kind, Name: source.Name}
		artifact := cmp.Or(keepable[deployedFrom(n, record.Name)], keepable[named])
		if n.ID.Kind == object.HelmRelease && artifact != "" {
			kept[n.ID.String()] = artifact
		}
	}
	return kept
}

// ReadKeptCharts is [KeptCharts] for a caller that has no tree.
func (c *Cluster) ReadKeptCharts(ctx context.Context, record release.Record) (map[string]digest.Digest, error) {
	if len(emit.KeepableCharts(record)) == 0 {
		return nil, nil
	}
	tree, err := c.Kube.ReadTree(ctx, record.Name)
	if err != nil {
		return nil, err
	}
	return KeptCharts(tree, record), nil
}

// deployedFrom tells from the suffix of its version which source a HelmRelease's deployed
// revision came from. After a failed upgrade, the spec names another.
func deployedFrom(n *kube.Node, blueprint string) redirect.Reference {
	history, _ := n.Field("status", "history").([]any)
	for _, entry := range history {
		revision, _ := entry.(map[string]any)
		version, _ := revision["chartVersion"].(string)
		if revision["status"] == "deployed" {
			_, suffix, _ := strings.Cut(version, "+")
			return redirect.Reference{Kind: object.OCIRepository, Name: blueprint + redirect.SourceNameEnding(digest.NewDigestFromEncoded(digest.SHA256, suffix))}
		}
	}
	return redirect.Reference{}
}
