package olm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

// sourceOf makes a catalog of lines such as "a stable 2.0.0 replaces: a.v1.0.0 | PROPERTY".
// A package's first channel is its default.
func sourceOf(t *testing.T, name string, lines ...string) *Source {
	t.Helper()
	var documents []string
	entries, known := map[string][]string{}, map[string]bool{}
	for _, line := range lines {
		line, properties, _ := strings.Cut(line, " | ")
		words := strings.SplitN(line+" ", " ", 4)
		pkg, channel, version := words[0], words[1], words[2]
		if !known[pkg] {
			documents, known[pkg] = append(documents, fmt.Sprintf("schema: olm.package\nname: %s\ndefaultChannel: %s", pkg, channel)), true
		}
		key := fmt.Sprintf("package: %s\nname: %s", pkg, channel)
		entries[key] = append(entries[key], fmt.Sprintf("{name: %s.v%s, %s}", pkg, version, words[3]))
		documents = append(documents, fmt.Sprintf("schema: olm.bundle\nname: %[1]s.v%[2]s\npackage: %[1]s\n"+
			"properties: [{type: olm.package, value: {packageName: %[1]s, version: %[2]s}}, %[3]s]", pkg, version, properties))
	}
	for key, list := range entries {
		documents = append(documents, fmt.Sprintf("schema: olm.channel\n%s\nentries: [%s]", key, strings.Join(list, ", ")))
	}
	additions, err := readDocuments(strings.NewReader(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	catalog := Catalog{}
	for _, add := range additions {
		add(catalog)
	}
	return &Source{ID: CatalogID("olm", name), Read: func() (Catalog, error) { return catalog, nil }}
}

func requires(pkg, versions string) string {
	return fmt.Sprintf(" | {type: olm.package.required, value: {packageName: %s, versionRange: %q}}", pkg, versions)
}

func api(kind, property string) string {
	return fmt.Sprintf(" | {type: %s, value: {group: x.test, version: v1, kind: %s}}", property, kind)
}

func TestResolve(t *testing.T) {
	sources := []*Source{sourceOf(t, "own",
		"a stable 1.0.0", "a stable 1.1.0 replaces: a.v1.0.0", "a stable 1.2.0 replaces: a.v1.1.0",
		`a stable 2.0.0 replaces: a.v1.2.0, skipRange: ">=1.1.0 <2.0.0"`, "a stable 2.0.1", "a stable 2.1.0 replaces: a.v2.0.0, skips: [a.v2.0.1]",
		"a fast 3.0.0",
		"capped stable 1.0.0"+requires("a", "<2.0.0"),
		"early stable 1.0.0"+requires("a", ">=3.0.0"),
		"grows stable 1.0.0"+requires("a", "<1.1.0"), "grows stable 2.0.0 replaces: grows.v1.0.0"+requires("a", ">=1.0.0"),
		"client stable 1.0.0"+api("Db", "olm.gvk.required"),
		"db1 stable 1.0.0", "db1 beta 2.0.0"+api("Db", "olm.gvk"), "db2 stable 1.0.0"+api("Db", "olm.gvk"),
		"ping stable 1.0.0"+requires("pong", ">0.0.0"), "pong stable 1.0.0"+requires("ping", ">0.0.0"),
		"abroad stable 1.0.0"+requires("other", "1.x"),
		"lost stable 1.0.0", "lost stable 2.0.0 replaces: lost.v1.0.0"+api("Gone", "olm.gvk.required"),
		"picky stable 1.0.0 | {type: olm.constraint, value: {all: {constraints: [{gvk: {group: x.test, version: v1, kind: Db}}, "+
			"{not: {constraints: [{package: {packageName: db2, versionRange: '>0.0.0'}}]}}]}}}",
		"forked stable 1.0.0", "forked stable 2.0.0",
	), sourceOf(t, "second", "other stable 1.0.0", "a stable 9.0.0")}

	for _, tt := range []struct {
		name string
		subs []Subscription
		want string
	}{
		{"the default channel's head", []Subscription{{Package: "a"}}, "a.v2.1.0"},
		{"a named channel", []Subscription{{Package: "a", Channel: "fast"}}, "a.v3.0.0"},
		{"the upgrade path", []Subscription{{Package: "a", StartingCSV: "a.v1.0.0"}}, "a.v1.0.0 a.v1.1.0 a.v2.0.0 a.v2.1.0"},
		{"from a skipped CSV", []Subscription{{Package: "a", StartingCSV: "a.v2.0.1"}}, "a.v2.0.1 a.v2.1.0"},
		{"manual approval", []Subscription{{Package: "a", StartingCSV: "a.v1.0.0", Manual: true}}, "a.v1.0.0"},
		{"the newest in a range", []Subscription{{Package: "capped"}}, "capped.v1.0.0 a.v1.2.0"},
		{"a range that holds another Subscription back", []Subscription{{Package: "a"}, {Package: "capped"}}, "a.v1.2.0 capped.v1.0.0"},
		{"a range in another channel", []Subscription{{Package: "early"}}, "early.v1.0.0 a.v3.0.0"},
		{"what is required upgrades too", []Subscription{{Package: "grows", StartingCSV: "grows.v1.0.0"}}, "grows.v1.0.0 a.v1.0.0 grows.v2.0.0 a.v1.1.0 a.v2.0.0 a.v2.1.0"},
		{"an API from a default channel", []Subscription{{Package: "client"}}, "client.v1.0.0 db2.v1.0.0"},
		{"an API from what is subscribed", []Subscription{{Package: "client"}, {Package: "db1", Channel: "beta"}}, "client.v1.0.0 db1.v2.0.0"},
		{"a cycle", []Subscription{{Package: "ping"}}, "ping.v1.0.0 pong.v1.0.0"},
		{"another catalog", []Subscription{{Package: "abroad"}}, "abroad.v1.0.0 other.v1.0.0"},
		{"a compound constraint", []Subscription{{Package: "picky"}}, "picky.v1.0.0 db1.v2.0.0"},

		{"from what is installed", []Subscription{{Package: "a", Installed: Installed{Name: "a.v1.0.0"}}}, "a.v1.1.0 a.v2.0.0 a.v2.1.0"},
		{"from a bundle that the catalog has dropped", []Subscription{{Package: "a", Installed: Installed{"a.v1.1.5", "1.1.5"}}}, "a.v2.0.0 a.v2.1.0"},
		{"from the head", []Subscription{{Package: "a", Installed: Installed{Name: "a.v2.1.0"}}}, ""},
		{"a startingCSV that is long past", []Subscription{{Package: "a", StartingCSV: "a.v0.1.0", Installed: Installed{Name: "a.v2.0.0"}}}, "a.v2.1.0"},
		{"approval up to the startingCSV", []Subscription{{Package: "a", StartingCSV: "a.v2.0.0", Manual: true, Installed: Installed{Name: "a.v1.0.0"}}}, "a.v1.1.0 a.v2.0.0"},
		{"steps that a range holds back", []Subscription{{Package: "a", Installed: Installed{Name: "a.v1.0.0"}}, {Package: "capped", Installed: Installed{Name: "capped.v1.0.0"}}}, "a.v1.1.0 a.v1.2.0"},

		{"two heads", []Subscription{{Package: "forked"}}, "0: the channel stable has 2 heads"},
		{"no such API", []Subscription{{Package: "a"}, {Package: "lost"}}, "1: lost.v2.0.0 requires the API x.test/v1 Gone, which is not in CatalogSource/olm/own, CatalogSource/olm/second"},
		{"two versions", []Subscription{{Package: "capped"}, {Package: "early"}}, "1: early.v1.0.0 → requires a.v3.0.0 conflicts with capped.v1.0.0 → requires a.v1.2.0"},
		{"two owners of an API", []Subscription{{Package: "db2"}, {Package: "db1", Channel: "beta"}}, "1: db1.v2.0.0 conflicts with db2.v1.0.0"},
	} {
		checkOutcome(t, tt.name, subscribing(tt.subs, sources...).Resolve(), tt.want)
	}

	t.Run("a required operator takes its steps too", func(t *testing.T) {
		c := subscribing([]Subscription{{Package: "grows"}}, sources...)
		from := []Installed{{"grows.v1.0.0", "1.0.0"}, {"a.v1.0.0", "1.0.0"}}
		checkOutcome(t, "from 1.0.0", c.Upgrade(c.Resolve().Operators, from), "grows.v2.0.0 a.v1.1.0 a.v2.0.0 a.v2.1.0")
	})
}

// subscribing names each Subscription by its index, and gives it the first catalog.
func subscribing(subscriptions []Subscription, sources ...*Source) *Cluster {
	c := &Cluster{Subscriptions: subscriptions}
	for i := range subscriptions {
		subscriptions[i].ID, subscriptions[i].Catalog = object.ID{Namespace: "shop", Name: fmt.Sprint(i)}, sources[0].ID
	}
	for _, source := range sources {
		c.SetSource(*source)
	}
	return c
}

// checkOutcome wants the names of all picks, or else the start of the first fault.
func checkOutcome(t *testing.T, name string, r *Resolution, want string) {
	t.Helper()
	var names []string
	for _, pick := range r.Picks {
		names = append(names, pick.Name)
	}
	if len(r.Faults) > 0 {
		if got := fmt.Sprintf("%s: %v", r.Faults[0].For.Name, r.Faults[0].Err); want == "" || !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	} else if got := strings.Join(names, " "); got != want {
		t.Errorf("%s: got %s, want %s", name, got, want)
	}
}

// Trying every version of the bystanders would take 10^12 steps.
func TestAConflictLeavesBystandersAlone(t *testing.T) {
	var lines []string
	var subs []Subscription
	for p := range 13 {
		subs = append(subs, Subscription{Package: fmt.Sprint("p", p)})
		for v := 1; v <= 10; v++ {
			lines = append(lines, fmt.Sprintf("p%d stable %d.0.0 replaces: p%[1]d.v%[3]d.0.0", p, v, v-1))
		}
	}
	subs = append(subs, Subscription{Package: "last"})
	source := sourceOf(t, "own", append(lines, "last stable 1.0.0"+requires("p0", "<3.0.0"))...)
	if r := subscribing(subs, source).Resolve(); len(r.Picks) != 14 || r.Picks[0].Name != "p0.v2.0.0" || r.Picks[1].Name != "p1.v10.0.0" {
		t.Errorf("got %v, %v", r.Picks, r.Faults)
	}
}
