// Package kube reads and writes a cluster that runs Flux. [Client] gets and changes
// single objects, and holds a blueprint's Lease. [Tree] is one reading of the
// cluster's Kustomizations, HelmReleases and sources, each a [Node] that is linked
// to what applied it. The package decides nothing about a release: that is left to
// the packages under internal/cluster.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundle/bundle/internal/memo"
	"github.com/bundle/bundle/internal/object"
)

// ErrNoKubeconfig says that no cluster is configured at all.
var ErrNoKubeconfig = errors.New("no kubeconfig names a cluster")

// parallelRequests is how many requests [Each] makes at a time.
const parallelRequests = 16

// Client is a connection to an API server. It is safe for concurrent use.
type Client struct {
	client.Client
	Config    *rest.Config
	Discovery discovery.DiscoveryInterface
	transport *transport
	// isAdmin is nil until [Client.IsAdministrator] has asked.
	isAdmin atomic.Pointer[bool]
}

// Connect finds the cluster as kubectl does. It makes no request.
func Connect(kubeconfig, context string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // they would copy files in the user's home
	overrides := &clientcmd.ConfigOverrides{CurrentContext: context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		file, _ := rules.Load() // it has just been loaded without an error
		if file != nil && len(file.Contexts) > 0 {
			return nil, errors.New("the kubeconfig has no current context: pick one with --context")
		}
		return nil, fmt.Errorf("%w: give --kubeconfig, or set KUBECONFIG", ErrNoKubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS = -1 // no limit here: the API server's priority and fairness sets the pace
	config.UserAgent = "bundle"
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return New(config)
}

// New connects with a given configuration, such as one that impersonates.
func New(config *rest.Config) (*Client, error) {
	next, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	c := &Client{Config: config, transport: &transport{next: next, readyURL: server.JoinPath("readyz").String()}}
	httpClient := &http.Client{Transport: c.transport}
	c.Discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.Client, err = client.New(config, client.Options{HTTPClient: httpClient, Log: logr.Discard()})
	return c, err
}

// absent reports whether an error says that an object is not there, or that its kind is not served.
func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// blank makes an object that has only a type and a name, for a request to fill. It has
// the kind's preferred version, since the one in an inventory may be served no longer.
func (c *Client) blank(ref object.ID) (*unstructured.Unstructured, error) {
	mapping, err := c.RESTMapper().RESTMapping(ref.GroupKind())
	if err != nil {
		return nil, err
	}
	content := &unstructured.Unstructured{}
	content.SetGroupVersionKind(mapping.GroupVersionKind)
	content.SetName(ref.Name)
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		content.SetNamespace(ref.Namespace)
	}
	return content, nil
}

// Serves reports whether the cluster has one of Flux's kinds, in one of the given versions or else in any.
func (c *Client) Serves(kind string, versions ...string) (bool, error) {
	_, err := c.RESTMapper().RESTMapping(object.NewID(kind, "", "").GroupKind(), versions...)
	if err != nil && !absent(err) {
		return false, fmt.Errorf("reach the cluster at %s: %w", c.Config.Host, err)
	}
	return err == nil, nil
}

// Read returns an object, or nil if there is none.
func (c *Client) Read(ctx context.Context, ref object.ID) (*object.Object, error) {
	content, err := c.blank(ref)
	if err == nil {
		err = c.Get(ctx, client.ObjectKeyFromObject(content), content)
	}
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s from the cluster: %w", ref, err)
	}
	return object.New(content), nil
}

// ReadAll reads many objects in parallel. The result is in their order, with nil for each that is not there.
func (c *Client) ReadAll(ctx context.Context, refs []object.ID) ([]*object.Object, error) {
	found := make([]*object.Object, len(refs))
	// Each request for a kind that the cluster lacks would read all of the API's discovery again.
	var unserved memo.Map[schema.GroupKind, bool]
	err := Each(refs, func(i int, ref object.ID) (err error) {
		isUnserved, _ := unserved.Get(ref.GroupKind(), func() (bool, error) {
			_, err := c.blank(ref)
			return absent(err), nil // Read reports any other error
		})
		if isUnserved {
			return nil
		}
		found[i], err = c.Read(ctx, ref)
		return err
	})
	return found, err
}

// Each calls do for every item, several at a time, and returns the first error.
// An error does not stop the other calls.
func Each[T any](items []T, do func(int, T) error) error {
	var requests errgroup.Group
	requests.SetLimit(parallelRequests)
	for i, item := range items {
		requests.Go(func() error { return do(i, item) })
	}
	return requests.Wait()
}

// Find lists the objects of an ID's kind in its namespace, or in all if it has none.
// A kind that the cluster does not serve has no objects.
func (c *Client) Find(ctx context.Context, kind object.ID, opts ...client.ListOption) (found []*object.Object, err error) {
	var list unstructured.UnstructuredList
	content, err := c.blank(kind)
	if err == nil {
		list.SetGroupVersionKind(content.GroupVersionKind())
		err = c.List(ctx, &list, append(opts, client.InNamespace(kind.Namespace))...)
	}
	if err != nil && !absent(err) {
		return nil, fmt.Errorf("list the cluster's %s objects: %w", kind.Kind, err)
	}
	for i := range list.Items {
		found = append(found, object.New(&list.Items[i]))
	}
	return found, nil
}

// User returns the name under which the API server knows the user, or "unknown".
func (c *Client) User(ctx context.Context) string {
	var review authenticationv1.SelfSubjectReview
	if c.Create(ctx, &review) != nil {
		return "unknown"
	}
	return review.Status.UserInfo.Username
}
