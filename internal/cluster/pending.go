package cluster

import "github.com/opencontainers/go-digest"

// The values of [Attempt.Outcome].
const (
	OutcomeUnfinished = "unfinished"
	OutcomeFailed     = "failed"
	OutcomeReady      = "ready"
)

// PendingSwitch stands in the last [Attempt] from before apply changes the first
// top-level Kustomization until after it has changed the last. Through it, status
// sees an apply that stopped in between, even if all that exists is Ready.
type PendingSwitch struct {
	// Version and To name the new release, and From the one that was installed.
	Version string        `json:"version"`
	To      digest.Digest `json:"to"`
	From    digest.Digest `json:"from,omitempty"`
	// Roots are the addresses of the new release's top-level Kustomizations.
	Roots []string `json:"roots"`
}
