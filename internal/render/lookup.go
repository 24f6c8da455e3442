package render

import (
	"context"
	"encoding/base64"

	"github.com/bundle/bundle/internal/object"
)

// standIns gives the ConfigMaps and Secrets that a chart's lookup finds in place of the site's.
// Their values count as read, and are scrambled as any others are.
func (p *pass) standIns(ctx context.Context) ([]*object.Object, error) {
	var objects []*object.Object
	for _, standIn := range p.in.StandIns {
		id, _ := standIn.ID("")
		found, err := p.settingsFromSite(ctx, id, id.Kind == object.Secret)
		if err != nil {
			return nil, err
		}
		data := map[string]any{}
		for key, value := range found.values {
			if id.Kind == object.Secret {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			data[key] = value
		}
		content := standIn.DeepCopy()
		content.Object["data"] = data
		delete(content.Object, "stringData")
		objects = append(objects, object.New(content))
	}
	return objects, nil
}
