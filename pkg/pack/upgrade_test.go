package pack

import "testing"

func TestWhatAChartMakesOnlyOnAnUpgrade(t *testing.T) {
	t.Parallel()
	const leafImage = "registry.example.test/shop/leaf:1"
	o := newOutside(t, leafImage)
	onUpgrade := func(text string) string { return "{{ if .Release.IsUpgrade }}\n" + text + "{{ end }}\n" }
	installing := func(name, template string) files {
		o.addChart(t, name, files{"templates/all.yaml": template})
		return files{"root/all.yaml": charts + helmRelease(name, name), "later/pod.yaml": pod("later", appImage)}
	}
	o.addChart(t, "leaf", files{"templates/pod.yaml": pod("leaf", leafImage)})
	o.addChart(t, "empty", nil)

	t.Run("Flux objects are carried and redirected", func(t *testing.T) {
		ownRepository := fluxSource("HelmRepository", "unused", "url: https://unused.example.test")
		p := o.pack(t, installing("adds", helmRelease("always", "empty")+onUpgrade(helmRelease("leaf", "leaf")+child("later", "./later")+ownRepository)))
		p.carries(t, leafImage, appImage)
		got := ""
		for _, redirects := range p.Draft.Record.Redirects {
			for _, r := range redirects {
				for _, below := range r.Children {
					got += below.Target.Name + ":" + string(below.Action) + " "
				}
			}
		}
		mentions(t, got, "always:chart", "leaf:chart", "later:source", "unused:remove")
	})

	t.Run("one object with two charts is refused", func(t *testing.T) {
		o.refuses(t, installing("swaps", helmRelease("inner", `'{{ ternary "leaf" "empty" .Release.IsUpgrade }}'`)),
			"HelmRelease/flux-system/inner another chart", "in an upgrade")
	})

	t.Run("an upgrade that can't be rendered is reported", func(t *testing.T) {
		p := o.pack(t, installing("demands", onUpgrade(`{{ fail "give the present password" }}`)))
		mentions(t, p.said(), "upgrade", "HelmRelease/flux-system/demands", "give the present password", "images.include")
	})
}
