package operators

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

// rule says which images the resources of one kind run.
type rule struct {
	kind schema.GroupKind
	// when is nil if the rule fits every resource of the kind.
	when   *expression
	images []*expression
	// operator is how a built-in rule knows its operator's image. It may be nil.
	operator *regexp.Regexp
}

// expression is one expression in CEL. It is compiled when it is first needed.
type expression struct {
	// where is its file and line, or the name of its built-in rule.
	where   string
	program func() (cel.Program, error)
}

// compileRules compiles all of a blueprint's rules at once, so that a slip shows
// even in a rule that fits nothing yet.
func compileRules(written []blueprint.ImageRule) ([]*rule, error) {
	var rules []*rule
	var faults []error
	for _, entry := range written {
		r := newRule(entry)
		for _, e := range append([]*expression{r.when}, r.images...) {
			if e != nil {
				_, err := e.program()
				faults = append(faults, err)
			}
		}
		rules = append(rules, r)
	}
	return rules, errors.Join(faults...)
}

func newRule(written blueprint.ImageRule) *rule {
	r := &rule{kind: schema.GroupKind{Group: written.Group, Kind: written.Kind}}
	if written.When.Text != "" {
		r.when = newExpression(written.When, "true or false", types.BoolKind)
	}
	for _, image := range written.Images {
		r.images = append(r.images, newExpression(image, "a name or a list of names", types.StringKind, types.ListKind, types.OpaqueKind))
	}
	return r
}

func newExpression(written blueprint.Expression, wanted string, kinds ...types.Kind) *expression {
	compile := func() (cel.Program, error) {
		env := environment()
		ast, issues := env.Compile(written.Text)
		if issues.Err() != nil {
			return nil, fmt.Errorf("%s: %s", written.Where, explainSlip(written.Text, issues))
		}
		for _, kind := range append(kinds, types.DynKind) {
			if ast.OutputType().Kind() == kind {
				return env.Program(ast, limits()...)
			}
		}
		return nil, fmt.Errorf("%s: this gives a value of type %s. It must give %s", written.Where, ast.OutputType(), wanted)
	}
	return &expression{where: written.Where, program: sync.OnceValues(compile)}
}

// explainSlip tells the first error, since the others tend to follow from it.
func explainSlip(written string, issues *cel.Issues) string {
	if _, err := oci.ParseImage(written); err == nil && strings.ContainsAny(written, "/:") {
		return fmt.Sprintf(`this is read as CEL, so a plain name needs quotes of its own. Write "'%s'"`, written)
	}
	first := issues.Errors()[0]
	message, _, _ := strings.Cut(first.Message, " expecting {")
	message = strings.TrimSuffix(message, " (in container '')")
	if name, _ := strings.CutPrefix(message, "undeclared reference to "); name == "'spec'" || name == "'metadata'" {
		message += ". Write resource." + strings.Trim(name, "'")
	}
	place := fmt.Sprintf("character %d", first.Location.Column()+1)
	if strings.Contains(strings.TrimSpace(written), "\n") {
		place = fmt.Sprintf("line %d, %s", first.Location.Line(), place)
	}
	return fmt.Sprintf("at %s of the expression: %s", place, message)
}

func (e *expression) evaluate(q *inquiry, owner *controller) (ref.Val, error) {
	program, err := e.program()
	if err != nil {
		return nil, err
	}
	value, _, err := program.ContextEval(q.registry.ctx, variables(q, owner))
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		err = errTooCostly
	}
	if err != nil {
		return nil, e.fault(err)
	}
	return value, nil
}

// fault drops the error's identity: whatever caused it, the rule has no answer.
func (e *expression) fault(err error) error {
	message := err.Error()
	if field, isMissing := strings.CutPrefix(message, "no such key: "); isMissing {
		message = fmt.Sprintf("it needs %s, which is not set", field)
	}
	if strings.HasPrefix(message, "no such overload") {
		message = "a value is not of the type that is needed (" + message + "). A number joins text as string(number)"
	}
	return fmt.Errorf("%s: %s", e.where, message)
}

func (r *rule) fits(q *inquiry, owner *controller) (bool, error) {
	if r.when == nil {
		return true, nil
	}
	value, err := r.when.evaluate(q, owner)
	if err != nil {
		return false, err
	}
	fits, isBool := value.(types.Bool)
	if !isBool {
		return false, r.when.fault(fmt.Errorf("it gives a value of type %s. It must give true or false", value.Type().TypeName()))
	}
	return bool(fits), nil
}

// names evaluates an expression to the full names of images.
func (e *expression) names(q *inquiry, owner *controller) ([]string, error) {
	value, err := e.evaluate(q, owner)
	if err != nil {
		return nil, err
	}
	names, err := flatten(value)
	if err != nil {
		return nil, e.fault(err)
	}
	for i, name := range names {
		names[i], err = fullName(name)
		if err != nil {
			return nil, e.fault(err)
		}
	}
	return names, nil
}

// flatten gives the strings in a value that is a string, an optional or a list of such values.
func flatten(value ref.Val) (texts []string, err error) {
	steps := 0
	var visit func(ref.Val) error
	visit = func(value ref.Val) error {
		steps++
		if steps > 2*maxFound {
			return fmt.Errorf("it gives more than %d names", maxFound)
		}
		switch value := value.(type) {
		case types.String:
			texts = append(texts, string(value))
		case types.Null:
		case *types.Optional:
			if value.HasValue() {
				return visit(value.GetValue())
			}
		case traits.Lister:
			for items := value.Iterator(); items.HasNext() == types.True; {
				if err := visit(items.Next()); err != nil {
					return err
				}
			}
		default:
			return fmt.Errorf("it gives a value of type %s, which is no image name", value.Type().TypeName())
		}
		return nil
	}
	err = visit(value)
	return texts, err
}

// fullName refuses a bare version, although a runtime would take 1.2 for docker.io/library/1.2:latest.
func fullName(name string) (string, error) {
	name = strings.TrimSpace(name)
	if hasVariable(name) {
		return name, nil // pack says which variable needs a stand-in
	}
	image, err := oci.ParseImage(name)
	isBareWord := !images.HasVersion(name) && path.Base(name) == name
	if err != nil || isBareWord && strings.ContainsFunc(name, unicode.IsDigit) {
		return "", fmt.Errorf("it gives %.200q, which is no image name. A name looks like ghcr.io/shop/db:2.1", name)
	}
	return image.String(), nil
}
