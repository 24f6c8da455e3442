package olm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/operator-registry/alpha/declcfg"

	"github.com/bundle/bundle/internal/shortlist"
)

// channelEntry is a bundle as a channel lists it.
type channelEntry struct {
	*Bundle
	entry declcfg.ChannelEntry
}

// upgrades reports whether OLM would upgrade from a bundle straight to this entry.
func (s channelEntry) upgrades(from *Bundle) bool {
	return s.entry.Replaces == from.Name || slices.Contains(s.entry.Skips, from.Name) || from.inRange(s.entry.SkipRange)
}

// upgradePath lists a channel's entries in the order in which OLM prefers them: the newest,
// which OLM calls the head, and then what each entry replaces. Skipped entries are left out.
func (p *Package) upgradePath(channel string) (ordered []channelEntry, err error) {
	entries, replaced, skipped := map[string]declcfg.ChannelEntry{}, map[string]bool{}, map[string]bool{}
	for _, entry := range p.Channels[channel] {
		if p.Bundles[entry.Name] == nil {
			return nil, fmt.Errorf("the channel %s lists %s, which the catalog lacks", channel, entry.Name)
		}
		entries[entry.Name] = entry
		replaced[entry.Replaces] = true
		for _, name := range entry.Skips {
			skipped[name] = true
		}
	}
	heads := slices.DeleteFunc(sortedKeys(entries), func(name string) bool { return replaced[name] || skipped[name] })
	if len(heads) != 1 {
		return nil, fmt.Errorf("the channel %s has %d heads %q, and OLM needs one: correct the catalog", channel, len(heads), heads)
	}
	for entry, more := entries[heads[0]]; more; entry, more = entries[entry.Replaces] {
		delete(entries, entry.Name) // so that a cycle of replacements ends
		if !skipped[entry.Name] {
			ordered = append(ordered, channelEntry{p.Bundles[entry.Name], entry})
		}
	}
	return ordered, nil
}

func (p *Package) channelHas(channel string, match func(*Bundle) bool) bool {
	return slices.ContainsFunc(p.Channels[channel], func(entry declcfg.ChannelEntry) bool {
		return p.Bundles[entry.Name] != nil && match(p.Bundles[entry.Name])
	})
}

// providersOf lists the bundles that meet a need, in OLM's order: default channels
// first, then by package and channel.
func (c Catalog) providersOf(need Need) ([]candidate, error) {
	var preferred, others []candidate
	for _, name := range sortedKeys(c) {
		for _, channel := range sortedKeys(c[name].Channels) {
			if !c[name].channelHas(channel, need.metBy) {
				continue
			}
			upgradePath, err := c[name].upgradePath(channel)
			if err != nil {
				return nil, fmt.Errorf("package %s: %w", name, err)
			}
			list := &others
			if channel == c[name].DefaultChannel {
				list = &preferred
			}
			for _, s := range upgradePath {
				if need.metBy(s.Bundle) {
					*list = append(*list, candidate{Pick: Pick{Bundle: s.Bundle}, channel: channel, upgradePath: upgradePath})
				}
			}
		}
	}
	return append(preferred, others...), nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// listNear lists names for a message. Of a long list it shows only those that sort next
// to wanted, among which a misspelt name is likeliest to be.
func listNear(names []string, wanted string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	slices.Sort(names)
	at, _ := slices.BinarySearch(names, wanted)
	start := min(max(at-shown/2, 0), len(names)-shown)
	return shortlist.Join(slices.Concat(names[start:], names[:start]), shown)
}
