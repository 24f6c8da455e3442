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
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/object"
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
	} `json:"chart"`
	// Manifest leaves out hooks and the chart's crds folder.
	Manifest string `json:"manifest"`
	Hooks    []struct {
		Manifest string `json:"manifest"`
	} `json:"hooks"`
	// Config holds the values, which may have come from Secrets.
	Config map[string]any `json:"config"`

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

// HelmRecord reads the latest revision of a live HelmRelease from Helm's
// Secret. It returns nil if nothing is installed.
func (c *Client) HelmRecord(ctx context.Context, release *object.Object) (*HelmRecord, error) {
	secret, err := c.helmSecret(ctx, release)
	if secret == nil {
		return nil, err
	}
	record, err := decodeHelmRecord(secret)
	if err != nil || record.Info.Status == "deployed" {
		return record, err
	}
	record.lastDeployed, err = c.lastDeployed(ctx, secret.GetNamespace(), record.Name)
	return record, err
}

// lastDeployed returns nil if no revision of a Helm release has succeeded.
func (c *Client) lastDeployed(ctx context.Context, namespace, name string) (*HelmRecord, error) {
	deployed := client.MatchingLabels{"owner": "helm", "name": name, "status": "deployed"}
	secrets, err := c.Find(ctx, object.NewID(object.Secret, namespace, ""), deployed)
	if err != nil {
		return nil, err
	}
	var last *HelmRecord
	for _, secret := range secrets {
		record, err := decodeHelmRecord(secret)
		if err != nil {
			return nil, err
		}
		if last == nil || record.Version > last.Version {
			last = record
		}
	}
	return last, nil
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

// helmSecret reads the Secret with a HelmRelease's latest revision. It returns nil if nothing is installed.
func (c *Client) helmSecret(ctx context.Context, release *object.Object) (*object.Object, error) {
	latest := latestHelmRevision(release)
	if latest == nil || latest["status"] == "uninstalled" {
		return nil, nil
	}
	namespace := cmp.Or(release.Text("status", "storageNamespace"), release.GetNamespace())
	return c.Read(ctx, object.NewID(object.Secret, namespace, fmt.Sprintf("sh.helm.release.v1.%v.v%v", latest["name"], latest["version"])))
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
