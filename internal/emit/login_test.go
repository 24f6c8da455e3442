package emit_test

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/blueprint"
)

// dockerConfig has a login for each key, whose password is "for " and the key.
func dockerConfig(keys ...string) []byte {
	auths := map[string]any{}
	for _, key := range keys {
		auths[key] = map[string]string{"username": "user", "password": "for " + key}
	}
	return []byte(object.Key(map[string]any{"auths": auths}))
}

func TestFindLoginTakesTheLongestPrefix(t *testing.T) {
	const address = "registry.internal/site/shop"
	for _, tt := range []struct {
		want   string
		others []string
	}{
		{"registry.internal", []string{"registry.internal/audit", "registry.internal/treasury"}},
		{"registry.internal/site", []string{"registry.internal", "registry.internal/treasury"}},
		{"registry.internal/site/shop", []string{"registry.internal/site", "registry.internal/site/shop/charts"}},
		{"registry.internal", []string{"registry.internal/sit", "registry.internal/site/sho", "registry.internal/site/shop-next"}},
		{"https://registry.internal/site/", []string{"registry.internal", "https://registry.internal/zone"}},
		{"http://Registry.Internal/site", []string{"https://registry.internal/v1/"}},
		{"https://registry.internal/v2/site", []string{"https://registry.internal/v2/", "https://registry.internal/v2/zone"}},
		{"https://registry.internal/v1/", []string{"registry.internal:5000"}},
		{"registry.internal:443/site", []string{"registry.internal"}},
		{"*.internal/site", []string{"registry.internal"}},
		{"registry.internal", []string{"*.internal"}},
		{"", []string{"registry.internal/audit", "registry.internal:5000", "registry.internal.example.com", "*", "*.registry.internal"}},
	} {
		keys := tt.others
		if tt.want != "" {
			keys = append(keys, tt.want)
		}
		login, err := emit.FindLogin("--pull-secret", dockerConfig(keys...), address)
		if tt.want == "" {
			if !errors.Is(err, blueprint.ErrInvalid) || strings.Contains(err.Error(), "for registry.internal/audit") {
				t.Errorf("among %q: got %v, %v; want a refusal with no password", keys, login, err)
			}
		} else if err != nil || login.Password != "for "+tt.want {
			t.Errorf("among %q: got %v, %v; want the login for %s", keys, login, err, tt.want)
		}
	}
}

func TestFindLoginTriesOtherNamesInTurn(t *testing.T) {
	addresses := []string{"registry.cluster.local/site/shop", "localhost:5000/site/shop"}
	for want, keys := range map[string][]string{
		"localhost:5000/site":    {"localhost:5000/site", "localhost:5000/zone"},
		"registry.cluster.local": {"localhost:5000/site", "registry.cluster.local"},
	} {
		login, err := emit.FindLogin("--pull-secret", dockerConfig(keys...), addresses...)
		if err != nil || login.Password != "for "+want {
			t.Errorf("among %q: got %v, %v; want the login for %s", keys, login, err, want)
		}
	}
}

func TestThePullSecretHoldsOneLoginUnderTheBareHost(t *testing.T) {
	secret := emit.PullSecret{
		Site: emit.Site{Registry: sitePrefix, SecretRef: "pull"}, Blueprint: "shop",
		Config: dockerConfig("registry.internal/audit", "registry.internal/site", "registry.internal/treasury"),
	}
	objects, err := secret.AddTo(nil, []string{"flux-system"})
	if err != nil || len(objects) != 1 {
		t.Fatalf("got %v, %v", objects, err)
	}
	encoded, _, _ := unstructured.NestedString(objects[0].Object, "data", ".dockerconfigjson")
	got, _ := base64.StdEncoding.DecodeString(encoded)
	auth := base64.StdEncoding.EncodeToString([]byte("user:for registry.internal/site"))
	want := `{"auths":{"registry.internal":{"username":"user","password":"for registry.internal/site","auth":"` + auth + `"}}}`
	if string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
