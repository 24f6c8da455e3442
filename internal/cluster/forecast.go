package cluster

import (
	"context"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
)

// Forecast is one reading of the cluster, and what package transition makes of it.
// Plan prints a forecast. Apply and destroy act on one, and take a new one before each
// phase that deletes, since objects move while they wait.
type Forecast struct {
	Snapshot  *transition.Snapshot
	Decisions *transition.Decisions
	Deletions []transition.Deletion

	unfinished *unfinished
}

// Forecast reads what a transition from a live tree concerns, and decides. It writes nothing.
func (c *Cluster) Forecast(ctx context.Context, tree *kube.Tree, wanted *transition.Wanted) (*Forecast, error) {
	f := &Forecast{Snapshot: transition.NewSnapshot(tree)}
	unowned, err := c.Kube.ReadAll(ctx, c.withoutAbsentNamespaces(ctx, f.Snapshot.MayBeClaimed(wanted)))
	if err != nil {
		return nil, err
	}
	f.Snapshot.Unowned = slices.DeleteFunc(unowned, func(o *object.Object) bool { return o == nil })
	f.unfinished, err = c.readUnfinished(ctx, tree.Blueprint)
	if err != nil {
		return nil, err
	}
	if err := c.readAndDecide(ctx, f, wanted); err != nil {
		return nil, err
	}
	return f, nil
}

// worthAsking is the number of objects from which asking about their Namespace first is likely to save time.
const worthAsking = 16

// withoutAbsentNamespaces leaves out objects that can't exist, as most can't before a first
// install. It only saves requests: a Namespace that may not be read counts as there.
func (c *Cluster) withoutAbsentNamespaces(ctx context.Context, ids []object.ID) []object.ID {
	counts := map[string]int{}
	var namespaces []string
	for _, id := range ids {
		counts[id.Namespace]++
		if id.Namespace != "" && counts[id.Namespace] == worthAsking {
			namespaces = append(namespaces, id.Namespace)
		}
	}
	absent := make([]string, len(namespaces))
	_ = kube.Each(namespaces, func(i int, namespace string) error {
		live, err := c.Kube.Read(ctx, object.NamespaceID(namespace))
		if live == nil && err == nil {
			absent[i] = namespace
		}
		return err
	})
	return slices.DeleteFunc(ids, func(id object.ID) bool { return id.Namespace != "" && slices.Contains(absent, id.Namespace) })
}

// ReforecastOptions adjust [Session.Reforecast].
type ReforecastOptions struct {
	// RolledOut says that Flux has applied the release.
	RolledOut bool
}

// Reforecast reads the cluster again. It looks for no more claims, as the holds in the
// cluster have recorded those.
func (s *Session) Reforecast(ctx context.Context, previous *Forecast, opts ReforecastOptions) (*Forecast, error) {
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	f := &Forecast{Snapshot: transition.NewSnapshot(s.Tree), unfinished: previous.unfinished}
	f.Snapshot.RolledOut = opts.RolledOut
	for id, manifest := range previous.Snapshot.Manifests {
		if isSameRevision(previous.Snapshot.Tree.Find(id), s.Tree.Find(id)) {
			f.Snapshot.Manifests[id] = manifest
			f.Snapshot.Stranded[id] = previous.Snapshot.Stranded[id]
		}
	}
	return f, s.readAndDecide(ctx, f, previous.Decisions.Wanted)
}

// ForecastInstead forecasts another transition in the middle of a run, such as the deletion
// of one destroyOnly Kustomization. It shares the running forecast's record of unfinished work.
func (s *Session) ForecastInstead(ctx context.Context, running *Forecast, wanted *transition.Wanted) (*Forecast, error) {
	f := &Forecast{Snapshot: transition.NewSnapshot(s.Tree), unfinished: running.unfinished}
	return f, s.readAndDecide(ctx, f, wanted)
}

