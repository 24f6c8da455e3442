package object

import (
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func parseOne(t *testing.T, text string) *Object {
	t.Helper()
	parsed, err := Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return New(parsed[0])
}

func TestPoolSharesEqualParts(t *testing.T) {
	const spec = "spec: {containers: [{name: web, ports: [80, 443]}]}\n"
	first, second := parseOne(t, "kind: Pod\nmetadata: {name: a}\n"+spec), parseOne(t, "kind: Pod\nmetadata: {name: b}\n"+spec)
	new(Pool).Share(first, second)
	if reflect.ValueOf(first.Field("spec")).Pointer() != reflect.ValueOf(second.Field("spec")).Pointer() {
		t.Error("the two have a spec each")
	}
	if first.GetName() != "a" || second.GetName() != "b" {
		t.Errorf("the names are now %s and %s", first.GetName(), second.GetName())
	}
}

// randomValue draws from few leaves, so that many values are nearly equal.
func randomValue(random *rand.Rand, depth int) any {
	leaves := []any{nil, true, false, "", "1", "true", int64(1), int64(0), 1.0, 1.5, []any{}, map[string]any{}}
	switch shape := random.IntN(4); {
	case depth == 0 || shape < 2:
		return leaves[random.IntN(len(leaves))]
	case shape == 2:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1)}
	}
	return map[string]any{"a": randomValue(random, depth-1), "b": randomValue(random, depth-1)}
}

func TestPoolChangesNoContent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var pool Pool
	previous := New(&unstructured.Unstructured{})
	for range 5000 {
		o := New(&unstructured.Unstructured{Object: map[string]any{"spec": randomValue(random, 3)}})
		before := o.DeepCopy()
		pool.Share(o)
		if !reflect.DeepEqual(before.Object, o.Object) {
			t.Fatalf("%#v became %#v", before.Object, o.Object)
		}
		if o.Equal(previous) != (o.JSON() == previous.JSON()) {
			t.Fatalf("Equal is %t for %s and %s", o.Equal(previous), o.JSON(), previous.JSON())
		}
		previous = o
	}
}

func TestPoolSharesBuiltObjects(t *testing.T) {
	const text = "kind: Kustomization\nmetadata: {name: prod-apps}\n"
	built := []*Object{parseOne(t, text), parseOne(t, text), parseOne(t, text)}
	built[2].AsPatched = parseOne(t, "kind: Kustomization\nmetadata: {name: apps}\n").Unstructured
	var pool Pool
	for i, o := range built {
		built[i], _ = pool.Built([sha256.Size]byte{byte(i)}, func() (*Object, error) { return o, nil })
	}
	again, err := pool.Built([sha256.Size]byte{2}, func() (*Object, error) { return nil, errors.New("converted twice") })
	if again != built[2] {
		t.Errorf("the same digest gave another object, and the error %v", err)
	}
	if built[0] != built[1] || built[2].Patchable().GetName() != "apps" {
		t.Errorf("got %p, %p, and %s to patch", built[0], built[1], built[2].Patchable().GetName())
	}
}
