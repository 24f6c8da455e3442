package olm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
)

// step is a bundle as a channel lists it.
type step struct {
	*Bundle
	entry declcfg.ChannelEntry
}

func (s step) upgrades(from *Bundle) bool {
	return s.entry.Replaces == from.Name || slices.Contains(s.entry.Skips, from.Name) || from.within(s.entry.SkipRange)
}

// chain lists a channel as OLM prefers it: the head, and then what each entry
// replaces, without the entries that another skips.
func (p *Package) chain(channel string) (steps []step, err error) {
	entries, replaced, skipped := map[string]declcfg.ChannelEntry{}, map[string]bool{}, map[string]bool{}
	for _, entry := range p.Channels[channel] {
		if p.Bundles[entry.Name] == nil {
			return nil, fmt.Errorf("the channel %s lists %s, which the catalog lacks", channel, entry.Name)
		}
		entries[entry.Name], replaced[entry.Replaces] = entry, true
		for _, name := range entry.Skips {
			skipped[name] = true
		}
	}
	heads := slices.DeleteFunc(sortedKeys(entries), func(name string) bool { return replaced[name] || skipped[name] })
	if len(heads) != 1 {
		return nil, fmt.Errorf("the channel %s has %d heads %q, and OLM needs one: mend the catalog", channel, len(heads), heads)
	}
	for entry, more := entries[heads[0]]; more; entry, more = entries[entry.Replaces] {
		if delete(entries, entry.Name); !skipped[entry.Name] {
			steps = append(steps, step{p.Bundles[entry.Name], entry})
		}
	}
	return steps, nil
}

func (p *Package) lists(channel string, match func(*Bundle) bool) bool {
	return slices.ContainsFunc(p.Channels[channel], func(entry declcfg.ChannelEntry) bool {
		return p.Bundles[entry.Name] != nil && match(p.Bundles[entry.Name])
	})
}

// offers lists the bundles that meet a need, in OLM's order: default channels
// first, then by package and channel.
func (c Catalog) offers(need Need) ([]choice, error) {
	var preferred, others []choice
	for _, name := range sortedKeys(c) {
		for _, channel := range sortedKeys(c[name].Channels) {
			if !c[name].lists(channel, need.metBy) {
				continue
			}
			chain, err := c[name].chain(channel)
			if err != nil {
				return nil, fmt.Errorf("package %s: %w", name, err)
			}
			list := &others
			if channel == c[name].DefaultChannel {
				list = &preferred
			}
			for _, s := range chain {
				if need.metBy(s.Bundle) {
					*list = append(*list, choice{Pick: Pick{Bundle: s.Bundle}, chain: chain})
				}
			}
		}
	}
	return append(preferred, others...), nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// among spells the names of a list that are likeliest to be the one meant.
func among(names []string, wanted string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	slices.Sort(names)
	at, _ := slices.BinarySearch(names, wanted)
	start := min(max(at-shown/2, 0), len(names)-shown)
	return fmt.Sprintf("%s and %d more", strings.Join(names[start:start+shown], ", "), len(names)-shown)
}
