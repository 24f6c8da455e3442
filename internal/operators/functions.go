package operators

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

// This file has the variables and functions of a rule. docs/operators.md lists them for users.

var (
	stringType = cel.StringType
	listType   = cel.ListType(cel.StringType)
	anyType    = cel.DynType
)

var environment = sync.OnceValue(func() *cel.Env {
	env, err := cel.NewEnv(
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		ext.Bindings(), ext.Strings(), ext.Lists(ext.ListsMaxRangeSize(maxFound)), ext.Sets(), ext.Regex(), ext.TwoVarComprehensions(),
		cel.Variable("resource", anyType), cel.Variable("operator", anyType), cel.Variable("cluster", anyType), cel.Variable("registry", anyType),

		method("strings", listType, func(r receiver, args []string) (any, error) { return r.image().strings(args[0]) }, stringType),
		method("programImages", listType, func(r receiver, _ []string) (any, error) { return r.image().programImages() }),
		method("files", anyType, func(r receiver, args []string) (any, error) { return r.image().Files(args[0]) }, stringType),
		method("fileImages", anyType, func(r receiver, args []string) (any, error) { return r.image().FileImages(args[0]) }, stringType),
		method("imageEnv", anyType, func(r receiver, _ []string) (any, error) { return r.image().env() }),
		method("objects", cel.ListType(anyType), receiver.objects, stringType, stringType),
		method("tags", listType, receiver.tags, stringType, stringType),
		method("existing", listType, receiver.existing, anyType),
		method("packages", listType, func(r receiver, args []string) (any, error) { return r.registry.packages(args[0]) }, stringType),

		cel.Function("imagesIn", cel.MemberOverload("imagesIn", []*cel.Type{anyType, anyType}, listType, binding(imagesIn))),
		// imagesIn(x) is short for registry.imagesIn(x), since it must ask about guesses.
		cel.Macros(cel.GlobalMacro("imagesIn", 1, func(build cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
			return build.NewMemberCall("imagesIn", build.NewIdent("registry"), args...), nil
		})),
		function("one", anyType, one, anyType),
		function("some", anyType, some, anyType),
		function("yaml", anyType, onStrings(firstDocument), stringType),
		function("newest", stringType, onStrings(func(all []string) (any, error) { return newest(all) }), anyType),
		function("satisfies", cel.BoolType, onStrings(satisfies), stringType, stringType),
		function("repositoryOf", stringType, onStrings(repositoryOf), stringType),
		function("tagOf", stringType, onStrings(tagOf), stringType),
		function("unknown", anyType, onStrings(func(args []string) (any, error) { return nil, errors.New(args[0]) }), stringType),
	)
	if err != nil {
		panic(err) // no input is involved
	}
	return env
})

// receiver is the value of `operator`, `cluster` or `registry`. It is a map of fields,
// and gives their methods the inquiry that they work for.
type receiver struct {
	traits.Mapper
	*inquiry
	// operator is nil in `cluster` and `registry`.
	operator *controller
}

func variables(q *inquiry, owner *controller) map[string]any {
	receiverOf := func(fields map[string]any, operator *controller) ref.Val {
		return receiver{types.NewStringInterfaceMap(types.DefaultTypeAdapter, fields), q, operator}
	}
	operator := types.NewErr("it needs the operator, whose workload is not in the repository")
	if owner != nil {
		operator = receiverOf(operatorFields(owner), owner)
	}
	return map[string]any{"resource": q.resource(), "operator": operator, "cluster": receiverOf(nil, nil), "registry": receiverOf(nil, nil)}
}

func operatorFields(owner *controller) map[string]any {
	image, settings := owner.image(), owner.settings()
	fields := map[string]any{
		"namespace": owner.Namespace, "object": owner.Unstructured.Object,
		"env": settings.env, "flags": settings.flags, "config": settings.config,
	}
	if image.Registry != "" {
		fields["image"], fields["repository"] = image.String(), image.Name()
	}
	if image.Tag != "" {
		fields["tag"] = image.Tag
	}
	return fields
}

func (r receiver) image() OpenImage {
	if r.operator == nil {
		return OpenImage{registry: r.registry}
	}
	return OpenImage{r.registry, r.operator.image()}
}

func (r receiver) objects(args []string) (any, error) {
	kind := schema.GroupKind{Group: args[0], Kind: args[1]}
	if kind.Group == "" && kind.Kind == object.Secret {
		return nil, errors.New("a rule may not read Secrets")
	}
	found := []any{}
	for _, o := range r.cluster.byKind[kind] {
		found = append(found, normalize(o, r.cluster.schemaOf(o.GroupVersionKind())))
		r.Inputs = append(r.Inputs, o)
	}
	return found, nil
}

func (r receiver) tags(args []string) (any, error) {
	repository, err := oci.ParseImage(args[0])
	if err != nil {
		return nil, err
	}
	whole, err := wholeMatch(args[1])
	if err != nil {
		return nil, err
	}
	return r.registry.tags(repository, "tags "+args[1], func(all []string) ([]string, error) { return matching(whole, all), nil })
}

func (r receiver) existing(names []string) (any, error) {
	return r.registry.existing(names), r.registry.failure
}

