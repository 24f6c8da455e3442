package pack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/pkg/oci"
)

// OLM upgrades an operator one step at a time. So a site that runs the bundle which the
// lock had needs every bundle on the way from there, and not only the one that it has now.

const noUpgradeHeading = "OLM will not upgrade these operators to the bundles that a fresh install gets; check the channel or the range"

// upgradeSteps records a cluster's operators for the lock, and lists the bundles by which
// OLM reaches them from those that the lock had.
func (o *olmFinder) upgradeSteps(operators []olm.Operator) []olm.Pick {
	from := make([]olm.Installed, len(operators))
	var hasSteps, movesNow bool
	for i, operator := range operators {
		record, isMove := o.recordOf(operator)
		o.olmOperators = append(o.olmOperators, record)
		from[i] = olm.Installed(cmp.Or(record.From, record.Bundle))
		hasSteps = hasSteps || record.From != lock.Bundle{}
		if isMove {
			movesNow = true
			o.report.noteAbout("the operator "+record.Package, fmt.Sprintf("it moves from %s to %s", record.From.Name, record.Bundle.Name))
		}
	}
	if !hasSteps {
		return nil
	}
	upgrade := o.wanted.Upgrade(operators, from)
	for _, fault := range upgrade.Faults {
		cause, _, _ := strings.Cut(fault.Err.Error(), ".\n")
		o.warnOfNoUpgrade(fault.For, cause)
	}
	if movesNow {
		o.checkUpgradesEnd(operators, from, upgrade.Operators)
	}
	return upgrade.Picks
}

// recordOf gives the lock's new record of an operator, and says whether this run moves it.
func (o *olmFinder) recordOf(operator olm.Operator) (record lock.Operator, isMove bool) {
	hide := o.cluster.Secrets().Hide // the lock is committed
	record = lock.Operator{
		Package: operator.Package, Cluster: o.cluster.Name, Namespace: hide(operator.For.Namespace),
		Bundle: lock.Bundle{Name: operator.Name, Version: operator.Version},
	}
	if operator.For.Group == olm.GroupV1 {
		record.Extension = hide(operator.For.Name)
	}
	if o.lock == nil {
		return record, false
	}
	had, _ := o.lock.Operator(record)
	if len(o.lock.Operators) == 0 && !o.frozen {
		had.Bundle = o.pinnedBundle(operator)
	}
	if had.Bundle.Name == record.Bundle.Name {
		record.From = had.From
		return record, false
	}
	record.From = had.Bundle
	return record, had.Bundle != lock.Bundle{}
}

// pinnedBundle is for a lock that records no operators, as those of earlier versions of
// bundle. It gives the highest bundle, up to the operator's, whose image that lock pins.
func (o *olmFinder) pinnedBundle(operator olm.Operator) lock.Bundle {
	for _, b := range slices.Backward(slices.SortedFunc(maps.Values(operator.Versions), (*olm.Bundle).Compare)) {
		ref, _ := oci.ParseImage(b.Image) // what is no image has no pin
		if _, isPinned := o.lockedImage(ref); isPinned && b.Compare(operator.Bundle) <= 0 {
			return lock.Bundle{Name: b.Name, Version: b.Version}
		}
	}
	return lock.Bundle{}
}

// checkUpgradesEnd warns of each operator whose upgrade ends at another bundle than its own.
func (o *olmFinder) checkUpgradesEnd(operators []olm.Operator, from []olm.Installed, ends []olm.Operator) {
	for i, operator := range operators {
		for _, end := range ends {
			isSameOperator := end.For == operator.For && end.Package == operator.Package
			if isSameOperator && end.Name != operator.Name {
				o.warnOfNoUpgrade(operator.For, fmt.Sprintf("a site that runs %s ends at %s, and not at %s", from[i].Name, end.Name, operator.Name))
			}
		}
	}
}

func (o *olmFinder) warnOfNoUpgrade(id object.ID, why string) {
	o.report.warnInList(noUpgradeHeading, o.cluster.Secrets().Hide(id.String()+": "+why))
}
