package object

import "slices"

// ClusterScoped reports whether one of Kubernetes' own kinds has no namespace. It
// stands in for API discovery where there is no cluster to ask.
func ClusterScoped(kind string) bool { return slices.Contains(clusterScoped, kind) }

var clusterScoped = []string{
	"APIService", "CSIDriver", "ClusterRole", "ClusterRoleBinding", CRD, "FlowSchema", "IngressClass", "MutatingAdmissionPolicy",
	"MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace", "PersistentVolume", "PriorityClass", "PriorityLevelConfiguration",
	"RuntimeClass", "StorageClass", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
}
