package nodes

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/yaml"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

var prefix = oci.Prefix{Registry: "site.test:8443", Path: "p"}

func recordOf(t *testing.T, images ...string) release.Record {
	t.Helper()
	record := release.Record{Name: "shop", Version: "1.0.0", Clusters: []release.Cluster{{Name: "old", KubeVersion: "1.34.2"}, {Name: "new", KubeVersion: "1.36.0"}}}
	for _, image := range images {
		ref, err := oci.ParseImage(image)
		if err != nil {
			t.Fatal(err)
		}
		record.Images = append(record.Images, release.Image{Ref: ref, Manifest: release.Manifest{Digest: digest.FromString(image)}})
	}
	return record
}

func TestFormats(t *testing.T) {
	record := recordOf(t, "redis:8", "redis:7", "up.test:5000/a.b/app:1")
	nested := Site{Layout: release.Layout{Prefix: prefix}, CA: []byte("PEM"), Login: &emit.Login{Username: "yes", Password: "a\"b\n#: {c"}}
	flat := Site{Layout: release.Layout{Prefix: prefix, Flat: true}, PlainHTTP: true, CA: []byte("unused")}
	const login = `auth: {username: "yes", password: "a\"b\n#: {c"}`
	const sources = `[{source: docker.io, mirrors: [site.test:8443/p/docker.io], mirrorSourcePolicy: NeverContactSource},
		{source: up.test:5000, mirrors: [site.test:8443/p/up.test_5000], mirrorSourcePolicy: NeverContactSource}]`
	const meta = `apiVersion: config.openshift.io/v1, metadata: {name: bundle-shop, labels: {app.kubernetes.io/managed-by: bundle, app.kubernetes.io/part-of: shop}}`
	for _, tt := range []struct {
		format Format
		site   Site
		want   []string
		steps  []string
	}{
		{K3s, nested, []string{`{configs: {"site.test:8443": {tls: {ca_file: /etc/rancher/site-ca.crt}, ` + login + `}}, mirrors: {
			docker.io: {endpoint: ["https://site.test:8443"], rewrite: {"^(.*)$": p/docker.io/$1}},
			"up.test:5000": {endpoint: ["https://site.test:8443"], rewrite: {"^(.*)$": p/up.test_5000/$1}}}}`},
			[]string{"--disable-default-registry-endpoint", "/etc/rancher/site-ca.crt"}},
		{K3s, flat, []string{`{mirrors: {"site.test:8443": {endpoint: ["http://site.test:8443"]},
			docker.io: {endpoint: ["http://site.test:8443"], rewrite: {^library/redis$: p/docker.io__library__redis}},
			"up.test:5000": {endpoint: ["http://site.test:8443"], rewrite: {'^a\.b/app$': p/up.test_5000__a.b__app}}}}`}, nil},
		{Talos, nested, []string{`{machine: {registries: {config: {"site.test:8443": {tls: {ca: UEVN}, ` + login + `}}, mirrors: {
			docker.io: {endpoints: ["https://site.test:8443/v2/p/docker.io"], overridePath: true, skipFallback: true},
			"up.test:5000": {endpoints: ["https://site.test:8443/v2/p/up.test_5000"], overridePath: true, skipFallback: true}}}}}`}, nil},
		{Talos, Site{Layout: nested.Layout, PlainHTTP: true}, []string{`{machine: {registries: {mirrors: {"site.test:8443": {endpoints: ["http://site.test:8443"]},
			docker.io: {endpoints: ["http://site.test:8443/v2/p/docker.io"], overridePath: true, skipFallback: true},
			"up.test:5000": {endpoints: ["http://site.test:8443/v2/p/up.test_5000"], overridePath: true, skipFallback: true}}}}}`}, nil},
		{OpenShift, nested, []string{
			`{kind: ImageDigestMirrorSet, ` + meta + `, spec: {imageDigestMirrors: ` + sources + `}}`,
			`{kind: ImageTagMirrorSet, ` + meta + `, spec: {imageTagMirrors: ` + sources + `}}`},
			[]string{"site.test..8443", "pull-secret"}},
		{CRIO, flat, []string{`{aliases: {redis: docker.io/library/redis, library/redis: docker.io/library/redis}, registry: [
			{prefix: docker.io/library/redis, location: docker.io/library/redis, blocked: true, mirror: [{location: site.test:8443/p/docker.io__library__redis, insecure: true}]},
			{location: site.test:8443/p/docker.io__library__redis, insecure: true},
			{prefix: up.test:5000/a.b/app, location: up.test:5000/a.b/app, blocked: true, mirror: [{location: site.test:8443/p/up.test_5000__a.b__app, insecure: true}]},
			{location: site.test:8443/p/up.test_5000__a.b__app, insecure: true}]}`}, nil},
	} {
		settings, err := Generate(record, tt.format, tt.site)
		if err != nil {
			t.Fatal(err)
		}
		file := settings.Files[0]
		documents := strings.Split(file.Content, "---\n")
		if tt.format == CRIO {
			var content any
			if err := toml.Unmarshal([]byte(file.Content), &content); err != nil {
				t.Fatal(err)
			}
			asYAML, _ := yaml.Marshal(content)
			documents = []string{string(asYAML)}
		}
		if !reflect.DeepEqual(decode(t, documents), decode(t, tt.want)) {
			t.Errorf("%s gave:\n%s\nwant:\n%s", tt.format, file.Content, tt.want)
		}
		if file.Secret != strings.Contains(file.Content, "password") {
			t.Errorf("%s: Secret is %t", tt.format, file.Secret)
		}
		for _, step := range tt.steps {
			if !strings.Contains(strings.Join(settings.Steps, "\n"), step) {
				t.Errorf("%s: no step mentions %s: %q", tt.format, step, settings.Steps)
			}
		}
	}
}

