// This is Pulumi's Kubernetes provider, for the lab. The provider's own main
// package embeds generated files that its Go module lacks: a schema, from which
// SDKs are made, and a mapping for converting Terraform. No test needs either.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	provider.Serve("kubernetes", "4.24.0", []byte("{}"), nil)
}
