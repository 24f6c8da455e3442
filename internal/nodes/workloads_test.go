package nodes

import (
	"reflect"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

func TestFindWorkloads(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tree, err := source.Selection{Files: map[string][]byte{
		"north/all.yaml": []byte(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {selector: {matchLabels: {tier: front, app: web}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, namespace: shop}}
---
{apiVersion: db.example.com/v1, kind: Database, metadata: {name: orders, namespace: data}}
---
{apiVersion: notification.toolkit.fluxcd.io/v1beta3, kind: Alert, metadata: {name: all, namespace: flux-system}}
`),
		"south/all.yaml": []byte("---\n{apiVersion: v1, kind: Namespace, metadata: {name: empty}}\n"),
	}}.Layer()
	must(err)
	record := release.Record{Name: "shop", Version: "1.0.0"}
	for _, name := range []string{"north", "south"} {
		root := release.Kustomization{Name: "apps", Spec: kustomizev1.KustomizationSpec{Path: name}}
		record.Clusters = append(record.Clusters, release.Cluster{Name: name, Kustomizations: []release.Kustomization{root}})
	}
	pair, err := sign.GenerateKeyPair(nil)
	must(err)
	signer, err := sign.LoadSigner(pair.Private, nil)
	must(err)
	sealed, err := release.Seal(t.Context(), release.Draft{Record: record, Tree: tree}, signer)
	must(err)

	for cluster, want := range map[string]Workloads{
		"south": {"empty": nil},
		"":      {"empty": nil, "data": nil, "shop": {"app=web,tier=front", "job-name=migrate"}},
	} {
		got, _, err := FindWorkloads(t.Context(), sealed, cluster)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("cluster %q: got %v, %v; want %v", cluster, got, err, want)
		}
	}
}
