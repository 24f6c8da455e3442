package plan

import (
	"github.com/bundle/bundle/internal/cluster/transition"
	"github.com/bundle/bundle/pkg/oci"
)

// Action is what happens to an object.
type Action string

// The actions. An object that is made anew has a Delete and a Create.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Plan says what a command would do to a cluster. It holds no secret value.
type Plan struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Installed is the version that runs now, if any.
	Installed string `json:"installed,omitempty"`
	// Direct has the changes that the command makes itself: to the top-level
	// Kustomizations, their sources, and the Secrets and accounts that those need.
	Direct []Change `json:"direct,omitempty"`
	// Error says why the cluster would refuse some of the direct changes.
	Error string `json:"error,omitempty"`
	// Kustomizations has children as well as top-level ones.
	Kustomizations []KustomizationPlan `json:"kustomizations"`
	// Adopted lists the objects that are taken over from another owner.
	Adopted []transition.Claim `json:"adopted,omitempty"`
	// UnsignedPatches names the site's patches.
	UnsignedPatches []string `json:"unsignedPatches,omitempty"`
	// PinnedImages gain their digests, because their tags have meant two things.
	PinnedImages []oci.Reference `json:"pinnedImages,omitempty"`
	// MissingImages are images that the site's values or its OLM call for, and that the release lacks.
	MissingImages []string `json:"missingImages"`
	// Warnings need a decision. Notes only inform.
	Warnings []string `json:"warnings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// KustomizationPlan is what Flux would do for one Kustomization, inside its
// HelmReleases too.
type KustomizationPlan struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// New says that the cluster lacks it, and Dropped that it goes away.
	New     bool `json:"new"`
	Dropped bool `json:"dropped,omitempty"`
	// Suspended says that nothing changes until it, or one above it, is resumed.
	Suspended bool `json:"suspended,omitempty"`
	// Error says why it could not be planned, or why Flux would fail on it.
	Error   string   `json:"error"`
	Changes []Change `json:"changes"`
	// Hooks are the objects that Helm would run on the way.
	Hooks []Hook `json:"hooks,omitempty"`
	// NotComparable has the addresses of objects whose new content only the
	// cluster can know, such as those that SOPS encrypted.
	NotComparable []string `json:"notComparable,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
	Notes         []string `json:"notes,omitempty"`
}

// Change is what happens to one object.
type Change struct {
	// Address is Kind/namespace/name, or Kind/name when cluster-scoped.
	Address string `json:"address"`
	Action  Action `json:"action"`
	// HelmRelease is the address of the HelmRelease whose chart has the object.
	HelmRelease string `json:"helmRelease"`
	// Diff has an update's fields. Each line starts with " ", "-" or "+".
	Diff string `json:"diff"`
	// Note explains the action, where that is needed.
	Note string `json:"note,omitempty"`
}

// Hook is a Helm hook that would run.
type Hook struct {
	Address     string `json:"address"`
	HelmRelease string `json:"helmRelease"`
	// Events say when it runs, such as pre-upgrade.
	Events []string `json:"events"`
}

// Count is the number of changes with an action.
func (p *Plan) Count(action Action) int {
	count := countOf(p.Direct, action)
	for _, k := range p.Kustomizations {
		count += k.Count(action)
	}
	return count
}

// Count is the number of changes with an action.
func (k KustomizationPlan) Count(action Action) int { return countOf(k.Changes, action) }

func countOf(changes []Change, action Action) (count int) {
	for _, change := range changes {
		if change.Action == action {
			count++
		}
	}
	return count
}

// HasChanges reports whether any object would change.
func (p *Plan) HasChanges() bool { return p.Count(Create)+p.Count(Update)+p.Count(Delete) > 0 }

// Failed names the Kustomizations that have an error.
func (p *Plan) Failed() (names []string) {
	for _, k := range p.Kustomizations {
		if k.Error != "" {
			names = append(names, k.Name)
		}
	}
	return names
}
