package kube

import (
	"context"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// Explain gives a node's message, with the values of Secrets hidden.
func (c *Client) Explain(ctx context.Context, n *Node) string {
	health := n.Health()
	if health.Reason == "" { // only a failure quotes what Flux was given
		return health.Message
	}
	message := c.Hider(ctx, n)(health.Message)
	if strings.Contains(message, "no matching signatures") {
		// source-controller drops the cause of any failure to fetch a signature.
		message += " (Flux also says this when it can't read the registry: check --pull-secret, --ca and --registry)"
	}
	return message
}

// Hider hides the values of the Secrets that nodes apply, and of those that
// anything in their trees reads, since a value passes from parent to child. If one
// can't be read, it hides everything.
func (c *Client) Hider(ctx context.Context, nodes ...*Node) func(string) string {
	var refs []object.ID
	for _, n := range nodes {
		refs = append(refs, Inventory(n.Object)...)
		for reader := range Walk(n.Root()) {
			for _, id := range slices.Concat(reader.References("", "valuesFrom"), reader.References("", "postBuild", "substituteFrom")) {
				refs = append(refs, id)
			}
		}
	}
	refs = slices.DeleteFunc(refs, func(ref object.ID) bool { return ref.Kind != object.Secret || ref.Group != "" })
	slices.SortFunc(refs, object.ID.Compare)
	secrets, err := c.ReadAll(ctx, slices.Compact(refs))
	var values redact.Set
	for _, secret := range secrets {
		if secret != nil {
			values.AddSecret(secret.Unstructured, secret.GetAnnotations()["meta.helm.sh/release-name"] != "")
		}
	}
	return func(text string) string {
		if err != nil {
			return "(not shown: it may quote Secrets that could not be read here)"
		}
		return values.HideInMessage(text)
	}
}
