package object

import (
	"bytes"
	"crypto/sha256"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/memo"
)

// Pool keeps one copy of content that many objects have in common, such as the schema of
// a pod in a dozen CRDs, or a Deployment that sixteen clusters differ in by one label.
// A render then holds what is distinct in a repository, and not all that it has rendered.
//
// That is sound because an [Object] never changes. The zero value is ready to use, and
// a nil pool shares nothing.
type Pool struct {
	mu sync.Mutex
	// byHash has strings, maps, lists, built objects and the content of files.
	byHash map[uint64]any
	// parsed has the objects of each YAML text, by its digest.
	parsed memo.Map[[sha256.Size]byte, []*unstructured.Unstructured]
	built  memo.Map[[sha256.Size]byte, *Object]
}

var poolSeed = maphash.MakeSeed()

// Share replaces each part of some new objects by an equal part that the pool already has.
// Nothing else may be reading them yet.
func (p *Pool) Share(objects ...*Object) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, o := range objects {
		content, _ := p.share(o.Object)
		o.Object = content.(map[string]any)
	}
}

// Built gives the object that kustomize has built, which digest stands for. Only the first
// call for a digest converts it. Where an earlier build made an equal object, Built
// gives that one, so that the work done on it is reused too.
func (p *Pool) Built(digest [sha256.Size]byte, convert func() (*Object, error)) (*Object, error) {
	if p == nil {
		return convert()
	}
	return p.built.Get(digest, func() (*Object, error) {
		o, err := convert()
		if err != nil {
			return nil, err
		}
		return p.shareBuilt(o), nil
	})
}

func (p *Pool) shareBuilt(o *Object) *Object {
	p.mu.Lock()
	defer p.mu.Unlock()
	content, hash := p.share(o.Object)
	o.Object = content.(map[string]any)
	patchable, patchableHash := content, hash
	if o.AsPatched != nil {
		patchable, patchableHash = p.share(o.AsPatched.Object)
		o.AsPatched.Object = patchable.(map[string]any)
	}
	key := maphash.Comparable(poolSeed, [3]uint64{'o', hash, patchableHash})
	known, isKnown := p.byHash[key].(*Object)
	if isKnown && known.Equal(o) && equal(known.Patchable().Object, patchable) {
		return known
	}
	p.byHash[key] = o
	return o
}

// Parse is [Parse] for text that recurs, as most of what a chart prints does from one
// release to the next. Each text is parsed once, and its objects are shared.
func (p *Pool) Parse(text string) ([]*unstructured.Unstructured, error) {
	if p == nil {
		return Parse(strings.NewReader(text))
	}
	return p.parsed.Get(sha256.Sum256([]byte(text)), func() ([]*unstructured.Unstructured, error) {
		objects, err := Parse(strings.NewReader(text))
		for _, content := range objects {
			p.Share(New(content))
		}
		return objects, err
	})
}

// ShareFile gives the pool's copy of a file's content.
func (p *Pool) ShareFile(data []byte) []byte {
	if p == nil {
		return data
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.keep(^maphash.Bytes(poolSeed, data), data).([]byte)
}

func (p *Pool) share(value any) (shared any, hash uint64) {
	switch content := value.(type) {
	case string:
		hash = maphash.String(poolSeed, content)
	case map[string]any:
		hash = 'm'
		for key, field := range content {
			sharedKey, keyHash := p.share(key)
			sharedField, fieldHash := p.share(field)
			content[sharedKey.(string)] = sharedField
			hash += maphash.Comparable(poolSeed, [2]uint64{keyHash, fieldHash}) // a sum, since keys come in no order
		}
	case []any:
		hash = 'l'
		for i, item := range content {
			var itemHash uint64
			content[i], itemHash = p.share(item)
			hash = maphash.Comparable(poolSeed, [2]uint64{hash, itemHash})
		}
	case bool, int64, float64:
		return value, maphash.Comparable(poolSeed, value)
	default:
		return value, 0
	}
	return p.keep(hash, value), hash
}

// keep gives the value that the pool has under a hash, if it is equal, and else the given one.
func (p *Pool) keep(hash uint64, value any) any {
	if p.byHash == nil {
		p.byHash = map[uint64]any{}
	}
	known, isKnown := p.byHash[hash]
	switch {
	case !isKnown:
		p.byHash[hash] = value
	case reflect.TypeOf(known) == reflect.TypeOf(value) && equal(known, value):
		return known
	}
	return value
}

// equal reports whether two values would be the same in JSON. It does not look into a map that they share.
func equal(a, b any) bool {
	switch a := a.(type) {
	case string:
		if b, ok := b.(string); ok {
			return a == b
		}
	case []byte:
		if b, ok := b.([]byte); ok {
			return bytes.Equal(a, b)
		}
	case []any:
		if b, ok := b.([]any); ok {
			return (a == nil) == (b == nil) && slices.EqualFunc(a, b, equal)
		}
	case map[string]any:
		if b, ok := b.(map[string]any); ok {
			isShared := reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
			return isShared || (a == nil) == (b == nil) && maps.EqualFunc(a, b, equal)
		}
	case nil, bool, int64, float64:
		if a == b {
			return true
		}
	}
	return Key(a) == Key(b)
}
