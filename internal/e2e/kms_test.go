package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

// kmsUser has no key file until keygen writes the public one.
func kmsUser(t *testing.T, key string, env ...string) *user {
	t.Helper()
	dir := t.TempDir()
	u := &user{dir: dir, key: key, pub: filepath.Join(dir, "vendor.pub"), env: env}
	u.run(t, "keygen", "--from", key, "-o", filepath.Join(dir, "vendor"))
	return u
}

func settingsOnly(t *testing.T, more string) string {
	return lab.WriteFiles(t, map[string]string{
		"blueprint.yaml":     "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nkustomize: [{name: apps, path: ./apps}]\n" + more,
		"apps/settings.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: default}\n",
	})
}

func TestAKeyInVault(t *testing.T) {
	parallel(t)
	address := lab.FreeAddress(t)
	env := []string{"VAULT_ADDR=http://" + address, "VAULT_TOKEN=lab-token"}
	server := lab.StartProcess(t, lab.Command(t, "vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=lab-token", "-dev-listen-address="+address))
	try := func(program string, args ...string) error {
		cmd := lab.Command(t, program, args...)
		cmd.Env = append(cmd.Env, env...)
		_, err := lab.Output(cmd)
		return err
	}
	server.Await(t, func() error { return try("vault", "secrets", "enable", "transit") })
	for name, kind := range map[string]string{"release": "ecdsa-p256", "next": "rsa-2048", "edwards": "ed25519"} {
		if err := try("vault", "write", "transit/keys/"+name, "type="+kind); err != nil {
			t.Fatal(err)
		}
	}

	u := kmsUser(t, "hashivault://release", env...)
	archive, _ := u.pack(t, settingsOnly(t, ""))
	u.run(t, "verify", archive, "--key", u.key)
	u.exits(t, 3, "verify", archive, "--key", "hashivault://next")
	site := lab.NewRegistry(t, lab.RegistryOptions{})
	ref := u.deliver(t, archive, site)
	if withFile := u.run(t, "emit", ref, "--key", u.pub); u.run(t, "emit", ref, "--key", u.key) != withFile {
		t.Error("Flux gets another key than the file's")
	}
	u.run(t, "sign", ref, "--key", "hashivault://next", "--trust", u.key)
	image := strings.TrimPrefix(ref, "oci://")
	for _, key := range []string{u.key, kmsUser(t, "hashivault://next", env...).pub} {
		if err := try("cosign", "verify", "--key", key, "--insecure-ignore-tlog", "--allow-http-registry", image); err != nil {
			t.Error(err)
		}
	}

	// The release stands in for an upstream image that the key has signed.
	requiring := func(key string) string {
		return settingsOnly(t, "images: {include: ['"+image+"']}\nverify: [{image: '*', key: '"+key+"'}]\n")
	}
	u.run(t, "pack", requiring(u.key), "--key", u.key, "-o", filepath.Join(t.TempDir(), "shop.tar"))

	_, stderr := u.exits(t, 2, "verify", archive, "--key", "hashivault://edwards")
	mentions(t, stderr, "Flux verifies with SHA-256")
	u.env = append(u.env, "VAULT_TOKEN=wrong")
	_, stderr = u.exits(t, 1, "verify", archive, "--key", u.key)
	mentions(t, stderr, "hashivault://release", "permission denied")
}

// The clouds' SDKs get made-up logins and a stand-in's address, so they look for no instance metadata.
func TestKeysInTheClouds(t *testing.T) {
	parallel(t)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, _ := x509.MarshalPKIXPublicKey(key.Public())
	holdsKey := func(t *testing.T, u *user) {
		got, err := os.ReadFile(u.pub)
		if want := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}); string(got) != string(want) {
			t.Errorf("keygen wrote %q (%v), want %q", got, err, want)
		}
	}

	t.Run("AWS", func(t *testing.T) {
		kms := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var asked struct{ Message []byte }
			_ = json.NewDecoder(r.Body).Decode(&asked)
			answer := map[string]any{"PublicKey": der, "KeyMetadata": map[string]any{"SigningAlgorithms": []string{"ECDSA_SHA_256"}}}
			if r.Header.Get("X-Amz-Target") == "TrentService.Sign" {
				answer["Signature"], _ = ecdsa.SignASN1(rand.Reader, key, asked.Message)
			}
			_ = json.NewEncoder(w).Encode(answer)
		}), lab.ServerOptions{})
		u := kmsUser(t, "awskms:///alias/release", "AWS_ENDPOINT_URL_KMS="+kms.URL, "AWS_EC2_METADATA_DISABLED=true",
			"AWS_REGION=eu-west-1", "AWS_ACCESS_KEY_ID=made-up", "AWS_SECRET_ACCESS_KEY=made-up")
		holdsKey(t, u)
		archive, _ := u.pack(t, settingsOnly(t, ""))
		u.run(t, "verify", archive, "--key", u.pub)
	})

	// This stand-in sends no challenge, so the SDK asks for no token.
	t.Run("Azure", func(t *testing.T) {
		point, _ := key.PublicKey.Bytes()
		encode := base64.RawURLEncoding.EncodeToString
		vault := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(map[string]any{"key": map[string]string{"kty": "EC-HSM", "crv": "P-256", "x": encode(point[1:33]), "y": encode(point[33:])}})
		}), lab.ServerOptions{TLS: true})
		holdsKey(t, kmsUser(t, "azurekms://"+vault.Host+"/release", "SSL_CERT_FILE="+vault.CAFile, "AZURE_AUTHORITY_HOST="+vault.URL,
			"AZURE_TOKEN_CREDENTIALS=EnvironmentCredential", "AZURE_TENANT_ID=made-up", "AZURE_CLIENT_ID=made-up", "AZURE_CLIENT_SECRET=made-up"))
	})

	// Google's SDK takes no address from the environment. A name that its module refuses shows at least that it is linked.
	t.Run("Google", func(t *testing.T) {
		_, stderr := new(user).exits(t, 2, "keygen", "--from", "gcpkms://release", "-o", filepath.Join(t.TempDir(), "vendor"))
		mentions(t, stderr, "gcpkms://projects/")
	})
}
