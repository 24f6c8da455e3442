package kube

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/object"
)

// PruneKey is the label or annotation with which an object stops a Kustomization from deleting it.
const PruneKey = object.KustomizeGroup + "/prune"

const (
	// protectManager owns the marks of [Client.Protect]. With a field manager of their own,
	// they outlast Flux's applies, and come off without touching a user's mark or a hold.
	protectManager = client.FieldOwner("bundle-protect")
	// protectedAnnotation names the blueprint for which an object is protected.
	protectedAnnotation = "bundle/protected-for"
)

// KeepMark returns the annotation that stops an owner of some kind from deleting an object.
func KeepMark(ownerKind string) (key, value string) {
	switch ownerKind {
	case object.HelmRelease:
		return "helm.sh/resource-policy", "keep"
	case object.ResourceSet, object.FluxInstance:
		return object.OperatorGroup + "/prune", "disabled"
	}
	return PruneKey, "disabled"
}

// AnnotatedByBundle reports whether an annotation is there only because of a hold or a protection.
func AnnotatedByBundle(o *object.Object, key string) bool {
	return setOnlyByBundle(o, "metadata", "annotations", key)
}

// ProtectedFor names the blueprint for which an object is protected, if any.
func ProtectedFor(o *object.Object) string { return o.GetAnnotations()[protectedAnnotation] }

// Protect gives a live object the [KeepMark] for each of some kinds of owner.
func (c *Client) Protect(ctx context.Context, o *object.Object, blueprint string, ownerKinds []string) error {
	annotations := map[string]string{protectedAnnotation: blueprint}
	for _, kind := range ownerKinds {
		key, value := KeepMark(kind)
		annotations[key] = value
	}
	if err := c.applyProtection(ctx, o, annotations); err != nil {
		return fmt.Errorf("protect %s from being pruned: %w", o.Address(), err)
	}
	return nil
}

// Unprotect undoes [Client.Protect].
func (c *Client) Unprotect(ctx context.Context, o *object.Object) error {
	if err := c.applyProtection(ctx, o, nil); err != nil {
		return fmt.Errorf("end the protection of %s: %w", o.Address(), err)
	}
	return nil
}

func (c *Client) applyProtection(ctx context.Context, o *object.Object, annotations map[string]string) error {
	marks := &unstructured.Unstructured{}
	marks.SetGroupVersionKind(o.GroupVersionKind())
	marks.SetNamespace(o.GetNamespace())
	marks.SetName(o.GetName())
	marks.SetUID(o.GetUID()) // so that an object that is gone is not made anew
	marks.SetAnnotations(annotations)
	err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(marks), protectManager, client.ForceOwnership)
	if apierrors.IsConflict(err) || absent(err) { // a forced apply conflicts only over the UID
		return nil
	}
	return err
}

// KeepOnUninstall makes Helm leave some objects when it uninstalls a release. An uninstall
// reads helm.sh/resource-policy from Helm's record alone, so that is where this writes it.
// The HelmRelease must be suspended, or helm-controller may replace the record.
func (c *Client) KeepOnUninstall(ctx context.Context, release *object.Object, ids []object.ID) error {
	secrets, err := c.helmSecrets(ctx, InstalledHelmName(release))
	if len(secrets) == 0 {
		return err
	}
	secret := secrets[0]
	edited, err := c.withKept(secret.Text("data", "release"), ids)
	if err != nil { // the decoder's words may quote a value
		return fmt.Errorf("%s holds no record that Helm could read, so %s was not uninstalled", secret.Address(), release.Address())
	}
	changed := secret.DeepCopy()
	err = unstructured.SetNestedField(changed.Object, edited, "data", "release")
	if err == nil {
		err = c.Update(ctx, changed, Manager)
	}
	if err != nil {
		return fmt.Errorf("mark the objects that must outlive %s in %s: %w", release.Address(), secret.Address(), err)
	}
	return nil
}

// withKept returns an encoded Helm record in whose manifest some objects have the keep policy.
func (c *Client) withKept(encoded string, ids []object.ID) (string, error) {
	data, err := unwrapHelmRecord(encoded)
	if err != nil {
		return "", err
	}
	var record HelmRecord
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, &record), json.Unmarshal(data, &fields)); err != nil {
		return "", err
	}
	objects, err := object.Parse(strings.NewReader(record.Manifest))
	if err != nil {
		return "", err
	}

	key, value := KeepMark(object.HelmRelease)
	var manifest strings.Builder
	for _, o := range objects {
		if slices.Contains(ids, c.Place(o, record.Namespace)) {
			o = object.WithMetadata([]*object.Object{object.New(o)}, nil, map[string]string{key: value})[0].Unstructured
		}
		document, err := yaml.Marshal(o.Object)
		if err != nil {
			return "", err
		}
		manifest.WriteString("---\n" + string(document))
	}
	fields["manifest"] = json.RawMessage(object.Key(manifest.String()))

	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(zipper).Encode(fields), zipper.Close()); err != nil {
		return "", err
	}
	forHelm := base64.StdEncoding.EncodeToString(zipped.Bytes())
	return base64.StdEncoding.EncodeToString([]byte(forHelm)), nil
}
