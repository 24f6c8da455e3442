// Package olm works out which operator bundles the Operator Lifecycle Manager would install
// in a cluster, so that their images can be carried. [Read] takes a file-based catalog from
// its image, and [Cluster.Resolve] picks bundles from catalogs as OLM does. OLM v0 serves
// Subscriptions, and goes by channel and by what each bundle requires. OLM v1 serves
// ClusterExtensions, and goes by version. Both upgrade one step at a time.
package olm

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/operator-framework/operator-registry/alpha/property"
)

// Catalog holds an operator catalog's packages by name. It keeps only what resolving needs,
// which is a small part of the files. Most of those are icons, descriptions and manifests.
type Catalog map[string]*Package

// Package is one operator, in all its versions.
type Package struct {
	DefaultChannel string
	Channels       map[string][]declcfg.ChannelEntry
	Bundles        map[string]*Bundle
	// Deprecated names the bundles that OLM v1 takes only if no other fits.
	Deprecated []string
}

// Bundle is one version of an operator. Its name is that of its CSV.
type Bundle struct {
	Name, Package, Version string
	// Release numbers the builds of one version. It may be empty.
	Release string
	// Image is empty where the catalog itself holds the manifests.
	Image    string
	Related  []declcfg.RelatedImage
	Provides []property.GVK
	Needs    []Need
	// Opaque means that the bundle has a further requirement, in a form such as CEL
	// that this package does not evaluate.
	Opaque bool
}

func (c Catalog) packageNamed(name string) *Package {
	if c[name] == nil {
		c[name] = &Package{Channels: map[string][]declcfg.ChannelEntry{}, Bundles: map[string]*Bundle{}}
	}
	return c[name]
}

// addition adds one document to a catalog. It is put off until all layers are read, since
// only then is it known which files an .indexignore leaves out.
type addition func(Catalog)

// readDocuments reads a stream of JSON or YAML, with one document in memory at a time.
func readDocuments(file io.Reader) (additions []addition, err error) {
	err = declcfg.WalkMetasReader(file, func(meta *declcfg.Meta, err error) error {
		if err != nil {
			return err
		}
		add, err := readDocument(meta)
		if err != nil {
			return fmt.Errorf("%s %s: %w", meta.Schema, meta.Name, err)
		}
		additions = append(additions, add)
		return nil
	})
	return additions, err
}

func readDocument(meta *declcfg.Meta) (addition, error) {
	switch name := meta.Name; meta.Schema {
	case declcfg.SchemaPackage:
		var p struct{ DefaultChannel string }
		err := json.Unmarshal(meta.Blob, &p)
		return func(c Catalog) { c.packageNamed(name).DefaultChannel = p.DefaultChannel }, err
	case declcfg.SchemaChannel:
		var channel declcfg.Channel
		err := json.Unmarshal(meta.Blob, &channel)
		return func(c Catalog) { c.packageNamed(channel.Package).Channels[name] = channel.Entries }, err
	case declcfg.SchemaBundle:
		b, err := readBundle(meta.Blob)
		return func(c Catalog) { c.packageNamed(b.Package).Bundles[name] = b }, err
	case declcfg.SchemaDeprecation:
		var deprecation declcfg.Deprecation
		err := json.Unmarshal(meta.Blob, &deprecation)
		var names []string
		for _, entry := range deprecation.Entries {
			if entry.Reference.Schema == declcfg.SchemaBundle {
				names = append(names, entry.Reference.Name)
			}
		}
		return func(c Catalog) { c.packageNamed(deprecation.Package).Deprecated = names }, err
	}
	return func(Catalog) {}, nil
}

func readBundle(document []byte) (*Bundle, error) {
	var whole declcfg.Bundle
	if err := json.Unmarshal(document, &whole); err != nil {
		return nil, err
	}
	b := &Bundle{Name: whole.Name, Package: whole.Package, Image: whole.Image, Related: whole.RelatedImages}
	for _, p := range whole.Properties {
		var need Need
		var err error
		switch p.Type {
		case property.TypePackage:
			var own struct{ Version, Release string }
			err = json.Unmarshal(p.Value, &own)
			b.Version, b.Release = own.Version, own.Release
		case property.TypeGVK:
			var api property.GVK
			err = json.Unmarshal(p.Value, &api)
			b.Provides = append(b.Provides, api)
		case property.TypePackageRequired:
			err = json.Unmarshal(p.Value, &need.Package)
		case property.TypeGVKRequired:
			err = json.Unmarshal(p.Value, &need.GVK)
		case property.TypeConstraint:
			err = json.Unmarshal(p.Value, &need)
			if !need.evaluable() {
				need = Need{}
				b.Opaque = true
			}
		case "olm.label.required":
			b.Opaque = true
		}
		if err != nil {
			return nil, fmt.Errorf("property %s: %w", p.Type, err)
		}
		if need != (Need{}) {
			b.Needs = append(b.Needs, need)
		}
	}
	return b, nil
}
