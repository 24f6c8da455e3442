package pack

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/operators"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
)

const (
	operatorImage = "registry.example.test/db/operator:1.5.0"
	serverImage   = "registry.example.test/db/server:16.3"

	databaseCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.db.example.test}
spec:
  group: db.example.test
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions: [{name: v1, storage: true, schema: {openAPIV3Schema: {properties: {spec: {properties: {version: {type: string}}}}}}}]
`
	databaseOperator = databaseCRD + `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: db}
spec: {template: {spec: {containers: [{name: manager, image: "` + operatorImage + `"}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator}
rules: [{apiGroups: [apps, db.example.test], resources: ["*"], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {kind: ClusterRole, name: operator}
subjects: [{kind: ServiceAccount, name: default, namespace: db}]
`
	databaseRule = "images:\n  rules:\n    - for: {group: db.example.test, kind: Database}\n      images:\n        - %q\n"
)

func database(name, spec string) string {
	return "---\napiVersion: db.example.test/v1\nkind: Database\nmetadata: {name: " + name + ", namespace: shop}\nspec: " + spec + "\n"
}

func TestAnOperatorIsAskedAboutOnce(t *testing.T) {
	t.Parallel()
	o := newOutside(t, operatorImage, serverImage)
	var many string
	for i := range 40 {
		many += database(fmt.Sprint("db", i), "{version: '16.3'}")
	}
	twoClusters := head + "clusters: [{name: a, kustomize: [{name: root, path: ./a}]}, {name: b, kustomize: [{name: root, path: ./b}]}]\n"
	tree := files{"blueprint.yaml": twoClusters, "a/all.yaml": databaseOperator + database("orders", "{version: '16.3'}"), "b/all.yaml": databaseOperator + many}
	said := o.refuses(t, tree, "Deployment/db/operator: this operator starts pods", "Database/shop/orders (a/all.yaml:", "and 38 more",
		"no image was found for version 16.3", "for: {group: db.example.test, kind: Database}", "resource.spec.version")
	if strings.Count(said, "this operator starts pods") != 1 || strings.Count(said, "\n") > 20 {
		t.Errorf("want one short question")
	}

	// The printed rule is refused as it stands, and answers once it is filled in.
	rule := said[strings.Index(said, "images:\n"):strings.LastIndex(said, "\n")] + "\n"
	o.refuses(t, with(tree, files{"blueprint.yaml": twoClusters + rule}), "blueprint.yaml:9: images.rules[0].images[0]", "no image name")
	rule = strings.Replace(rule, "<registry>/<name>", "registry.example.test/db/server", 1)
	o.pack(t, with(tree, files{"blueprint.yaml": twoClusters + rule})).carries(t, operatorImage, serverImage)

	list := must(Images(t.Context(), load(t, tree), ImagesOptions{Options: o.options}))
	const want = `[{"group":"db.example.test","kind":"Database","controller":"Deployment/db/operator","startsPods":true,"answeredBy":"","images":[]}]`
	if got := object.Key(list.Kinds); got != want || !errors.Is(list.Unanswered, ErrUnanswered) {
		t.Errorf("got %s and %v", got, list.Unanswered)
	}
}

func TestAnOperatorOutsideTheRepository(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	orders := database("orders", "{version: '16.3'}")
	mentions(t, o.pack(t, files{"root/all.yaml": databaseCRD + orders}).said(), "their operator is not in the repository", "Database/shop/orders")
	omits(t, o.pack(t, files{"root/all.yaml": orders}).said(), "orders")
	misspelled := strings.Replace(fmt.Sprintf(databaseRule, "'a/b:1'"), "Database", "database", 1)
	mentions(t, o.pack(t, files{"blueprint.yaml": oneRoot + misspelled, "root/all.yaml": orders}).said(), "blueprint.yaml:7", "the rule does nothing")
	empty := fmt.Sprintf(databaseRule, "resource.spec.?imgae")
	mentions(t, o.pack(t, files{"blueprint.yaml": oneRoot + empty, "root/all.yaml": orders}).said(), "blueprint.yaml:7", "gives no image for any resource")
}

func TestTheLockSparesReadingAnOperatorsImage(t *testing.T) {
	t.Parallel()
	o := newOutside(t, serverImage)
	o.registry.PushFiles(t, operatorImage, nil, files{"manifests/16.3/server.yaml": "image: " + serverImage + "\n"})
	bp := load(t, files{"root/all.yaml": databaseOperator + database("orders", "{version: '16.3'}") + database("stock", "{version: '16.3'}")})
	blobsRead := func() (count int) {
		for _, request := range o.registry.Requests() {
			if strings.Contains(request.Path, "/db/operator/blobs/") {
				count++
			}
		}
		return count
	}
	must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
	before := blobsRead()
	if before != 2 {
		t.Errorf("%d blobs were read, and the image has a config and a layer", before)
	}
	o.options.CacheDir = t.TempDir()
	list := must(Images(t.Context(), bp, ImagesOptions{Options: o.options}))
	mentions(t, fmt.Sprint(list.Images), serverImage, "Database/shop/orders ← /manifests/16.3/server.yaml in "+operatorImage)
	if again := must(Lock(t.Context(), bp, LockOptions{Options: o.options})); len(again.Changes) > 0 || blobsRead() > before {
		t.Errorf("with a lock, %d blobs were read, and %v changed", blobsRead()-before, again.Changes)
	}
	o.packBlueprint(t, bp).carries(t, operatorImage, serverImage)
}

func TestAFailingRegistryIsNoQuestion(t *testing.T) {
	t.Parallel()
	o := newOutside(t, operatorImage)
	bp := load(t, files{"root/all.yaml": databaseOperator + database("orders", "{version: '16.3'}")})
	o.registry.Stop()
	_, err := Build(t.Context(), bp, o.options)
	if !isUpstreamError(err) || errors.Is(err, ErrUnanswered) {
		t.Errorf("got %v", err)
	}
}

func TestARepositoryInAnOperatorsSettingIsNotTakenForLatest(t *testing.T) {
	t.Parallel()
	o := newOutside(t, operatorImage, serverImage, "registry.example.test/db/server:latest")
	withSetting := strings.Replace(databaseOperator, "name: manager,", "name: manager, env: [{name: SERVER_IMAGE, value: registry.example.test/db/server}],", 1)
	rule := fmt.Sprintf(databaseRule, "operator.env.SERVER_IMAGE + ':' + resource.spec.version")
	o.pack(t, files{"blueprint.yaml": oneRoot + rule, "root/all.yaml": withSetting + database("orders", "{version: '16.3'}")}).carries(t, operatorImage, serverImage)
}

func TestAHostThatIsNoRegistryHasNoTags(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.registry.Stop()
	fetcher := upstream.New(must(oci.NewClient(oci.ClientOptions{})), upstream.Options{CacheDir: t.TempDir()})
	_, err := operatorUpstream{Fetcher: fetcher}.Tags(t.Context(), must(oci.ParseImage(o.registry.Host+"/db/server")))
	if !errors.Is(err, operators.ErrOutOfReach) {
		t.Errorf("got %v", err)
	}
}

func TestASecretInAnOperatorsImageStaysHidden(t *testing.T) {
	t.Parallel()
	const private = "registry.example.test/db/server:9-private-build"
	o := newOutside(t, operatorImage, private)
	tree := files{
		"blueprint.yaml": withStandIns, "site.yaml": secret("site", "{X: 9-private-build}"),
		"root/all.yaml": databaseOperator + database("orders", "{version: '${X}'}"),
	}
	omits(t, o.refuses(t, tree, "Database/shop/orders"), "private-build")
	tree["blueprint.yaml"] += fmt.Sprintf(databaseRule, "'registry.example.test/db/server:' + resource.spec.version")
	bp := load(t, tree)
	list := must(Images(t.Context(), bp, ImagesOptions{Options: o.options}))
	locked := must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
	omits(t, object.Key(list, locked, string(must(os.ReadFile(locked.File)))), "private-build")
	o.packBlueprint(t, bp).carries(t, operatorImage, private)
}

func TestRulesAreProposedFromWhatRuns(t *testing.T) {
	t.Parallel()
	o := newOutside(t, operatorImage, serverImage)
	tree := files{"root/all.yaml": databaseOperator + database("orders", "{version: '16.3'}")}
	list := must(Images(t.Context(), load(t, tree), ImagesOptions{Options: o.options}))
	orders := object.ID{Group: "db.example.test", Kind: "Database", Namespace: "shop", Name: "orders"}
	between := object.ID{Group: "db.example.test", Kind: "PodSet", Namespace: "shop", Name: "orders-0"}
	server, other := must(oci.ParseImage(serverImage)), must(oci.ParseImage(appImage))
	running := []Started{{Image: server, Owners: []object.ID{orders, between}}, {Image: other, Owners: []object.ID{between}}}
	rules, covered := list.ProposeRules(running, func(oci.Reference) bool { return true })
	if !slices.Equal(covered, []oci.Reference{server}) {
		t.Errorf("the rules cover %v", covered)
	}
	tree["blueprint.yaml"] = oneRoot + "images:\n" + operators.FormatRules(rules)
	mentions(t, tree["blueprint.yaml"], "resource.spec.version")
	o.pack(t, tree).carries(t, operatorImage, serverImage)
}
