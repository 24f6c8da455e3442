package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

// TestPlan shares one cluster. Each subtest has a blueprint of its own, whose
// name begins the names of its Kustomizations and namespaces.
func TestPlan(t *testing.T) {
	parallel(t)
	s := &planSite{user: newUser(t), registry: lab.NewRegistry(t, lab.RegistryOptions{}), upstream: lab.NewRegistry(t, lab.RegistryOptions{})}
	t.Run("with no kubeconfig", func(t *testing.T) { planOfAllNew(t, s, "no kubeconfig") })
	s.Cluster = cluster.Start(t, cluster.Options{NoFlux: true, Kubelet: true})
	s.env = append(s.env, s.Env()...)
	t.Run("with no Flux", func(t *testing.T) { planOfAllNew(t, s, "does not serve Flux's CRDs") })
	s.StartFlux(t)
	t.Run("with nothing installed", func(t *testing.T) { planOfAllNew(t, s, "is not installed") })
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *planSite){
			"equals what happens": planEqualsWhatHappens, "keeps secrets": planKeepsSecrets, "cases": planCases,
			"Helm": planInsideHelm, "adoption": planAdoption, "refusals": planRefusals, "versions": planShowsOverriddenVersions,
			"30 chart upgrades": planOfChartUpgrades, "what Flux refuses": planOfWhatFluxRefuses,
			"after a failed upgrade": planAfterAFailedUpgrade, "over the Helm CLI": planOverTheHelmCLI, "SOPS generators": planOfEncryptedGenerators,
		} {
			t.Run(name, func(t *testing.T) { parallel(t); test(t, s) })
		}
	})
	t.Run("with nodes", func(t *testing.T) { planComparesNodes(t, s) })
	t.Run("as Flux's accounts", func(t *testing.T) { planImpersonates(t, s) })
	t.Run("the site's Flux", func(t *testing.T) { planReadsTheSitesFlux(t, s) })
}

type planSite struct {
	*user
	*cluster.Cluster
	registry, upstream *lab.Registry
}

// push publishes files as a release. The blueprint lacks only its header.
func (s *planSite) push(t *testing.T, name, version, blueprint string, files map[string]string) string {
	t.Helper()
	files["blueprint.yaml"] = fmt.Sprintf("apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: %s, version: %s}\n%s", name, version, blueprint)
	return strings.TrimSpace(s.run(t, "push", lab.WriteFiles(t, files), "oci://"+s.registry.Host+"/site", "--key", s.key, "--via", s.upstream.Via()))
}

// settle applies a release, and waits until Flux has done all that follows from it.
func (s *planSite) settle(t *testing.T, name, ref string, flags ...string) {
	t.Helper()
	s.run(t, append([]string{"apply", ref, "--key", s.pub}, flags...)...)
	s.Eventually(t, func() error {
		for _, o := range slices.Concat(s.List(t, "Kustomization"), s.List(t, "HelmRelease"), s.List(t, "Namespace")) {
			busy := o.GetKind() != "Namespace" && cluster.Field(&o, "status", "observedGeneration") != fmt.Sprint(o.GetGeneration())
			if strings.HasPrefix(o.GetName(), name) && (busy || o.GetDeletionTimestamp() != nil) {
				return fmt.Errorf("%s %s is busy", o.GetKind(), o.GetName())
			}
		}
		return nil
	})
}

type plannedChange struct{ Address, Action, HelmRelease, Diff, Note string }

type plannedRow struct {
	Name, Namespace, Error         string
	New, Dropped, Suspended        bool
	Changes                        []plannedChange
	Hooks                          []struct{ Address string }
	NotComparable, Warnings, Notes []string
}

type planned struct {
	Direct                                          []plannedChange
	Kustomizations                                  []plannedRow
	MissingImages, UnsignedPatches, Warnings, Notes []string
}

func (s *planSite) plan(t *testing.T, code int, ref string, flags ...string) (p planned) {
	t.Helper()
	stdout, _ := s.exits(t, code, append([]string{"plan", ref, "--key", s.pub, "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(stdout), &p); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the plan of %s:\n%s", ref, stdout)
		}
	})
	return p
}

func (p planned) row(t *testing.T, name string) plannedRow {
	t.Helper()
	i := slices.IndexFunc(p.Kustomizations, func(r plannedRow) bool { return r.Name == name })
	if i < 0 {
		t.Fatalf("the plan has no row for %s", name)
	}
	return p.Kustomizations[i]
}

// all is the whole plan as one row.
func (p planned) all() plannedRow {
	all := plannedRow{Changes: slices.Clone(p.Direct)}
	for _, r := range p.Kustomizations {
		all.Changes = append(all.Changes, r.Changes...)
	}
	return all
}

func (r plannedRow) actions() (actions []string) {
	for _, change := range r.Changes {
		actions = append(actions, change.Action+" "+change.Address)
	}
	slices.Sort(actions)
	return actions
}

func (r plannedRow) does(t *testing.T, actions ...string) {
	t.Helper()
	assertEqual(t, "the changes of "+r.Name, r.actions(), slices.Sorted(slices.Values(actions)))
}

func (r plannedRow) diffOf(address string) string {
	for _, change := range r.Changes {
		if change.Address == address {
			return change.Diff
		}
	}
	return ""
}

func (r plannedRow) warnings() string { return strings.Join(r.Warnings, "\n") }

// doc is a YAML document. Its address may leave the namespace empty.
func doc(apiVersion, address, metadata, rest string) string {
	parts := strings.Split(address, "/")
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %q, %s}\n%s\n", apiVersion, parts[0], parts[1], parts[2], metadata, rest)
}

