package kube

import "slices"

// TopologicalOrder lists items so that each comes after those that before returns for
// it. These are added if items lacks them. In a cycle, the item reached first comes last.
func TopologicalOrder[T comparable](items []T, before func(T) []T) (ordered []T) {
	seen := map[T]bool{}
	var visit func([]T)
	visit = func(items []T) {
		for _, item := range items {
			if !seen[item] {
				seen[item] = true
				visit(before(item))
				ordered = append(ordered, item)
			}
		}
	}
	visit(items)
	return ordered
}

// TeardownOrder puts each node after its children, and after whatever depends on
// it or on a node above it.
func TeardownOrder(nodes []*Node) []*Node {
	dependencies := map[*Node][]*Node{}
	for _, n := range nodes {
		ids := n.DependsOn()
		dependencies[n] = slices.DeleteFunc(slices.Clone(nodes), func(other *Node) bool { return !slices.Contains(ids, other.ID) })
	}
	return TopologicalOrder(nodes, func(n *Node) (first []*Node) {
		for _, other := range nodes {
			needs := func(dependency *Node) bool {
				return dependency == n || dependency.IsAtOrAbove(n) && !dependency.IsAtOrAbove(other)
			}
			if other.Parent == n || slices.ContainsFunc(dependencies[other], needs) {
				first = append(first, other)
			}
		}
		return first
	})
}
