package emit

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// imageOfExistingJob returns the image that a Job's container must keep, with the digest
// that it has or lacks. It returns "" for any other object, and for a Job that is yet to
// be created. Changing a Job's image would fail, or would run the Job again.
func (p *pinner) imageOfExistingJob(ctx context.Context, n *render.Node, o *object.Object, mention images.Mention) (string, error) {
	id := object.IDOf(o.Unstructured)
	id.Namespace = cmp.Or(id.Namespace, n.DefaultNamespace())
	isJob := id.Group == "batch" && id.Kind == "Job"
	if !isJob || o.Hook || id.Name == "" || p.existing == nil { // Helm creates a hook anew for each run
		return "", nil
	}
	if appliesElsewhere(n) {
		return mention.Text, nil // there is no telling whether it exists
	}
	live, err := p.existing(ctx, id)
	if err != nil {
		return "", fmt.Errorf("see whether %s exists: %w", id, err)
	}
	if live == nil || willReplace(n, o, live) {
		return "", nil
	}
	mentions := images.Find(live.Unstructured)
	i := slices.IndexFunc(mentions, func(m images.Mention) bool { return m.Field == mention.Field })
	if i < 0 {
		return "", nil
	}
	has := mentions[i].Text
	switch {
	case bareName(has) == bareName(mention.Text):
		return has, nil
	case path.Base(bareName(has)) == path.Base(bareName(mention.Text)): // a webhook has pointed it at a mirror
		return withoutDigest(mention.Text) + strings.TrimPrefix(has, withoutDigest(has)), nil
	}
	return "", nil
}

// willReplace reports whether Flux deletes a Job and creates it again, whatever its digests.
func willReplace(n *render.Node, wanted, live *object.Object) bool {
	const forceKey = object.KustomizeGroup + "/force"
	isMarked := strings.EqualFold(wanted.GetAnnotations()[forceKey], "enabled") || strings.EqualFold(wanted.GetLabels()[forceKey], "enabled")
	isForced := isMarked || n.Object.Field("spec", "force") == true
	if !isForced {
		return false
	}
	template := func(job *object.Object) any {
		return mapScalars(job.Field("spec", "template"), nil, func(at fieldPath, value any) any {
			if text, isText := value.(string); isText && at[len(at)-1] == "image" {
				return bareName(text)
			}
			return value
		})
	}
	return !equality.Semantic.DeepDerivative(template(wanted), template(live))
}

// bareName is an image's name without what a pin may have added: the digest, and the tag "latest".
func bareName(text string) string { return strings.TrimSuffix(withoutDigest(text), ":latest") }
