package emit_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/release"
)

func TestEverySourceLogsInWithTheProvider(t *testing.T) {
	site := emit.Site{Provider: "aws", SecretRef: "from-before", Registry: sitePrefix}
	record := release.Record{Redirects: withRedirect(release.Redirect{Action: release.UseHelmChart, Artifact: digestOf("2")})}
	set := setOf(record, site, release.Kustomization{Name: "apps", Redirects: "set"})
	follower := emit.Follower{Blueprint: "shop", Tag: sitePrefix.Repository("shop")}.Objects(site, nil)

	var kinds []string
	for _, content := range slices.Concat(set.Sources, follower) {
		if o := object.New(content); o.Text("spec", "provider") == "aws" && o.Text("spec", "secretRef", "name") == "" {
			kinds = append(kinds, content.GetKind())
		}
	}
	if want := []string{object.OCIRepository, object.HelmRepository, object.OCIRepository}; !slices.Equal(kinds, want) {
		t.Errorf("%v use the provider, want %v", kinds, want)
	}
}

func TestTheProviderIsASiteSetting(t *testing.T) {
	channel := emit.Site{Registry: sitePrefix}
	taken := channel.Inherit(emit.Site{Provider: "gcp"}, sitePrefix).All()
	if channel.Provider != "gcp" || !slices.Equal(taken, []string{"--provider"}) || channel.Check() != nil {
		t.Errorf("got %+v, with %q taken", channel, taken)
	}
	channel.Provider = "ecr"
	if err := channel.Check(); err == nil || !strings.Contains(err.Error(), "aws, azure, gcp") {
		t.Errorf("got %v", err)
	}
}
