// Package olm reads the file-based catalogs of the Operator Lifecycle Manager,
// and works out which bundles it would install for a namespace's Subscriptions.
package olm

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/operator-framework/operator-registry/alpha/property"
)

// Catalog holds, by package name, what resolving needs: a small part of the
// files, which are mostly icons, descriptions and manifests.
type Catalog map[string]*Package

// Package is one operator, in all its versions.
type Package struct {
	DefaultChannel string
	Channels       map[string][]declcfg.ChannelEntry
	Bundles        map[string]*Bundle
}

// Bundle is one version of an operator. Its name is that of its CSV.
type Bundle struct {
	Name, Package, Version string
	// Image is empty where the catalog itself holds the manifests.
	Image    string
	Related  []declcfg.RelatedImage
	Provides []property.GVK
	Needs    []Need
	// Opaque says that it has a further need, in a form that is not evaluated here.
	Opaque bool
}

func (c Catalog) packageNamed(name string) *Package {
	if c[name] == nil {
		c[name] = &Package{Channels: map[string][]declcfg.ChannelEntry{}, Bundles: map[string]*Bundle{}}
	}
	return c[name]
}

// addition is what one document adds to a catalog.
type addition func(Catalog)

// readDocuments holds one document of a stream of JSON or YAML at a time.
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
		return func(c Catalog) { c.packageNamed(name).DefaultChannel = p.DefaultChannel }, json.Unmarshal(meta.Blob, &p)
	case declcfg.SchemaChannel:
		var channel declcfg.Channel
		return func(c Catalog) { c.packageNamed(channel.Package).Channels[name] = channel.Entries }, json.Unmarshal(meta.Blob, &channel)
	case declcfg.SchemaBundle:
		b, err := readBundle(meta.Blob)
		return func(c Catalog) { c.packageNamed(b.Package).Bundles[name] = b }, err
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
			var own property.Package
			err = json.Unmarshal(p.Value, &own)
			b.Version = own.Version
		case property.TypeGVK:
			var api property.GVK
			err = json.Unmarshal(p.Value, &api)
			b.Provides = append(b.Provides, api)
		case property.TypePackageRequired:
			err = json.Unmarshal(p.Value, &need.Package)
		case property.TypeGVKRequired:
			err = json.Unmarshal(p.Value, &need.GVK)
		case property.TypeConstraint:
			if err = json.Unmarshal(p.Value, &need); !need.evaluable() {
				need, b.Opaque = Need{}, true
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
