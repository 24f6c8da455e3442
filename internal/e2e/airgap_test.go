package e2e

import (
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const helmExample = "flux2-kustomize-helm-example"

const flatBlueprint = `apiVersion: bundle/v1
kind: Blueprint
metadata: {name: example, version: 1.0.0}
kustomize:
  - {name: controllers, path: ./infrastructure/controllers}
  - {name: configs, path: ./infrastructure/configs, dependsOn: [controllers]}
  - {name: apps, path: ./apps/production, dependsOn: [configs]}
`

var productionImages = []string{
	"docker.io/envoyproxy/gateway:v1.8.0",
	"docker.io/envoyproxy/ratelimit:v1.8.0",
	"ghcr.io/stefanprodan/podinfo:6.9.1",
	"public.ecr.aws/docker/library/redis:8.6.2",
	"quay.io/jetstack/cert-manager-acmesolver:v1.19.1",
	"quay.io/jetstack/cert-manager-cainjector:v1.19.1",
	"quay.io/jetstack/cert-manager-controller:v1.19.1",
	"quay.io/jetstack/cert-manager-startupapicheck:v1.19.1",
	"quay.io/jetstack/cert-manager-webhook:v1.19.1",
}

func TestFluxRunsAReleaseFromAcrossTheGap(t *testing.T) {
	parallel(t)
	upstreams := lab.PublishCorpus(t)
	u := newUser(t)
	archive, _ := u.pack(t, copyOfCorpus(t, helmExample, map[string]string{"blueprint.yaml": flatBlueprint}), upstreams.Flags()...)
	upstreams.Stop()

	site := lab.NewRegistry(t, lab.RegistryOptions{TLS: true, Username: "site", Password: "a-password"})
	ref := u.deliver(t, archive, site)
	u.run(t, "verify", ref, "--key", u.pub)
	held := u.inspect(t, ref)
	assertEqual(t, "images", held.imageRefs(), productionImages)
	for _, image := range productionImages {
		if got, want := site.Digest(t, "site/"+image), upstreams.Images[image].Digest; got != want {
			t.Errorf("%s has the digest %q at the site, and %q upstream", image, got, want)
		}
	}

	c := cluster.Start(t, cluster.Options{Kubelet: true})
	c.Kubectl(t, "", "-n", "flux-system", "create", "secret", "generic", "site-pull",
		"--type=kubernetes.io/dockerconfigjson", "--from-literal=.dockerconfigjson="+site.DockerConfig())
	emitted := u.install(t, c, ref, "--ca", site.CAFile, "--secret-ref", "site-pull")
	c.WaitReady(t, "Kustomization/flux-system/controllers", "Kustomization/flux-system/configs", "Kustomization/flux-system/apps", "HelmRelease/podinfo/podinfo")
	assertSealed(t, c)

	release := c.Get(t, "HelmRelease/podinfo/podinfo")
	chart := c.Get(t, "OCIRepository/flux-system/"+cluster.Field(release, "spec", "chartRef", "name"))
	if url := cluster.Field(chart, "spec", "url"); url != "oci://"+site.Host+"/site/example/charts/podinfo" {
		t.Errorf("podinfo takes its chart from %q", url)
	}
	mentions(t, c.Kubectl(t, "", "-n", "podinfo", "get", "deployments,httproutes", "-o", "yaml"), "image: ghcr.io/stefanprodan/podinfo:6.9.1", "podinfo.production")
	if c.Get(t, "ClusterIssuer/letsencrypt") == nil {
		t.Error("the ClusterIssuer was not applied")
	}

	t.Run("with another key in the Secret, Flux refuses", func(t *testing.T) {
		stranger, err := os.ReadFile(newUser(t).pub)
		if err != nil {
			t.Fatal(err)
		}
		// New names make new objects, which Flux has not verified yet.
		forged := regexp.MustCompile(`(?m)(\.pub: ).*$`).ReplaceAllString(emitted, "${1}"+base64.StdEncoding.EncodeToString(stranger))
		forged, _, _ = strings.Cut(forged, "---\napiVersion: kustomize")
		forged = strings.ReplaceAll(forged, "name: example-", "name: forged-")
		c.Kubectl(t, forged, "apply", "-f", "-")
		refused := 0
		for _, source := range c.List(t, "OCIRepository") {
			if address := "OCIRepository/flux-system/" + source.GetName(); strings.HasPrefix(source.GetName(), "forged-") {
				mentions(t, c.WaitCondition(t, address, "SourceVerified", metav1.ConditionFalse).Message, "no matching signatures")
				if artifact := cluster.Field(c.Get(t, address), "status", "artifact"); artifact != "" {
					t.Errorf("%s has the artifact %s", address, artifact)
				}
				refused++
			}
		}
		if refused != 1+len(held.Charts) {
			t.Errorf("%d sources were refused, want the tree and %d charts", refused, len(held.Charts))
		}
	})
}

func TestFluxItselfIsCarried(t *testing.T) {
	parallel(t)
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	manifests, images := upstream.PublishFlux(t, "--components-extra=image-reflector-controller,image-automation-controller")
	if len(images) != 6 {
		t.Fatalf("flux installs the images %v", images)
	}
	u := newUser(t)
	archive, said := u.pack(t, lab.WriteFiles(t, map[string]string{
		"blueprint.yaml":    "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: flux, version: 2.0.0}\nkustomize: [{name: flux, path: ./flux}]\n",
		"flux/install.yaml": manifests,
	}), "--via", upstream.Via())
	upstream.Stop()
	mentions(t, said, "Flux itself is in the release")

	site := lab.NewDebianRegistry(t, lab.RegistryOptions{})
	assertEqual(t, "images", u.inspect(t, u.deliver(t, archive, site)).imageRefs(), images)
	for _, image := range images {
		lab.Run(t, "crane", "validate", "--insecure", "--remote", site.Host+"/site/"+image)
	}
}
