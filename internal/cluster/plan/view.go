package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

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

// view is a cluster as one plan sees it: everything is asked for once. The zero
// value is a cluster with nothing in it.
type view struct {
	kube        *kube.Client
	version     string
	apiVersions []string
	// namespaced has every kind that is served, in each of its versions and in none.
	namespaced map[schema.GroupVersionKind]bool
	hasFlux    bool
	// defaultAccounts has the --default-service-account of each kind's controller.
	defaultAccounts map[string]string

	objects  memo.Map[object.ID, *object.Object]
	records  memo.Map[*object.Object, *kube.HelmRecord]
	accounts memo.Map[string, client.Client]
}

func newView(ctx context.Context, c *cluster.Cluster) (*view, error) {
	v := &view{namespaced: map[schema.GroupVersionKind]bool{}, defaultAccounts: map[string]string{}}
	if c == nil {
		return v, nil
	}
	v.kube = c.Kube
	version, err := c.Kube.Discovery.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("reach the cluster at %s: %w", c.Server(), err)
	}
	v.version = version.GitVersion
	// An aggregated API that is down does not stop Helm either.
	_, groups, err := c.Kube.Discovery.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("list the APIs of the cluster at %s: %w", c.Server(), err)
	}
	for _, group := range groups {
		v.apiVersions = append(v.apiVersions, group.GroupVersion)
		for _, resource := range group.APIResources {
			v.apiVersions = append(v.apiVersions, group.GroupVersion+"/"+resource.Kind)
			if kind := schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind); !strings.Contains(resource.Name, "/") {
				v.namespaced[kind], v.namespaced[kind.GroupKind().WithVersion("")] = resource.Namespaced, resource.Namespaced
			}
		}
	}
	slices.Sort(v.apiVersions)
	v.hasFlux = v.serves(schema.GroupVersionKind{Group: object.KustomizeGroup, Kind: object.Kustomization})
	return v, v.findDefaultAccounts(ctx)
}

func (v *view) serves(kind schema.GroupVersionKind) bool {
	_, served := v.namespaced[kind]
	return served
}

func (v *view) findDefaultAccounts(ctx context.Context) error {
	controllers, err := v.kube.Find(ctx, object.ID{Group: "apps", Kind: "Deployment"}, client.MatchingLabels{"app.kubernetes.io/part-of": "flux"})
	for _, controller := range controllers {
		kind := map[string]string{"kustomize-controller": object.Kustomization, "helm-controller": object.HelmRelease}[controller.GetName()]
		containers, _, _ := unstructured.NestedSlice(controller.Object, "spec", "template", "spec", "containers")
		for _, container := range containers {
			args, _, _ := unstructured.NestedStringSlice(container.(map[string]any), "args")
			words := strings.Fields(strings.ReplaceAll(strings.Join(args, " "), "=", " "))
			if i := slices.Index(words, "--default-service-account"); i >= 0 && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				v.defaultAccounts[kind] = words[i+1]
			}
		}
	}
	if apierrors.IsForbidden(err) { // one who may only plan a namespace need not see Flux's own
		return nil
	}
	return err
}

// read gives an object, or nil. Without Flux, nothing counts as being there.
func (v *view) read(ctx context.Context, ref object.ID) (*object.Object, error) {
	namespaced, served := v.namespaced[ref.GroupKind().WithVersion("")]
	if !v.hasFlux || !served || namespaced && ref.Namespace == "" || ref.Name == "" {
		return nil, nil
	}
	return v.objects.Get(ref, func() (*object.Object, error) { return v.kube.Read(ctx, ref) })
}

func (v *view) helmRecord(ctx context.Context, release *object.Object) (*kube.HelmRecord, error) {
	if release == nil {
		return nil, nil
	}
	return v.records.Get(release, func() (*kube.HelmRecord, error) { return v.kube.HelmRecord(ctx, release) })
}

// accountOf is the ServiceAccount that Flux acts as for an object. Its name is
// empty where the controller acts as itself.
func (v *view) accountOf(id object.ID, o *object.Object) object.ID {
	account := object.NewID("ServiceAccount", id.Namespace, o.Text("spec", "serviceAccountName"))
	if account.Name == "" {
		account.Name = v.defaultAccounts[id.Kind]
	}
	return account
}

func userOf(account object.ID) string {
	return "system:serviceaccount:" + account.Namespace + ":" + account.Name
}

// as acts as an account or, for a nameless one, as the kubeconfig's user.
func (v *view) as(account object.ID) (client.Client, error) {
	if account.Name == "" {
		return v.kube, nil
	}
	return v.accounts.Get(userOf(account), func() (client.Client, error) {
		config := rest.CopyConfig(v.kube.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: userOf(account)}
		return client.New(config, client.Options{Mapper: v.kube.RESTMapper(), Log: logr.Discard()})
	})
}

// lookup is Helm's function of that name.
func (v *view) lookup(ctx context.Context, account object.ID, kind schema.GroupVersionKind, key client.ObjectKey) (map[string]any, error) {
	c, err := v.as(account)
	if err != nil {
		return nil, err
	}
	one, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	one.SetGroupVersionKind(kind)
	list.SetGroupVersionKind(kind)
	if key.Name != "" {
		err = c.Get(ctx, key, one)
	} else if err = c.List(ctx, list, client.InNamespace(key.Namespace)); err == nil {
		one.Object = list.UnstructuredContent()
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return map[string]any{}, nil
	}
	return one.Object, err
}

// remember spares the reading of the objects that a tree has already.
func (v *view) remember(tree *kube.Tree) {
	for _, n := range tree.Nodes {
		_, _ = v.objects.Get(n.ID, func() (*object.Object, error) { return n.Object, nil })
	}
}
