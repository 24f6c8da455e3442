package helm

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/bundle/bundle/internal/object"
)

// lookupInstalled is Helm's lookup for a cluster that holds only req.Installed.
// With no name it returns a list, and with no namespace it searches all of them.
func (req Request) lookupInstalled(apiVersion, kind, namespace, name string) (map[string]any, error) {
	var items []any
	for _, o := range req.Installed {
		sameType := o.GetAPIVersion() == apiVersion && o.GetKind() == kind
		inNamespace := namespace == "" || namespace == cmp.Or(o.GetNamespace(), req.Namespace)
		if !sameType || !inNamespace {
			continue
		}
		switch name {
		case o.GetName():
			return asStored(o), nil
		case "":
			items = append(items, asStored(o))
		}
	}
	if items == nil {
		return map[string]any{}, nil
	}
	return map[string]any{"items": items}, nil
}

// asStored copies an object as the API server would return it, which has moved a
// Secret's stringData into its data.
func asStored(o *object.Object) map[string]any {
	content := o.DeepCopy().Object
	plain, _ := content["stringData"].(map[string]any)
	if o.GetKind() != object.Secret || len(plain) == 0 {
		return content
	}
	data, ok := content["data"].(map[string]any)
	if !ok {
		data = map[string]any{}
	}
	for key, value := range plain {
		data[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
	}
	content["data"] = data
	delete(content, "stringData")
	return content
}
