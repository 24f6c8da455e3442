package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// checkRender fails if a part of the release could not be rendered here. The render is
// how apply finds the objects that others own, so Flux could take the objects of such a
// part from their owners unnoticed. It returns warnings for what it lets pass.
func checkRender(tree *kube.Tree, result *render.Result, roots []*unstructured.Unstructured, allowUnchecked bool) (warnings []string, err error) {
	var unchecked, failingCharts []string
	for _, root := range roots {
		for n := range result.Find(object.IDOf(root)).All() {
			switch {
			case n.Err == nil && !hasUnknownNames(n):
				// All of its objects are known.
			case failedToRead(n.Err):
				unchecked = append(unchecked, whyUnchecked(result, n))
			case waitsForValues(n) && !mayTakeObjects(tree, n):
				// Its objects are unknown, but there is no other owner that it could take them from.
			case chartRefusesValues(n):
				failingCharts = append(failingCharts, n.ID.String())
			default:
				unchecked = append(unchecked, whyUnchecked(result, n))
			}
		}
	}
	if len(unchecked) > 0 && !allowUnchecked {
		return nil, fmt.Errorf("nothing was changed, because these could not be rendered here, and so their objects can't be checked for other owners:\n  %s\n"+
			"Mend that and run this again, or add --allow-unchecked to let Flux take their objects from whatever has them", strings.Join(unchecked, "\n  "))
	}
	if len(unchecked) > 0 {
		warnings = append(warnings, fmt.Sprintf("the objects of these (%d) could not be rendered here, and were not checked for other owners:\n  %s",
			len(unchecked), strings.Join(unchecked, "\n  ")))
	}
	if len(failingCharts) > 0 {
		warnings = append(warnings, fmt.Sprintf("the charts of these (%d) fail with this site's values, and Flux will fail on them too; `bundle plan` says why:\n  %s",
			len(failingCharts), strings.Join(failingCharts, "\n  ")))
	}
	return warnings, nil
}

// failedToRead reports whether a render failed for want of a file, the registry or
// the cluster. Such a failure says nothing about what Flux will do.
func failedToRead(err error) bool {
	_, isFileError := errors.AsType[*fs.PathError](err)
	_, isNetworkError := errors.AsType[*url.Error](err)
	_, isAPIError := errors.AsType[*apierrors.StatusError](err)
	return isFileError || isNetworkError || isAPIError
}

// hasUnknownNames reports whether the name of one of a node's objects still holds a ${VARIABLE}.
func hasUnknownNames(n *render.Node) bool {
	return slices.ContainsFunc(n.Objects, func(o *object.Object) bool { return n.Undecided("", o.Address()) != nil })
}

// waitsForValues reports whether a node was rendered without some values that Flux
// will have, such as those of a Secret that only the cluster can decrypt.
func waitsForValues(n *render.Node) bool {
	return len(n.Lacks)+len(n.Encrypted) > 0 || n.Undecided("", n.Object.JSON()) != nil
}

// mayTakeObjects reports whether there is anything to check for a node: whether the
// cluster has owners other than the blueprint. A chart that is installed already is
// never checked again, since Helm has its objects.
func mayTakeObjects(tree *kube.Tree, n *render.Node) bool {
	if n.ID.Kind == object.HelmRelease && tree.Find(n.ID) != nil {
		return false
	}
	return slices.ContainsFunc(tree.Nodes, func(live *kube.Node) bool {
		return !live.ID.IsSource() && live.ID.Kind != object.FluxInstance && !tree.Has(live)
	})
}

// chartRefusesValues reports whether a chart failed though it had all that Flux will
// give it. Flux then fails in the same way, and takes no objects.
func chartRefusesValues(n *render.Node) bool {
	hadItsChart := n.ID.Kind == object.HelmRelease && n.Chart != nil
	return n.Err != nil && hadItsChart && !waitsForValues(n)
}

// whyUnchecked is one line, with secret values hidden.
func whyUnchecked(result *render.Result, n *render.Node) string {
	var missing []string
	for _, id := range slices.Concat(n.Lacks, n.Encrypted) {
		missing = append(missing, id.String())
	}
	cause := "the names of its objects depend on values that are not in the cluster yet"
	if len(missing) > 0 && !failedToRead(n.Err) {
		cause = "it needs values from " + strings.Join(missing, " and ") + ", which the cluster does not have yet"
	} else if faults := result.FaultsOf(n); len(faults) > 0 {
		cause, _, _ = strings.Cut(faults[0].Text, "\n")
	}
	return result.Fault(n.ID.String(), errors.New(cause)).Error()
}
