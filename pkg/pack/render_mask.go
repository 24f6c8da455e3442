package pack

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source/checkout"
)

// renderMask hides, in what [Render] gives, the secret values that the repository
// has not committed. Its zero value hides nothing.
type renderMask struct {
	// origins is nil if the render read no such value.
	origins *redact.Origins
	// uncommitted has the plain values that only this working copy gives to Secrets,
	// and uncommittedSecrets the addresses of those Secrets.
	uncommitted, uncommittedSecrets map[string]bool
	hidSomething                    bool
}

// newRenderMask fails for a file that was decrypted in place, since nothing tells
// which of its values SOPS was hiding.
func (p *packer) newRenderMask(ctx context.Context, c *cluster) (*renderMask, error) {
	// Where Git can't be read, render still works as it does outside Git. It ships nothing.
	changes, _ := p.folder.Changes()
	p.refuseDecryptedFiles(changes)
	if err := p.faults.err(ctx); err != nil {
		return nil, err
	}
	mask := &renderMask{uncommitted: map[string]bool{}, uncommittedSecrets: map[string]bool{}}
	if len(changes) > 0 {
		mask.addUncommitted(c, changes)
	}

	hasLocalValues := len(c.StandIns) > 0 || len(mask.uncommitted) > 0
	if !hasLocalValues || c.Secrets().Empty() {
		return mask, nil
	}
	mask.origins = &redact.Origins{}
	for _, name := range c.StandIns {
		for _, o := range p.standIns.files[name].objects {
			mask.origins.Secrets.AddSecret(o.Unstructured, false)
		}
	}
	mode := render.ScrambleStandIns
	for value := range mask.uncommitted {
		mask.origins.Secrets.Add(value)
		mode = render.ScrambleAll
	}
	c.TraceSecrets(p.renderScrambled(ctx, c, mode), mask.origins)
	return mask, nil
}

func (m *renderMask) addUncommitted(c *cluster, changes []checkout.Change) {
	clusters := []*cluster{c}
	secrets := plainSecretsOf(clusters)
	for _, values := range uncommittedValues(changes, secrets, collectRenderInputs(clusters)) {
		for _, value := range values {
			m.uncommitted[value] = true
		}
	}
	for _, secret := range secrets {
		if m.holdsUncommitted(secret.data) {
			m.uncommittedSecrets[secret.Address()] = true
		}
	}
}

func (m *renderMask) holdsUncommitted(data map[string]string) bool {
	for _, value := range data {
		if m.uncommitted[value] {
			return true
		}
	}
	return false
}

func (m *renderMask) name(name string) string {
	if m.origins == nil || !m.origins.FromSecret(name) {
		return name
	}
	return redact.Hidden
}

func (m *renderMask) object(o *object.Object) *unstructured.Unstructured {
	shown := o.Unstructured
	if m.origins != nil {
		shown = m.origins.Object(o)
	}
	// Substitution may have changed the Secret's name or its data, but seldom both.
	if m.uncommittedSecrets[o.Address()] || m.holdsUncommitted(redact.PlainData(o.Unstructured)) {
		shown = redact.WithoutData(shown)
	}
	if shown != o.Unstructured {
		m.hidSomething = true
	}
	return shown
}
