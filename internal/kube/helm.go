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

// HelmRecord is a part of what Helm keeps of one revision of a release.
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

// HelmRecord reads the latest revision of a live HelmRelease from Helm's
// Secret. It gives nil if nothing is installed.
func (c *Client) HelmRecord(ctx context.Context, release *object.Object) (*HelmRecord, error) {
	history := entries(release, "status", "history")
	if len(history) == 0 || history[0]["status"] == "uninstalled" {
		return nil, nil
	}
	ref := object.ID{
		Kind: object.Secret, Namespace: cmp.Or(release.Text("status", "storageNamespace"), release.GetNamespace()),
		Name: fmt.Sprintf("sh.helm.release.v1.%v.v%v", history[0]["name"], history[0]["version"]),
	}
	secret, err := c.Read(ctx, ref)
	if secret == nil {
		return nil, err
	}
	// Helm encodes what the Secret then encodes again.
	stream := base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(secret.Text("data", "release"))))
	data, err := io.ReadAll(stream)
	if unzipped, notZipped := gzip.NewReader(bytes.NewReader(data)); notZipped == nil {
		data, err = io.ReadAll(unzipped)
	}
	record := &HelmRecord{}
	if err != nil || json.Unmarshal(data, record) != nil {
		return nil, fmt.Errorf("%s holds no record that Helm could read", ref)
	}
	return record, nil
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

// Place names an object as the cluster will: in a namespace, if its kind has
// them and it names none. A kind that is not served is taken to have them.
func (c *Client) Place(o *unstructured.Unstructured, namespace string) object.ID {
	ref := object.IDOf(o)
	ref.Namespace = cmp.Or(ref.Namespace, namespace)
	if blank, err := c.blank(ref); err == nil {
		ref.Namespace = blank.GetNamespace()
	}
	return ref
}
