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

// copyFrom makes the Flux Operator fill a ConfigMap or Secret from another.
const copyFrom = "fluxcd.controlplane.io/copyFrom"

// settings is the data of a ConfigMap or a Secret.
type settings struct {
	values map[string]string
	// encrypted lists the keys whose values SOPS hides.
	encrypted []string
}

// settings reads a ConfigMap or Secret from the tree, or else from [Input.Site]. It gives
// nil if neither has it.
func (p *pass) settings(ctx context.Context, id object.ID) (*settings, error) {
	if id.Kind != object.ConfigMap && id.Kind != object.Secret {
		return nil, fmt.Errorf("%s can't give values: name a ConfigMap or a Secret", id)
	}
	own := p.lookUp(id)
	if own.object != nil {
		if namespace, name, ok := strings.Cut(own.object.Text("metadata", "annotations", copyFrom), "/"); ok {
			id = object.NewID(id.Kind, namespace, name)
			own = p.lookUp(id)
		}
	}
	if p.in.againstCluster() && own.object != nil && LeftToSite(own.object) {
		// Flux won't overwrite the cluster's copy, so that one counts if there is one.
		if live, err := p.in.Site(ctx, id); err != nil || live != nil {
			own = definition{}
		}
	}
	found := settingsIn(own.object)
	madeByChart := own.by != nil && own.by.ID.Kind == object.HelmRelease
	encrypted := found != nil && len(found.encrypted) > 0
	isSecret := id.Kind == object.Secret
	if found != nil && isSecret && !madeByChart && p.in.Scramble == ScrambleAll {
		found.values = redact.ScrambleData(found.values)
	}
	siteMayAdd := found == nil || encrypted || p.in.StandIns
	if p.in.Site != nil && siteMayAdd {
		standIn, err := p.in.Site(ctx, id)
		if err != nil {
			return nil, err
		}
		if fromSite := settingsIn(standIn); fromSite != nil {
			p.secrets.fromSite.AddData(fromSite.values, false)
			if isSecret || encrypted { // what SOPS encrypts in a ConfigMap is secret too
				p.secrets.secret.AddData(fromSite.values, false)
				if p.in.Scramble != ScrambleNothing {
					fromSite.values = redact.ScrambleData(fromSite.values)
				}
			}
			found = found.with(fromSite)
			madeByChart = false
		}
	}
	if found != nil && isSecret {
		p.secrets.secret.AddData(found.values, madeByChart)
	}
	if found != nil && p.in.Live != nil && (isSecret || encrypted) {
		found.values = p.in.Live.Secret(found.values, madeByChart)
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
	if standIn != nil {
		merged := maps.Clone(standIn.values)
		maps.Copy(merged, s.values)
		s.values = merged
		s.encrypted = slices.DeleteFunc(s.encrypted, func(key string) bool { _, ok := merged[key]; return ok })
	}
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
