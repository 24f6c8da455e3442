package kube

import (
	"context"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// Explain returns Flux's message about a node, with the values of Secrets hidden.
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

// Hider returns a function that hides secret values in a message about some nodes. If
// one of the Secrets can't be read, the function withholds the whole message.
func (c *Client) Hider(ctx context.Context, nodes ...*Node) func(string) string {
	secrets, err := c.ReadAll(ctx, secretsWithinReach(nodes))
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

// secretsWithinReach lists the Secrets that some nodes apply, and those that anything
// in their trees takes values from, since a parent can pass a value on to a child.
func secretsWithinReach(nodes []*Node) []object.ID {
	var ids []object.ID
	for _, n := range nodes {
		ids = append(ids, Inventory(n.Object)...)
		for reader := range Walk(n.Root()) {
			ids = append(ids, reader.References("", "valuesFrom")...)
			ids = append(ids, reader.References("", "postBuild", "substituteFrom")...)
		}
	}
	ids = slices.DeleteFunc(ids, func(id object.ID) bool { return id.Kind != object.Secret || id.Group != "" })
	slices.SortFunc(ids, object.ID.Compare)
	return slices.Compact(ids)
}
