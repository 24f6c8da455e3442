package doctor

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

func TestAFailedPullIsExplained(t *testing.T) {
	const site = "registry.internal:5000"
	for _, c := range []struct {
		name    string
		pull    failedPull
		problem Problem
		cause   string
	}{
		{"Docker Hub has another host than name", failedPull{message: `Head "https://registry-1.docker.io/v2/library/redis/manifests/8": dial tcp: i/o timeout`}, Mirror, "no mirror settings for docker.io"},
		{"CRI-O goes upstream", failedPull{message: `pinging container registry registry-1.docker.io: dial tcp: no such host`}, Mirror, "no mirror settings"},
		{"CRI-O falls back after the mirror", failedPull{message: `Mirrors also failed: [` + site + `/site/redis:8: x509: certificate signed by unknown authority]: pinging container registry registry-1.docker.io: dial tcp`}, Mirror, "does not trust"},
		{"no login", failedPull{message: `pull access denied, repository does not exist or may require authorization: authorization failed: no basic auth credentials`}, Mirror, "refuses a node's login"},
		{"a wrong login", failedPull{message: `pulling from host ` + site + ` failed with status code [manifests 8]: 401 Unauthorized`}, Mirror, "refuses a node's login"},
		{"the node's clock", failedPull{message: `Head "https://` + site + `/v2/": x509: certificate has expired or is not yet valid`}, Clock, "node's clock"},
		{"a full disk", failedPull{message: `failed to extract layer: write /var/lib: no space left on device`}, Node, "disk is full"},
		{"an image that nobody packed", failedPull{message: `docker.io/library/redis:8: not found`, isAbsent: true}, Image, "does not carry"},
		{"a mirror with another path", failedPull{message: `docker.io/library/redis:8: not found`}, Mirror, "wrong place"},
	} {
		c.pull.siteHost = site
		c.pull.image = oci.Reference{Registry: "docker.io", Repository: "library/redis", Tag: "8"}
		if f := c.pull.finding(); f.Problem != c.problem || !strings.Contains(f.Cause, c.cause) {
			t.Errorf("%s: got %+v", c.name, f)
		}
	}
}

func TestThePauseImageIsNamed(t *testing.T) {
	for _, message := range []string{
		`failed to start sandbox "1f2e": failed to get sandbox image "rancher/mirrored-pause:3.6": failed to pull image`,
		`creating pod sandbox with name "k8s_web": initializing source docker://rancher/mirrored-pause:3.6: pinging container registry`,
	} {
		if match := sandboxImage.FindStringSubmatch(message); match == nil || match[1] != "rancher/mirrored-pause:3.6" {
			t.Errorf("got %q from %s", match, message)
		}
	}
}

