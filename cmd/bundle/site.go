package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/cluster"
	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// withKubeFlags adds to a command's own flags those that [call.connect] reads.
func withKubeFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringFlag{Name: "kubeconfig", TakesFile: true, Usage: "find the cluster in `FILE`, and not in $KUBECONFIG or ~/.kube/config"},
		&cli.StringFlag{Name: "context", Usage: "use the kubeconfig's context `NAME`"},
	)
}

// checkKubeconfig fails if --kubeconfig was given and names no file, even where the command would not read it.
func (c *call) checkKubeconfig() error {
	if !c.IsSet("kubeconfig") {
		return nil
	}
	if _, err := os.Stat(c.String("kubeconfig")); err != nil {
		return badInputf("--kubeconfig %q names no file: %w", c.String("kubeconfig"), errors.Unwrap(err))
	}
	return nil
}

// connect fails with [cluster.ErrNoKubeconfig] if no cluster is configured.
func (c *call) connect() (*cluster.Cluster, error) {
	target, err := cluster.Connect(cluster.ConnectOptions{Kubeconfig: c.String("kubeconfig"), Context: c.String("context")})
	if err != nil && !errors.Is(err, cluster.ErrNoKubeconfig) {
		err = badInputf("%w", err)
	}
	return target, err
}

// withSiteFlags adds to a command's own flags those that [call.atSite] and [call.connect] read.
func withSiteFlags(own ...cli.Flag) []cli.Flag {
	own = append(own, &cli.BoolFlag{Name: "switch-cluster", Usage: "allow another --cluster than the one that was applied before"})
	return withRegistryFlags(withKubeFlags(withSettingFlags(own...)...)...)
}

// withSettingFlags adds to a command's own flags those that [call.openAt] reads.
func withSettingFlags(own ...cli.Flag) []cli.Flag {
	return append(own, publicKeyFlag(), clusterFlag(),
		&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, EnvVars: []string{"BUNDLE_NAMESPACE"}, Usage: "keep the objects in `NAMESPACE`, and not in flux-system"},
		&cli.StringFlag{Name: "secret-ref", EnvVars: []string{"BUNDLE_SECRET_REF"}, Usage: "have Flux log in with the pull secret `NAME`"},
		&cli.StringFlag{Name: "registry", EnvVars: []string{"BUNDLE_REGISTRY"}, Usage: "the `PREFIX` under which the cluster reaches the release, if not that of REF"},
		&cli.StringFlag{Name: "service-account", Usage: "run the Kustomizations that are no tenant's as `NAME`"},
		&cli.StringSliceFlag{Name: "patch", KeepSpace: true, TakesFile: true, Usage: "add the unsigned site patch in `FILE`, in place of a kept one of that name"},
		&cli.StringSliceFlag{Name: "drop-patch", KeepSpace: true, Usage: "drop the kept site patch `NAME`"},
	)
}

// sited is a verified release in a site's registry, with the site's settings.
type sited struct {
	release *release.Release
	site    emit.Site
	client  *oci.Client
	// prefix is where this program reaches the release.
	prefix oci.Prefix
}

// atSite opens the REF in the first argument. The settings are those that the
// cluster keeps, if it is not nil, under the flags that were given.
func (c *call) atSite(ctx context.Context, target *cluster.Cluster) (sited, error) {
	return c.atSiteFrom(ctx, target, (*cluster.Cluster).Site)
}

func (c *call) atSiteFrom(ctx context.Context, target *cluster.Cluster, kept func(*cluster.Cluster, context.Context, string) (emit.Site, error)) (s sited, err error) {
	ref, err := c.siteReference()
	if err == nil && target != nil {
		s.site, err = kept(target, ctx, release.LayoutOf(ref).Name)
	}
	if err != nil {
		return s, err
	}
	return c.openAt(ctx, ref, s)
}

func (c *call) siteReference() (oci.Reference, error) {
	if !isReference(c.arg(0)) {
		return oci.Reference{}, badInputf("%s is no REF: Flux pulls from a registry, so `bundle import` the archive first, and give the REF that it prints", c.arg(0))
	}
	return oci.ParseReference(c.arg(0))
}

