package budget

import (
	"errors"
	"strings"
	"testing"
	"text/template"

	sprig "github.com/go-task/slim-sprig/v3"

	"github.com/bundle/bundle/internal/yamlfile"
)

type version struct{ Major int }

func (*version) String() string { return "a version" }

func run(text string, counted bool) (string, error) {
	var b Budget
	defer b.Close()
	t := template.New("t").Funcs(sprig.TxtFuncMap())
	if counted {
		t.Funcs(b.Funcs(sprig.TxtFuncMap()))
		text = Instrument(text, "{{", "}}")
	}
	if _, err := t.Parse(text); err != nil {
		return "", err
	}
	var out strings.Builder
	err := t.Execute(&out, map[string]any{"list": []any{1, "two", nil}, "kube": &struct{ Version version }{}})
	return out.String(), err
}

var harmless = []string{
	"", "plain {", " {{ 1 }} { {{- 2 }} {", "{{ 1 -}} \n x \n {{- 2 -}} \n", "{{-3}} {{ -3 }} {{- -3 -}}",
	`{{ .absent }} {{ .kube.Version }} {{ (.kube).Version.Major }} {{ index .list 2 }}`,
	`{{ "}} | ) \" {{" }} {{ '"' }} {{ '\'' }} ` + "{{ `\\` }} {{ `a\n}}` | quote }}",
	"a {{/* {{ end }} \" */}} b {{- /* c */ -}} d", "{{ 1 }} {{/* last */ -}} x",
	`{{ $a := 1 }}{{ $a = 2 }}{{$b:=3}}{{ $a }}{{ $ | len }}{{ ($c := 4) }}`,
	"{{ range $i, $v := .list -}} \n{{ if eq $i 0 }} {{- continue }}{{ else if eq $i 2 }}{{ break }}{{ end }}<{{ $v }}> {{- else }}none{{ end }}",
	`{{ with .absent }}a{{ else with .list }}{{ . }}{{ else }}c{{ end }}{{if(1)}}d{{end}}`,
	"{{ define \"a\" -}} \n <{{ . }}> \n {{- end }} {{ template \"a\" 1 }}{{ block \"b\" 2 }}{{range 2}}{{ . }}{{end}}{{ end }}",
	`{{ define "a" }}kept{{ end }}{{ define "a" }} {{/* empty */}} {{ end }}{{ template "a" }}`,
	"{{ toJson .list }} {{ .list|toJson|fromJson }} {{ toJson (list\n1 (toJson 2)) | upper }} {{ toJson nil }} {{ .absent | toJson }}",
	`{{ printf "%05d %[1]s" 1 }} {{ repeat 3 "a" }} {{ until 3 }} {{ seq 1 2 5 }} {{ splitList "," "a,b" | join "-" | indent 2 }}`,
	`{{ if 1 }}`, `{{ end }}`, `{{ (1 }}`, `{{ 1) }}`, `{{ "a }}`, `{{ }}`, `{{/* a }}`, `{{ fail "no" }}`,
}

func FuzzInstrumentChangesNoOutput(f *testing.F) {
	for _, text := range harmless {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := run(text, true)
		if errors.Is(err, yamlfile.ErrLimit) {
			t.Skip()
		}
		want, wantErr := run(text, false)
		if got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%q as %q\n got %q, %v\nwant %q, %v", text, Instrument(text, "{{", "}}"), got, err, want, wantErr)
		}
	})
}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	kilobyte := strings.Repeat("x", 1024)
	for text, want := range map[string]string{
		`{{ range 1000000000 }}` + kilobyte + `{{ end }}`:                                 "print more than 48 MiB",
		`{{ range 1000000000 }}` + kilobyte + `{{ continue }}{{ end }}`:                   "print more than 48 MiB",
		`{{ $s := repeat 1000000 "x" }}{{ range 100000 }}{{ $s }}{{ end }}`:               "print more than 48 MiB",
		`{{ range 1000000000000 }}{{ end }}`:                                              "10 million steps",
		`{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`:                    "a string or a list of more than",
		`{{ $l := list 1 }}{{ range 64 }}{{ $l = concat $l $l }}{{ end }}`:                "a string or a list of more than",
		`{{ $l := list }}{{ range 1000000 }}{{ $l = append $l 1 }}{{ end }}`:              "build more than 256 MiB",
		`{{ $l := list 1 }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}{{ toJson $l }}`:   "a string or a list of more than",
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`:                               "a dict that holds itself",
		`{{ $_ := repeat 4000000000000000000 "xxxx" }}`:                                   "a string or a list of more than",
		`{{ $_ := until 10000000000 }}`:                                                   "a string or a list of more than",
		`{{ $_ := untilStep 0 -10000000000 -1 }}`:                                         "a string or a list of more than",
		`{{ $_ := seq 10000000000 }}`:                                                     "a string or a list of more than",
		`{{ $_ := indent 10000000000 "x" }}`:                                              "a string or a list of more than",
		`{{ $s := repeat 100000 "x" }}{{ $_ := replace "x" $s $s }}`:                      "a string or a list of more than",
		`{{ $s := repeat 100000 "x" }}{{ $_ := regexReplaceAll "." $s $s }}`:              "a string or a list of more than",
		`{{ $_ := join (repeat 100000 "x") (until 100000) }}`:                             "a string or a list of more than",
		`{{ $_ := printf (repeat 10000 "%1000000[1]d") 1 }}`:                              "a string or a list of more than",
		`{{ define "a" }}{{ template "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`: "more than 300 deep",
	} {
		if _, err := run(text, true); !errors.Is(err, yamlfile.ErrLimit) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.90s: got %.300v, want %q", text, err, want)
		}
	}
}

func TestUninstrument(t *testing.T) {
	const action = `{{ tpl .Values.a . | fromYaml | toYaml }}`
	if got := Uninstrument(Instrument(action, "{{", "}}")); !strings.Contains(got, action) {
		t.Errorf("got %s", got)
	}
}
