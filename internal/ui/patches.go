package ui

import (
	"fmt"

	"github.com/bundle/bundle/pkg/release"
)

// maxWholeShown is how many of the largest layers that travel whole a summary names.
const maxWholeShown = 5

// ChangedLayers says what the patches of a delta save, and which layers travel whole.
func ChangedLayers(changed release.ChangedLayers) string {
	shown := changed.Whole[:min(len(changed.Whole), maxWholeShown)]
	text := patchedHeadline(changed.Patched) + wholeHeadline(changed.Whole) + layerTable(shown)
	if more := len(changed.Whole) - len(shown); more > 0 {
		text += fmt.Sprintf("  and %d smaller ones\n", more)
	}
	return text
}

func changedLayersInFull(changed release.ChangedLayers) string {
	if len(changed.Patched)+len(changed.Whole) == 0 {
		return ""
	}
	return patchedHeadline(changed.Patched) + layerTable(changed.Patched) + wholeHeadline(changed.Whole) + layerTable(changed.Whole) + "\n"
}

func patchedHeadline(layers []release.ChangedLayer) string {
	if len(layers) == 0 {
		return ""
	}
	size, patches := addUp(layers)
	return fmt.Sprintf("Patched: %s of %s in %s, which saves %s.\n", Count(len(layers), "layer"), Size(size), Size(patches), Size(size-patches))
}

func wholeHeadline(layers []release.ChangedLayer) string {
	if len(layers) == 0 {
		return ""
	}
	size, _ := addUp(layers)
	return fmt.Sprintf("Whole: %s of %s.\n", Count(len(layers), "layer"), Size(size))
}

func addUp(layers []release.ChangedLayer) (size, patches int64) {
	for _, layer := range layers {
		size += layer.Size
		patches += layer.PatchSize
	}
	return size, patches
}

func layerTable(layers []release.ChangedLayer) string {
	var rows [][]string
	for _, layer := range layers {
		how := "a patch of " + Size(layer.PatchSize)
		if layer.Reason != "" {
			how = layer.Reason.Text()
		}
		rows = append(rows, []string{"  " + shortDigests(layer.Name), Size(layer.Size), how})
	}
	return Table(rows)
}
