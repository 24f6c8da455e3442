package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

const (
	catalogImage  = "quay.io/shop/catalog:v1"
	catalogSource = "{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: shop, namespace: olm}, spec: {sourceType: grpc, image: %q}}"
)

// publishOperator pushes the images of an operator's one version, and gives them with its part of a catalog.
func publishOperator(t *testing.T, upstream *lab.Registry, name, version, property string) (catalog string, images []string) {
	t.Helper()
	bundle, operand := "quay.io/shop/"+name+"-bundle:"+version, "ghcr.io/shop/"+name
	upstream.PushImage(t, bundle, lab.ImageOptions{})
	operand += "@" + upstream.PushImage(t, operand+":"+version, lab.ImageOptions{}).Digest
	return fmt.Sprintf(`---
schema: olm.package
name: %[1]s
defaultChannel: stable
---
schema: olm.channel
package: %[1]s
name: stable
entries: [{name: %[1]s.v%[2]s}]
---
schema: olm.bundle
package: %[1]s
name: %[1]s.v%[2]s
image: %[3]s
relatedImages: [{name: "", image: %[3]s}, {name: operator, image: %[4]s}]
properties: [{type: olm.package, value: {packageName: %[1]s, version: %[2]s}}, %[5]s]
`, name, version, bundle, operand, property), []string{bundle, operand}
}

func subscribing(t *testing.T, spec, source, moreBlueprint string) string {
	t.Helper()
	files := map[string]string{
		"blueprint.yaml":        "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nkustomize: [{name: operators, path: ./olm}]\n" + moreBlueprint,
		"olm/group.yaml":        "{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: shop, namespace: shop}}",
		"olm/subscription.yaml": "{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: till, namespace: shop}, spec: {source: shop, sourceNamespace: olm, " + spec + "}}",
	}
	if source != "" {
		files["olm/source.yaml"] = fmt.Sprintf(catalogSource, source)
	}
	return lab.WriteFiles(t, files)
}

func TestOperatorsAreCarried(t *testing.T) {
	parallel(t)
	upstream, u := lab.NewRegistry(t, lab.RegistryOptions{}), newUser(t)
	u.env = append(u.env, "BUNDLE_VIA="+upstream.Via())
	till, tillImages := publishOperator(t, upstream, "till", "1.0.0", `{type: olm.package.required, value: {packageName: ledger, versionRange: ">=2.0.0"}}`)
	ledger, ledgerImages := publishOperator(t, upstream, "ledger", "2.1.0", "")
	kiosk, _ := publishOperator(t, upstream, "kiosk", "3.0.0", `{type: olm.package.required, value: {packageName: ledger, versionRange: ">=9.0.0"}}`)
	files := map[string]string{"configs/till/catalog.yaml": till, "configs/ledger/catalog.yaml": ledger, "configs/kiosk/catalog.yaml": kiosk}
	upstream.PushFiles(t, catalogImage, lab.CatalogLabels, files)
	want := slices.Sorted(slices.Values(slices.Concat(tillImages, ledgerImages, []string{catalogImage})))
	dir := subscribing(t, "name: till", catalogImage, "")

	t.Run("two of three operators", func(t *testing.T) {
		archive, said := u.pack(t, dir)
		if strings.Contains(said, "warning") {
			t.Errorf("pack warned:\n%s", said)
		}
		site := lab.NewRegistry(t, lab.RegistryOptions{})
		assertEqual(t, "images", u.inspect(t, archive).imageRefs(), want)
		u.deliver(t, archive, site)
		for _, image := range want {
			if got := site.Digest(t, "site/"+image); got == "" || got != upstream.Digest(t, image) {
				t.Errorf("%s is %q at the site", image, got)
			}
		}
	})

	t.Run("the platform's catalog", func(t *testing.T) {
		const named = "catalogs: [{name: shop, namespace: olm"
		assertEqual(t, "images", strings.Fields(u.run(t, "images", subscribing(t, "name: till", "", named+", image: "+catalogImage+"}]"))), want)
		stdout, said := u.exits(t, 0, "images", subscribing(t, "name: till", "", named+"}]"))
		assertEqual(t, "images", strings.Fields(stdout), nil)
		mentions(t, said, "the site serves CatalogSource/olm/shop")
	})

	t.Run("faults", func(t *testing.T) {
		const sqlite = "quay.io/shop/old-catalog:v1"
		upstream.PushFiles(t, sqlite, map[string]string{"operators.operatorframework.io.index.database.v1": "/database/index.db"}, map[string]string{"database/index.db": "SQLite format 3"})
		for _, tt := range []struct{ spec, source, want string }{
			{"name: til", catalogImage, `no package "til"; it has kiosk, ledger, till`},
			{"name: till, channel: fast", catalogImage, `no channel "fast"; it has stable`},
			{"name: till, startingCSV: till.v0.9.0", catalogImage, `no CSV "till.v0.9.0"; it has till.v1.0.0`},
			{"name: kiosk", catalogImage, "kiosk.v3.0.0 requires the package ledger >=9.0.0"},
			{"name: till", sqlite, "opm migrate"},
			{"name: till", tillImages[0], "lacks the label"},
			{"name: till", "", "catalogs: [{name: shop, namespace: olm, image: IMAGE}]"},
		} {
			_, said := u.exits(t, 2, "pack", subscribing(t, tt.spec, tt.source, ""), "--key", u.key, "-o", filepath.Join(t.TempDir(), "release.tar"))
			mentions(t, said, "Subscription/shop/till (olm/subscription.yaml:1)", tt.want)
		}
	})

	t.Run("the lock holds the catalog, and the cache what it says", func(t *testing.T) {
		u.run(t, "lock", dir)
		var newer []string
		files["configs/ledger/catalog.yaml"], newer = publishOperator(t, upstream, "ledger", "2.2.0", "")
		upstream.PushFiles(t, catalogImage, lab.CatalogLabels, files)
		cached, _ := filepath.Glob(filepath.Join(u.dir, "cache", "catalogs-*", "*"))
		if len(cached) != 1 || os.Truncate(cached[0], 100) != nil {
			t.Fatalf("the cache has the catalogs %v", cached)
		}
		archive, _ := u.pack(t, dir)
		assertEqual(t, "images", u.inspect(t, archive).imageRefs(), want)

		u.run(t, "lock", dir, "--update", "catalog")
		upstream.Stop()
		why := u.run(t, "images", dir, "--why")
		mentions(t, why, newer[1]+"\n  operators → Subscription/shop/till spec.name → till.v1.0.0 → requires ledger.v2.2.0 relatedImages[1]\n")
		if strings.Contains(why, ledgerImages[0]) {
			t.Errorf("the old catalog's images are still listed:\n%s", why)
		}
	})
}
