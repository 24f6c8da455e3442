package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// stateNamespaces are the only places where a [SiteState] is looked for. The second
// serves a cluster that lacks the first. A search of all namespaces would let a
// tenant plant patches for an administrator to apply.
var stateNamespaces = []string{emit.DefaultNamespace, "kube-system"}

const historyLength = 100

// stateFormat is the version of all that apply and destroy store in a cluster. The ConfigMap
// of the [SiteState] has it under formatKey, except in format 1.
const (
	stateFormat = 2
	formatKey   = "format"
)

// Attempt is one run of apply.
type Attempt struct {
	Time    time.Time     `json:"time"`
	User    string        `json:"user"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Keys are the fingerprints of the keys that had signed the release.
	Keys []string `json:"keys"`
	// Patches has the [emit.Patch.String] of each site patch.
	Patches []string `json:"patches"`
	// Outcome is ready, failed or unfinished.
	Outcome string `json:"outcome"`
	// Pending is set while the top-level Kustomizations may be of two releases.
	Pending *PendingSwitch `json:"pending,omitempty"`
	// Prefix is where the run reached the release. Earlier versions of bundle did not note it.
	Prefix oci.Prefix `json:"prefix,omitzero"`
	// Rollback says that the run was one of `bundle rollback`.
	Rollback bool `json:"rollback,omitempty"`
}

// SiteState is what apply stores in a ConfigMap for later commands.
type SiteState struct {
	// Site lacks the entries of patches that have secret values. Those are stored
	// in a Secret: read them with [Cluster.Site], and write them with [Cluster.WriteSite].
	Site emit.Site
	// History lists the runs of apply, oldest first.
	History []Attempt
	// PatchedSecrets lists the Secrets that may hold keys which apply wrote for a
	// site patch, so that a later run can take back those of a dropped patch.
	PatchedSecrets []object.ID
	// Images are those of the release that was applied last, or nil.
	Images *SignedImages
	// EarlierPatches were dropped or replaced, and a rollback may need them. None has secret values.
	EarlierPatches []emit.Patch

	stored corev1.ConfigMap
}

// optionalKeys are in the ConfigMap only while they have something to hold.
var optionalKeys = []string{"patchedSecrets", "images", "earlierPatches"}

// maxSpareSize limits what a ConfigMap holds that later commands can do without.
const maxSpareSize = 200 << 10

// byKey gives the field that each key of the ConfigMap holds, as JSON.
func (s *SiteState) byKey() map[string]any {
	return map[string]any{
		"site": &s.Site, "history": &s.History,
		"patchedSecrets": &s.PatchedSecrets, "images": &s.Images, "earlierPatches": &s.EarlierPatches,
	}
}

// StateName names the ConfigMap with a blueprint's [SiteState], and the Secret
// beside it with the site patches that have secret values.
func StateName(blueprint string) string { return "bundle-site-" + blueprint }

// ReadState reads what earlier runs of apply stored. The state is empty before the first.
func (c *Cluster) ReadState(ctx context.Context, blueprint string) (*SiteState, error) {
	if err := CheckName(blueprint); err != nil {
		return nil, err
	}
	state, name := &SiteState{}, StateName(blueprint)
	for _, namespace := range stateNamespaces {
		err := c.Kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &state.stored)
		// Many users may not read kube-system, and few clusters keep the state there.
		isFallback := namespace != emit.DefaultNamespace
		if apierrors.IsNotFound(err) || isFallback && apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read the site's settings from the cluster at %s: %w", c.Server(), err)
		}
		// Writing a later format back would drop the settings that this build does not know.
		if format, _ := strconv.Atoi(state.stored.Data[formatKey]); format > stateFormat {
			return nil, fmt.Errorf("ConfigMap/%s/%s has the site's settings in format %d, and this build reads up to format %d: upgrade bundle", namespace, name, format, stateFormat)
		}
		if err := state.decode(); err != nil {
			return nil, fmt.Errorf("ConfigMap/%s/%s is damaged (%w): delete it, and give the site's settings again", namespace, name, err)
		}
		break
	}
	state.stored.Name = name
	state.stored.Labels = map[string]string{emit.BlueprintLabel: blueprint}
	return state, nil
}

func (s *SiteState) decode() error {
	for key, field := range s.byKey() {
		text, isStored := s.stored.Data[key]
		if !isStored && slices.Contains(optionalKeys, key) {
			continue
		}
		if err := json.Unmarshal([]byte(text), field); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// WriteState stores the state. It fails if something else has written it since it was read.
func (c *Cluster) WriteState(ctx context.Context, state *SiteState) error {
	state.History = state.History[max(0, len(state.History)-historyLength):]
	state.stored.Data = map[string]string{formatKey: strconv.Itoa(stateFormat)}
	for key, field := range state.byKey() {
		text := object.Key(field)
		isEmpty := text == "null" || text == "[]"
		if !isEmpty || !slices.Contains(optionalKeys, key) {
			state.stored.Data[key] = text
		}
	}
	for _, key := range []string{"images", "earlierPatches"} {
		if len(state.stored.Data[key]) > maxSpareSize {
			delete(state.stored.Data, key)
		}
	}
	if err := c.storeConfigMap(ctx, &state.stored); err != nil {
		return fmt.Errorf("store the site's settings in the cluster: %w", err)
	}
	return nil
}

// ID names the ConfigMap where it is, or where it will most likely be made.
func (s *SiteState) ID() object.ID {
	return object.NewID(object.ConfigMap, cmp.Or(s.stored.Namespace, stateNamespaces[0]), s.stored.Name)
}

// RightsToWrite lists what [Cluster.WriteState] needs.
func (s *SiteState) RightsToWrite() []kube.Right {
	if s.stored.ResourceVersion == "" {
		return kube.RightsTo(s.ID(), "create", "update")
	}
	return kube.RightsTo(s.ID(), "update")
}

// storeConfigMap updates a ConfigMap that was read, or creates it in the first of
// stateNamespaces that exists. It fails if something else has written it since.
func (c *Cluster) storeConfigMap(ctx context.Context, stored *corev1.ConfigMap) error {
	var err error
	if stored.ResourceVersion != "" {
		err = c.Kube.Update(ctx, stored, kube.Manager)
	} else {
		for _, namespace := range stateNamespaces {
			stored.Namespace = namespace
			err = c.Kube.Create(ctx, stored, kube.Manager)
			if !apierrors.IsNotFound(err) {
				break
			}
		}
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return err
	}
	// A write whose answer was lost in an outage is repeated, and then conflicts with itself.
	var live corev1.ConfigMap
	if err := c.Kube.Get(ctx, client.ObjectKeyFromObject(stored), &live); err != nil {
		return err
	}
	if !maps.Equal(live.Data, stored.Data) {
		return fmt.Errorf("something else has changed ConfigMap/%s/%s during this run, such as an earlier version of bundle: run this again", live.Namespace, live.Name)
	}
	*stored = live
	return nil
}

// History lists a blueprint's runs of apply, oldest first.
func (c *Cluster) History(ctx context.Context, blueprint string) ([]Attempt, error) {
	state, err := c.ReadState(ctx, blueprint)
	if err != nil {
		return nil, err
	}
	return append([]Attempt{}, state.History...), nil
}
