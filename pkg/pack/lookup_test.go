package pack

import (
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestLookupFindsStandIns(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	const password = "pw-of-the-site"
	o.addChart(t, "guarded", files{"templates/a.yaml": `{{ $db := lookup "v1" "Secret" .Release.Namespace "database" }}` +
		`{{ if not $db }}{{ fail "create the Secret first" }}{{ end }}` + "\n" +
		configMap("a", "{password: '{{ b64dec $db.data.password }}'}") + `{{ range (lookup "v1" "ConfigMap" "other" "").items }}` + "\n" +
		pod("a", "{{ .data.image }}") + "{{ end }}"})
	o.addChart(t, "tolerant", files{"templates/a.yaml": `{{ with lookup "v1" "Secret" .Release.Namespace "database" }}{{ b64dec .data.user }}{{ end }}`})
	tree := files{"root/a.yaml": charts + helmRelease("guarded", "guarded") + helmRelease("tolerant", "tolerant")}
	o.refuses(t, tree, "create the Secret first", "lookup found no Secret/flux-system/database", "`standIns`")

	tree["blueprint.yaml"] = oneRoot + "standIns: [site.yaml]\n"
	tree["site.yaml"] = secret("database", "{password: "+password+"}") +
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: anywhere}, data: {image: '" + appImage + "'}}\n"
	p := o.pack(t, tree)
	p.carries(t, appImage)
	rendered, _, err := Render(t.Context(), load(t, tree), RenderOptions{Options: o.options, Helm: true})
	if err != nil {
		t.Fatal(err)
	}
	byAddress(rendered).has(t, "ConfigMap/flux-system/a", "data.password", "***")
	omits(t, object.Key(p.Draft.Record, p.tree(t), p.said(), rendered), password)
}
