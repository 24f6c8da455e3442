package redirect

import (
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

// jsonPatch writes a JSON 6902 patch as YAML. A strategic merge would not do,
// because it replaces a custom resource's lists and can't append to them.
//
// The text is written by hand so that a nested patch is a block scalar. As a
// quoted string, its escapes would double at each level.
type jsonPatch struct{ strings.Builder }

func (p *jsonPatch) add(path string, value any) {
	fmt.Fprintf(p, "- {op: add, path: %s, value: %s}\n", path, inlineJSON(value))
}

// removeIfPresent sets the field first, because removing an absent field is an error.
func (p *jsonPatch) removeIfPresent(path string) {
	p.add(path, "")
	fmt.Fprintf(p, "- {op: remove, path: %s}\n", path)
}

// appendItem adds an item to a list. listExists says whether the object has that list.
func (p *jsonPatch) appendItem(list string, listExists bool, item any) {
	if !listExists {
		p.add(list, []any{})
	}
	p.add(list+"/-", item)
}

// removeItems removes a list's items by their indexes, which must be in ascending order.
func (p *jsonPatch) removeItems(list string, indexes []int) {
	for removed, index := range indexes {
		fmt.Fprintf(p, "- {op: remove, path: %s/%d}\n", list, index-removed)
	}
}

func (p *jsonPatch) setExpressions(spec string, expressions []release.Expression) {
	for _, e := range expressions {
		p.add(fmt.Sprintf("%s/%s/%d/%s", spec, e.List, e.Index, e.Field), e.Text)
	}
}

// appendPatches adds patches to a Kustomization's `patches`, or as one post-renderer
// to a HelmRelease's `postRenderers`. listExists says whether the object has that list.
func (p *jsonPatch) appendPatches(list string, listExists bool, patches []kustomize.Patch) {
	if len(patches) == 0 {
		return
	}
	var items []string
	for _, patch := range patches {
		items = append(items, "target: "+inlineJSON(patch.Target)+"\npatch: |\n"+indent(patch.Patch, "  "))
	}
	if strings.HasSuffix(list, "/postRenderers") {
		items = []string{"kustomize:\n  patches:\n" + indent(yamlList(items), "  ")}
	}
	if !listExists {
		fmt.Fprintf(p, "- op: add\n  path: %s\n  value:\n%s", list, indent(yamlList(items), "  "))
		return
	}
	for _, item := range items {
		fmt.Fprintf(p, "- op: add\n  path: %s/-\n  value:\n%s", list, indent(item, "    "))
	}
}

// jsonEscapes escapes "$", and spells out the "&" that Go's encoder escapes. The
// pair for a backslash keeps an escaped backslash before "u0026" from matching.
var jsonEscapes = strings.NewReplacer("$", `\u0024`, `\\`, `\\`, `\u0026`, "&")

// inlineJSON writes a value on one line, with no "$" in it. Each Kustomization
// above a nested patch that substitutes variables would rewrite "${X}" and "$$".
// The escape is decoded only by the build that applies the patch.
func inlineJSON(value any) string { return jsonEscapes.Replace(object.Key(value)) }

func indent(lines, by string) string {
	return by + strings.ReplaceAll(strings.TrimSuffix(lines, "\n"), "\n", "\n"+by) + "\n"
}

// yamlList writes items, each of one or more lines, as a YAML sequence.
func yamlList(items []string) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString("- " + strings.TrimPrefix(indent(item, "  "), "  "))
	}
	return text.String()
}
