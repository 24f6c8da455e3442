package operators

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
)

func database(t *testing.T) example {
	t.Helper()
	e := example{Resource: decode(t, "{apiVersion: db.example.test/v1, kind: Database, spec: {version: '16.3', major: 16, image: '', parts: [a, b]}}")}
	e.Operator.Image = "r.example.test/db/operator:1.5.0"
	e.Operator.Env = map[string]string{"HOST": "r.example.test", "SERVER": "$(HOST)/db/server"}
	e.Operator.Args = []string{"--agent", "$(HOST)/db/agent:2", "--debug"}
	e.Operator.Strings = []string{"r.example.test/db/server:17", "other"}
	return e
}

func ruleFor(when string, expressions ...string) blueprint.ImageRule {
	rule := blueprint.ImageRule{Group: "db.example.test", Kind: "Database", When: blueprint.Expression{Text: when, Where: "blueprint.yaml:6"}}
	for _, text := range expressions {
		rule.Images = append(rule.Images, blueprint.Expression{Text: text, Where: "blueprint.yaml:7"})
	}
	return rule
}

func TestBlueprintRules(t *testing.T) {
	for expression, want := range map[string]string{
		"'r.example.test/db/server:' + resource.spec.version":       "r.example.test/db/server:16.3",
		"'postgres:' + string(resource.spec.major)":                 "docker.io/library/postgres:16",
		"operator.env.SERVER + ':' + operator.tag":                  "r.example.test/db/server:1.5.0",
		"resource.spec.?image.orValue(operator.flags.agent)":        "r.example.test/db/agent:2",
		"resource.spec.parts.map(p, operator.repository + '-' + p)": "r.example.test/db/operator-a:latest r.example.test/db/operator-b:latest",
		"one(operator.strings('.*/server:.*'))":                     "r.example.test/db/server:17",
		"resource.spec.?image":                                      "",
	} {
		t.Run(expression, func(t *testing.T) {
			e := database(t)
			e.Images = strings.Fields(want)
			result := e.result(t, blueprint.Images{Rules: []blueprint.ImageRule{ruleFor("", expression), ruleFor("has(resource.spec.absent)", "'never:1'")}})
			e.check(t, result)
			if result.AnsweredBy != BlueprintRule || !result.StartsPods {
				t.Errorf("answered by %q, starts pods: %t", result.AnsweredBy, result.StartsPods)
			}
		})
	}
}

func TestEmptyRuleSaysThatNoPodStarts(t *testing.T) {
	result := database(t).result(t, blueprint.Images{Rules: []blueprint.ImageRule{ruleFor("")}})
	if result.StartsPods || result.AnsweredBy != BlueprintRule {
		t.Errorf("got %+v", result)
	}
}

func TestSlipsInRules(t *testing.T) {
	// Each step doubles the value before it.
	doubled := func(start string, steps int, end string) string {
		return "cel.bind(x, " + start + ", " + strings.Repeat("cel.bind(x, x + x, ", steps) + end + strings.Repeat(")", steps+1)
	}
	for expression, want := range map[string]string{
		"r.example.test/db/server:16":                   `Write "'r.example.test/db/server:16'"`,
		"'db:' + resourse.spec.version":                 "at character 9 of the expression: undeclared reference to 'resourse'",
		"'db:' + spec.version":                          "Write resource.spec",
		"'db:' + ":                                      "Syntax error",
		"1 + 1":                                         "It must give a name or a list of names",
		"'db:' + resource.spec.edition":                 "it needs edition, which is not set",
		"'db:' + resource.spec.major":                   "string(",
		"resource.spec.version":                         `it gives "16.3", which is no image name`,
		"resource.spec":                                 "a value of type map",
		"''":                                            "no image name",
		"'<registry>/<name>:<tag>'":                     "no image name",
		"operator.strings('(')":                         "missing closing )",
		"resource.strings('a')":                         "only operator, cluster and registry",
		"cluster.objects('', 'Secret')":                 "may not read Secrets",
		doubled("'ab'", 40, "x"):                        "limit",
		doubled("['a:1']", 40, "x"):                     "limit",
		doubled("['a:1']", 40, "x.join('/')"):           "limit",
		doubled("'ab'", 16, "x.replace('', x)"):         "limit",
		doubled("'ab'", 16, "regex.replace(x, '.', x)"): "limit",
		doubled("'ab'", 16, "lists.range(1000).map(a, x).join(x)"):                               "limit",
		"lists.range(999).map(a, lists.range(999).map(b, lists.range(999).map(c, 'a:1')))[0][0]": "limit",
	} {
		t.Run(fmt.Sprintf("%.60s", expression), func(t *testing.T) {
			e, settings := database(t), blueprint.Images{Rules: []blueprint.ImageRule{ruleFor("", expression)}}
			_, err := New(settings, e)
			if err == nil {
				err = e.result(t, settings).Err
			}
			if message := fmt.Sprint(err); !strings.HasPrefix(message, "blueprint.yaml:7: ") || !strings.Contains(message, want) {
				t.Errorf("got %.300v, want the line and %q", err, want)
			}
		})
	}
}

// A proposed rule, pasted, gives the image that it was made from.
func TestGeneralize(t *testing.T) {
	for name, want := range map[string]string{
		"r.example.test/db/server:v16.3-slim": "'r.example.test/db/server:v' + resource.spec.version + '-slim'",
		"r.example.test/db/agent:1.5.0":       "'r.example.test/db/agent:' + operator.tag",
		"r.example.test/db/operator:1.5.0":    "operator.image",
		"r.example.test/db/other:0.16.3":      "'r.example.test/db/other:0.16.3'",
	} {
		e := database(t)
		e.Images = []string{name}
		image, err := oci.ParseImage(name)
		got := Generalize(image, e.result(t, blueprint.Images{}))
		if err != nil || got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		e.check(t, e.result(t, blueprint.Images{Rules: []blueprint.ImageRule{ruleFor("", got)}}))
	}
}
