package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

var errNotDeployed = errors.New("not deployed")

// selection is the part of a blueprint that the user asked about.
type selection struct {
	tree *kube.Tree
	// picked are the Kustomizations that the user named, or else the top-level ones.
	picked []*kube.Node
	// whole says that the user named none.
	whole bool
}

// selectNodes fails if the cluster lacks the blueprint, or one of the names.
func selectNodes(s *cluster.Session, names []string) (selection, error) {
	if len(s.Tree.Roots) == 0 && s.Tree.Follower == nil {
		return selection{}, fmt.Errorf("%s is %w on the cluster at %s: check the name and --context, or install it with `bundle apply`", s.Blueprint, errNotDeployed, s.Server())
	}
	picked, unknown := s.Tree.Pick(names)
	if len(unknown) == 0 {
		return selection{tree: s.Tree, picked: picked, whole: len(names) == 0}, nil
	}
	var choices []string
	for n := range s.Tree.All() {
		if n.ID.Kind == object.Kustomization {
			choices = append(choices, n.ID.Name)
		}
	}
	return selection{}, fmt.Errorf("%s is %w; %s has %s", strings.Join(unknown, ", "), errNotDeployed, s.Blueprint, strings.Join(choices, ", "))
}

// shown lists the rows of status: the channel, the sources, and the tree with parents first.
func (s selection) shown() []*kube.Node {
	var nodes []*kube.Node
	if s.whole && s.tree.Follower != nil {
		// The sources that a channel keeps from the previous release count only while something reads them.
		nodes = channelNodes(s.tree)
	} else if s.whole {
		nodes = s.tree.Sources
	}
	below := slices.Collect(kube.Walk(s.picked...))
	nodes = slices.Concat(nodes, sourcesOf(below), below)
	if s.whole {
		nodes = append(nodes, s.tree.FailedDeletions()...)
	}
	return unique(nodes)
}

// channelNodes lists the follower's source and the follower, as far as they exist.
func channelNodes(tree *kube.Tree) []*kube.Node {
	if tree.Follower == nil {
		return nil
	}
	return append(sourcesOf([]*kube.Node{tree.Follower}), tree.Follower)
}

func sourcesOf(nodes []*kube.Node) []*kube.Node {
	var sources []*kube.Node
	for _, n := range nodes {
		if n.Source != nil {
			sources = append(sources, n.Source)
		}
	}
	return sources
}

// unique keeps the first of each node.
func unique(nodes []*kube.Node) []*kube.Node {
	seen := map[*kube.Node]bool{}
	return slices.DeleteFunc(nodes, func(n *kube.Node) bool {
		isRepeat := seen[n]
		seen[n] = true
		return isRepeat
	})
}