func isSameRevision(before, now *kube.Node) bool {
	if before == nil || now == nil || before.GetUID() != now.GetUID() {
		return false
	}
	return object.Key(before.Field("status", "history")) == object.Key(now.Field("status", "history"))
}

// reforecastNode reads again only what bears on the deletion of one node. With the rest
// taken from an earlier forecast, a teardown's requests grow no faster than the tree.
func (s *Session) reforecastNode(ctx context.Context, previous *Forecast, n *kube.Node) (*Forecast, error) {
	snapshot := *previous.Snapshot
	snapshot.Tree = s.Tree
	snapshot.Objects = maps.Clone(snapshot.Objects)
	snapshot.Manifests = maps.Clone(snapshot.Manifests)
	snapshot.Stranded = maps.Clone(snapshot.Stranded)
	snapshot.Occupants = map[object.ID]transition.Occupants{}
	nodes := slices.Collect(kube.Walk(n))
	for _, below := range nodes {
		delete(snapshot.Manifests, below.ID)
	}

	wanted := previous.Decisions.Wanted
	if err := s.readObjectsOf(ctx, &snapshot, nodes, wanted); err != nil {
		return nil, err
	}
	f := &Forecast{Snapshot: &snapshot, Decisions: transition.Decide(&snapshot, wanted), unfinished: previous.unfinished}
	return f, s.listDeletions(ctx, f, func(d transition.Deletion) bool { return f.isBelow(d, n) })
}

// isBelow reports whether a deletion is of an object of a node, or of a node below that.
func (f *Forecast) isBelow(d transition.Deletion, n *kube.Node) bool {
	return n.IsAtOrAbove(f.Snapshot.Tree.Find(d.Owner))
}

// readAndDecide fills a forecast that has only the tree so far.
func (c *Cluster) readAndDecide(ctx context.Context, f *Forecast, wanted *transition.Wanted) (err error) {
	snapshot := f.Snapshot
	snapshot.Setup, err = c.readSetup(ctx, snapshot.Tree.Blueprint, wanted)
	if err != nil {
		return err
	}
	snapshot.Protected = slices.Clone(f.unfinished.Protected)
	var protected []object.ID
	for _, protection := range snapshot.Protected {
		protected = append(protected, protection.ID)
	}
	if err := c.readObjects(ctx, snapshot, append(protected, wanted.ImpliedNamespaces()...)); err != nil {
		return err
	}

	// Decide twice. The tree alone tells which top-level nodes go, and so whose objects to
	// read. Those objects then tell which nodes go with them.
	fromTreeAlone := transition.Decide(snapshot, wanted)
	snapshot.Syncs, err = c.readSyncs(ctx, snapshot.SyncRootsAtStake(fromTreeAlone))
	if err != nil {
		return err
	}
	if len(snapshot.Syncs) > 0 { // they add holds
		fromTreeAlone = transition.Decide(snapshot, wanted)
	}
	atStake := snapshot.NodesAtStake(fromTreeAlone)
	if err := c.readObjectsOf(ctx, snapshot, atStake, wanted); err != nil {
		return err
	}
	f.Decisions = transition.Decide(snapshot, wanted)
	return c.listDeletions(ctx, f, func(transition.Deletion) bool { return true })
}

// listDeletions sets f.Deletions. It looks into those Namespaces and CRDs that would
// be deleted and that matter to the caller; all others count as in use.
func (c *Cluster) listDeletions(ctx context.Context, f *Forecast, matters func(transition.Deletion) bool) error {
	f.Deletions = transition.Deletions(f.Snapshot, f.Decisions)
	var containers []*object.Object
	for _, d := range transition.LackingOccupants(f.Deletions) {
		if matters(d) {
			containers = append(containers, d.Object)
		}
	}
	if len(containers) > 0 {
		maps.Copy(f.Snapshot.Occupants, c.readOccupants(ctx, containers))
		f.Deletions = transition.Deletions(f.Snapshot, f.Decisions)
	}
	return ctx.Err()
}

