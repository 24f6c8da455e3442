package kube

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render/helm"
)

// HelmRecord is what Helm stores about one revision of a release, as far as it is needed here.
type HelmRecord struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Version is the revision's number.
	Version int                     `json:"version"`
	Info    struct{ Status string } `json:"info"`
	Chart   struct {
		Metadata struct{ Name, Version string }
		// Values are the chart's defaults.
		Values map[string]any
	} `json:"chart"`
	// Manifest leaves out hooks and the chart's crds folder.
	Manifest string `json:"manifest"`
	Hooks    []struct {
		Manifest string                `json:"manifest"`
		Events   []releasev1.HookEvent `json:"events"`
	} `json:"hooks"`
	// Config holds the values, which may have come from Secrets.
	Config map[string]any `json:"config"`
	// ApplyMethod is "ssa" if Helm applied the objects server-side.
	ApplyMethod string `json:"apply_method"`

	// lastDeployed is the revision before a failed upgrade, if this is the record of one.
	lastDeployed *HelmRecord
}

// UpgradeBase returns the revision with which Helm's next upgrade compares the chart, and
// whose objects it may therefore delete. An upgrade passes over failed revisions, while
// an uninstall goes by the latest, failed or not.
func (r *HelmRecord) UpgradeBase() *HelmRecord {
	if r == nil {
		return nil
	}
	return cmp.Or(r.lastDeployed, r)
}

// latestHelmRevision returns the first entry of a HelmRelease's status.history, or nil.
func latestHelmRevision(release *object.Object) map[string]any {
	history := entries(release, "status", "history")
	if len(history) == 0 {
		return nil
	}
	return history[0]
}

// HelmName identifies a release in Helm's storage.
type HelmName struct{ StorageNamespace, Name string }

// HelmNameOf is the release that a HelmRelease's spec asks for.
func HelmNameOf(id object.ID, o *object.Object) HelmName {
	name := id.Name
	if target := o.Text("spec", "targetNamespace"); target != "" {
		name = target + "-" + name
	}
	return HelmName{
		StorageNamespace: cmp.Or(o.Text("spec", "storageNamespace"), id.Namespace),
		Name:             helm.Shortened(cmp.Or(o.Text("spec", "releaseName"), name)),
	}
}

// InstalledHelmName is the release that a live HelmRelease has installed in this cluster,
// and that deleting it would uninstall. It is zero if there is none.
func InstalledHelmName(release *object.Object) HelmName {
	latest := latestHelmRevision(release)
	if latest == nil || release.Field("spec", "kubeConfig") != nil {
		return HelmName{}
	}
	return HelmName{cmp.Or(release.Text("status", "storageNamespace"), release.GetNamespace()), textIn(latest, "name")}
}

// HelmRecord reads the latest revision of a release from Helm's Secrets, whether
// helm-controller or the Helm CLI wrote it. It returns nil if nothing is installed.
func (c *Client) HelmRecord(ctx context.Context, name HelmName) (*HelmRecord, error) {
	secrets, err := c.helmSecrets(ctx, name)
	if len(secrets) == 0 {
		return nil, err
	}
	record, err := decodeHelmRecord(secrets[0])
	deployed := slices.IndexFunc(secrets, func(secret *object.Object) bool { return secret.GetLabels()["status"] == "deployed" })
	if err == nil && deployed > 0 {
		record.lastDeployed, err = decodeHelmRecord(secrets[deployed])
	}
	return record, err
}

// helmSecrets lists the revisions of a release that Helm has not superseded, the latest
// first. It lists none for a release that is uninstalled.
func (c *Client) helmSecrets(ctx context.Context, name HelmName) ([]*object.Object, error) {
	selector, err := labels.Parse("owner=helm,status!=superseded,name=" + name.Name)
	if err != nil || name.Name == "" { // Helm has stored nothing under a name that is no label
		return nil, nil
	}
	secrets, err := c.Find(ctx, object.NewID(object.Secret, name.StorageNamespace, ""), client.MatchingLabelsSelector{Selector: selector})
	revisionOf := func(secret *object.Object) int {
		revision, _ := strconv.Atoi(secret.GetLabels()["version"])
		return revision
	}
	slices.SortFunc(secrets, func(a, b *object.Object) int { return revisionOf(b) - revisionOf(a) })
	if len(secrets) == 0 || secrets[0].GetLabels()["status"] == "uninstalled" {
		return nil, err
	}
	return secrets, nil
}

func decodeHelmRecord(secret *object.Object) (*HelmRecord, error) {
	record := &HelmRecord{}
	data, err := unwrapHelmRecord(secret.Text("data", "release"))
	if err != nil || json.Unmarshal(data, record) != nil { // the decoder's words may quote a value
		return nil, fmt.Errorf("%s holds no record that Helm could read: look at it with `helm history -n %s %s`",
			secret.Address(), secret.GetNamespace(), secret.GetLabels()["name"])
	}
	return record, nil
}

// unwrapHelmRecord undoes the Secret's base64, Helm's own base64, and Helm's gzip, which old records lack.
func unwrapHelmRecord(encoded string) ([]byte, error) {
	secretData := base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))
	data, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, secretData))
	if err != nil {
		return nil, err
	}
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		return io.ReadAll(unzipped)
	}
	return data, nil
}

// Manifest lists the objects in a Helm record, which may be nil, each in its namespace.
func (c *Client) Manifest(record *HelmRecord) ([]*unstructured.Unstructured, error) {
	if record == nil {
		return nil, nil
	}
	objects, err := object.Parse(strings.NewReader(record.Manifest))
	if err != nil { // the parser's words may quote a value
		return nil, fmt.Errorf("the manifest in Helm's record of %s/%s is no valid YAML", record.Namespace, record.Name)
	}
	for _, o := range objects {
		o.SetNamespace(c.Place(o, record.Namespace).Namespace)
	}
	return objects, nil
}

// Place returns the ID that an object will have in the cluster. An object of a
// cluster-scoped kind loses its namespace, and any other that names none gets the
// given one. A kind that the cluster does not serve counts as namespaced.
func (c *Client) Place(o *unstructured.Unstructured, namespace string) object.ID {
	ref := object.IDOf(o)
	ref.Namespace = cmp.Or(ref.Namespace, namespace)
	if blank, err := c.blank(ref); err == nil {
		ref.Namespace = blank.GetNamespace()
	}
	return ref
}
