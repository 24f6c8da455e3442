package lock

import "cmp"

// Operator records which bundle OLM installs for a package, and which it did before that
// last changed. A release carries each step between the two, since OLM takes them in turn.
// One that is missing or unused does not make the lock out of date: each image has a pin.
type Operator struct {
	Package string `json:"package" yaml:"package"`
	Cluster string `json:"cluster" yaml:"cluster,omitempty"`
	// Namespace is that of the Subscription. For OLM v1, Extension names the ClusterExtension.
	Namespace string `json:"namespace" yaml:"namespace,omitempty"`
	Extension string `json:"extension" yaml:"extension,omitempty"`
	Bundle    Bundle `json:"bundle"    yaml:"bundle,flow"`
	// From is zero if the operator has never moved.
	From Bundle `json:"from" yaml:"from,omitempty,flow"`
}

// Bundle is one version of an operator. A later catalog may lack it, and then
// tells by name and version what takes its place.
type Bundle struct {
	Name    string `json:"name"    yaml:"name"`
	Version string `json:"version" yaml:"version"`
}

func (o Operator) compare(other Operator) int {
	return cmp.Or(cmp.Compare(o.Package, other.Package), cmp.Compare(o.Cluster, other.Cluster),
		cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Extension, other.Extension))
}

// Operator finds the lock's record of the same package in the same place.
func (l *Lock) Operator(like Operator) (Operator, bool) {
	for _, recorded := range l.Operators {
		if recorded.compare(like) == 0 {
			return recorded, true
		}
	}
	return Operator{}, false
}
