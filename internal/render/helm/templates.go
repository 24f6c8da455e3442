package helm

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/bundle/bundle/internal/render/budget"
)

// sprigFuncs are the functions that Helm takes from sprig unchanged. Those that
// Helm removes or replaces must not be put back.
var sprigFuncs = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName", "fail", "toJson", "mustToJson", "fromJson"} {
		delete(funcs, name)
	}
	return funcs
})

// placeInError matches the file and line in an error of Helm's engine.
var placeInError = regexp.MustCompile(`[^\s(:]+:\d+`)

// runTemplates runs a chart's templates within the limits of a [budget.Budget],
// and returns what each file printed.
func runTemplates(ctx context.Context, chart *chartv2.Chart, values common.Values, req Request) (map[string]string, error) {
	var work budget.Budget
	defer work.Close()
	library := maps.Clone(sprigFuncs())
	library["now"] = func() time.Time { return time.Now().Add(req.Later) }
	if req.Random != nil {
		req.Random.replay(library)
	}
	funcs := work.Funcs(library)
	offline := &offlineLookup{Request: req}
	funcs["lookup"] = offline.find
	if req.Lookup != nil {
		funcs["lookup"] = req.Lookup
	}

	files, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, chart, values)
	switch {
	case err == nil:
		return files, nil
	case work.Err() != nil:
		return nil, fmt.Errorf("%s: %w", placeInError.FindString(err.Error()), work.Err())
	default:
		return nil, offline.explain(templateError{err})
	}
}

// templateError is an error of Helm's engine, quoting the template as its author wrote it.
type templateError struct{ cause error }

func (e templateError) Error() string { return budget.Uninstrument(e.cause.Error()) }
func (e templateError) Unwrap() error { return e.cause }
