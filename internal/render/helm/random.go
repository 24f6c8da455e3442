package helm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"text/template"

	"github.com/bundle/bundle/internal/memo"
)

// Random remembers what the template functions that use chance or the clock have
// returned. Renders that share one make the same passwords and certificates, so they
// can be compared. Its zero value is ready to use.
type Random struct {
	// Constant makes every call of a function with the same arguments give one result, also
	// within a render. A template that gains a call then shifts no other value.
	Constant bool

	results memo.Map[randomCall, []reflect.Value]
}

// randomCall is the nth call of a function with some arguments, in one render.
type randomCall struct {
	function, arguments string
	nth                 int
}

var randomFuncs = []string{
	"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randInt", "randBytes", "shuffle", "uuidv4",
	"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
	"bcrypt", "htpasswd", "encryptAES", "now", "ago",
}

// maxReplayedCalls bounds the memory that one render adds to a [Random].
const maxReplayedCalls = 10_000

// replay changes the functions of one render, so that each call gives what the same call
// gave in an earlier render.
func (r *Random) replay(funcs template.FuncMap) {
	funcs["keys"] = sortedKeys
	funcs["values"] = sortedValues
	counts := map[randomCall]int{}
	total := 0
	for _, name := range randomFuncs {
		original := reflect.ValueOf(funcs[name])
		funcs[name] = reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
			total++
			if total > maxReplayedCalls {
				return original.Call(args)
			}
			call := randomCall{function: name}
			for _, arg := range args {
				if arg.Kind() == reflect.String || arg.CanInt() { // a list may hold itself
					call.arguments += fmt.Sprintln(arg)
				}
			}
			if !r.Constant {
				counts[call]++
				call.nth = counts[call]
			}
			results, _ := r.results.Get(call, func() ([]reflect.Value, error) { return original.Call(args), nil })
			return results
		}).Interface()
	}
}

// sortedKeys and sortedValues take the place of sprig's keys and values, whose order is random.
func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
