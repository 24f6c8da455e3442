package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const (
	olmImage = "quay.io/operator-framework/olm:v0.30.0"
	opmImage = "quay.io/operator-framework/opm:latest"

	// olmTree installs OLM v0, the package till with that, and the package kiosk with OLM v1.
	olmTree = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: catalog-operator, namespace: olm}, spec: {selector: {matchLabels: {app: olm}}, template: {metadata: {labels: {app: olm}},
  spec: {containers: [{name: main, image: "` + olmImage + `", command: [/bin/catalog], args: [--util-image, "` + olmImage + `"]}]}}}}
---
{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: shop, namespace: olm}, spec: {sourceType: grpc, image: "` + catalogImage + `"}}
---
{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: till, namespace: operators}, spec: {name: till, source: shop, sourceNamespace: olm}}
---
{apiVersion: olm.operatorframework.io/v1, kind: ClusterCatalog, metadata: {name: shop}, spec: {source: {type: Image, image: {ref: "` + catalogImage + `"}}}}
---
{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: kiosk}, spec: {source: {sourceType: Catalog, catalog: {packageName: kiosk, version: 1.x}}}}
`
)

// stepImages lists the images of some minor versions of both packages.
func stepImages(minors ...int) (images []string) {
	for _, name := range []string{"till", "kiosk"} {
		for _, minor := range minors {
			images = append(images, fmt.Sprintf("quay.io/shop/%s-bundle:1.%d.0", name, minor), fmt.Sprintf("quay.io/shop/%s:1.%d.0", name, minor))
		}
	}
	slices.Sort(images)
	return images
}

// publishSteps moves the catalog's tag to one in which each minor version replaces the one before.
func publishSteps(t *testing.T, upstream *lab.Registry, head int) {
	t.Helper()
	var catalog strings.Builder
	for _, name := range []string{"till", "kiosk"} {
		var entries []string
		for minor := range head + 1 {
			entries = append(entries, fmt.Sprintf("{name: %[1]s.v1.%[2]d.0, replaces: %[1]s.v1.%[3]d.0}", name, minor, minor-1))
			fmt.Fprintf(&catalog, "---\nschema: olm.bundle\npackage: %[1]s\nname: %[1]s.v%[2]s\nimage: quay.io/shop/%[1]s-bundle:%[2]s\n"+
				"relatedImages: [{image: 'quay.io/shop/%[1]s:%[2]s'}]\nproperties: [{type: olm.package, value: {packageName: %[1]s, version: %[2]s}}]\n", name, fmt.Sprintf("1.%d.0", minor))
		}
		fmt.Fprintf(&catalog, "---\nschema: olm.package\nname: %[1]s\ndefaultChannel: stable\n---\nschema: olm.channel\npackage: %[1]s\nname: stable\nentries: [%[2]s]\n", name, strings.Join(entries, ", "))
	}
	upstream.PushFiles(t, catalogImage, lab.CatalogLabels, map[string]string{"configs/catalog.yaml": catalog.String()})
}

// olmCRDs is as much of OLM as it takes to store its objects.
func olmCRDs() (crds string) {
	const v0, v1 = "operators.coreos.com v1alpha1 Namespaced", "olm.operatorframework.io v1 Cluster"
	for kind, api := range map[string]string{"CatalogSource": v0, "Subscription": v0, "ClusterCatalog": v1, "ClusterExtension": v1} {
		words := strings.Fields(api)
		crds += fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[3]s}, spec: {group: %[3]s, scope: %[5]s, names: {kind: %[2]s, plural: %[1]ss}, "+
			"versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}\n", strings.ToLower(kind), kind, words[0], words[1], words[2])
	}
	return crds
}

func TestOLMUpgrades(t *testing.T) {
	parallel(t)
	w, upstream := newWindow(t), lab.NewRegistry(t, lab.RegistryOptions{})
	always := []string{catalogImage, olmImage, opmImage}
	for _, image := range append(stepImages(0, 1, 2, 3, 4), olmImage, opmImage) {
		upstream.PushImage(t, image, lab.ImageOptions{})
	}
	dir := lab.WriteFiles(t, map[string]string{"olm/all.yaml": olmTree})
	write := func(name, content string) {
		t.Helper()
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	setVersion := func(version string) {
		write("blueprint.yaml", "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: "+version+"}\nkustomize: [{name: olm, path: ./olm, wait: false}]\n")
	}
	lock := func(flags ...string) (said string) {
		return w.says(t, 0, append([]string{"lock", dir, "--via", upstream.Via()}, flags...)...)
	}
	push := func(version string, minors ...int) (ref string) {
		t.Helper()
		setVersion(version)
		w.run(t, "push", dir, "oci://"+w.registry.Host+"/site", "--key", w.key, "--via", upstream.Via())
		ref = "oci://" + w.registry.Host + "/site/shop:" + version
		assertEqual(t, "images of "+version, w.inspect(t, ref).imageRefs(), slices.Sorted(slices.Values(append(stepImages(minors...), always...))))
		return ref
	}

	setVersion("1.0.0")
	publishSteps(t, upstream, 0)
	lock()
	first := push("1.0.0", 0)
	withoutOperators, _, _ := strings.Cut(lab.ReadFiles(t, dir)["blueprint.lock"], "operators:\n")

	publishSteps(t, upstream, 3)
	said := lock("--update")
	mentions(t, said, "moves from till.v1.0.0 to till.v1.3.0", "moves from kiosk.v1.0.0 to kiosk.v1.3.0")
	omits(t, said, "warning")
	updated := lab.ReadFiles(t, dir)["blueprint.lock"]
	lock("--update")
	assertEqual(t, "a lock that nothing has moved", []string{lab.ReadFiles(t, dir)["blueprint.lock"]}, []string{updated})
	write("blueprint.lock", withoutOperators)
	lock("--update")
	assertEqual(t, "a lock that had only pins", []string{lab.ReadFiles(t, dir)["blueprint.lock"]}, []string{updated})
	archive, _ := w.pack(t, dir, "--via", upstream.Via())
	assertEqual(t, "images", w.inspect(t, archive).imageRefs(), slices.Sorted(slices.Values(append(stepImages(1, 2, 3), always...))))

	// The site never gets that release.
	publishSteps(t, upstream, 4)
	lock("--update", "catalog")
	second := push("2.0.0", 4)
	upstream.Stop()

	w.Kubectl(t, olmCRDs()+namespaceDoc("olm")+namespaceDoc("operators"), "apply", "-f", "-")
	w.Kubectl(t, "", "wait", "--for=condition=Established", "crd", "--all")
	w.apply(t, 0, first, "--move-tags")

	t.Run("plan names the steps that the site can't pull", func(t *testing.T) {
		for minor, missing := range map[int][]string{0: stepImages(1, 2, 3), 3: nil} {
			w.Kubectl(t, "", "patch", "subscription", "till", "-n", "operators", "--type=merge", "-p", fmt.Sprintf(`{"status": {"installedCSV": "till.v1.%d.0"}}`, minor))
			w.Kubectl(t, "", "patch", "clusterextension", "kiosk", "--type=merge", "-p", fmt.Sprintf(`{"status": {"install": {"bundle": {"name": "kiosk.v1.%[1]d.0", "version": "1.%[1]d.0"}}}}`, minor))
			var planned struct{ MissingImages, Warnings []string }
			if err := json.Unmarshal([]byte(w.run(t, "plan", second, "--key", w.pub, "--json")), &planned); err != nil {
				t.Fatal(err)
			}
			assertEqual(t, "missing images", planned.MissingImages, missing)
			if warnings := strings.Join(planned.Warnings, "\n"); missing == nil {
				omits(t, warnings, "OLM")
			} else {
				mentions(t, warnings, "Subscription/operators/till: till.v1.0.0 → upgrade to till.v1.1.0\n", "ClusterExtension/kiosk: kiosk.v1.0.0 → upgrade to kiosk.v1.1.0\n")
			}
		}
	})

	t.Run("OLM v1 pulls through the settings for CRI-O", func(t *testing.T) {
		conf := filepath.Join(t.TempDir(), "registries.conf")
		w.run(t, "nodes", second, "--key", w.pub, "--format", "crio", "-o", conf)
		lab.Run(t, "skopeo", "--registries-conf", conf, "--insecure-policy", "copy", "docker://quay.io/shop/kiosk-bundle:1.4.0", "dir:"+t.TempDir())
	})

	t.Run("a catalog's Pod keeps the images that OLM asks for", func(t *testing.T) {
		for _, ref := range []string{first, second} {
			catalogsAgreeUnderPolicy(t, w, ref)
		}
	})
}

// catalogsAgreeUnderPolicy adds a release's policy to any that the cluster has.
func catalogsAgreeUnderPolicy(t *testing.T, w *window, ref string) {
	t.Helper()
	atSite := map[string]string{}
	for _, image := range w.inspect(t, ref).Images {
		atSite[image.Ref] = w.registry.Host + "/site/" + image.Ref + "@" + image.Digest
	}
	w.Kubectl(t, fmt.Sprintf(strings.Replace(catalogSource, "name: shop", "name: platform", 1), catalogImage), "apply", "-f", "-")
	policy, said := w.exits(t, 0, "nodes", ref, "--key", w.pub, "--format", "admission-policy", "--secret-ref", "pull")
	mentions(t, said, "OLM v1 pulls catalogs and bundles itself")
	w.Kubectl(t, policy, "apply", "--server-side", "-f", "-")
	w.Eventually(t, func() error {
		if _, err := w.TryKubectl(t, "", "annotate", "catalogsources", "platform", "-n", "olm", "bundle/pinned-by-"); err != nil {
			return err // the API server has yet to load the CRD's schema
		}
		if got := cluster.Field(w.Get(t, "CatalogSource/olm/platform"), "spec", "image"); got != atSite[catalogImage] {
			return fmt.Errorf("the platform's catalog has the image %s", got)
		}
		return nil
	})
	before := cluster.Field(w.Get(t, "CatalogSource/olm/shop"), "spec", "image")
	w.Reconcile(t, "Kustomization/flux-system/olm")
	w.holds(t, "CatalogSource/olm/shop", atSite[catalogImage], "spec", "image")

	admit := func(pod *corev1.Pod) {
		t.Helper()
		pod.Namespace = "olm"
		if err := w.Client.Create(t.Context(), pod, client.DryRunAll); err != nil {
			t.Fatal(err)
		}
	}
	operator := podOf(olmImage)
	operator.Spec.Containers[0].Command, operator.Spec.Containers[0].Args = []string{"/bin/catalog"}, []string{"--util-image", olmImage}
	admit(operator)
	assertEqual(t, "the flags of OLM", operator.Spec.Containers[0].Args, []string{"--util-image", olmImage, "--opmImage=" + atSite[opmImage], "--util-image=" + atSite[olmImage]})

	// OLM may make a Pod before its CatalogSource has passed the new policy.
	for _, image := range []string{before, atSite[catalogImage]} {
		pod := podOf(image, atSite[opmImage])
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "operators.coreos.com/v1alpha1", Kind: "CatalogSource", Name: "shop", UID: "1"}}
		admit(pod)
		assertEqual(t, "a catalog's Pod", []string{pod.Spec.Containers[0].Image, pod.Spec.Containers[1].Image}, []string{image, atSite[opmImage]})
		assertEqual(t, "its pull secrets", pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "pull"}})
	}
}
