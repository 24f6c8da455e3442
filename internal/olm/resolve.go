package olm

import (
	"cmp"
	"fmt"
)

// Source is a CatalogSource. It is read only if it is needed.
type Source struct {
	Name string
	Read func() (Catalog, error)
}

// Subscription asks for an operator.
type Subscription struct {
	Package, Channel, StartingCSV string
	// Manual says that upgrades wait for approval, so none is carried.
	Manual bool
	// Sources begins with the Subscription's own catalog. The others are searched for
	// the operators that it requires.
	Sources []*Source
}

// Pick is a bundle that OLM would install.
type Pick struct {
	*Bundle
	// For is the index of the Subscription that leads to it.
	For int
	// Why is the way from that Subscription to the bundle.
	Why string
}

// Fault is why a Subscription can't be met.
type Fault struct {
	For int
	Err error
}

// candidate is a bundle that may be picked. Its upgrades come from upgradePath, and the
// bundles that it requires from sources.
type candidate struct {
	Pick
	upgradePath []channelEntry
	sources     []*Source
}

// Resolve lists what OLM would install for the Subscriptions of one namespace, and then
// every bundle that it would upgrade to. An operator that another requires is upgraded too,
// since OLM subscribes to it.
func Resolve(subscriptions []Subscription) (picks []Pick, faults []Fault) {
	var goals []goal
	for i, s := range subscriptions {
		candidates, err := s.candidates(i)
		if err != nil {
			faults = append(faults, Fault{i, err})
		}
		goals = append(goals, goal{candidates: candidates})
	}
	if len(faults) > 0 {
		return nil, faults
	}
	picked := map[*Bundle]bool{}
	for moved := true; moved; {
		var s solver
		if end := s.solve(goals); end != nil {
			return nil, []Fault{end.Fault}
		}
		// In the next round, each chosen bundle is upgraded if it can be, and else stays.
		moved = false
		goals = nil
		for _, c := range s.chosen {
			if !picked[c.Bundle] {
				picks = append(picks, c.Pick)
				picked[c.Bundle] = true
				moved = true
			}
			goals = append(goals, goal{candidates: append(c.upgrades(subscriptions[c.For].Manual), c)})
		}
	}
	return picks, nil
}

// candidates lists the bundles that a Subscription could start with, the best first.
func (s Subscription) candidates(index int) (candidates []candidate, err error) {
	catalog, err := s.Sources[0].Read()
	if err != nil {
		return nil, err
	}
	p := catalog[s.Package]
	if p == nil {
		return nil, fmt.Errorf("%s has no package %q; it has %s", s.Sources[0].Name, s.Package, listNear(sortedKeys(catalog), s.Package))
	}
	channel := cmp.Or(s.Channel, p.DefaultChannel)
	if p.Channels[channel] == nil {
		return nil, fmt.Errorf("the package %s has no channel %q; it has %s", s.Package, channel, listNear(sortedKeys(p.Channels), channel))
	}
	upgradePath, err := p.upgradePath(channel)
	if err != nil {
		return nil, err
	}
	offer := func(b *Bundle) {
		candidates = append(candidates, candidate{Pick{b, index, b.Name}, upgradePath, s.Sources})
	}
	switch {
	case s.StartingCSV == "":
		for _, channelEntry := range upgradePath {
			offer(channelEntry.Bundle)
		}
	case p.channelHas(channel, func(b *Bundle) bool { return b.Name == s.StartingCSV }):
		offer(p.Bundles[s.StartingCSV])
	default:
		var names []string
		for _, entry := range p.Channels[channel] {
			names = append(names, entry.Name)
		}
		return nil, fmt.Errorf("the channel %s of %s has no CSV %q; it has %s", channel, s.Package, s.StartingCSV, listNear(names, s.StartingCSV))
	}
	return candidates, nil
}

// upgrades lists the bundles that can take a candidate's place, those nearest the head first.
func (c candidate) upgrades(manual bool) (next []candidate) {
	for _, s := range c.upgradePath {
		if manual || s.Bundle == c.Bundle {
			break
		}
		if s.upgrades(c.Bundle) {
			next = append(next, candidate{Pick{s.Bundle, c.For, c.Why + " → upgrade to " + s.Name}, c.upgradePath, c.sources})
		}
	}
	return next
}
