package emit

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/redact"
	"github.com/bundle/bundle/internal/render"
)

// secretValue is a value in a site patch that must not stand in a Flux object.
type secretValue struct {
	// path is where the patch sets it.
	path fieldPath
	// places are the fields that hold it once the patch is applied.
	places []place
}

// place is a field in which a secret value lands: a key of a Secret, one of a
// HelmRelease's values, or one of a Kustomization's variables.
type place struct {
	// node is the HelmRelease or Kustomization. For a Secret it is the one that
	// applies the Secret.
	node object.ID
	// secret names the Secret as [match.target] does, because its final name may
	// end in a hash of its data. It is zero for the other kinds.
	secret object.ID
	path   fieldPath
}

// kindThatTakes returns the kind of object for which path is a way to be given a
// secret value, or "" if there is none.
func kindThatTakes(path fieldPath) string {
	switch {
	case path.isBelow("data"), path.isBelow("stringData"):
		return object.Secret
	case path.isBelow("spec", "values"):
		return object.HelmRelease
	case path.isBelow("spec", "postBuild", "substitute"):
		return object.Kustomization
	}
	return ""
}

// isKind tells a core Secret, or one of Flux's kinds, from another project's kind of the same name.
func isKind(o *object.Object, kind string) bool {
	id, known := o.ID("")
	return known && id.Kind == kind
}

// addPossibleSecrets adds the values in a patch that may turn out to be secret.
// It serves to hide them in an error that comes before anything is known.
func addPossibleSecrets(hidden *redact.Set, body any) {
	for _, f := range patchValues(body) {
		isNestedPatch := f.path.isBelow("spec") && f.path[len(f.path)-1] == "patch"
		if kindThatTakes(f.path) == "" && !isNestedPatch {
			continue
		}
		text := redact.Scalar(f.value)
		hidden.Add(text)
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err == nil && f.path.isBelow("data") {
			hidden.Add(string(decoded))
		}
	}
}

var secretSoundingName = regexp.MustCompile(`(?i)pass|secret|token|credential|key$`)

// findSecretValues fills in entry.secrets from what the entry changed in the render.
//
// Whatever it puts into a Secret's data is secret. A Helm value or a variable is
// secret if two of these hold: its name sounds secret, it turns up in a Secret,
// and no other kind of object shows it. Any such value sets [Patch.HasSecrets].
// Values that no object shows are listed too, and move along if the file has others.
func findSecretValues(entry *patchEntry, after *render.Result) error {
	changes := changesBetween(entry.before, after)
	for _, f := range patchValues(entry.body) {
		kind := kindThatTakes(f.path)
		matches := slices.DeleteFunc(slices.Clone(entry.matches), func(m match) bool { return !isKind(m.object, kind) })
		if len(matches) == 0 {
			if err := cmp.Or(refuseMisspelled(entry, f), changes.refuseIndirect(entry, f)); err != nil {
				return err
			}
			continue
		}

		found := secretValue{path: f.path}
		isSecret := kind == object.Secret
		if isSecret {
			for _, m := range matches {
				found.places = append(found.places, place{node: m.owner.ID, secret: object.IDOf(m.target), path: f.path})
			}
		} else {
			found.places, isSecret = changes.judgeInput(f, matches, after)
		}
		if len(matches) < len(entry.matches) && isSecret {
			other := entry.matches[slices.IndexFunc(entry.matches, func(m match) bool { return !isKind(m.object, kind) })]
			return patchErrorf("it sets a secret value in %s, and would put the same value into %s: add `kind: %s` to its target",
				matches[0].object.Address(), other.object.Address(), kind)
		}
		if len(matches) == len(entry.matches) && len(found.places) > 0 {
			entry.secrets = append(entry.secrets, found)
		}
		entry.file.HasSecrets = entry.file.HasSecrets || isSecret
	}
	return nil
}

// refuseMisspelled refuses a field that a Secret does not have, such as "stringdata".
// Its value would be secret, and would not be recognised.
func refuseMisspelled(entry *patchEntry, f field) error {
	i := slices.IndexFunc(entry.matches, func(m match) bool { return isKind(m.object, object.Secret) })
	if i < 0 || len(f.path) == 0 || slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, f.path[0]) {
		return nil
	}
	return patchErrorf("it sets %s in %s: put a Secret's values under `data` or `stringData`, each with a key", f.path[0], entry.matches[i].object.Address())
}

// renderChanges holds the values that are new in a render, by where they stand.
type renderChanges struct {
	// inSecrets are the decoded values in the data of Secrets.
	inSecrets []string
	// inputs are Helm values and variables, and inputTexts what each of them holds.
	inputs     []place
	inputTexts []string
	// shown are all other values. Anyone who may view the cluster can read them.
	shown []string
}

