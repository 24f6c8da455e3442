package render

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
)

// settings is the data of a ConfigMap or a Secret.
type settings struct {
	values map[string]string
	// encrypted lists the keys whose values SOPS hides.
	encrypted []string
	// onlyStandIn means that all values come from a stand-in, so the site's object may have more.
	onlyStandIn bool
}

// settings reads a ConfigMap or Secret from the tree, or else from [Input.Site]. It gives
// nil if neither has it.
func (p *pass) settings(ctx context.Context, id object.ID) (*settings, error) {
	if id.Kind != object.ConfigMap && id.Kind != object.Secret {
		return nil, fmt.Errorf("%s can't give values: name a ConfigMap or a Secret", id)
	}
	asked := id
	id, inTree := p.settingsInTree(ctx, id)
	found := settingsIn(inTree.object)
	isSecret := id.Kind == object.Secret
	madeByChart := inTree.by != nil && inTree.by.ID.Kind == object.HelmRelease
	encrypted := found != nil && len(found.encrypted) > 0
	// What SOPS encrypts in a ConfigMap is secret too.
	holdsSecrets := isSecret || encrypted

	// A chart's Secret is made from values that have been scrambled already.
	mustScramble := p.in.Scramble == ScrambleAll && isSecret && !madeByChart
	if found != nil && mustScramble {
		found.values = redact.ScrambleData(found.values)
	}
	siteMayAdd := found == nil || encrypted || len(p.in.StandIns) > 0
	if siteMayAdd {
		fromSite, err := p.settingsFromSite(ctx, id, holdsSecrets)
		// A message names the copy that the Flux Operator fills, so a stand-in may have that name.
		if err == nil && fromSite == nil && asked != id && len(p.in.StandIns) > 0 {
			fromSite, err = p.settingsFromSite(ctx, asked, holdsSecrets)
		}
		if err != nil {
			return nil, err
		}
		if fromSite != nil {
			fromSite.onlyStandIn = len(p.in.StandIns) > 0
			found = found.with(fromSite)
			madeByChart = false
		}
	}
	if found == nil {
		return nil, nil
	}
	if isSecret {
		p.secrets.secret.AddData(found.values, madeByChart)
	}
	if holdsSecrets && p.in.Live != nil {
		found.values = p.in.Live.Secret(found.values, madeByChart)
	}
	return found, nil
}

// settingsInTree finds the tree's ConfigMap or Secret, if that is the one that Flux will
// read. For a copy that the Flux Operator fills, it returns the original and its ID.
func (p *pass) settingsInTree(ctx context.Context, id object.ID) (object.ID, definition) {
	found := p.lookUp(id)
	if found.object == nil {
		return id, found
	}
	if namespace, name, ok := strings.Cut(found.object.Text("metadata", "annotations", object.CopyFromKey), "/"); ok {
		id = object.NewID(id.Kind, namespace, name)
		found = p.lookUp(id)
	}
	neverUpdated := found.object != nil && LeftToSite(found.object)
	if neverUpdated && p.in.againstCluster() {
		// The cluster's copy counts, if there is one. The caller asks for it again,
		// and reports any error.
		live, err := p.in.Site(ctx, id)
		if err != nil || live != nil {
			return id, definition{}
		}
	}
	return id, found
}

// settingsFromSite asks [Input.Site], and remembers the values as ones that must stay out
// of the release. It gives nil if the site has no such object.
func (p *pass) settingsFromSite(ctx context.Context, id object.ID, holdsSecrets bool) (*settings, error) {
	if p.in.Site == nil {
		return nil, nil
	}
	o, err := p.in.Site(ctx, id)
	if err != nil || o == nil {
		return nil, err
	}
	found := settingsIn(o)
	p.secrets.fromSite.AddData(found.values, false)
	if holdsSecrets {
		p.secrets.secret.AddData(found.values, false)
		if p.in.Scramble != ScrambleNothing {
			found.values = redact.ScrambleData(found.values)
		}
	}
	return found, nil
}

// LeftToSite reports whether an object's ssa policy tells Flux never to update it.
func LeftToSite(o *object.Object) bool {
	policy := strings.ToLower(cmp.Or(o.Text("metadata", "annotations", object.SSAKey), o.Text("metadata", "labels", object.SSAKey)))
	return policy == "ifnotpresent" || policy == "ignore"
}

// with takes from a stand-in the keys that s lacks or has encrypted. s may be nil.
func (s *settings) with(standIn *settings) *settings {
	if s == nil {
		return standIn
	}
	merged := maps.Clone(standIn.values)
	maps.Copy(merged, s.values)
	s.values = merged
	s.encrypted = slices.DeleteFunc(s.encrypted, func(key string) bool {
		_, filled := merged[key]
		return filled
	})
	return s
}

// settingsIn reads the data of a ConfigMap or a Secret, which may be nil.
func settingsIn(o *object.Object) *settings {
	if o == nil {
		return nil
	}
	s := &settings{values: map[string]string{}}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.Field(field).(map[string]any)
		for key, entry := range entries {
			value := ""
			if entry != nil {
				value = fmt.Sprint(entry)
			}
			if o.GetKind() == object.Secret && field == "data" {
				if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
					value = string(decoded)
				}
			}
			switch {
			case strings.HasPrefix(key, "sops_"): // the metadata of an encrypted .env file
			case object.IsCiphertext(value):
				s.encrypted = append(s.encrypted, key)
			default:
				s.values[key] = value
			}
		}
	}
	return s
}
