package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/bundle/bundle/internal/emit"
)

const overriddenHeading = "the site's variables ask for other versions than the release holds, and will not take effect; " +
	"pack again with the site's values under `standIns`, or change them at the site"

// warnOfOverriddenVersions looks for a chart or a source of which the site's variables would
// choose another version under Git. A release holds only the one that was chosen when it was packed.
func (p *planner) warnOfOverriddenVersions() {
	packed, err := emit.ClusterOf(p.release.Record(), p.site.Cluster)
	if err != nil || p.kube == nil {
		return
	}
	var lines []string
	for _, version := range packed.VariableVersions {
		id := version.Kustomization.ID()
		id.Namespace = cmp.Or(id.Namespace, p.site.Namespace, emit.DefaultNamespace)
		n := p.result.Find(id)
		if n == nil {
			continue
		}
		if atSite, known := n.Fill(version.Written); known && atSite != version.Value {
			line := fmt.Sprintf("%s: %s is %s, which gives %s here, and the release holds %s",
				version.Object, version.Field, version.Written, p.live.secrets.Name(atSite), version.Value)
			lines = append(lines, p.live.secrets.Message(line))
		}
	}
	if len(lines) > 0 {
		p.warnf("%s (%d):\n  %s", overriddenHeading, len(lines), strings.Join(lines, "\n  "))
	}
}
