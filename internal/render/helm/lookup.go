package helm

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
)

// offlineLookup is Helm's lookup for a cluster that holds only a request's StandIns and Installed.
type offlineLookup struct {
	Request
	// missed lists the ConfigMaps and Secrets that were asked for in vain.
	missed []string
}

// find returns a list if it gets no name, and searches all namespaces if it gets none.
func (l *offlineLookup) find(apiVersion, kind, namespace, name string) (map[string]any, error) {
	var items []any
	for i, o := range slices.Concat(l.StandIns, l.Installed) {
		home := cmp.Or(o.GetNamespace(), l.Namespace)
		if isStandIn := i < len(l.StandIns); isStandIn {
			home = cmp.Or(o.GetNamespace(), namespace)
		}
		sameType := o.GetAPIVersion() == apiVersion && o.GetKind() == kind
		if !sameType || namespace != "" && namespace != home {
			continue
		}
		switch name {
		case o.GetName():
			return asStored(o), nil
		case "":
			items = append(items, asStored(o))
		}
	}
	if items != nil {
		return map[string]any{"items": items}, nil
	}
	if name != "" && (kind == object.ConfigMap || kind == object.Secret) {
		l.missed = append(l.missed, object.NewID(kind, namespace, name).String())
	}
	return map[string]any{}, nil
}

// explain adds to a template's error what lookup last failed to find.
func (l *offlineLookup) explain(err error) error {
	const shown = 3
	missed := slices.Compact(l.missed)
	if len(missed) == 0 {
		return err
	}
	last := missed[max(len(missed)-shown, 0):]
	return fmt.Errorf("%w\nIts lookup found no %s.\nIf the site has that, list a copy under `standIns`", err, strings.Join(last, " and no "))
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
