package e2e

import (
	"path/filepath"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func TestUpstreamEvidenceFromTheCommandLine(t *testing.T) {
	parallel(t)
	u, vendor, upstream := newUser(t), newUser(t), lab.NewRegistry(t, lab.RegistryOptions{})
	image := upstream.PushImage(t, "ghcr.io/shop/web:2", lab.ImageOptions{})
	dir := lab.WriteFiles(t, map[string]string{
		"blueprint.yaml": "metadata: {name: shop, version: 1.0.0}\nkustomize: [{name: app, path: ./app}]\nverify: [{image: 'ghcr.io/shop/*', key: vendor.pub}]\n",
		"app/pod.yaml":   "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: web, image: 'ghcr.io/shop/web:2'}]}\n",
		"vendor.pub":     lab.ReadFiles(t, vendor.dir)["vendor.pub"],
	})
	pack := []string{"pack", dir, "--key", u.key, "-o", filepath.Join(t.TempDir(), "no.tar"), "--via", upstream.Via()}
	_, said := u.exits(t, 3, pack...)
	mentions(t, said, "image ghcr.io/shop/web:2", "it is not signed", "waive: REASON")
	_, said = u.exits(t, 2, append(pack, "--trusted-root", vendor.pub)...)
	mentions(t, said, "not a Sigstore trusted root")

	signing := lab.Command(t, "cosign", "sign", "-y", "--key", vendor.key, "--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry", image.Ref)
	signing.Env = append(signing.Env, vendor.env...)
	if _, err := lab.Output(signing); err != nil {
		t.Fatal(err)
	}
	archive, said := u.pack(t, dir, "--via", upstream.Via())
	mentions(t, said, "1 attachment, 1 check passed, 0 waived")
	mentions(t, u.run(t, "inspect", archive, "--key", u.pub), "checked  image ghcr.io/shop/web:2  cosign key sha256:")

	bill, said := u.exits(t, 0, "inspect", archive, "--sbom")
	mentions(t, bill, `"bomFormat": "CycloneDX"`, "pkg:oci/web@"+image.Digest)
	mentions(t, said, "nothing was verified")
	if atSite := u.run(t, "inspect", u.deliver(t, archive, lab.NewRegistry(t, lab.RegistryOptions{})), "--key", u.pub, "--sbom"); atSite != bill {
		t.Errorf("the site's bill differs from the archive's:\n%s\n%s", atSite, bill)
	}
}
