package budget

import (
	"reflect"

	"github.com/bundle/bundle/internal/yamlfile"
)

// Rough sizes in memory.
const (
	bytesPerItem     = 16
	bytesPerMapEntry = 48
	bytesPerMap      = 320
)

func concrete(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Interface {
		return v.Elem()
	}
	return v
}

// ownSize is the memory of a value, without that of the values which it holds.
func ownSize(v reflect.Value) int {
	v = concrete(v)
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Slice:
		return v.Len() * int(v.Type().Elem().Size())
	case reflect.Map:
		return bytesPerMap + v.Len()*bytesPerMapEntry
	default:
		return 0
	}
}

// writtenSize is about how long a value is when it is written out or copied. That
// may be far more than its memory, since a list can hold another list many times.
// It stops the render if the value is too large, or holds itself.
func (b *Budget) writtenSize(v reflect.Value, depth int) int {
	if depth > yamlfile.MaxDepth {
		b.stop(yamlfile.Limitf("a template writes out a value that nests deeper than %d levels, which is the limit: look for a dict that holds itself", yamlfile.MaxDepth))
	}
	size := 0
	add := func(inner reflect.Value) {
		b.step(2)
		size += b.writtenSize(inner, depth+1) + 2*depth + 2 // indentation and a separator
		b.checkValue(size)
	}
	v = concrete(v)
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return v.Len()
		}
		for i := range v.Len() {
			add(v.Index(i))
		}
	case reflect.Map:
		for entries := v.MapRange(); entries.Next(); {
			size += ownSize(entries.Key())
			add(entries.Value())
		}
	default:
		return bytesPerItem
	}
	return size
}
