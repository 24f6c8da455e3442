package olm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundle/bundle/internal/object"
)

// Extension is a ClusterExtension, which asks OLM v1 for an operator.
type Extension struct {
	ID      object.ID
	Package string
	// Range is nil, and Channels is empty, if any version or channel will do.
	Range    *semver.Constraints
	Channels []string
	// Selector picks catalogs by their labels.
	Selector labels.Selector
	// SelfCertified lets any version take the place of any other.
	SelfCertified bool
	Installed     Installed
}

// offer is the best bundle that one catalog has for a ClusterExtension.
type offer struct {
	*Bundle
	pkg    *Package
	source *Source
}

// addExtension adds what OLM would install for a ClusterExtension, and each bundle that it would upgrade to.
func (r *Resolution) addExtension(e Extension, sources []*Source) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(s *Source) bool { return s.ID.Kind != clusterCatalog || !e.Selector.Matches(s.Labels) })
	current := Pick{For: e.ID, Why: e.Installed.Name}
	if e.Installed.Name != "" {
		current.Bundle = e.Installed.bundleOf(e.Package)
	}
	isKnown := map[string]bool{e.Installed.Name: true}
	for {
		next, err := e.choose(sources, current.Bundle)
		atSite := slices.IndexFunc(sources, func(s *Source) bool { return s.Read == nil })
		switch {
		case errors.Is(err, errNoBundle) && atSite >= 0:
			r.AtSite[e.ID] = sources[atSite].ID
			return
		case err != nil:
			r.Faults = append(r.Faults, Fault{e.ID, err})
			return
		case isKnown[next.Name]:
			current.Bundle = next.Bundle
			r.Operators = append(r.Operators, Operator{Pick: current, Versions: next.pkg.Bundles, extension: &e})
			return
		case current.Bundle == nil:
			current = Pick{next.Bundle, e.ID, next.Name}
		default:
			current = current.upgradedTo(next.Bundle)
		}
		isKnown[next.Name] = true
		r.Picks = append(r.Picks, current)
	}
}

var errNoBundle = errors.New("OLM finds no bundle")

// choose takes each catalog's highest bundle that fits, and of those the one whose catalog has
// the highest priority. A deprecated bundle loses to any other. installed may be nil.
func (e Extension) choose(sources []*Source, installed *Bundle) (offer, error) {
	var offers []offer
	var searched []*Package
	for _, source := range sources {
		if source.Read == nil {
			continue
		}
		catalog, err := source.Read()
		if err != nil {
			return offer{}, err
		}
		p := catalog[e.Package]
		if p == nil {
			continue
		}
		searched = append(searched, p)
		if fitting := e.fitting(p, installed); len(fitting) > 0 {
			best := slices.MaxFunc(fitting, func(a, b *Bundle) int { return cmp.Or(p.standing(a)-p.standing(b), a.Compare(b)) })
			offers = append(offers, offer{best, p, source})
		}
	}
	bestFirst := func(a, b offer) int {
		return cmp.Or(b.pkg.standing(b.Bundle)-a.pkg.standing(a.Bundle), cmp.Compare(b.source.Priority, a.source.Priority))
	}
	slices.SortStableFunc(offers, bestFirst)
	switch {
	case len(offers) == 0:
		return offer{}, e.noBundleError(sources, searched, installed)
	case len(offers) > 1 && bestFirst(offers[0], offers[1]) == 0:
		return offer{}, fmt.Errorf("%s and %s both have %s, and OLM picks neither.\nGive one a higher priority, or the ClusterExtension a selector",
			offers[0].source.ID, offers[1].source.ID, e.Package)
	case len(offers[0].Needs) > 0:
		return offer{}, fmt.Errorf("%s requires %s, and OLM v1 installs no bundle that requires another.\nPick another version, or use a Subscription",
			offers[0].Name, offers[0].Needs[0])
	}
	return offers[0], nil
}

// standing is 0 for a deprecated bundle, and 1 for any other.
func (p *Package) standing(b *Bundle) int {
	if slices.Contains(p.Deprecated, b.Name) {
		return 0
	}
	return 1
}

// fitting lists the bundles in the ClusterExtension's channels and range that are the
// installed one, or can take its place.
func (e Extension) fitting(p *Package, installed *Bundle) (bundles []*Bundle) {
	for _, channel := range sortedKeys(p.Channels) {
		if len(e.Channels) > 0 && !slices.Contains(e.Channels, channel) {
			continue
		}
		for _, entry := range p.Channels[channel] {
			b := p.Bundles[entry.Name]
			if b == nil || !e.allows(b.Version) {
				continue
			}
			takesAny := installed == nil || e.SelfCertified
			if takesAny || b.Name == installed.Name || (channelEntry{b, entry}).upgrades(installed) {
				bundles = append(bundles, b)
			}
		}
	}
	return bundles
}

func (e Extension) allows(version string) bool {
	parsed, err := semver.NewVersion(version)
	return e.Range == nil || err == nil && e.Range.Check(parsed)
}

// noBundleError says why nothing fits. searched has the package as each catalog has it.
func (e Extension) noBundleError(sources []*Source, searched []*Package, installed *Bundle) error {
	var catalogs []string
	for _, source := range sources {
		catalogs = append(catalogs, source.ID.String())
	}
	channels, versions := map[string]bool{}, map[string]bool{}
	for _, p := range searched {
		for name := range p.Channels {
			channels[name] = true
		}
		for _, b := range p.Bundles {
			versions[b.Version] = true
		}
	}
	switch {
	case len(sources) == 0:
		return fmt.Errorf("%w, since the tree has no ClusterCatalog that it selects.\n%s", errNoBundle, HowToList(CatalogID("", "NAME")))
	case len(searched) == 0:
		return fmt.Errorf("%w of the package %q in %s.\nCorrect the name, or add the catalog that has it, to the tree or under `catalogs`",
			errNoBundle, e.Package, listNear(catalogs, ""))
	case installed != nil:
		return fmt.Errorf("%w in its channels and range that can take the place of %s.\nWiden the range, so that OLM can take the steps between",
			errNoBundle, installed.Name)
	}
	return fmt.Errorf("%w of %s in its channels and range. The package has the channels %s, and the versions %s",
		errNoBundle, e.Package, listNear(sortedKeys(channels), ""), listNear(sortedKeys(versions), "~")) // "~" shows the last
}
