package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

const (
	// maxTrialNodes keeps a large cluster from being flooded with Pods.
	maxTrialNodes = 50
	// trialLimit outlasts the 30 seconds for which containerd dials a host that a firewall hides.
	trialLimit = 45 * time.Second
	// noKubeletLimit is for nodes that show no sign of a kubelet.
	noKubeletLimit = 3 * time.Second
)

// checkPulls goes by what the releases carry if no trial has told whether the nodes have the pause image.
func (e *examination) checkPulls(ctx context.Context) {
	if e.tryPulls(ctx) {
		return
	}
	var carried []release.Image
	for _, s := range e.subjects {
		if s.release != nil {
			carried = append(carried, s.release.Record().Images...)
		}
	}
	if len(carried) > 0 && !slices.ContainsFunc(carried, func(image release.Image) bool { return images.IsPause(image.Ref.Repository) }) {
		e.warnf("the release has no pause image, such as %s. No Pod starts on a node that lacks it", images.ExamplePause)
	}
}

// tryPulls has each node pull one image from each registry that the releases name, since
// mirror settings go by registry. To start the Pod at all, the node needs its pause image.
func (e *examination) tryPulls(ctx context.Context) (hasTold bool) {
	const what = "whether the nodes can get the pause image and the release's images"
	nodes := slices.DeleteFunc(slices.Clone(e.nodes), func(node corev1.Node) bool {
		return !isReady(node) || node.Spec.Unschedulable || node.Status.NodeInfo.OperatingSystem != "linux"
	})
	switch {
	case e.hasRegistryFinding():
		e.skipf("%s, since the registry can't be read", what)
		return false
	case len(nodes) == 0:
		e.skipf("%s, since no Linux node is known to be ready", what)
		return false
	case len(nodes) > maxTrialNodes:
		e.skipf("%s, on all but the first %d nodes", what, maxTrialNodes)
		nodes = nodes[:maxTrialNodes]
	}
	if e.Progress != nil {
		e.Progress("Trying a pull on each node, with a Pod that runs nothing and is deleted again.")
	}
	t := &trial{kube: e.cluster.Kube, id: strings.ToLower(rand.Text()[:10])}
	defer t.cleanUp(ctx)
	if err := t.start(ctx, e.trialNamespaces(), e.trialPods(ctx, nodes)); err != nil {
		e.skipf("%s, since the trial Pod was refused: %s", what, firstLine(err))
		return false
	}
	limit := trialLimit
	if len(e.heartbeats(ctx)) == 0 {
		limit = noKubeletLimit
	}
	outcomes, err := t.await(ctx, limit)
	if e.failed(what, err) {
		return false
	}
	return e.explainTrial(ctx, nodes, outcomes)
}

func (e *examination) explainTrial(ctx context.Context, nodes []corev1.Node, outcomes map[string]outcome) (hasTold bool) {
	var passed, undecided, hosts []string
	for _, node := range nodes {
		o := outcomes[node.Name]
		for _, failure := range o.failures {
			f := noSandbox
			if failure.Problem == pods.CannotPull {
				f = e.pullFinding(ctx, failure)
			}
			e.add(f, fmt.Sprintf("a trial Pod on %s %s", node.Name, failure.Description()))
		}
		switch {
		case len(o.failures) > 0:
		case o.isOver && o.unknown == "":
			passed = append(passed, node.Name)
			for _, host := range o.hosts {
				addOnce(&hosts, host)
			}
		default:
			undecided = append(undecided, node.Name+" ("+cmp.Or(o.unknown, "its trial Pod did not start or finish pulling in time")+")")
		}
	}
	switch {
	case len(hosts) > 0:
		e.passf("these nodes have the pause image, and pull the images of %s: %s", strings.Join(hosts, ", "), strings.Join(passed, ", "))
	case len(passed) > 0:
		e.passf("these nodes have the pause image: %s", strings.Join(passed, ", "))
	}
	if len(passed) == len(nodes) && e.has(PauseImage, Mirror) {
		e.warnf("the trial pull has worked on every node, so a Pod that can't pull may only be waiting for its next try, for up to five minutes")
	}
	if len(undecided) > 0 {
		e.skipf("whether these nodes can pull: %s", strings.Join(undecided, ", "))
	}
	return len(undecided) < len(nodes)
}

// namespace is a place for the trial, with the pull secrets that the release's Pods name there.
type namespace struct {
	name        string
	pullSecrets []corev1.LocalObjectReference
}

// trialNamespaces prefers those of the release's Pods, whose pull secrets the nodes may depend on.
func (e *examination) trialNamespaces() (candidates []namespace) {
	pullSecrets := map[string][]corev1.LocalObjectReference{}
	for _, s := range e.subjects {
		if s.preflight == nil {
			continue
		}
		for id, o := range s.preflight.Objects {
			if spec := podSpecOf(id, o); spec != nil {
				pullSecrets[id.Namespace] = append(pullSecrets[id.Namespace], spec.ImagePullSecrets...)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pullSecrets)) {
		secrets := pullSecrets[name]
		slices.SortFunc(secrets, func(a, b corev1.LocalObjectReference) int { return cmp.Compare(a.Name, b.Name) })
		candidates = append(candidates, namespace{name, slices.Compact(secrets)})
	}
	slices.SortStableFunc(candidates, func(a, b namespace) int { return len(b.pullSecrets) - len(a.pullSecrets) })
	return append(candidates, namespace{name: emit.DefaultNamespace}, namespace{name: metav1.NamespaceDefault})
}

// trialImage is an image that a node could be asked to pull.
type trialImage struct {
	ref       oci.Reference
	size      int64
	platforms []ocispec.Platform
}

// trialImages lists the releases' images, the smallest first. Each is named by its
// digest, so that the pull changes nothing about which image a node has under a tag.
func (e *examination) trialImages(ctx context.Context) (all []trialImage) {
	for _, s := range e.subjects {
		if s.release == nil || e.has(LostContent) {
			continue
		}
		sizes, _ := s.release.Claims().Sizes(ctx) // without them, any image will do
		carried := s.release.Record().Images
		found := make([]trialImage, len(carried))
		_ = kube.Each(carried, func(i int, image release.Image) error {
			found[i] = trialImage{ref: image.Ref.WithTag(""), size: sizes.Of(image.Digest)}
			found[i].ref.Digest = image.Digest
			found[i].platforms, _ = s.release.ImagePlatforms(ctx, i) // with none, no node is given the image
			return nil
		})
		all = append(all, found...)
	}
	slices.SortStableFunc(all, func(a, b trialImage) int { return cmp.Compare(a.size, b.size) })
	return all
}

// trialPods gives each node the smallest image that it can run of each registry.
func (e *examination) trialPods(ctx context.Context, nodes []corev1.Node) (specs []corev1.PodSpec) {
	candidates := e.trialImages(ctx)
	for _, node := range nodes {
		platform := ocispec.Platform{OS: node.Status.NodeInfo.OperatingSystem, Architecture: node.Status.NodeInfo.Architecture}
		var names []string
		hasImage := map[string]bool{}
		for _, image := range candidates {
			if !hasImage[image.ref.Registry] && len(oci.PulledBy(platform, image.platforms)) > 0 {
				hasImage[image.ref.Registry] = true
				names = append(names, image.ref.String())
			}
		}
		specs = append(specs, trialSpec(node.Name, names))
	}
	return specs
}
