// Package plan times `bundle plan` beside a loop of `flux diff kustomization`,
// and `bundle status` over 1,000 Pods, on clusters of the lab. It has benchmarks and no test.
package plan

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

const (
	kustomizations = 50
	// Each app has four objects, which makes 1,000 in all.
	appsInEach = 5
)

const app = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: default}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      serviceAccountName: %[1]s
      containers:
        - name: main
          image: registry.example.test/app:%[2]s
          ports: [{containerPort: 8080}]
          envFrom: [{configMapRef: {name: %[1]s}}]
          resources: {requests: {cpu: 100m, memory: 64Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: default}
spec: {clusterIP: None, selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: %[1]s, namespace: default}
data: {LEVEL: info, REGION: north}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s, namespace: default}
`

func name(i int) string { return fmt.Sprintf("k%02d", i) }

// repository has the version as the image of each Kustomization's first app.
func repository(b *testing.B, version string) string {
	files := map[string]string{}
	blueprint := "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: wide, version: " + version + "}\nimages: {ignore: ['*']}\nkustomize:\n"
	for i := range kustomizations {
		blueprint += fmt.Sprintf("- {name: %s, path: ./%[1]s, wait: false}\n", name(i))
		tag := version
		for j := range appsInEach {
			files[fmt.Sprintf("%s/%d.yaml", name(i), j)], tag = fmt.Sprintf(app, fmt.Sprint(name(i), "-", j), tag), "stable"
		}
	}
	files["blueprint.yaml"] = blueprint
	return lab.WriteFiles(b, files)
}

func BenchmarkPlanBesideFluxDiff(b *testing.B) {
	registry, c, key := lab.NewRegistry(b, lab.RegistryOptions{}), cluster.Start(b, cluster.Options{}), filepath.Join(b.TempDir(), "bench")
	bundle := func(args ...string) string {
		cmd := lab.Command(b, lab.Binary(b), args...)
		cmd.Env = append(cmd.Env, "COSIGN_PASSWORD=bench", "KUBECONFIG="+c.Kubeconfig)
		out, err := lab.Output(cmd)
		if err != nil {
			b.Fatal(err)
		}
		return strings.TrimSpace(out)
	}
	push := func(dir string) string {
		return bundle("push", dir, "oci://"+registry.Host+"/site", "--key", key+".key")
	}
	bundle("keygen", "-o", key)
	c.Kubectl(b, bundle("emit", push(repository(b, "1.0.0")), "--key", key+".pub"), "apply", "-f", "-")
	for i := range kustomizations {
		c.WaitReady(b, "Kustomization/flux-system/"+name(i))
	}
	dir := repository(b, "1.1.0")
	ref, cache := push(dir), b.TempDir()

	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		out := bundle("plan", ref, "--key", key+".pub", "--json")
		ours += time.Since(start)
		var plan struct{ Kustomizations []struct{ Changes []any } }
		if err := json.Unmarshal([]byte(out), &plan); err != nil || len(plan.Kustomizations) != kustomizations {
			b.Fatalf("%v in the plan:\n%s", err, out)
		}

		start = time.Now()
		for i, planned := range plan.Kustomizations {
			// It exits with 1 for a difference.
			out, _ := lab.Command(b, "flux", "diff", "kustomization", name(i), "--path", filepath.Join(dir, name(i)), "--kubeconfig", c.Kubeconfig,
				"--cache-dir", cache, "--progress-bar=false").CombinedOutput()
			if strings.Count(string(out), "drifted") != 1 || len(planned.Changes) != 1 {
				b.Fatalf("both should find one change in %s; bundle has %v, and flux:\n%s", name(i), planned.Changes, out)
			}
		}
		theirs += time.Since(start)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.Seconds()/float64(b.N), "s/plan")
	b.ReportMetric(theirs.Seconds()/float64(b.N), "s/flux-loop")
	b.ReportMetric(float64(theirs)/float64(ours), "times-as-fast")
}
