package kube

import (
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
)

func TestHealthHasHelmsOwnReason(t *testing.T) {
	entry := func(conditionType, status, reason, message string) string {
		return "{type: " + conditionType + ", status: '" + status + "', reason: " + reason + ", message: " + message + ", observedGeneration: 1}, "
	}
	rolledBack := entry("Ready", "False", "RollbackSucceeded", "rolled back") + entry("Remediated", "True", "RollbackSucceeded", "rolled back")
	for _, tt := range []struct{ metadata, conditions, want string }{
		{"", rolledBack + entry("Released", "False", "UpgradeFailed", "quota exceeded"), "quota exceeded\nrolled back"},
		{"", rolledBack + entry("Released", "True", "UpgradeSucceeded", "upgraded") + entry("TestSuccess", "False", "TestFailed", "a test failed"), "a test failed\nrolled back"},
		{"", entry("Ready", "False", "UpgradeFailed", "quota exceeded") + entry("Released", "False", "UpgradeFailed", "quota exceeded"), "quota exceeded"},
		{"deletionTimestamp: '2026-01-01T00:00:00Z'", entry("Ready", "False", "UninstallFailed", "a hook failed"), "a hook failed"},
	} {
		parsed, err := object.Parse(strings.NewReader("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n" +
			"metadata: {name: web, generation: 1, " + tt.metadata + "}\nstatus: {conditions: [" + tt.conditions + "]}"))
		if err != nil {
			t.Fatal(err)
		}
		health := (&Node{Object: object.New(parsed[0]), ID: object.IDOf(parsed[0])}).Health()
		if health.Message != tt.want || !health.IsOwnFailure() || !health.IsHelmFailure() {
			t.Errorf("got %+v, want a failure of Helm's with %q", health, tt.want)
		}
	}
}
