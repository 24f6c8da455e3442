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

// view is a cluster as one plan sees it. It asks for each thing only once. Without a
// client, it stands for a cluster with nothing in it.
type view struct {
	kube        *kube.Client
	version     string
	apiVersions []string
	// namespaced says of each served kind whether it has a namespace. Each kind is also there with an empty version.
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
	// Like Helm, go on without an aggregated API that is down.
	_, groups, err := c.Kube.Discovery.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("list the APIs of the cluster at %s: %w", c.Server(), err)
	}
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
	return v, v.findDefaultAccounts(ctx)
}

func (v *view) serves(kind schema.GroupVersionKind) bool {
	_, served := v.namespaced[kind]
	return served
}

// findDefaultAccounts reads --default-service-account from the Deployments of Flux's controllers.
func (v *view) findDefaultAccounts(ctx context.Context) error {
	controllers, err := v.kube.Find(ctx, object.ID{Group: "apps", Kind: "Deployment"}, client.MatchingLabels{"app.kubernetes.io/part-of": "flux"})
	if apierrors.IsForbidden(err) { // a user who plans only one namespace need not see Flux's own
		return nil
	}
	kindOf := map[string]string{"kustomize-controller": object.Kustomization, "helm-controller": object.HelmRelease}
	for _, controller := range controllers {
		containers, _, _ := unstructured.NestedSlice(controller.Object, "spec", "template", "spec", "containers")
		for _, container := range containers {
			args, _, _ := unstructured.NestedStringSlice(container.(map[string]any), "args")
			if account := flagValue(args, "--default-service-account"); account != "" {
				v.defaultAccounts[kindOf[controller.GetName()]] = account
			}
		}
	}
	return err
}

// flagValue finds a flag's value among a container's args, as --flag=value or as two args.
func flagValue(args []string, flag string) string {
	words := strings.Fields(strings.ReplaceAll(strings.Join(args, " "), "=", " "))
	i := slices.Index(words, flag)
	if i < 0 || i+1 == len(words) || strings.HasPrefix(words[i+1], "-") {
		return ""
	}
	return words[i+1]
}

// read returns a live object, or nil. On a cluster with no Flux, everything counts as absent.
func (v *view) read(ctx context.Context, ref object.ID) (*object.Object, error) {
	namespaced, served := v.namespaced[ref.GroupKind().WithVersion("")]
	isIncomplete := ref.Name == "" || namespaced && ref.Namespace == ""
	if !v.hasFlux || !served || isIncomplete {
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

// remember spares the reading of the objects that a tree has already.
func (v *view) remember(tree *kube.Tree) {
	for _, n := range tree.Nodes {
		_, _ = v.objects.Get(n.ID, func() (*object.Object, error) { return n.Object, nil })
	}
}
