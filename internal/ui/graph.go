package ui

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/bundle/bundle/internal/inspect"
)

// Mermaid draws a release's graph. A solid arrow from A to B means that B
// depends on A. A dotted one means that A makes B.
func Mermaid(nodes []inspect.GraphNode) string {
	var boxes, arrows strings.Builder
	ids := map[string]string{}
	id := func(address string) string {
		if ids[address] == "" {
			ids[address] = fmt.Sprint("n", len(ids))
			kind, name, _ := strings.Cut(address, "/")
			fmt.Fprintf(&boxes, "  %s[\"%s<br>%s\"]\n", ids[address], mermaidText(kind), mermaidText(name))
		}
		return ids[address]
	}
	for _, node := range nodes {
		own := id(node.Address)
		if node.MadeBy != "" {
			fmt.Fprintf(&arrows, "  %s -.-> %s\n", id(node.MadeBy), own)
		}
		for _, dependency := range node.DependsOn {
			fmt.Fprintf(&arrows, "  %s --> %s\n", id(dependency), own)
		}
	}
	return "flowchart LR\n" + boxes.String() + arrows.String()
}

// mermaidText writes each character that could be markup as an entity code.
func mermaidText(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-./", r) {
			safe.WriteRune(r)
		} else {
			fmt.Fprintf(&safe, "#%d;", r)
		}
	}
	return safe.String()
}
