package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func TestAGuessThatAProxyBlocksIsNotAbsent(t *testing.T) {
	t.Parallel()
	const guess = "registry.example.test/shop/backup:1.2"
	lock := func(key string, status int) (string, error) {
		proxy := lab.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }), lab.ServerOptions{})
		dir := lab.WriteFiles(t, map[string]string{
			"blueprint.yaml": "apiVersion: bundle/v1\nkind: Blueprint\nmetadata: {name: shop, version: 1.0.0}\nkustomize: [{name: apps, path: ./apps}]\n",
			"apps/a.yaml":    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: default}\ndata: {" + key + `: "` + guess + `"}`,
		})
		cmd := lab.Command(t, lab.Binary(t), "lock", dir)
		cmd.Env = append(cmd.Env, "HTTPS_PROXY="+proxy.URL, "https_proxy="+proxy.URL)
		_, err := lab.Output(cmd)
		return lab.ReadFiles(t, dir)["blueprint.lock"], err
	}
	if _, err := lock("image", http.StatusForbidden); err == nil || !strings.Contains(err.Error(), "NO_PROXY") || strings.Contains(err.Error(), "--username") {
		t.Errorf("under an image's key: %v", err)
	}
	if pins, err := lock("backup", http.StatusForbidden); err != nil || strings.Contains(pins, guess) {
		t.Errorf("under another key: %v\n%s", err, pins)
	}
	if pins, err := lock("image", http.StatusBadGateway); err != nil || !strings.Contains(pins, guess) {
		t.Errorf("a host that the proxy can't reach: %v\n%s", err, pins)
	}
}
