package yamlfile

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func utf16(t *testing.T, text string, mark unicode.BOMPolicy) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// aliasesOfAliases expands to 9 to the power of levels values.
func aliasesOfAliases(levels int) string {
	text := "l0: &l0 x\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	return text
}

func TestLimits(t *testing.T) {
	nested := func(open, end string, levels int) string {
		return strings.Repeat(open, levels) + "x" + strings.Repeat(end, levels)
	}
	var indented strings.Builder
	for i := range MaxDepth + 1 {
		indented.WriteString(strings.Repeat(" ", i) + "a:\n")
	}
	for name, test := range map[string]struct{ text, want string }{
		"anchors and merges":        {"a: &base {x: 1}\nb: {<<: *base}", ""},
		"many aliases":              {aliasesOfAliases(5), ""},
		"nesting at the limit":      {nested("[", "]", MaxDepth), ""},
		"brackets in text":          {"a: |\n  " + nested("[", "]", 1000), ""},
		"no YAML":                   {"{{ if &a }} *a: : [", ""},
		"alias in its own anchor":   {"data: &a\n  more: *a", "line 2: an alias lies inside its own anchor"},
		"merge of its own anchor":   {"a: &a {<<: *a}", "inside its own anchor"},
		"in a later document":       {"a: 1\n---\n---\nb: &b [*b]", "line 4: an alias"},
		"in UTF-16":                 {utf16(t, "a: &a [*a]", unicode.UseBOM), "inside its own anchor"},
		"aliases of aliases":        {aliasesOfAliases(10), "line 7: aliases expand to more than"},
		"spread over documents":     {strings.Repeat(aliasesOfAliases(5)+"---\n", 10), "aliases expand"},
		"aliases of a long text":    {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "aliases expand"},
		"deep brackets":             {nested("[", "]", MaxDepth+1), "nests deeper than 200"},
		"deep, with closers":        {nested(`["]",`, "]", MaxDepth+1), "nests deeper"},
		"deep dashes":               {nested("- ", "", MaxDepth+1), "nests deeper"},
		"deep indentation":          {indented.String(), "nests deeper"},
		"deep through an alias":     {"a: &a " + nested("[", "]", 150) + "\nb: " + strings.Replace(nested("[", "]", 150), "x", "*a", 1), "line 2: it nests deeper"},
		"past the parser's depth":   {nested("[", "]", 20_000), "nests deeper"},
		"larger than a file may be": {strings.Repeat("#", MaxFileBytes+1), "larger than 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			data := []byte(test.text)
			if test.want == "" {
				if err := Check(data); err != nil {
					t.Fatal(err)
				}
				return
			}
			_, valuesErr := Values(data)
			_, documentsErr := Documents(data)
			for _, err := range []error{Check(data), Unmarshal(data, new(any)), valuesErr, documentsErr} {
				if !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %q", err, test.want)
				}
			}
		})
	}
}

func TestReadFileNamesAFileThatIsTooLarge(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge.yaml")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 1<<32)); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), "huge.yaml: it is larger") {
		t.Errorf("got %v", err)
	}
}

func TestValuesGoByTheByteOrderMark(t *testing.T) {
	const text = "a: 1\r\n---\r\nb: é\r\n"
	want := []any{map[string]any{"a": int64(1)}, map[string]any{"b": "é"}}
	for _, saved := range []string{text, "\ufeff" + text, utf16(t, text, unicode.UseBOM)} {
		if got, err := Values([]byte(saved)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", saved, got, err)
		}
	}
	if _, err := Values([]byte(utf16(t, text, unicode.IgnoreBOM))); !errors.Is(err, ErrEncoding) {
		t.Errorf("with no mark: got %v", err)
	}
}

func TestDecode(t *testing.T) {
	type hosts struct {
		Format int                  `json:"format"`
		Hosts  map[netip.Addr]*bool `json:"hosts"`
	}
	decode := func(text string) (hosts, error) {
		var into hosts
		r := Reader{File: "f"}
		r.Decode(r.Parse([]byte(text)), &into)
		return into, r.Err()
	}
	got, err := decode("format: 1\r\nhosts: {127.0.0.1: true}")
	want := hosts{1, map[netip.Addr]*bool{netip.MustParseAddr("127.0.0.1"): new(true)}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = decode("format: one\nhosts: {A B: true}\nhost: 1")
	for _, fault := range []string{"f:1: format:", "f:2: hosts.A B: ParseAddr", "f:3: host: unknown field"} {
		if !strings.Contains(fmt.Sprint(err), fault) {
			t.Errorf("got %v, want %q", err, fault)
		}
	}
}
