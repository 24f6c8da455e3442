package diff

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/render"
)

const (
	hidden = "***"
	random = "(random on each render)"
	// A secret value is looked for in messages from the first length, and within
	// other values from the second. Shorter ones would match by chance.
	shortestInMessage, shortestInValue = 4, 8
	// shortestCut is how much of a secret value makes a name suspect.
	shortestCut = 6
)

// Secrets decides what may be shown. Its main evidence is a second render in
// which every Secret was scrambled: a value that is in that one too can't have
// come from a Secret, however a template encoded, hashed or cut it. Matching
// the Secrets' data as text comes on top.
//
// The zero value is ready. Only Learn and LearnValue are safe for concurrent use.
type Secrets struct {
	// Wary says that the cluster's objects may hold secret values, of which
	// yesterday's are on no record. An old value then shows only if it is public.
	Wary bool

	mu   sync.Mutex
	data Values
	// public is what scrambled renders gave, and rendered what true ones did.
	public, rendered Values
	// names has the names and keys that scrambling was seen to change.
	names Values
	// addresses has public names and namespaces. A Secret that holds one, say as a
	// user's name, does not make it secret.
	addresses Values

	sorted func() []string
}

// Learn takes in an object's data, if it is a Secret.
func (s *Secrets) Learn(o *unstructured.Unstructured) {
	if o != nil && isSecret(o) {
		editData(o.DeepCopy().Object, func(value string) string { s.learn(value, nil); return "" })
	}
}

// LearnValue takes in a value that was read from a Secret, and all that is in it.
func (s *Secrets) LearnValue(value string) { s.learn(value, document(value)) }

func (s *Secrets) learn(value string, fields map[string]any) {
	found := Values{strings.TrimSpace(value): true}
	found.add(fields, false)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.data == nil {
		s.data = Values{}
	}
	for text := range found {
		if len(text) >= shortestInMessage && text != "true" && text != "false" && !object.IsCiphertext(text) {
			s.data[text], s.data[base64.StdEncoding.EncodeToString([]byte(text))] = true, true
		}
	}
	if len(value) >= shortestInMessage {
		s.data[base64.StdEncoding.EncodeToString([]byte(value))] = true
	}
}

// Weigh takes in a release's true render and its scrambled one. What failed to
// render scrambled counts as secret in all but its names.
func (s *Secrets) Weigh(actual, scrambled *render.Result) {
	if s.public == nil {
		s.public, s.rendered, s.names, s.addresses = Values{}, Values{}, Values{}, Values{}
	}
	failed := map[*render.Node]bool{}
	for n := range scrambled.All() {
		s.public.addObjects(append([]*object.Object{n.Object}, n.Objects...))
		for _, o := range n.Objects {
			s.addresses[o.GetName()], s.addresses[o.GetNamespace()] = true, true
		}
	}
	if actual == scrambled {
		return
	}
	for n := range actual.All() {
		s.rendered.addObjects(n.Objects)
		twin := scrambled.Find(n.ID)
		if failed[n] = failed[n.Parent] || twin != nil && twin.Err != nil; !failed[n] {
			s.names.addObjects(n.Objects)
		}
	}
}

func (v Values) addObjects(objects []*object.Object) {
	for _, o := range objects {
		fields := o.Object
		if isSecret(o.Unstructured) {
			fields = o.DeepCopy().Object
			editData(fields, func(string) string { return "" })
		}
		v.add(fields, true)
		// An image may be put together from several fields.
		for _, mention := range images.Find(o.Unstructured) {
			v[mention.Text] = true
		}
	}
}

// Suspect hides a name that no render gave, if it has a piece of a secret value in it.
func (s *Secrets) Suspect(name string) {
	if s.public[name] || s.names[name] {
		return
	}
	for datum := range s.data {
		spelled := strings.ToLower(strings.ReplaceAll(datum, ".", "-"))
		for i := 0; i+shortestCut <= len(name) && !s.addresses[datum]; i++ {
			if strings.Contains(spelled, strings.ReplaceAll(name[i:i+shortestCut], ".", "-")) {
				s.names[name], s.rendered[name] = true, true
				return
			}
		}
	}
}

// Private reports whether a value of a true render came from a Secret.
func (s *Secrets) Private(value string) bool { return s.rendered[value] && !s.public[value] }

// Name hides a name or a key that came from a Secret.
func (s *Secrets) Name(name string) string {
	switch {
	case s.public[name], !s.Wary:
		return name
	case s.names[name]:
		return hidden
	}
	return s.replace(name, shortestInMessage, false)
}

// Message hides the secret values that a message from elsewhere may quote.
func (s *Secrets) Message(text string) string { return s.replace(text, shortestInMessage, true) }

// replace hides the Secrets' data, and if asked what was made from it. All that
// there is to learn must be known by the first call.
func (s *Secrets) replace(text string, shortest int, derived bool) string {
	if s.sorted == nil {
		s.sorted = sync.OnceValue(func() []string {
			private := slices.DeleteFunc(slices.Collect(maps.Keys(s.rendered)), func(value string) bool { return s.public[value] || value == "" })
			return slices.SortedFunc(slices.Values(slices.AppendSeq(private, maps.Keys(s.data))), func(a, b string) int {
				return cmp.Or(len(b)-len(a), strings.Compare(a, b))
			})
		})
	}
	for _, value := range s.sorted() {
		if !s.data[value] && !derived || s.addresses[value] {
			continue
		}
		for _, quoted := range []string{strconv.Quote(value), object.Key(value)} {
			if text = strings.ReplaceAll(text, quoted, `"`+hidden+`"`); len(value) >= shortest {
				text = strings.ReplaceAll(strings.ReplaceAll(text, quoted[1:len(quoted)-1], hidden), value, hidden)
			}
		}
	}
	return text
}
