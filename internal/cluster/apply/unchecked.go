package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

// checkRender fails if a part of the release could not be rendered here. Apply finds
// the objects that others own in the render, so Flux could take those of such a part
// from their owners unnoticed.
func (ro *rollout) checkRender(result *render.Result) error {
	var unchecked, broken []string
	for _, root := range result.Roots {
		if !slices.ContainsFunc(ro.roots, hasID(root.ID)) {
			continue // only destroy runs it
		}
		for n := range root.All() {
			switch {
			case n.Err == nil && !hasUnknownNames(n):
			case waitsForValues(n) && !mayTakeObjects(ro.Tree, n):
			case chartRefusesValues(n):
				broken = append(broken, n.ID.String())
			default:
				unchecked = append(unchecked, whyUnchecked(result, n))
			}
		}
	}
	if len(broken) > 0 {
		ro.Warnings = append(ro.Warnings, fmt.Sprintf(
			"%d of the charts fail with this site's values, and Flux will fail on them too; `bundle plan` says why:\n  %s", len(broken), strings.Join(broken, "\n  ")))
	}
	if len(unchecked) == 0 {
		return nil
	}
	list := "  " + strings.Join(unchecked, "\n  ")
	if !ro.opts.AllowUnchecked {
		return fmt.Errorf("nothing was changed, because these could not be rendered here, and so their objects can't be checked for other owners:\n%s\n"+
			"Mend that and run this again, or add --allow-unchecked to let Flux take their objects from whatever has them", list)
	}
	ro.Warnings = append(ro.Warnings, fmt.Sprintf("the objects of %d could not be rendered here, and were not checked for other owners:\n%s", len(unchecked), list))
	return nil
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
	return slices.ContainsFunc(tree.Nodes, func(live *kube.Node) bool { return !live.ID.IsSource() && !tree.Has(live) })
}

// chartRefusesValues reports whether a chart failed though it had all that Flux will
// give it. Flux then fails in the same way, and takes no objects.
func chartRefusesValues(n *render.Node) bool {
	_, failedOnThisMachine := errors.AsType[*fs.PathError](n.Err)
	hadItsChart := n.ID.Kind == object.HelmRelease && n.Chart != nil
	return n.Err != nil && hadItsChart && !waitsForValues(n) && !failedOnThisMachine
}

// whyUnchecked is one line, with secret values hidden.
func whyUnchecked(result *render.Result, n *render.Node) string {
	var missing []string
	for _, id := range slices.Concat(n.Lacks, n.Encrypted) {
		missing = append(missing, id.String())
	}
	cause := "the names of its objects depend on values that are not in the cluster yet"
	if len(missing) > 0 {
		cause = "it needs values from " + strings.Join(missing, " and ") + ", which the cluster does not have yet"
	} else if faults := result.FaultsOf(n); len(faults) > 0 {
		cause, _, _ = strings.Cut(faults[0].Text, "\n")
	}
	return result.Fault(n.ID.String(), errors.New(cause)).Error()
}
