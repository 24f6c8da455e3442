package olm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/operator-framework/operator-registry/alpha/property"
)

// goal is one of some choices, or else the need of a bundle that was chosen.
type goal struct {
	choices []choice
	need    Need
	of      *choice
}

func (g goal) metBy(c choice) bool {
	if g.of != nil {
		return g.need.metBy(c.Bundle)
	}
	return slices.ContainsFunc(g.choices, func(own choice) bool { return own.Bundle == c.Bundle })
}

// options come from the first catalog that has any, which is that of the needy bundle if it can be.
func (g goal) options() ([]choice, error) {
	if g.of == nil {
		return g.choices, nil
	}
	var asked []string
	for i, source := range g.of.sources {
		catalog, err := source.Read()
		if err != nil {
			return nil, err
		}
		offers, err := catalog.offers(g.need)
		if err != nil || len(offers) > 0 {
			sources := slices.Concat([]*Source{source}, g.of.sources[:i], g.of.sources[i+1:])
			for j, offer := range offers {
				offers[j] = choice{Pick{offer.Bundle, g.of.For, g.of.Why + " → requires " + offer.Name}, offer.chain, sources}
			}
			return offers, err
		}
		asked = append(asked, source.Name)
	}
	return nil, fmt.Errorf("%s requires %s, which is not in %s.\nAdd the catalog that has it, to the tree or under `catalogs`", g.of.Name, g.need, among(asked, ""))
}

// maxTries bounds the search in a catalog whose conflicts interlock.
const maxTries = 100_000

// solver chooses at most one bundle for each package and each API.
type solver struct {
	chosen []choice
	tries  int
}

// deadEnd is the first conflict in a search that failed, and the packages whose
// choices led there. Only those are chosen anew.
type deadEnd struct {
	Fault
	blamed map[string]bool
}

// solve returns nil if it met every goal.
func (s *solver) solve(goals []goal) *deadEnd {
	if len(goals) == 0 {
		return nil
	}
	g, rest := goals[0], goals[1:]
	if slices.ContainsFunc(s.chosen, g.metBy) {
		return s.solve(rest)
	}
	options, err := g.options()
	if err != nil {
		// OLM would fall back to an older bundle, but not at a site with a catalog that meets the need.
		return &deadEnd{Fault: Fault{g.of.For, err}}
	}
	if s.tries++; s.tries > maxTries {
		return &deadEnd{Fault: Fault{options[0].For, errors.New("too many versions of the namespace's operators conflict: give each a startingCSV")}}
	}
	end := &deadEnd{blamed: map[string]bool{}}
	if g.of != nil {
		end.blamed[g.of.Package] = true
	}
	for _, c := range options {
		failed := s.try(c, rest)
		if failed == nil || !failed.blamed[c.Package] {
			return failed
		}
		maps.Copy(end.blamed, failed.blamed)
		if end.Err == nil {
			end.Fault = failed.Fault
		}
	}
	return end
}

func (s *solver) try(c choice, goals []goal) *deadEnd {
	if i := slices.IndexFunc(s.chosen, c.excludes); i >= 0 {
		rival := s.chosen[i]
		err := fmt.Errorf("%s conflicts with %s: a namespace takes one operator for each package and each API.\nChange a channel or a startingCSV", c.Why, rival.Why)
		return &deadEnd{Fault{c.For, err}, map[string]bool{c.Package: true, rival.Package: true}}
	}
	goals = slices.Clone(goals)
	for _, need := range c.Needs {
		goals = append(goals, goal{need: need, of: &c})
	}
	s.chosen = append(s.chosen, c)
	end := s.solve(goals)
	if end != nil {
		s.chosen = s.chosen[:len(s.chosen)-1]
	}
	return end
}

func (c choice) excludes(other choice) bool {
	return c.Package == other.Package || slices.ContainsFunc(c.Provides, func(api property.GVK) bool { return slices.Contains(other.Provides, api) })
}
