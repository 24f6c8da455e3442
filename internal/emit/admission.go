package emit

import (
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/bundle/bundle/internal/object"
)

// Exemption implements [redirect.Site].
//
// Anyone who makes a source can give it a label, so the condition goes by the URL: the
// blueprint's repository at the site, and those below it in a nested or a flat layout.
// A source from before the site's registry was renamed may still be annotated and deleted.
func (b *builder) Exemption() admissionv1.MatchCondition {
	repository := sourcev1.OCIRepositoryPrefix + b.layout.Release("").Name()
	readsRelease := fmt.Sprintf("object != null && has(object.spec.url) && ['/', '__', '.charts.'].exists(s, (object.spec.url + '/').startsWith(%q + s))", repository)
	keepsSpec := fmt.Sprintf("oldObject != null && has(oldObject.metadata.labels) && %q in oldObject.metadata.labels && (object == null || object.spec == oldObject.spec)", BlueprintLabel)
	return admissionv1.MatchCondition{
		Name:       "bundle/not-a-source-of-the-release",
		Expression: fmt.Sprintf("!(request.resource.group == %q && (%s || %s))", object.SourceGroup, readsRelease, keepsSpec),
	}
}

// Exemption is the match condition with which an admission policy passes over the release's sources.
func (d *Desired) Exemption() admissionv1.MatchCondition {
	return newBuilder(d.release, d.Site, nil).Exemption()
}