func changesBetween(before, after *render.Result) *renderChanges {
	changes := &renderChanges{}
	for i, root := range after.Roots {
		changes.add(before.Roots[i].Object, root.Object, "")
	}
	for n := range after.All() {
		earlier := map[object.ID]*object.Object{}
		if was := before.Find(n.ID); was != nil {
			for _, o := range was.Objects {
				earlier[object.IDOf(o.Unstructured)] = o
			}
		}
		for _, o := range n.Objects {
			changes.add(earlier[object.IDOf(o.Unstructured)], o, n.DefaultNamespace())
		}
	}
	return changes
}

// add compares two versions of an object. was is nil if the object is new.
func (c *renderChanges) add(was, now *object.Object, defaultNamespace string) {
	if now.Equal(was) {
		return
	}
	if isKind(now, object.Secret) {
		var old map[string]string
		if was != nil {
			old = redact.PlainData(was.Unstructured)
		}
		for key, value := range redact.PlainData(now.Unstructured) {
			if old[key] != value {
				c.inSecrets = append(c.inSecrets, value)
			}
		}
		return
	}
	old := map[string]any{}
	if was != nil {
		for _, f := range ownFields(was) {
			old[f.path.pointer()] = f.value
		}
	}
	id, _ := now.ID(defaultNamespace)
	for _, f := range ownFields(now) {
		switch {
		case old[f.path.pointer()] == f.value:
		case isKind(now, kindThatTakes(f.path)):
			c.inputs = append(c.inputs, place{node: id, path: f.path})
			c.inputTexts = append(c.inputTexts, redact.Scalar(f.value))
		default:
			c.shown = append(c.shown, redact.Scalar(f.value))
		}
	}
}

// ownFields lists an object's scalars, less those that only describe the objects
// that it makes in turn. A site patch travels down through those.
func ownFields(o *object.Object) []field {
	return slices.DeleteFunc(scalarsIn(o.Object), func(f field) bool { return describesChildren(o, f.path) })
}

func describesChildren(o *object.Object, path fieldPath) bool {
	switch {
	case path.isBelow("spec", "patches"):
		return isKind(o, object.Kustomization)
	case path.isBelow("spec", "postRenderers"):
		return isKind(o, object.HelmRelease)
	}
	return path.isBelow("spec") && isKind(o, object.ResourceSet)
}

// judgeInput looks at a Helm value or a variable that a patch sets in the matched
// objects. It returns no place if the value is plainly public.
func (c *renderChanges) judgeInput(f field, matches []match, after *render.Result) (places []place, isSecret bool) {
	var value redact.Set
	value.Add(redact.Scalar(f.value))
	if value.Empty() { // a boolean, or an empty string
		return nil, false
	}
	for _, m := range matches {
		var defaultNamespace string
		if m.owner != nil {
			defaultNamespace = m.owner.DefaultNamespace()
		}
		id, _ := m.object.ID(defaultNamespace)
		places = append(places, place{node: id, path: f.path})
		// A parent's postBuild may have changed the value, as from "$$" to "$".
		if n := after.Find(id); n != nil {
			value.Add(n.Object.Text(f.path...))
		}
	}
	holdsValue := func(text string) bool { return value.Hide(text) != text }
	// A variable may be passed on to a child's values or variables.
	for i, input := range c.inputs {
		if holdsValue(c.inputTexts[i]) {
			places = append(places, input)
		}
	}

	soundsSecret := secretSoundingName.MatchString(f.path[len(f.path)-1])
	inSecret := slices.ContainsFunc(c.inSecrets, holdsValue)
	if !slices.ContainsFunc(c.shown, holdsValue) {
		return places, soundsSecret || inSecret
	}
	if soundsSecret && inSecret {
		return places, true
	}
	return nil, false
}

// refuseIndirect refuses a value that reaches a Secret by a way that can't be kept
// secret: inside a nested patch, a post-renderer or a ResourceSet.
func (c *renderChanges) refuseIndirect(entry *patchEntry, f field) error {
	i := slices.IndexFunc(entry.matches, func(m match) bool { return describesChildren(m.object, f.path) })
	if i < 0 {
		return nil
	}
	text := redact.Scalar(f.value)
	for _, secret := range c.inSecrets {
		var value redact.Set
		value.Add(secret)
		if value.Hide(text) != text && !slices.Contains(c.shown, secret) {
			return patchErrorf("it sets a Secret's value through spec.%s of %s, where others could read it: make the Secret itself the patch's target",
				f.path[1], entry.matches[i].object.Address())
		}
	}
	return nil
}