func parse(t *testing.T, documents ...string) map[object.ID]*object.Object {
	t.Helper()
	parsed, err := object.Parse(strings.NewReader("---\n" + strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	objects := map[object.ID]*object.Object{}
	for _, o := range parsed {
		objects[object.IDOf(o)] = object.New(o)
	}
	return objects
}

func TestWhatPodsNeed(t *testing.T) {
	const reader = `containers: [{name: a, envFrom: [{secretRef: {name: unused}}]}]`
	var got []string
	for _, n := range needsOf(parse(t,
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup, namespace: a}, spec: {jobTemplate: {spec: {template: {spec: {
      initContainers: [{name: a, env: [{name: A, valueFrom: {configMapKeyRef: {name: plant, key: line}}}, {name: B, value: b}]}],
      containers: [{name: b, envFrom: [{secretRef: {name: extra, optional: true}}, {secretRef: {name: "${NAME}"}}]}],
      imagePullSecrets: [{name: pull}],
      volumes: [{name: a, secret: {secretName: tls, items: [{key: tls.crt, path: a}]}},
        {name: b, projected: {sources: [{configMap: {name: kube-root-ca.crt}}, {secret: {name: token}}]}}]}}}}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: test, namespace: a, annotations: {helm.sh/hook: test}}, spec: {`+reader+`}}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: idle, namespace: a}, spec: {replicas: 0, template: {spec: {`+reader+`}}}}`,
		`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: b}, spec: {decryption: {secretRef: {name: sops}}}}`,
	)) {
		got = append(got, strings.TrimSpace(fmt.Sprint(n.id, " ", n.key)))
	}
	if want := []string{"ConfigMap/a/plant line", "Secret/a/tls tls.crt", "Secret/a/token", "Secret/b/sops"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatMayMakeASecret(t *testing.T) {
	for document, want := range map[string]bool{
		`{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: other, namespace: a}, spec: {secretName: db-app}}`:                                              true,
		`{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db, namespace: a}}`:                                                                              true,
		`{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db, namespace: b}}`:                                                                              false,
		`{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: db, namespace: a}}`:                                                                    false,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r, namespace: a}, rules: [{resources: [secrets], verbs: [get, create]}]}`:                    true,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r, namespace: a}, rules: [{resources: [secrets], verbs: [get]}]}`:                            false,
		`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i, namespace: a, annotations: {cert-manager.io/issuer: a}}, spec: {tls: [{secretName: db-app}]}}`: true,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: db, namespace: a}}`:                                                                                         false,
	} {
		if got := mayMake(parse(t, document), object.NewID(object.Secret, "a", "db-app")); got != want {
			t.Errorf("got %v for %s", got, document)
		}
	}
}

func TestWhatAsksForAStorageClass(t *testing.T) {
	var got []string
	for _, c := range claimsOf(parse(t,
		`{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db}, spec: {storage: {size: 1Gi, storageClass: fast}}}`,
		`{apiVersion: example.test/v1, kind: Driver, metadata: {name: d}, spec: {storageClassName: made}}`,
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: none}, spec: {storageClassName: ""}}`,
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: named}, spec: {storageClassName: manual, volumeName: disk}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: queue}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}`,
	)) {
		got = append(got, c.class+" "+c.first.Name)
	}
	if want := []string{"fast ", defaultClass + " data-queue-0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyACertificateNearItsEndIsAWarning(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		age, left time.Duration
		warnings  int
	}{{350 * day, 15 * day, 1}, {300 * day, 65 * day, 0}, {time.Hour, day, 0}} {
		e := &examination{Report: newReport()}
		e.checkGreeting("the registry", greeting{certificate: &x509.Certificate{NotBefore: time.Now().Add(-c.age), NotAfter: time.Now().Add(c.left)}})
		if len(e.Warnings) != c.warnings || len(e.Findings) > 0 {
			t.Errorf("with %s left: got %+v", c.left, e.Report)
		}
	}
}

func TestATrialIsJudgedBeforeTheKubeletHasWrittenItsStatus(t *testing.T) {
	pod := &corev1.Pod{Spec: trialSpec("a", []string{"ghcr.io/a", "quay.io/b"}), Status: corev1.PodStatus{Phase: corev1.PodPending}}
	failedPull := []corev1.Event{{Reason: "Failed", Message: `Failed to pull image "ghcr.io/a": i/o timeout`}}
	if o := outcomeOf(pod, failedPull, 0); o.isOver || len(o.failures) != 1 {
		t.Errorf("with one pull failed, and one under way: got %+v", o)
	}
	noNetwork := []corev1.Event{{Reason: "FailedCreatePodSandBox", Message: "failed to setup network"}}
	if early, late := outcomeOf(pod, noNetwork, 0), outcomeOf(pod, noNetwork, trialLimit); len(early.failures) > 0 || len(late.failures) != 1 {
		t.Errorf("with no network: got %+v, and then %+v", early, late)
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}
	if o := outcomeOf(pod, nil, 0); !strings.Contains(o.unknown, "OutOfpods") || len(o.hosts) > 0 {
		t.Errorf("on a full node: got %+v", o)
	}
}
