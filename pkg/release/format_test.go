package release

import "testing"

func TestARecordHasTheLowestFormatThatSaysAllOfIt(t *testing.T) {
	nested := func(r Redirect) Record {
		return Record{Redirects: map[string][]Redirect{"key": {{Action: UseSource, Children: []Redirect{r}}}}}
	}
	for name, tt := range map[string]struct {
		record Record
		want   int
	}{
		"a chart":              {nested(Redirect{Action: UseChart}), 1},
		"a FluxInstance":       {nested(Redirect{Action: UseDistribution, DropSync: true}), 1},
		"a variable's version": {Record{Clusters: []Cluster{{VariableVersions: []VariableVersion{{}}}}}, 1},
		"a file":               {Record{Files: []File{{}}}, 2},
		"a plain copy":         {Record{Charts: []Chart{{PlainCopy: Manifest{Size: 1}}}}, 2},
		"one cluster":          {Record{OnlyCluster: "north"}, 2},
		"a copy":               {Record{CopyOf: "shop"}, 2},
		"a version of Flux":    {Record{Clusters: []Cluster{{}, {FluxVersion: "2.8"}}}, 2},
		"embedded manifests":   {nested(Redirect{Action: UseDistribution, EmbeddedVersion: "2.x"}), 2},
		"an expression":        {nested(Redirect{Action: UseChart, Expressions: []Expression{{}}}), 2},
		"an Alert":             {nested(Redirect{Action: Watch}), 2},
		"a policy":             {nested(Redirect{Action: Exempt}), 2},
		"the operator's CA":    {nested(Redirect{Action: TrustCA}), 2},
	} {
		if got := tt.record.lowestFormat(); got != tt.want {
			t.Errorf("a record with %s has format %d, want %d", name, got, tt.want)
		}
	}
}
