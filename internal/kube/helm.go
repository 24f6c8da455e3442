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
	record := &HelmRecord{}
	data, err := unwrapHelmRecord(secret.Text("data", "release"))
	if err != nil || json.Unmarshal(data, record) != nil { // the decoder's words may quote a value
		return nil, fmt.Errorf("%s holds no record that Helm could read: look at it with `helm history -n %s %v`",
			secret.Address(), secret.GetNamespace(), latestHelmRevision(release)["name"])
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

// Manifest lists the objects that a live HelmRelease installed, each in its namespace.
func (c *Client) Manifest(ctx context.Context, release *object.Object) ([]*unstructured.Unstructured, error) {
	record, err := c.HelmRecord(ctx, release)
	if record == nil {
		return nil, err
	}
	objects, err := object.Parse(strings.NewReader(record.Manifest))
	if err != nil { // the parser's words may quote a value
		return nil, fmt.Errorf("the manifest of %s in Helm's record is no valid YAML", release.Address())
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
