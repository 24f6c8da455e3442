package e2e

import (
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
)

func TestKeysRotateOnARunningCluster(t *testing.T) {
	parallel(t)
	g, old, next := newTangle(t), newUser(t), newUser(t)
	archive, _ := old.pack(t, g.dir, g.via()...)
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	ref := old.deliver(t, archive, site)
	next.exits(t, 3, "emit", ref, "--key", next.pub)
	next.exits(t, 3, "sign", ref, "--key", next.key, "--trust", next.pub)
	mentions(t, next.run(t, "sign", "oci://"+site.Host+"/site/tangle", "--key", next.key, "--trust", old.pub), "Signed tangle 1.0.0")

	c := cluster.Start(t, cluster.Options{})
	secrets := map[string]bool{}
	for _, trusted := range []*user{old, next} {
		trusted.install(t, c, ref)
		for _, kind := range []string{"OCIRepository", "HelmChart"} {
			for _, source := range c.List(t, kind) {
				address := kind + "/flux-system/" + source.GetName()
				c.WaitReady(t, address)
				// The condition is of the present generation, which names the present keys.
				c.WaitCondition(t, address, "SourceVerified", metav1.ConditionTrue)
				secrets[cluster.Field(&source, "spec", "verify", "secretRef", "name")] = true
			}
		}
		c.WaitReady(t, "Kustomization/flux-system/flux-system")
	}
	if len(secrets) != 2 {
		t.Errorf("the sources named the Secrets %v, want one for each key", secrets)
	}

	// Flux really asks again: with the signatures out of reach, going back to the old key fails.
	emitted := old.run(t, "emit", ref, "--key", old.pub)
	site.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/sha256-") {
				http.NotFound(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	c.Kubectl(t, emitted, "apply", "-f", "-")
	for _, kind := range []string{"OCIRepository", "HelmChart"} {
		for _, source := range c.List(t, kind) {
			c.WaitCondition(t, kind+"/flux-system/"+source.GetName(), "SourceVerified", metav1.ConditionFalse)
		}
	}
}
