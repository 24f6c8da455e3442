package kube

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