func namespaceDoc(name string) string { return doc("v1", "Namespace//"+name, "", "") }

func configDoc(at, data string) string { return doc("v1", "ConfigMap/"+at, "", "data: {"+data+"}") }

func workloadDoc(at, selector, container string) string {
	return doc("apps/v1", "Deployment/"+at, "", fmt.Sprintf(
		"spec:\n  selector: {matchLabels: {app: %s}}\n  template:\n    metadata: {labels: {app: %[1]s}}\n    spec: {containers: [{name: main, %s}]}", selector, container))
}

const selfRef = "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}"

func childDoc(at, path, spec string) string {
	return doc("kustomize.toolkit.fluxcd.io/v1", "Kustomization/"+at, "", fmt.Sprintf("spec: {interval: 1h, prune: true, path: %s, %s, %s}", path, selfRef, spec))
}

func releaseDoc(at, spec string) string {
	return doc("helm.toolkit.fluxcd.io/v2", "HelmRelease/"+at, "", fmt.Sprintf("spec: {interval: 1h, chart: {spec: {chart: ./app, %s}}, %s}", selfRef, spec))
}

func crdDoc(group, properties string) string {
	return doc("apiextensions.k8s.io/v1", "CustomResourceDefinition//widgets."+group, "", fmt.Sprintf(`spec:
  group: %s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}]`, group, properties))
}

// withChart adds the lab's chart at ./app, with some more templates.
func withChart(t *testing.T, files map[string]string, version string, templates map[string]string) map[string]string {
	t.Helper()
	for name, content := range lab.ChartFiles(t, "app", version) {
		files["app/"+name] = content
	}
	for name, content := range templates {
		files["app/templates/"+name] = content
	}
	return files
}

const carryNoImages = "images: {ignore: ['*']}\n"

func planOfAllNew(t *testing.T, s *planSite, why string) {
	ref := s.push(t, "first", "1.0.0", carryNoImages+"kustomize: [{name: first-base, path: ./base}, {name: first-apps, path: ./apps, dependsOn: [first-base]}]",
		withChart(t, map[string]string{
			"base/all.yaml":  namespaceDoc("first") + crdDoc("first.example.test", "size: {type: integer}"),
			"apps/all.yaml":  doc("first.example.test/v1", "Widget/first/one", "", "spec: {size: 1}") + childDoc("first/first-child", "./child", ""),
			"child/all.yaml": releaseDoc("first/web", ""),
		}, "1.0.0", nil))
	p := s.plan(t, 4, ref, "--exit-code")
	mentions(t, strings.Join(p.Notes, "\n"), why)
	p.row(t, "first-base").does(t, "create Namespace/first", "create CustomResourceDefinition/widgets.first.example.test")
	p.row(t, "first-apps").does(t, "create Widget/first/one", "create Kustomization/first/first-child")
	p.row(t, "first-child").does(t, "create HelmRelease/first/web", "create Deployment/first/web", "create Service/first/web")
	for _, r := range p.Kustomizations {
		if !r.New {
			t.Errorf("%s is not new", r.Name)
		}
	}
}

func planRefusals(t *testing.T, s *planSite) {
	ref := s.push(t, "refused", "1.0.0", "kustomize: [{name: refused, path: ./apps}]", map[string]string{"apps/all.yaml": configDoc("default/refused", "")})
	for why, change := range map[string][]string{
		"connection refused": {"set-cluster", "lab", "--server=https://" + lab.FreeAddress(t)},
		"forbidden":          {"set", "users.admin.act-as", "nobody"},
	} {
		config := lab.WriteFiles(t, map[string]string{"config": s.Kubectl(t, "", "config", "view", "--raw")}) + "/config"
		lab.Run(t, "kubectl", append([]string{"--kubeconfig", config, "config"}, change...)...)
		stdout, stderr := s.exits(t, 1, "plan", ref, "--key", s.pub, "--kubeconfig", config)
		if mentions(t, stderr, why); stdout != "" {
			t.Errorf("a plan was printed:\n%s", stdout)
		}
	}
	s.exits(t, 3, "plan", ref, "--key", newUser(t).pub)
	_, stderr := s.exits(t, 2, "plan", ref, "refuse", "--key", s.pub)
	mentions(t, stderr, "no Kustomization is named refuse; there are: refused")
}

func planImpersonates(t *testing.T, s *planSite) {
	blueprint := "kustomize: [{name: team-admin, path: ./admin}]\ntenants: [{name: team, namespaces: [team], kustomize: [{name: team, path: ./team}, {name: team-stray, path: ./stray}]}]"
	ref := s.push(t, "team", "1.0.0", blueprint, map[string]string{
		"admin/all.yaml": configDoc("default/team-admin", ""), "team/all.yaml": configDoc("team/own", ""), "stray/all.yaml": configDoc("default/stray", ""),
	})
	p := s.plan(t, 1, ref)
	p.row(t, "team").does(t, "create ConfigMap/team/own")
	p.row(t, "team-admin").does(t, "create ConfigMap/default/team-admin")
	mentions(t, p.row(t, "team-stray").Error, "ConfigMap/default/stray", "system:serviceaccount:team:team")

	s.Kubectl(t, strings.Replace(workloadDoc("flux-system/kustomize-controller", "flux", "image: flux, args: [--default-service-account=nobody]"),
		`"kustomize-controller",`, `"kustomize-controller", labels: {app.kubernetes.io/part-of: flux}`, 1), "apply", "-f", "-")
	mentions(t, s.plan(t, 1, ref).row(t, "team-admin").Error, "system:serviceaccount:flux-system:nobody")
}
