package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/kube"
	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
)

// view is a cluster as one plan sees it. It asks for each thing only once. Without a
// client, it stands for a cluster with nothing in it.
type view struct {
	kube        *kube.Client
	version     string
	apiVersions []string
	// namespaced says of each served kind whether it has a namespace. Each kind is also there with an empty version.
	namespaced map[schema.GroupVersionKind]bool
	hasFlux    bool
	flux       cluster.Flux
	// tree has the Flux objects that run now.
	tree *kube.Tree

	objects  memo.Map[object.ID, *object.Object]
	records  memo.Map[kube.HelmName, *kube.HelmRecord]
	accounts memo.Map[string, client.Client]
	// manifests has the objects in the records, which several renders read.
	manifests object.Pool
}

// newView reads a cluster's APIs, its Flux, and a blueprint's tree in it. c may be nil.
func newView(ctx context.Context, c *cluster.Cluster, blueprint string) (*view, error) {
	v := &view{tree: &kube.Tree{}}
	if c == nil {
		return v, nil
	}
	v.kube = c.Kube
	var fluxErr, treeErr error
	var reading sync.WaitGroup
	reading.Go(func() { v.flux, fluxErr = c.ReadFlux(ctx) })
	reading.Go(func() { v.tree, treeErr = c.Kube.ReadTree(ctx, blueprint) })
	discoveryErr := v.discover()
	reading.Wait()
	return v, cmp.Or(discoveryErr, fluxErr, treeErr)
}

// discover reads the cluster's version and APIs.
func (v *view) discover() error {
	version, err := v.kube.Discovery.ServerVersion()
	if err != nil {
		return fmt.Errorf("reach the cluster at %s: %w", v.kube.Config.Host, err)
	}
	v.version = version.GitVersion
	// Like Helm, go on without an aggregated API that is down.
	_, groups, err := v.kube.Discovery.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return fmt.Errorf("list the APIs of the cluster at %s: %w", v.kube.Config.Host, err)
	}
	v.namespaced = map[schema.GroupVersionKind]bool{}
	for _, group := range groups {
		v.apiVersions = append(v.apiVersions, group.GroupVersion)
		for _, resource := range group.APIResources {
			v.apiVersions = append(v.apiVersions, group.GroupVersion+"/"+resource.Kind)
			if strings.Contains(resource.Name, "/") { // a subresource
				continue
			}
			kind := schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind)
			v.namespaced[kind] = resource.Namespaced
			v.namespaced[kind.GroupKind().WithVersion("")] = resource.Namespaced
		}
	}
	slices.Sort(v.apiVersions)
	v.hasFlux = v.serves(schema.GroupVersionKind{Group: object.KustomizeGroup, Kind: object.Kustomization})
	return nil
}

func (v *view) serves(kind schema.GroupVersionKind) bool {
	_, served := v.namespaced[kind]
	return served
}

// read returns a live object, or nil. On a cluster with no Flux, everything counts as absent.
func (v *view) read(ctx context.Context, ref object.ID) (*object.Object, error) {
	namespaced, served := v.namespaced[ref.GroupKind().WithVersion("")]
	isIncomplete := ref.Name == "" || namespaced && ref.Namespace == ""
	if !v.hasFlux || !served || isIncomplete {
		return nil, nil
	}
	if n := v.tree.Find(ref); n != nil {
		return n.Object, nil
	}
	return v.objects.Get(ref, func() (*object.Object, error) { return v.kube.Read(ctx, ref) })
}

// helmRecord returns nil if Helm has no such release, or if the cluster has no Flux.
func (v *view) helmRecord(ctx context.Context, name kube.HelmName) (*kube.HelmRecord, error) {
	if !v.hasFlux {
		return nil, nil
	}
	return v.records.Get(name, func() (*kube.HelmRecord, error) { return v.kube.HelmRecord(ctx, name) })
}

// accountOf is the ServiceAccount that Flux acts as for an object. Its name is
// empty where the controller acts as itself.
func (v *view) accountOf(id object.ID, o *object.Object) object.ID {
	account := object.NewID("ServiceAccount", id.Namespace, o.Text("spec", "serviceAccountName"))
	if account.Name == "" {
		account.Name = v.flux.DefaultAccount(id.Kind)
	}
	return account
}

func userOf(account object.ID) string {
	return "system:serviceaccount:" + account.Namespace + ":" + account.Name
}

// clientFor impersonates a ServiceAccount. For one with no name, it acts as the kubeconfig's user.
func (v *view) clientFor(account object.ID) (client.Client, error) {
	if account.Name == "" {
		return v.kube, nil
	}
	return v.accounts.Get(userOf(account), func() (client.Client, error) {
		config := rest.CopyConfig(v.kube.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: userOf(account)}
		return client.New(config, client.Options{Mapper: v.kube.RESTMapper(), Log: logr.Discard()})
	})
}

// lookup implements Helm's template function of that name: it gets an object or, with no name, a list.
func (v *view) lookup(ctx context.Context, account object.ID, kind schema.GroupVersionKind, key client.ObjectKey) (map[string]any, error) {
	c, err := v.clientFor(account)
	if err != nil {
		return nil, err
	}
	one, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	one.SetGroupVersionKind(kind)
	list.SetGroupVersionKind(kind)
	if key.Name != "" {
		err = c.Get(ctx, key, one)
	} else {
		err = c.List(ctx, list, client.InNamespace(key.Namespace))
		one.Object = list.UnstructuredContent()
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return map[string]any{}, nil
	}
	return one.Object, err
}
