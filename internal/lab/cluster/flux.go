package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/lab"
)

const (
	fluxNamespace = "flux-system"
	crdKind       = "CustomResourceDefinition"
)

func crdDir() string { return filepath.Join(lab.Dir(), "crds") }

func requireFlux(t testing.TB) {
	t.Helper()
	for _, name := range []string{"flux", "source-controller", "kustomize-controller"} {
		lab.Tool(t, name)
	}
	if _, err := os.Stat(crdDir()); err != nil {
		lab.Missing(t, crdDir())
	}
}

// StartFlux starts Flux in a cluster begun with NoFlux. It first creates those
// of Flux's CRDs, namespace, accounts and roles that are absent, and no
// Deployment.
func (c *Cluster) StartFlux(t testing.TB) {
	t.Helper()
	requireFlux(t)
	c.installFlux(t)

	storage, health := lab.FreeAddress(t), lab.FreeAddress(t)
	// Retries are quicker than in a real install, so that tests don't sit idle.
	common := []string{"--metrics-addr=0", "--requeue-dependency=1s", "--min-retry-delay=200ms", "--max-retry-delay=2s"}
	source := c.start("source-controller", append([]string{"--health-addr=0",
		"--storage-path=" + c.owner.TempDir(), "--storage-addr=" + storage, "--storage-adv-addr=" + storage}, common...)...)
	if c.options.Lockdown {
		common = append(common, "--no-cross-namespace-refs=true", "--default-service-account=default")
	}
	kustomize := c.start("kustomize-controller", append([]string{"--health-addr=" + health,
		"--no-remote-bases=" + strconv.FormatBool(c.options.Lockdown)}, common...)...)
	c.startHelm(t, common)
	source.Await(t, lab.Listening(storage))
	kustomize.Await(t, lab.Listening(health))
}

// RealHelm reports whether clusters run a real helm-controller, which they do
// if there is one on the PATH. Otherwise they run the stand-in.
func RealHelm() bool {
	_, err := exec.LookPath(helmManager)
	return err == nil
}

func (c *Cluster) startHelm(t testing.TB, flags []string) {
	t.Helper()
	if !RealHelm() {
		c.loop(helmManager, newHelmController(c).pass)
		return
	}
	health := lab.FreeAddress(t)
	c.start(helmManager, append([]string{"--health-addr=" + health}, flags...)...).Await(t, lab.Listening(health))
}

func (c *Cluster) installFlux(t testing.TB) {
	t.Helper()
	// The controllers' own CRDs come first, since the flux program's may be older.
	var manifests []string
	for _, crd := range lab.ReadFiles(t, crdDir()) {
		manifests = append(manifests, crd)
	}
	manifests = append(manifests, lab.Run(t, "flux", "install", "--export", "--network-policy=false",
		"--components-extra=image-reflector-controller,image-automation-controller,source-watcher"))
	c.install(t, manifests)
}

// install creates those objects that are absent, other than what serves Pods, and waits for the CRDs among them.
func (c *Cluster) install(t testing.TB, manifests []string) {
	t.Helper()
	objects, err := ssautils.ReadObjects(strings.NewReader(strings.Join(manifests, "\n---\n")))
	check(t, err)

	ctx, crds := context.Background(), []string{}
	for _, object := range objects {
		switch object.GetKind() {
		case "Deployment", "Service", "ResourceQuota":
			continue
		case crdKind:
			crds = append(crds, object.GetName())
		}
		if object.GetName() == "helmreleases.helm.toolkit.fluxcd.io" {
			check(t, addNewerHelmFields(object))
		}
		check(t, client.IgnoreAlreadyExists(c.Client.Create(ctx, object)))
	}
	check(t, c.awaitCRDs(ctx, crds))
}

// addNewerHelmFields teaches the flux program's HelmRelease CRD the fields of
// helm-controller 1.6.
func addNewerHelmFields(object *unstructured.Unstructured) error {
	var crd apiextensionsv1.CustomResourceDefinition
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd)
	if err != nil {
		return err
	}
	for _, version := range crd.Spec.Versions {
		spec := version.Schema.OpenAPIV3Schema.Properties["spec"].Properties
		spec["postRenderStrategy"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
		spec["upgrade"].Properties["chartNameChangeStrategy"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
		spec["valuesFrom"].Items.Schema.Properties["literal"] = apiextensionsv1.JSONSchemaProps{Type: "boolean"}
	}
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&crd)
	return err
}

func (c *Cluster) awaitCRDs(ctx context.Context, names []string) error {
	for _, name := range names {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, lab.Patience, true, func(ctx context.Context) (bool, error) {
			var crd apiextensionsv1.CustomResourceDefinition
			err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &crd)
			return apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established), err
		})
		if err != nil {
			return fmt.Errorf("waiting for the CRD %s: %w", name, err)
		}
	}
	return nil
}
