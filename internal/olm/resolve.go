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
	// Sources begins with its own. The others may hold what it requires.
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

// choice is a bundle that may be picked, and where its upgrades and its needs come from.
type choice struct {
	Pick
	chain   []step
	sources []*Source
}

// Resolve lists what OLM would install for the Subscriptions of one namespace,
// and then upgrade to, until nothing moves. An operator that another requires
// follows its channel too, since OLM subscribes to it.
func Resolve(subscriptions []Subscription) (picks []Pick, faults []Fault) {
	var goals []goal
	for i, s := range subscriptions {
		choices, err := s.choices(i)
		if err != nil {
			faults = append(faults, Fault{i, err})
		}
		goals = append(goals, goal{choices: choices})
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
		moved, goals = false, nil
		for _, c := range s.chosen {
			if !picked[c.Bundle] {
				picks, picked[c.Bundle], moved = append(picks, c.Pick), true, true
			}
			goals = append(goals, goal{choices: append(c.upgrades(subscriptions[c.For].Manual), c)})
		}
	}
	return picks, nil
}

func (s Subscription) choices(index int) (choices []choice, err error) {
	catalog, err := s.Sources[0].Read()
	if err != nil {
		return nil, err
	}
	p := catalog[s.Package]
	if p == nil {
		return nil, fmt.Errorf("%s has no package %q; it has %s", s.Sources[0].Name, s.Package, among(sortedKeys(catalog), s.Package))
	}
	channel := cmp.Or(s.Channel, p.DefaultChannel)
	if p.Channels[channel] == nil {
		return nil, fmt.Errorf("the package %s has no channel %q; it has %s", s.Package, channel, among(sortedKeys(p.Channels), channel))
	}
	chain, err := p.chain(channel)
	if err != nil {
		return nil, err
	}
	offer := func(b *Bundle) { choices = append(choices, choice{Pick{b, index, b.Name}, chain, s.Sources}) }
	switch {
	case s.StartingCSV == "":
		for _, step := range chain {
			offer(step.Bundle)
		}
	case p.lists(channel, func(b *Bundle) bool { return b.Name == s.StartingCSV }):
		offer(p.Bundles[s.StartingCSV])
	default:
		var names []string
		for _, entry := range p.Channels[channel] {
			names = append(names, entry.Name)
		}
		return nil, fmt.Errorf("the channel %s of %s has no CSV %q; it has %s", channel, s.Package, s.StartingCSV, among(names, s.StartingCSV))
	}
	return choices, nil
}

// upgrades lists the bundles that can take a choice's place, those nearest the head first.
func (c choice) upgrades(manual bool) (next []choice) {
	for _, s := range c.chain {
		if manual || s.Bundle == c.Bundle {
			break
		}
		if s.upgrades(c.Bundle) {
			next = append(next, choice{Pick{s.Bundle, c.For, c.Why + " → upgrade to " + s.Name}, c.chain, c.sources})
		}
	}
	return next
}
