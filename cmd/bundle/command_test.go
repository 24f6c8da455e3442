package main

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/oci"
)

func TestFlagsGoAnywhere(t *testing.T) {
	for _, tt := range []struct{ line, variable, want string }{
		{"--key a dir", "", `["dir"] ["a"] false`},
		{"dir --key a", "", `["dir"] ["a"] false`},
		{"dir --json x --key=a,b y --key c", "", `["dir" "x" "y"] ["a,b" "c"] true`},
		{"--key a -- --json -h", "", `["--json" "-h"] ["a"] false`},
		{"- --key a", "", `["-"] ["a"] false`},
		{"help --key a", "", `["help"] ["a"] false`},
		{"dir", "a\nb", `["dir"] ["a" "b"] false`},
		{"dir --key c", "a", `["dir"] ["c"] false`},
		{"dir", "", "missing --key PUB"},
		{"", "", "missing DIR and --key PUB"},
	} {
		t.Setenv("BUNDLE_PUBLIC_KEY", tt.variable)
		var got string
		cmd := command{name: "try", usage: "DIR [NAME...] --key PUB", flags: []cli.Flag{publicKeyFlag()}}
		cmd.run = func(_ context.Context, c *call) error {
			got = fmt.Sprintf("%q %q %v", c.Args().Slice(), c.list("key"), c.out.JSON)
			return nil
		}
		if err := cmd.execute(t.Context(), ui.New(io.Discard, io.Discard), strings.Fields(tt.line)); err != nil {
			got, _, _ = strings.Cut(err.Error(), "\n")
		}
		if got != tt.want {
			t.Errorf("%q: got %s, want %s", tt.line, got, tt.want)
		}
	}
}

func TestALineBreakInOneValueSetsNoOtherVariable(t *testing.T) {
	_, _, err := splitFlags([]cli.Flag{setFlag()}, []string{"--set", "title=a\nnamespace=shop"})
	if err == nil || !strings.Contains(err.Error(), "one line") {
		t.Errorf("got %v", err)
	}
}

func TestEveryExampleFitsItsCommand(t *testing.T) {
	for _, cmd := range commands() {
		tried := false
		cmd.run = func(context.Context, *call) error { tried = true; return nil }
		for line := range strings.Lines(strings.ReplaceAll(cmd.example, "\\\n", "")) {
			_, rest, found := strings.Cut(line, "bundle "+cmd.name)
			if !found {
				continue
			}
			rest, _, _ = strings.Cut(rest, " | ")
			rest, _, _ = strings.Cut(rest, " > ")
			if err := cmd.execute(t.Context(), ui.New(io.Discard, io.Discard), strings.Fields(rest)); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
		if !tried {
			t.Errorf("%s has no example", cmd.name)
		}
	}
}

func TestAnEmptyValueClearsAKeptSetting(t *testing.T) {
	site := emit.Site{SecretRef: "pull", ServiceAccount: "deployer", CA: []byte("pem"), Registry: oci.Prefix{Registry: "site.test"}, Namespace: "kept"}
	cmd := command{name: "try", flags: withSiteFlags(), run: func(_ context.Context, c *call) error { return c.overrideSettings(&site) }}
	try := func(words ...string) error { return cmd.execute(t.Context(), ui.New(io.Discard, io.Discard), words) }
	if err := try("--secret-ref"); err == nil {
		t.Error("a flag with no value at all was taken")
	}
	err := try("--secret-ref", "", "--service-account=", "--ca", "", "--registry", "")
	if err != nil || !reflect.DeepEqual(site, emit.Site{Namespace: "kept"}) {
		t.Errorf("got %+v, %v", site, err)
	}
}