// readObjectsOf reads the Helm manifests that the snapshot lacks for some nodes, and the
// objects that these nodes may delete.
func (c *Cluster) readObjectsOf(ctx context.Context, snapshot *transition.Snapshot, nodes []*kube.Node, wanted *transition.Wanted) error {
	releases := slices.DeleteFunc(slices.Clone(nodes), func(n *kube.Node) bool {
		_, isRead := snapshot.Manifests[n.ID]
		return isRead || n.ID.Kind != object.HelmRelease
	})
	manifests := make([][]*object.Object, len(releases))
	stranded := make([][]object.ID, len(releases))
	err := kube.Each(releases, func(i int, release *kube.Node) (err error) {
		manifests[i], stranded[i], err = c.readManifest(ctx, release, wanted)
		return err
	})
	if err != nil {
		return err
	}
	for i, release := range releases {
		snapshot.Manifests[release.ID] = manifests[i]
		snapshot.Stranded[release.ID] = stranded[i]
	}

	var ids []object.ID
	for _, n := range nodes {
		ids = append(ids, snapshot.ObjectsAtStake(n, wanted)...)
	}
	return c.readObjects(ctx, snapshot, ids)
}

// readManifest reads what a HelmRelease has in [transition.Snapshot.Manifests] and in Stranded.
func (c *Cluster) readManifest(ctx context.Context, release *kube.Node, wanted *transition.Wanted) (manifest []*object.Object, stranded []object.ID, err error) {
	name, next := kube.InstalledHelmName(release.Object), wanted.Owner(release.ID)
	if next != nil && next.TakesOver {
		name = kube.HelmNameOf(next.ID, next.Object)
	}
	latest, err := c.Kube.HelmRecord(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	base, err := c.Kube.Manifest(latest.UpgradeBase())
	if err != nil {
		return nil, nil, err
	}
	objects := base
	isUninstalled := next == nil || next.Reinstall
	if isUninstalled && latest != latest.UpgradeBase() {
		objects, err = c.Kube.Manifest(latest)
		for _, o := range base {
			isSame := func(other *unstructured.Unstructured) bool { return object.IDOf(other) == object.IDOf(o) }
			if !slices.ContainsFunc(objects, isSame) {
				objects = append(objects, o)
				stranded = append(stranded, object.IDOf(o))
			}
		}
	}
	for _, o := range objects {
		manifest = append(manifest, object.New(o))
	}
	return manifest, stranded, err
}

func (c *Cluster) readObjects(ctx context.Context, snapshot *transition.Snapshot, ids []object.ID) error {
	live, err := c.Kube.ReadAll(ctx, ids)
	for i, id := range ids {
		snapshot.Objects[id] = live[i]
	}
	return err
}

// setupKinds are the kinds, other than Flux's and Namespaces, that emit and apply make for a blueprint.
var setupKinds = []object.ID{
	{Group: rbacv1.GroupName, Kind: "RoleBinding"}, {Kind: rbacv1.ServiceAccountKind}, {Kind: object.Secret}, {Kind: object.ConfigMap},
}

// readSetup lists the blueprint's own objects of the [setupKinds]. The site's settings
// are among them only for a destroy.
func (c *Cluster) readSetup(ctx context.Context, blueprint string, wanted *transition.Wanted) ([]*object.Object, error) {
	found := make([][]*object.Object, len(setupKinds))
	err := kube.Each(setupKinds, func(i int, kind object.ID) (err error) {
		found[i], err = c.Kube.Find(ctx, kind, client.MatchingLabels{emit.BlueprintLabel: blueprint})
		return err
	})
	return slices.DeleteFunc(slices.Concat(found...), func(o *object.Object) bool {
		owner := kube.OwnerOf(o).Name
		isInTree := owner != "" && owner != emit.FollowerName(blueprint)
		return isInTree || o.GetName() == StateName(blueprint) && wanted.Command != transition.Destroy
	}), err
}
