package pack

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/oci"
)

// injection is what the objects of one cluster say about the proxy that Istio's injector adds to pods.
type injection struct {
	proxies []placedMention
	// variants are those of the proxy that any object asks for.
	variants map[string]bool
	// placeholders are the containers with `image: auto`.
	placeholders []placedMention
	// namesProxy says that something other than an injector's settings names the proxy,
	// such as the rule for an operator that installs Istio.
	namesProxy bool
}

type placedMention struct {
	at placedObject
	images.Mention
}

func (i *injection) addObject(at placedObject) {
	if proxy, ok := images.InjectedProxy(at.Unstructured); ok {
		i.proxies = append(i.proxies, placedMention{at, proxy})
	}
	for _, variant := range images.ProxyVariants(at.Unstructured) {
		if i.variants == nil {
			i.variants = map[string]bool{}
		}
		i.variants[variant] = true
	}
}

func isProxy(ref oci.Reference) bool { return path.Base(ref.Repository) == "proxyv2" }

// addInjectedImages adds the proxies of the cluster that has just been searched. Any pod
// at the site may get one, so they are carried whether or not a container says `image: auto`.
func (f imageFinder) addInjectedImages(ctx context.Context) {
	found := *f.injection
	for _, proxy := range found.proxies {
		f.addMention(ctx, proxy.at, proxy.Mention)
		for _, variant := range slices.Sorted(maps.Keys(found.variants)) {
			// The variant may be asked of another injector, so this one need not have it.
			name := images.WithProxyVariant(proxy.Text, variant)
			f.addMention(ctx, proxy.at, images.Mention{Text: name, Field: proxy.Field + ", as the variant " + variant, Guess: true, UnderImageKey: true})
		}
	}
	for _, placeholder := range found.placeholders {
		for _, proxy := range found.proxies {
			f.addReason(proxy.Text, placeholder.at.why(placeholder.Field+", which the injector fills in"))
		}
		if len(found.proxies) == 0 && !found.namesProxy {
			f.faults.atObject(placeholder.at)(fmt.Errorf("%s is %q, and the cluster has no injector whose settings name the image that takes its place.\n"+
				"If the site has the injector, list auto under images.ignore, and its proxy under images.include unless the site has that too", placeholder.Field, placeholder.Text))
		}
	}
	*f.injection = injection{}
}

// addReason adds to the why of an image, if it was found.
func (f imageFinder) addReason(name, why string) {
	ref, _ := oci.ParseImage(name)
	if image := f.byRef[ref]; image != nil {
		f.merge(*image, why)
	}
}
