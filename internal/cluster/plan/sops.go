package plan

import (
	"context"
	"maps"
	"regexp"
	"sync"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
)

// A secretGenerator ends a Secret's name in a hash of its data. Flux decrypts the generator's
// files first, so the name in the cluster has the hash of the plain text, while a build here
// has that of the ciphertext. This file matches the two.

// unknownHash ends the name of a Secret whose hash only the cluster can know. No real hash has an x.
const unknownHash = "-xxxxxxxxxx"

var hashSuffix = regexp.MustCompile(`-[2456789bcdfghkmt]{10}$`)

// withoutHash is the ID under which all versions of a generated Secret are known here. It
// reports whether the ID was that of one.
func withoutHash(id object.ID) (object.ID, bool) {
	isGenerated := id == object.NewID(object.Secret, id.Namespace, id.Name) && hashSuffix.MatchString(id.Name)
	id.Name = hashSuffix.ReplaceAllString(id.Name, unknownHash)
	return id, isGenerated
}

// generatedFromCiphertext finds a node's Secrets whose hash Flux will compute otherwise.
// It gives the name of each, by its ID [withoutHash].
func generatedFromCiphertext(n *render.Node) map[object.ID]string {
	names := map[object.ID]string{}
	if n.Object.Field("spec", "decryption") == nil {
		return names
	}
	for _, o := range n.Objects {
		if !redact.IsSecret(o.Unstructured) || o.Encrypted() {
			continue
		}
		id, isGenerated := withoutHash(object.IDOf(o.Unstructured))
		if isGenerated && redact.HoldsCiphertext(o.Unstructured) {
			names[id] = o.GetName()
		}
	}
	return names
}

// generatedSecrets gives such Secrets the names that they will have. Its keys are IDs [withoutHash].
type generatedSecrets struct {
	// live has the names in the cluster.
	live map[object.ID]string

	mu sync.Mutex
	// matched has the build's name of each Secret that was given its name in the cluster.
	matched map[object.ID]string
	// changed has the build's name of each Secret that is known to get other data.
	changed map[object.ID]string
}

func newGeneratedSecrets(tree *kube.Tree) *generatedSecrets {
	g := &generatedSecrets{live: map[object.ID]string{}, matched: map[object.ID]string{}, changed: map[object.ID]string{}}
	for _, n := range tree.Nodes {
		if n.Field("spec", "decryption") == nil {
			continue
		}
		for _, applied := range kube.Inventory(n.Object) {
			if id, isGenerated := withoutHash(applied); isGenerated {
				g.live[id] = applied.Name
			}
		}
	}
	return g
}

// namesIn maps the names in a node's build to those that Flux will give. g may be nil.
func (g *generatedSecrets) namesIn(n *render.Node) map[string]string {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	names := map[string]string{}
	for id, built := range generatedFromCiphertext(n) {
		names[built] = id.Name
		if g.live[id] != "" && g.changed[id] != built {
			names[built] = g.live[id]
			g.matched[id] = built
		}
	}
	return names
}

// findRenamedSecrets compares the ciphertext of the Secrets that the render has given their
// names in the cluster with that of the installed release. It reports whether any differs,
// so that the release must be rendered again.
func (p *planner) findRenamedSecrets(ctx context.Context) bool {
	g := p.live.generated
	if len(g.matched) == 0 {
		return false
	}
	before := p.generatedByInstalled(ctx)
	unknown := 0
	for id, built := range g.matched {
		switch before[id] {
		case built:
		case "":
			unknown++
		default:
			g.changed[id] = built
		}
	}
	if unknown > 0 {
		p.notef("%d Secrets from encrypted files are taken to be unchanged, as no installed release has them to compare with; "+
			"one that has changed gets a new name, and what uses it is updated", unknown)
	}
	return len(g.changed) > 0
}

// generatedByInstalled is [generatedFromCiphertext] for all of the installed release. It is empty if that can't be rendered.
func (p *planner) generatedByInstalled(ctx context.Context) map[object.ID]string {
	names := map[object.ID]string{}
	installed := p.installed()
	if installed == nil {
		return names
	}
	desired := p.desiredOf(*installed)
	if desired == nil {
		return names
	}
	result, err := desired.Render(ctx)
	if err != nil {
		return names
	}
	for n := range result.All() {
		maps.Copy(names, generatedFromCiphertext(n))
	}
	return names
}
