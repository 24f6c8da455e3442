package redact

import (
	"slices"
	"testing"
)

func TestHideInMessage(t *testing.T) {
	for _, c := range []struct{ name, value, message, want string }{
		{"a value inside a word", "sesame", "refused opensesame", "refused open***"},
		{"in base64", "sesame", "refused c2VzYW1l", "refused ***"},
		{"in another case", "sesame", "refused SESAME", "refused ***"},
		{"in a URL", "a b&c", "GET /?p=a+b%26c", "GET /?p=***"},
		{"escaped", "a\"b\nc", `refused "a\"b\nc"`, `refused "***"`},
		{"a value in a values.yaml", "db: {password: sesame}", "the password sesame is weak", "the password *** is weak"},
		{"a short value", "Zq7", "the password Zq7 in u:Zq7@db", "the password *** in u:***@db"},
		{"a short value in base64", "Zq7", "refused WnE3", "refused ***"},
		{"a short value is no part of a word", "on", "only one is on", "only one is ***"},
		{"a digit", "1", "chart db 1.0.1 (a.yaml:1) containers[1]: the PIN 1 is not 12", "chart db 1.0.1 (a.yaml:1) containers[1]: the PIN *** is not 12"},
		{"a YAML alias", "*Xk29hQ7vLp", "unknown anchor 'Xk29hQ7vLp' referenced", "unknown anchor '***' referenced"},
		{"a YAML alias that ends early", "*ab!cdefgh", "can't parse: unknown anchor 'ab' referenced", "can't parse: unknown anchor '***' referenced"},
		{"a YAML alias in a Secret that could not be read", "", "unknown anchor 'Xk29hQ' and unknown anchor 'defaults'", "unknown anchor '***' and unknown anchor 'defaults'"},
		{"YAML's first characters", "correcthorse", "cannot unmarshal !!str `correct...` into int", "cannot unmarshal !!str `***...` into int"},
		{"a template's function", "a{{horse}}b", `function "horse" not defined`, `function "***" not defined`},
		{"a value that was cut", "correct-horse-9", "refused correct-hor.", "refused ***."},
		{"a value that was split", "user:Tr0ub4dor3", "refused pw=Tr0ub4dor3", "refused pw=***"},
		{"prose that a value shares", "my-password-1", "the password is weak", "the password is weak"},
		{"a boolean", "true", "wait is true", "wait is true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var set Set
			set.Add(c.value)
			if got := set.HideInMessage(c.message); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestValuesThatOverlapAreHiddenAsOne(t *testing.T) {
	var set Set
	set.AddData(map[string]string{"short": "sesame", "long": "sesame-open", "other": "open-door"}, false)
	if got, want := set.Hide("refused sesame-open-door and sesame"), "refused *** and ***"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAChartsSecretCountsOnlyUnderSecretSoundingKeys(t *testing.T) {
	var set Set
	set.AddData(map[string]string{"values.yaml": "{image: redis, auth: {user: violet}}"}, true)
	if got, want := set.Hide("redis violet"), "redis ***"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShortValuesDecideNothing(t *testing.T) {
	var set Set
	set.AddData(map[string]string{"replicas": "1", "user": "shop", "name": "grafana"}, false)
	set.Allow("grafana")
	if got := set.LongValuesIn("ghcr.io/shop/grafana:1 MQ=="); !slices.Equal(got, []string{"shop"}) {
		t.Errorf("got %q, want only shop", got)
	}
}

func TestScrambleKeepsTheShape(t *testing.T) {
	for text, want := range map[string]string{
		"Pass-90fz": "Qbtt-17ag", "пароль": "777777", "!!!": "x!!!", "true": "true", "": "",
		"db: {port: 5432, tls: true, hosts: [ab]}": `{"db":{"hosts":["bc"],"port":6543,"tls":true}}`,
	} {
		if got := Scramble(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
