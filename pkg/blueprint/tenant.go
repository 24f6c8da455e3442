package blueprint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
)

func (r *reader) tenants(root *yamlfile.Node, entries []tenantEntry) []Tenant {
	var tenants []Tenant
	names, namespaces := firstLines{}, firstLines{}
	for i, tenant := range entries {
		n := root.Item("tenants", i)
		r.checkName(n.At("name"), tenant.Name, dnsLabel)
		r.checkUnique(names, n.At("name"), "tenant", tenant.Name)
		if n.Has("namespaces") && (len(tenant.Namespaces) == 0 || slices.Contains(tenant.Namespaces, "")) {
			r.Faultf(n.At("namespaces"), "a namespace is missing. List at least one, and no empty name.")
		}
		for j, namespace := range tenant.Namespaces {
			r.checkName(n.Item("namespaces", j), namespace, dnsLabel)
			// A Namespace's label can name only one tenant.
			r.checkUnique(namespaces, n.Item("namespaces", j), "namespace", namespace)
		}
		tenants = append(tenants, Tenant{Name: tenant.Name, Namespaces: tenant.Namespaces})
	}
	return tenants
}

// ownedBy places a Kustomization in its tenant's first namespace, and has it run as the
// tenant's ServiceAccount.
func (d draft) ownedBy(tenant tenantEntry) draft {
	if len(tenant.Namespaces) > 0 {
		d.Tenant = tenant.Name
		d.Namespace = cmp.Or(d.Namespace, tenant.Namespaces[0])
		d.written = overlay(specFields{"serviceAccountName": tenant.Name}, d.written)
	}
	return d
}

// checkTenantLimits refuses a Kustomization that leaves its tenant's namespaces or account.
// It runs after the merge, so it also covers what a cluster's entry changes.
func (r *reader) checkTenantLimits(d draft, tenant tenantEntry, multiTenant bool) {
	if len(tenant.Namespaces) == 0 {
		return
	}
	if d.Namespace != tenant.Namespaces[0] {
		r.Faultf(d.at("namespace"), "the Kustomizations of tenant %q live in its first namespace, %q. "+
			"Remove the field, or use targetNamespace.", tenant.Name, tenant.Namespaces[0])
	}
	if d.Spec.ServiceAccountName != tenant.Name {
		r.Faultf(d.at("serviceAccountName"), "the Kustomizations of tenant %q run as its own account. Remove the field.", tenant.Name)
	}
	checkReach := func(key, namespace string) {
		outside := namespace != "" && !slices.Contains(tenant.Namespaces, namespace)
		if multiTenant && outside {
			r.Faultf(d.at(key), "tenant %q can't reach namespace %q under multiTenant. Add it to the tenant's namespaces, or use one of: %s.",
				tenant.Name, namespace, strings.Join(tenant.Namespaces, ", "))
		}
	}
	checkReach("targetNamespace", d.Spec.TargetNamespace)
	for _, check := range d.Spec.HealthChecks {
		checkReach("healthChecks", check.Namespace)
	}
}