// function declares a function, and turns its error into CEL's.
func function(name string, result *cel.Type, call func([]ref.Val) (any, error), parameters ...*cel.Type) cel.EnvOption {
	return cel.Function(name, cel.Overload(name, parameters, result, binding(call)))
}

// method declares a function of a [receiver]. It gets the strings in its arguments, with lists flattened.
func method(name string, result *cel.Type, call func(receiver, []string) (any, error), parameters ...*cel.Type) cel.EnvOption {
	withReceiver := func(args []ref.Val) (any, error) {
		r, ok := args[0].(receiver)
		if !ok {
			return nil, fmt.Errorf("only operator, cluster and registry have functions such as %s()", name)
		}
		return onStrings(func(texts []string) (any, error) { return call(r, texts) })(args[1:])
	}
	return cel.Function(name, cel.MemberOverload(name, append([]*cel.Type{anyType}, parameters...), result, binding(withReceiver)))
}

func binding(call func([]ref.Val) (any, error)) cel.OverloadOpt {
	return cel.FunctionBinding(func(args ...ref.Val) ref.Val {
		value, err := call(args)
		if err != nil {
			return types.WrapErr(err)
		}
		return types.DefaultTypeAdapter.NativeToValue(value)
	})
}

func onStrings(call func([]string) (any, error)) func([]ref.Val) (any, error) {
	return func(args []ref.Val) (any, error) {
		texts, err := flatten(types.NewRefValList(types.DefaultTypeAdapter, args))
		if err != nil {
			return nil, err
		}
		return call(texts)
	}
}

// imagesIn leaves out the guesses that pack would skip.
func imagesIn(args []ref.Val) (any, error) {
	r, ok := args[0].(receiver)
	if !ok {
		return nil, errors.New("write imagesIn(VALUE)")
	}
	value := args[1]
	if optional, ok := value.(*types.Optional); ok {
		if !optional.HasValue() {
			return []string{}, nil
		}
		value = optional.GetValue()
	}
	asJSON, err := value.ConvertToNative(types.JSONValueType)
	if err != nil {
		return nil, err
	}
	var names, guesses []string
	for _, mention := range mentionsIn("value", asJSON.(*structpb.Value).AsInterface()) {
		name, err := fullName(mention.Text)
		switch {
		case err != nil:
		case !mention.Guess:
			names = append(names, mention.Text)
		case !r.cluster.isPrivate(name):
			guesses = append(guesses, mention.Text)
		}
	}
	return sortedSet(append(names, r.registry.existing(guesses)...)), r.registry.failure
}

// mentionsIn reads one value as if it stood under a key of a custom resource.
func mentionsIn(key string, value any) []images.Mention {
	return images.Find(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "bundle.example/v1", key: value}})
}

var errNothing = errors.New("what it looks for is not there, so this version of the operator is not one that it knows")

func some(args []ref.Val) (any, error) {
	list, isList := args[0].(traits.Lister)
	switch {
	case !isList:
		return nil, fmt.Errorf("a list is needed, and not a value of type %s", args[0].Type().TypeName())
	case list.Size() == types.IntZero:
		return nil, errNothing
	}
	return list, nil
}

func one(args []ref.Val) (any, error) {
	if _, err := some(args); err != nil {
		return nil, err
	}
	list := args[0].(traits.Lister)
	if list.Size() != types.IntOne {
		return nil, fmt.Errorf("it looks for one value, and finds %d: %.200s", list.Size(), types.Format(list))
	}
	return list.Get(types.IntZero), nil
}

// newest picks the highest of some versions, or of some images by their tags.
func newest(all []string) (string, error) {
	var best string
	var top *semver.Version
	for _, candidate := range all {
		base := path.Base(candidate)
		version, err := semver.NewVersion(base[strings.LastIndex(base, ":")+1:])
		if err == nil && (top == nil || cmp.Or(version.Compare(top), strings.Compare(candidate, best)) > 0) {
			best, top = candidate, version
		}
	}
	if top == nil {
		return "", errNothing
	}
	return best, nil
}

func satisfies(args []string) (any, error) {
	version, err := semver.NewVersion(args[0])
	if err != nil {
		return nil, fmt.Errorf("%q is no version", args[0])
	}
	constraint, err := semver.NewConstraint(args[1])
	if err != nil {
		return nil, err
	}
	// A tag such as 1.2.0-ubi is a variant of 1.2.0, and no prerelease.
	return constraint.Check(semver.New(version.Major(), version.Minor(), version.Patch(), "", "")), nil
}

func repositoryOf(args []string) (any, error) {
	image, err := oci.ParseImage(args[0])
	return image.Name(), err
}

func tagOf(args []string) (any, error) {
	image, err := oci.ParseImage(args[0])
	if !images.HasVersion(args[0]) {
		return "", err
	}
	return image.Tag, err
}

func firstDocument(args []string) (any, error) {
	documents, err := parseYAML(args[0])
	switch {
	case len(documents) > 0:
		return documents[0], nil
	case err != nil:
		return nil, errors.New("the text is not YAML") // the parser's error may quote a secret
	}
	return map[string]any{}, nil
}

// parseYAML gives the documents that are not empty. After an error, it gives those before the faulty one.
func parseYAML(text string) ([]any, error) {
	documents, err := yamlfile.Values([]byte(text))
	return slices.DeleteFunc(documents, func(document any) bool { return document == nil }), err
}
