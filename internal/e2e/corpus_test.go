package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const multiTenancy = "flux2-multi-tenancy"

// bootstrapped fills a cluster's placeholders as `flux bootstrap` does, and
// publishes the controllers' images.
func bootstrapped(t *testing.T, upstreams *lab.Upstreams, folder string) map[string]string {
	t.Helper()
	components, _ := upstreams.Registry.PublishFlux(t)
	sync := lab.Run(t, "flux", "create", "source", "git", "flux-system", "--url=ssh://git@git.example.test/fleet", "--branch=main", "--secret-ref=flux-system", "--export") +
		lab.Run(t, "flux", "create", "kustomization", "flux-system", "--source=GitRepository/flux-system", "--path=./"+folder, "--prune", "--interval=10m", "--export")
	return map[string]string{folder + "/flux-system/gotk-components.yaml": components, folder + "/flux-system/gotk-sync.yaml": sync}
}

func TestHelmExampleFromItsClusters(t *testing.T) {
	parallel(t)
	upstreams := lab.PublishCorpus(t)
	u := newUser(t)
	unedited := copyOfCorpus(t, helmExample, nil)
	filled := copyOfCorpus(t, helmExample, bootstrapped(t, upstreams, "clusters/production"))
	var archives []string
	for _, dir := range []string{unedited, filled} {
		mentions(t, u.run(t, "init", dir, "--name", "example"), "production, staging")
		archive, said := u.pack(t, dir, append(upstreams.Flags(), "--version", fmt.Sprint("1.0.", len(archives)))...)
		mentions(t, said, "ClusterIssuer/letsencrypt", "https://acme-v02.api.letsencrypt.org")
		archives = append(archives, archive)
	}
	upstreams.Stop()
	want := append(slices.Clone(productionImages), "ghcr.io/stefanprodan/podinfo:7.0.0-rc.1")
	slices.Sort(want)
	assertEqual(t, "the images of both clusters", u.inspect(t, archives[0]).imageRefs(), want)

	site := lab.NewRegistry(t, lab.RegistryOptions{})
	for i, name := range []string{"unedited", "with a root that applies itself"} {
		t.Run(name, func(t *testing.T) {
			ref := u.deliver(t, archives[i], site)
			_, refusal := u.exits(t, 2, "emit", ref, "--key", u.pub)
			mentions(t, refusal, "--cluster", "production, staging")

			c := cluster.Start(t, cluster.Options{Kubelet: true})
			u.install(t, c, ref, "--cluster", "production")
			c.WaitReady(t, "Kustomization/flux-system/flux-system", "Kustomization/flux-system/infra-controllers", "Kustomization/flux-system/infra-configs",
				"Kustomization/flux-system/apps", "HelmRelease/cert-manager/cert-manager", "HelmRelease/envoy-gateway-system/envoy-gateway", "HelmRelease/podinfo/podinfo")
			assertSealed(t, c)
			if server := cluster.Field(c.Get(t, "ClusterIssuer/letsencrypt"), "spec", "acme", "server"); server != "https://acme-v02.api.letsencrypt.org/directory" {
				t.Errorf("the Kustomization's own patch was lost: the server is %q", server)
			}
			if hasFlux := c.Get(t, "Deployment/flux-system/source-controller") != nil; hasFlux != (i == 1) {
				t.Errorf("Flux's own Deployment applied: %v", hasFlux)
			}
			c.Reconcile(t, "Kustomization/flux-system/flux-system")
			if kind := cluster.Field(c.Get(t, "Kustomization/flux-system/flux-system"), "spec", "sourceRef", "kind"); kind != "OCIRepository" {
				t.Errorf("after a second run the root reads from a %q", kind)
			}
		})
	}
}

func TestMultiTenancyFromItsClusters(t *testing.T) {
	parallel(t)
	upstreams := lab.PublishCorpus(t)
	u := newUser(t)
	unedited := copyOfCorpus(t, multiTenancy, nil)
	mentions(t, u.run(t, "init", unedited, "--name", "tenancy"), "multiTenant is on")
	_, refusal := u.exits(t, 2, append([]string{"pack", unedited, "--key", u.key, "-o", filepath.Join(t.TempDir(), "no.tar")}, upstreams.Flags()...)...)
	mentions(t, refusal, "--trusted-root", "{source: "+kyverno+", waive: REASON}")
	waiveKyverno(t, unedited)
	archive, said := u.pack(t, unedited, upstreams.Flags()...)
	mentions(t, u.run(t, "inspect", archive, "--key", u.pub), "waived  "+kyverno)
	mentions(t, said, "no longer serves", "HelmRelease/apps/podinfo (v2beta1)", "OCIRepository/flux-system/kyverno-controller (v1beta2)")
	mentions(t, strings.Join(u.inspect(t, archive).imageRefs(), " "), "ghcr.io/kyverno/kyverno:v1.14.4", "ghcr.io/stefanprodan/podinfo:6.9.1")

	tenant := migrated(t, copyOfCorpus(t, multiTenancy+"-dev-team", nil))
	upstreams.Git.Commit(t, "fluxcd/flux2-multi-tenancy", "dev-team", lab.ReadFiles(t, tenant))
	variants := map[string]map[string]string{"migrated": nil, "with a root that applies itself": bootstrapped(t, upstreams, "clusters/production")}
	archives := map[string]string{}
	for name, added := range variants {
		dir := migrated(t, copyOfCorpus(t, multiTenancy, added))
		u.run(t, "init", dir, "--name", "tenancy")
		waiveKyverno(t, dir)
		if archives[name], said = u.pack(t, dir, upstreams.Flags()...); strings.Contains(said, "no longer serves") {
			t.Errorf("a migrated repository got the warning:\n%s", said)
		}
	}
	upstreams.Stop()

	for _, name := range slices.Sorted(maps.Keys(variants)) {
		t.Run(name, func(t *testing.T) {
			c := cluster.Start(t, cluster.Options{Kubelet: true, Lockdown: true})
			u.install(t, c, u.deliver(t, archives[name], lab.NewRegistry(t, lab.RegistryOptions{})), "--cluster", "production")
			c.WaitReady(t, "Kustomization/flux-system/flux-system", "Kustomization/flux-system/kyverno", "Kustomization/flux-system/kyverno-controller",
				"Kustomization/flux-system/kyverno-policies", "Kustomization/flux-system/tenants", "Kustomization/apps/dev-team", "HelmRelease/apps/podinfo")
			assertSealed(t, c)
			if replicas := cluster.Field(c.Get(t, "Deployment/apps/podinfo"), "spec", "replicas"); replicas != "2" {
				t.Errorf("the tenant's podinfo has %q replicas", replicas)
			}
			if tenant := c.Get(t, "Namespace/apps").GetLabels()["toolkit.fluxcd.io/tenant"]; tenant != "dev-team" {
				t.Errorf("the tree's own Namespace was not applied over the bare one: its tenant is %q", tenant)
			}
		})
	}
}

const kyverno = "OCIRepository/flux-system/kyverno-controller"

// waiveKyverno waives a keyless check that the lab's stand-in for Kyverno can't pass.
func waiveKyverno(t *testing.T, dir string) {
	t.Helper()
	file := filepath.Join(dir, "blueprint.yaml")
	text, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, append(text, "verify: [{source: "+kyverno+", waive: the lab has no Sigstore}]\n"...), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func migrated(t *testing.T, dir string) string {
	t.Helper()
	cmd := lab.Command(t, "flux", "migrate", "-f", ".", "--yes")
	cmd.Dir = dir
	if _, err := lab.Output(cmd); err != nil {
		t.Fatal(err)
	}
	return dir
}