func decode(t *testing.T, documents []string) []any {
	t.Helper()
	decoded := make([]any, len(documents))
	for i, document := range documents {
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(document, "\t", " ")), &decoded[i]); err != nil {
			t.Fatal(err)
		}
	}
	return decoded
}

func TestPolicyFollowsTheClusterVersion(t *testing.T) {
	for _, tt := range []struct{ cluster, flag, want string }{
		{"", "", "v1beta1"}, {"old", "", "v1beta1"}, {"new", "", "v1"}, {"new", "1.35", "v1beta1"}, {"", "v1.37.1+k3s1", "v1"},
	} {
		settings, err := Generate(recordOf(t, "redis:8"), AdmissionPolicy, Site{Layout: release.Layout{Prefix: prefix}, Cluster: tt.cluster, KubeVersion: tt.flag})
		if err != nil || strings.Count(settings.Files[0].Content, "apiVersion: admissionregistration.k8s.io/"+tt.want+"\n") != 2 {
			t.Errorf("%+v: got %+v, %v", tt, settings, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	flat := Site{Layout: release.Layout{Flat: true}}
	for _, tt := range []struct {
		format Format
		site   Site
		want   string
	}{
		{Containerd, flat, "--format admission-policy"},
		{Talos, flat, "--format admission-policy"},
		{Talos, Site{CA: []byte("-----BEGIN EC PRIVATE KEY-----")}, "private key"},
		{K3s, Site{PullSecret: "pull"}, "--auth"},
		{AdmissionPolicy, Site{PullSecret: `a"}] + [{"b`}, "can't name a Secret"},
		{AdmissionPolicy, Site{KubeVersion: "1.33"}, "1.34 or later"},
		{AdmissionPolicy, Site{Cluster: "other"}, "old, new"},
	} {
		if _, err := Generate(recordOf(t, "redis:8"), tt.format, tt.site); !errors.Is(err, blueprint.ErrInvalid) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", tt.format, err, tt.want)
		}
	}
}

func TestTheLoginForNodes(t *testing.T) {
	for config, want := range map[string]string{
		`{"auths": {"site.test:8443": {"auth": "dTpwOnE="}, "site.test": {"auth": "eDp5"}}}`:                                                "u p:q",
		`{"auths": {"https://site.test:8443/v1/": {"username": "u", "password": "p"}}}`:                                                     "u p",
		`{"auths": {"site.test:8443": {"auth": "eDp5"}, "site.test:8443/p": {"auth": "dTpw"}, "site.test:8443/private": {"auth": "eDp5"}}}`: "u p",
		`{"auths": {"site.test:8443": {}}, "credsStore": "desktop"}`:                                                                        "credential helper",
		`{"auths": {"site.test": {"auth": "dTpw"}}}`:                                                                                        `among ["site.test"]`,
		`{"auths": {"site.test:8443": {"auth": "dTr/"}}}`:                                                                                   "not UTF-8",
		"\ufeff" + `{"auths": {"site.test:8443": {"auth": "dTpw"}}}` + "\r\n":                                                               "u p",
		`user:hunter2`: "not a Docker config",
	} {
		if login, err := emit.FindLogin("--auth", []byte(config), prefix.String()); err == nil && login.Username+" "+login.Password != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %s", config, login, err, want)
		}
	}
}
