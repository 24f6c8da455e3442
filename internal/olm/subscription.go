package olm

import (
	"cmp"
	"fmt"

	"github.com/bundle/bundle/internal/object"
)

// Subscription asks OLM v0 for an operator.
type Subscription struct {
	ID, Catalog                   object.ID
	Package, Channel, StartingCSV string
	// Manual says that upgrades wait for approval, so none past StartingCSV is picked.
	Manual    bool
	Installed Installed

	// sources begins with the Subscription's own catalog. The others are searched for
	// the operators that it requires.
	sources []*Source
}

// candidate is a bundle that may be picked. Its upgrades come from the upgradePath of
// its channel, and the bundles that it requires from sources.
type candidate struct {
	Pick
	channel     string
	upgradePath []channelEntry
	sources     []*Source
	manual      bool
	// last is the bundle at which upgrades end. If it is nil, they go on to the head.
	last *Bundle
}

// addSubscriptions adds what OLM would install for the Subscriptions of one namespace, and
// then every bundle that it would upgrade to. An operator that another requires is upgraded
// too, since OLM subscribes to it.
func (r *Resolution) addSubscriptions(subscriptions []Subscription) {
	var goals []goal
	var faults []Fault
	isKnown := map[*Bundle]bool{} // as picked or as installed
	for _, s := range subscriptions {
		candidates, err := s.candidates()
		if err != nil {
			faults = append(faults, Fault{s.ID, err})
		} else if s.Installed.Name != "" {
			isKnown[candidates[0].Bundle] = true
			candidates = candidates[0].upgradesOrItself()
		}
		goals = append(goals, goal{candidates: candidates})
	}
	if len(faults) > 0 {
		r.Faults = append(r.Faults, faults...)
		return
	}
	var s solver
	for moved := true; moved; {
		s = solver{}
		if end := s.solve(goals); end != nil {
			r.Faults = append(r.Faults, end.Fault)
			return
		}
		// In the next round, each chosen bundle is upgraded if it can be, and else stays.
		moved = false
		goals = nil
		for _, c := range s.chosen {
			if !isKnown[c.Bundle] {
				r.Picks = append(r.Picks, c.Pick)
				isKnown[c.Bundle] = true
				moved = true
			}
			goals = append(goals, goal{candidates: c.upgradesOrItself()})
		}
	}
	for _, c := range s.chosen {
		own := Subscription{ID: c.For, Catalog: c.sources[0].ID, Package: c.Package, Channel: c.channel, StartingCSV: c.Name, Manual: c.manual}
		catalog, _ := c.sources[0].Read() // the candidate came from it
		r.Operators = append(r.Operators, Operator{Pick: c.Pick, Versions: catalog[c.Package].Bundles, subscription: &own})
	}
}

// candidates lists the bundles that a Subscription could start with, the best first.
func (s Subscription) candidates() (candidates []candidate, err error) {
	catalog, err := s.sources[0].Read()
	if err != nil {
		return nil, err
	}
	p := catalog[s.Package]
	if p == nil {
		return nil, fmt.Errorf("%s has no package %q; it has %s", s.sources[0].ID, s.Package, listNear(sortedKeys(catalog), s.Package))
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
		c := candidate{Pick: Pick{b, s.ID, b.Name}, channel: channel, upgradePath: upgradePath, sources: s.sources, manual: s.Manual}
		if s.Manual && s.StartingCSV != "" {
			c.last = cmp.Or(p.Bundles[s.StartingCSV], b)
		}
		candidates = append(candidates, c)
	}
	switch {
	case s.Installed.Name != "":
		offer(cmp.Or(p.Bundles[s.Installed.Name], s.Installed.bundleOf(s.Package)))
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

// upgradesOrItself lists the bundles that can take a candidate's place, those nearest
// the head first, and last the candidate.
func (c candidate) upgradesOrItself() (next []candidate) {
	awaitsApproval := c.last != nil && c.Compare(c.last) >= 0
	for _, s := range c.upgradePath {
		if awaitsApproval || s.Bundle == c.Bundle {
			break
		}
		if s.upgrades(c.Bundle) {
			upgrade := c
			upgrade.Pick = c.upgradedTo(s.Bundle)
			next = append(next, upgrade)
		}
	}
	return append(next, c)
}
