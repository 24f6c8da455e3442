package main

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/cluster/apply"
	"github.com/bundle/bundle/internal/cluster/channel"
	"github.com/bundle/bundle/internal/cluster/destroy"
	"github.com/bundle/bundle/internal/cluster/doctor"
	"github.com/bundle/bundle/internal/cluster/plan"
	"github.com/bundle/bundle/internal/cluster/status"
	"github.com/bundle/bundle/internal/inspect"
	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/nodes"
	"github.com/bundle/bundle/internal/scaffold"
	"github.com/bundle/bundle/pkg/pack"
	"github.com/bundle/bundle/pkg/release"
)

// TestAPIOnlyGrows checks that all which testdata/api.txt promises is still
// there. -update only adds lines, so a break can't be accepted by habit.
//
// Every command, flag and JSON field is promised, and -update adds new ones. Of
// the Go names, only those that the docs and the Example functions use are
// promised, and their lines are added by hand.
func TestAPIOnlyGrows(t *testing.T) {
	const file = "testdata/api.txt"
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	commandLine := slices.Concat(commandLineAPI(), jsonAPI(t))
	current := slices.Concat(commandLine, goAPI(t))
	for _, line := range promised {
		if !slices.Contains(current, line) {
			t.Errorf("this was promised, and is gone or changed: %s", line)
		}
	}
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, commandLine))))
		if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range commandLine {
		if !slices.Contains(promised, line) {
			t.Errorf("this is new: %s\nTo promise it for good, run: go test ./cmd/bundle -run API -update", line)
		}
	}
}

func commandLineAPI() []string {
	lines := []string{fmt.Sprintf("exit codes: done %d, failed %d, bad input %d, unverified %d, changes %d",
		exitDone, exitFailed, exitBadInput, exitUnverified, exitChanges)}
	for _, cmd := range commands() {
		lines = append(lines, cmd.synopsis())
		for _, flag := range cmd.allFlags() {
			described := flag.(cli.DocGenerationFlag)
			value := ""
			if described.TakesValue() {
				value = " VALUE"
			}
			for _, name := range flag.Names() {
				lines = append(lines, "bundle "+cmd.name+" "+dashed(name)+value)
			}
			for _, variable := range described.GetEnvVars() {
				lines = append(lines, "variable "+variable)
			}
		}
	}
	return lines
}

// jsonResults has, for each command, the types that it prints with --json.
var jsonResults = map[string][]any{
	"apply":      {apply.Result{}},
	"completion": {completionResult{}},
	"destroy":    {destroy.Result{}},
	"diff":       {diffResult{}},
	"doctor":     {doctor.Report{}},
	"emit":       {objectList{}},
	"export":     {archiveResult{}, dryRunResult{}},
	"extract":    {extractResult{}},
	"images":     {[]pack.Image{}, []pack.CustomKind{}, []cluster.RunningImage{}},
	"import":     {publishResult{}},
	"init":       {scaffold.Result{}},
	"inspect":    {inspect.Summary{}, []inspect.GraphNode{}},
	"keygen":     {keygenResult{}},
	"list":       {[]release.Listed{}},
	"lock":       {pack.LockResult{}},
	"mirror":     {publishResult{}},
	"nodes":      {nodes.Settings{}},
	"notify":     {[]status.Request{}},
	"pack":       {archiveResult{}, dryRunResult{}},
	"plan":       {plan.Plan{}},
	"promote":    {channel.Promoted{}},
	"prune":      {pruneResult{}},
	"push":       {publishResult{}},
	"receipt":    {receiptResult{}},
	"render":     {[]pack.Rendered{}},
	"schema":     {json.RawMessage{}},
	"serve":      {serveFolderResult{}, serveArchiveResult{}},
	"sign":       {archiveResult{}, []release.Signed{}},
	"rollback":   {apply.Result{}},
	"status":     {statusResult{}, []statusResult{}},
	"verify":     {verifyResult{}},
	"version":    {versionResult{}},
}

// jsonAPI has a line for each field of each command's JSON, as jq would name it.
func jsonAPI(t *testing.T) (lines []string) {
	for _, cmd := range commands() {
		if jsonResults[cmd.name] == nil {
			t.Errorf("jsonResults lacks the command %s", cmd.name)
		}
		for _, result := range jsonResults[cmd.name] {
			lines = append(lines, jsonFields("json of "+cmd.name+": ", reflect.TypeOf(result))...)
		}
	}
	return lines
}

func jsonFields(path string, of reflect.Type) (lines []string) {
	pointer := reflect.PointerTo(of)
	switch {
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()), pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " " + of.Name()}
	case of.Kind() == reflect.Pointer:
		return jsonFields(path, of.Elem())
	case of.Kind() == reflect.Slice:
		return jsonFields(path+"[]", of.Elem())
	case of.Kind() != reflect.Struct:
		return []string{path + " " + of.Kind().String()}
	}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			lines = append(lines, jsonFields(path, field.Type)...)
		case field.IsExported() && name != "-":
			lines = append(lines, jsonFields(path+"."+cmp.Or(name, field.Name), field.Type)...)
		}
	}
	return lines
}

// goAPI lists what pkg/ exports.
func goAPI(t *testing.T) (lines []string) {
	paths, err := filepath.Glob(filepath.Join(lab.Root(), "pkg", "*", "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range exports(file) {
			lines = append(lines, "pkg/"+file.Name.Name+": "+line)
		}
	}
	return lines
}

func exports(file *ast.File) (lines []string) {
	ast.FileExports(file)
	dropParameterNames(file)
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			name := d.Name.Name
			if d.Recv != nil {
				receiver := types.ExprString(d.Recv.List[0].Type)
				if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
					continue
				}
				name = "(" + receiver + ") " + name
			}
			lines = append(lines, "func "+name+strings.TrimPrefix(types.ExprString(d.Type), "func"))
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				lines = append(lines, specified(d.Tok, spec)...)
			}
		}
	}
	return lines
}

// specified gives each field of a struct a line, since a new one breaks nobody.
// An interface is one line, since a new method does.
func specified(keyword token.Token, spec ast.Spec) (lines []string) {
	switch s := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range s.Names {
			lines = append(lines, keyword.String()+" "+name.Name)
		}
	case *ast.TypeSpec:
		structure, ok := s.Type.(*ast.StructType)
		if !ok {
			return []string{"type " + s.Name.Name + " " + types.ExprString(s.Type)}
		}
		lines = append(lines, "type "+s.Name.Name+" struct")
		for _, field := range structure.Fields.List {
			kind := types.ExprString(field.Type)
			if field.Tag != nil {
				kind += " " + field.Tag.Value
			}
			if len(field.Names) == 0 {
				lines = append(lines, "type "+s.Name.Name+" embeds "+kind)
			}
			for _, name := range field.Names {
				lines = append(lines, "type "+s.Name.Name+" has "+name.Name+" "+kind)
			}
		}
	}
	return lines
}

func dropParameterNames(file *ast.File) {
	for node := range ast.Preorder(file) {
		signature, ok := node.(*ast.FuncType)
		if !ok {
			continue
		}
		for _, list := range []*ast.FieldList{signature.Params, signature.Results} {
			if list == nil {
				continue
			}
			var bare []*ast.Field
			for _, field := range list.List {
				bare = append(bare, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
			}
			list.List = bare
		}
	}
}
