package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
)

// withSettingFlags adds to a command's own flags those that [call.overrideSettings] and [call.overridePatches] read.
func withSettingFlags(own ...cli.Flag) []cli.Flag {
	return append(own, publicKeyFlag(), clusterFlag(),
		&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, EnvVars: []string{"BUNDLE_NAMESPACE"}, Usage: "keep the objects in `NAMESPACE`, and not in flux-system"},
		&cli.StringFlag{Name: "secret-ref", EnvVars: []string{"BUNDLE_SECRET_REF"}, Usage: "have Flux log in with the pull secret `NAME`"},
		&cli.StringFlag{Name: "provider", EnvVars: []string{"BUNDLE_PROVIDER"}, Usage: "have Flux log in with the workload identity of `CLOUD`: aws, azure or gcp"},
		&cli.StringFlag{Name: "registry", EnvVars: []string{"BUNDLE_REGISTRY"}, Usage: "the `PREFIX` under which the cluster reaches the release, if not that of REF"},
		&cli.StringFlag{Name: "service-account", Usage: "run the Kustomizations that are no tenant's as `NAME`"},
		&cli.StringSliceFlag{Name: "patch", KeepSpace: true, TakesFile: true, Usage: "add the unsigned site patch in `FILE`, in place of a stored one of that name"},
		&cli.StringSliceFlag{Name: "drop-patch", KeepSpace: true, Usage: "drop the stored site patch `NAME`"},
	)
}

// clearableFlags take an empty value, which clears the stored setting.
var clearableFlags = []string{"--secret-ref", "--provider", "--service-account", "--registry", "--ca"}

// overrideSettings replaces each of a site's stored settings for which a flag was given.
func (c *call) overrideSettings(site *emit.Site) (err error) {
	names := map[string]*string{"namespace": &site.Namespace, "secret-ref": &site.SecretRef, "provider": &site.Provider, "service-account": &site.ServiceAccount}
	for flag, setting := range names {
		if c.wasGiven(flag) {
			*setting = c.String(flag)
		}
	}
	if site.Provider != "" && (c.has("secret-ref") || c.has("pull-secret")) {
		c.out.Warnf("Flux logs in with the provider %s, so only a FluxInstance gets the pull secret. To have Flux use it, add --provider ''", site.Provider)
	}
	// A CA means that the registry speaks TLS now, so --ca alone turns plain HTTP off.
	if c.wasGiven("plain-http") || c.has("ca") {
		site.PlainHTTP = c.Bool("plain-http")
	}
	if c.wasGiven("ca") {
		site.CA, err = c.certificateAuthorities()
		if err != nil {
			return err
		}
	}
	if c.has("registry") {
		site.Registry, err = oci.ParsePrefix(c.String("registry"))
		if err != nil {
			return err
		}
	} else if c.wasGiven("registry") {
		site.Registry = oci.Prefix{}
	}
	if c.has("cluster") {
		return site.SetCluster(c.String("cluster"), c.Bool("switch-cluster"))
	}
	return nil
}

// wasGiven reports whether a flag was given, even with an empty value. An empty
// environment variable does not count, since scripts export those by accident.
func (c *call) wasGiven(flag string) bool {
	value, exported := os.LookupEnv("BUNDLE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
	onlyEmptyVariable := exported && value == "" && !c.has(flag)
	return c.IsSet(flag) && !onlyEmptyVariable
}

// overridePatches drops the site patches of --drop-patch, and adds those of --patch.
func (c *call) overridePatches(site *emit.Site) error {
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
			return badInputf("--patch: %s and %s would both be stored as %s; rename one", other, file, name)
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
