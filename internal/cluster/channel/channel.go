// Package channel lets clusters take upgrades from the site's registry, with no
// credentials for them. A channel is a moving tag. [Channel.Promote] puts what emit
// would print into an artifact, called a promotion, signs it with the site's key,
// and moves the tag to it. [Channel.Follow] makes the follower: an OCIRepository
// and a Kustomization with which a cluster applies whatever the tag points at.
package channel

import (
	"cmp"
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
)

// Channel is a moving tag that clusters follow.
type Channel struct {
	// Layout says where the blueprint lies in the registry, as this program reaches it.
	Layout release.Layout
	Name   string
	// Cluster is the tag. Without one, the tag is "default".
	Cluster string
}

func (c Channel) tag() string { return cmp.Or(c.Cluster, "default") }

// String is name:tag.
func (c Channel) String() string { return c.Name + ":" + c.tag() }

// folder is where a promotion has its files, and where the follower looks for them.
// A signature names no repository or tag, so it is this path that keeps a promotion
// for one channel or cluster from running on another.
func (c Channel) folder() string { return path.Join(c.Layout.Name, c.Name, c.tag()) }

func (c Channel) check() error {
	if len(validation.IsDNS1123Label(c.Name)) > 0 {
		return fmt.Errorf("%w: %q can't name a channel: use up to 63 lower-case letters, digits and inner dashes", blueprint.ErrInvalid, c.Name)
	}
	if len(validation.IsValidLabelValue(c.Cluster)) > 0 {
		return fmt.Errorf("%w: %q is no cluster's name: give one of the blueprint's `clusters`", blueprint.ErrInvalid, c.Cluster)
	}
	return cluster.CheckName(c.Layout.Name)
}