// overlay lays the flags over kept settings, and connects unless that is done.
func (c *call) overlay(ctx context.Context, s *sited, ref oci.Reference) (err error) {
	if err := errors.Join(c.settings(&s.site), c.patches(&s.site)); err != nil {
		return err
	}
	if s.prefix = release.LayoutOf(ref).Prefix; s.site.Registry.Registry == "" {
		s.site.Registry = s.prefix
	}
	if s.client == nil {
		s.client, err = c.clientWith(ctx, ref.Registry, oci.ClientOptions{CA: s.site.CA, PlainHTTP: s.site.PlainHTTP})
	}
	return err
}

// openAt fills in what s lacks.
func (c *call) openAt(ctx context.Context, ref oci.Reference, s sited) (_ sited, err error) {
	if err := c.overlay(ctx, &s, ref); err != nil {
		return s, err
	}
	if s.release, err = c.open(ctx, release.InRegistry(s.client, ref)); err != nil {
		return s, err
	}
	if err := s.release.CheckFluxVerifies(ctx); err != nil {
		return s, err
	}
	if clusters := s.release.Record().Clusters; !c.has("cluster") && len(clusters) == 1 && clusters[0].Name == "" {
		s.site.Cluster = "" // the release has stopped telling clusters apart
	}
	s.learnScheme(ref)
	return s, nil
}

// learnScheme follows a request to the registry.
func (s *sited) learnScheme(ref oci.Reference) {
	// Under another name it is still the same server, unless a CA says otherwise.
	elsewhere := s.site.Registry.Registry != ref.Registry
	s.site.PlainHTTP = s.client.AnsweredPlain(ref.Registry) && (!elsewhere || len(s.site.CA) == 0) || elsewhere && s.site.PlainHTTP
}

// clearableFlags take an empty value, which clears the kept setting.
var clearableFlags = []string{"--secret-ref", "--service-account", "--registry", "--ca"}

// settings lays the flags over a site's settings. An empty value clears one.
func (c *call) settings(site *emit.Site) (err error) {
	for name, setting := range map[string]*string{"namespace": &site.Namespace, "secret-ref": &site.SecretRef, "service-account": &site.ServiceAccount} {
		if c.gives(name) {
			*setting = c.String(name)
		}
	}
	if c.gives("plain-http") || c.has("ca") {
		site.PlainHTTP = c.Bool("plain-http")
	}
	if c.gives("ca") {
		if site.CA, err = c.certificateAuthorities(); err != nil {
			return err
		}
	}
	if c.has("registry") {
		if site.Registry, err = oci.ParsePrefix(c.String("registry")); err != nil {
			return err
		}
	} else if c.gives("registry") {
		site.Registry = oci.Prefix{}
	}
	if c.has("cluster") {
		return site.SetCluster(c.String("cluster"), c.Bool("switch-cluster"))
	}
	return nil
}

// pullSecret is the content of --pull-secret, or nil.
func (c *call) pullSecret() ([]byte, error) {
	if !c.has("pull-secret") {
		return nil, nil
	}
	data, err := os.ReadFile(c.String("pull-secret"))
	if err != nil {
		return nil, badInputf("--pull-secret: %w", err)
	}
	return data, nil
}

// gives says whether a flag was set, if only to nothing. An empty variable sets none.
func (c *call) gives(name string) bool {
	value, exported := os.LookupEnv("BUNDLE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	return c.IsSet(name) && (!exported || value != "" || c.has(name))
}

func (c *call) patches(site *emit.Site) error {
	var absent []string
	for _, name := range c.list("drop-patch") {
		if !site.DropPatch(filepath.Base(name)) {
			absent = append(absent, name)
		}
	}
	// This is no error, or an apply that was interrupted could not be run again.
	c.out.WarnList(fmt.Sprintf("--drop-patch gives %s that no site patch has. `bundle status` lists the patches:", ui.Count(len(absent), "name")), absent)
	given := map[string]string{}
	for _, file := range c.list("patch") {
		name := filepath.Base(file)
		if other, taken := given[name]; taken {
			return badInputf("--patch: %s and %s would both be kept as %s; rename one", other, file, name)
		}
		given[name] = file
		data, err := yamlfile.ReadFile(file)
		if err != nil {
			return badInputf("--patch: %w", err)
		}
		patch, err := emit.ParsePatch(name, data)
		if err != nil {
			return err
		}
		site.SetPatch(patch)
	}
	return nil
}
