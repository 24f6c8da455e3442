package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/release"
)

// maxTable keeps an expression well under the 100,000 characters that CEL parses.
const maxTable = 64 << 10

// podImages lists the images of the Pod in %[1]s, each with its JSON pointer.
const podImages = `%[1]s.spec.?containers.orValue([]).transformList(i, c, has(c.image), ["/spec/containers/" + string(i) + "/image", string(c.image)]) +
%[1]s.spec.?initContainers.orValue([]).transformList(i, c, has(c.image), ["/spec/initContainers/" + string(i) + "/image", string(c.image)]) +
%[1]s.spec.?ephemeralContainers.orValue([]).transformList(i, c, has(c.image), ["/spec/ephemeralContainers/" + string(i) + "/image", string(c.image)]) +
%[1]s.spec.?volumes.orValue([]).transformList(i, v, has(v.image) && has(v.image.reference), ["/spec/volumes/" + string(i) + "/image/reference", string(v.image.reference)])`

const (
	// An image that an update leaves as it was stays so: rewriting it would
	// restart a container, or be refused. A digest beats a tag, as in a runtime.
	splitImages = `variables.images.filter(i, !(i in variables.oldImages)).map(i, {
  "path": i[0],
  "name": i[1].find("^([^@]*/)?[^:@]*").lowerAscii(),
  "pin": i[1].contains("@") ? i[1].find("@.*") : (i[1].matches(":[^/]*$") ? i[1].find(":[^/]*$") : ":latest") + "@"
})`
	addRegistry = `variables.split.map(i, i.name.matches("^([^/]*[.:][^/]*|localhost)/") ? i.name : "docker.io/" + i.name)`
	addLibrary  = `variables.withRegistry.map(n, !n.matches("^(index[.])?docker[.]io/") ? n :
  (n.split("/").size() == 2 ? "docker.io/library/" : "docker.io/") + n.split("/", 2)[1])`
	lookUp = `variables.split.transformList(n, i, (%s)
  .filter(to, i.pin.startsWith("@") ? to.endsWith(i.pin) : to.contains(i.pin)))`

	rewriteImages = `variables.found.transformList(n, to, to.size() > 0, JSONPatch{op: "replace", path: variables.split[n].path, value: to[0]})`
	addPullSecret = `request.operation != "CREATE" || variables.found.all(to, to.size() == 0) ||
  object.spec.?imagePullSecrets.orValue([]).exists(s, s.?name.orValue("") == %[1]q) ? [] :
has(object.spec.imagePullSecrets) ? [JSONPatch{op: "add", path: "/spec/imagePullSecrets/-", value: {"name": %[1]q}}] :
[JSONPatch{op: "add", path: "/spec/imagePullSecrets", value: [{"name": %[1]q}]}]`

	// A static Pod's mirror only reports what the kubelet runs.
	notStatic = `!("kubernetes.io/config.mirror" in object.metadata.?annotations.orValue({}))`
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (w *writer) policy() error {
	apiVersion, err := w.policyAPIVersion()
	if err != nil {
		return err
	}
	named := func(name, expression string) fields { return fields{"name": name, "expression": expression} }
	var variables []fields
	var lookups []string
	for i, table := range w.tables() {
		variables = append(variables, named(fmt.Sprint("carried", i), table))
		lookups = append(lookups, fmt.Sprintf("variables.carried%d[?variables.names[n]].orValue([])", i))
	}
	variables = append(variables,
		named("images", fmt.Sprintf(podImages, "object")),
		named("oldImages", "oldObject == null ? [] :\n"+fmt.Sprintf(podImages, "oldObject")),
		named("split", splitImages), named("withRegistry", addRegistry), named("names", addLibrary),
		named("found", fmt.Sprintf(lookUp, strings.Join(lookups, " +\n  "))))

	patch := "(" + rewriteImages + ")"
	if w.PullSecret != "" {
		if len(validation.IsDNS1123Subdomain(w.PullSecret)) > 0 {
			return invalidf("%q can't name a Secret: use lower-case letters, digits and hyphens", w.PullSecret)
		}
		patch += " + (\n" + fmt.Sprintf(addPullSecret, w.PullSecret) + ")"
	}
	// The version in the name lets the old release's Pods start until an upgrade is through.
	name := w.objectName() + "." + strings.Trim(notInName.ReplaceAllString(strings.ToLower(w.record.Version), "-"), "-")
	w.policySteps()
	return w.addYAML(false,
		w.object(apiVersion, "MutatingAdmissionPolicy", name, fields{
			"matchConstraints": fields{"resourceRules": []fields{{
				"apiGroups": []string{""}, "apiVersions": []string{"v1"},
				"operations": []string{"CREATE", "UPDATE"}, "resources": []string{"pods", "pods/ephemeralcontainers"},
			}}},
			"matchConditions": []fields{named("not-static", notStatic)},
			"variables":       variables,
			"mutations":       []fields{{"patchType": "JSONPatch", "jsonPatch": fields{"expression": patch}}},
			"failurePolicy":   "Fail",
			// Webhooks add sidecars after policies have run.
			"reinvocationPolicy": "IfNeeded",
		}),
		w.object(apiVersion, "MutatingAdmissionPolicyBinding", name, fields{"policyName": name}))
}

// tables are CEL maps from a repository's name to its images at the site, so a
// Pod's cost does not grow with the release. An image that is pulled by its tag
// comes before one that has the same tag beside its digest.
func (w *writer) tables() (tables []string) {
	images := slices.Clone(w.record.Images)
	slices.SortStableFunc(images, func(a, b release.Image) int { return cmp.Compare(a.Ref.Digest, b.Ref.Digest) })
	table, size := map[string][]string{}, 0
	for i, image := range images {
		// References are printable ASCII, which Go and CEL quote alike.
		from, to := strconv.Quote(image.Ref.Name()), strconv.Quote(w.Layout.Image(image).String())
		table[from], size = append(table[from], to), size+len(from)+len(to)
		if size < maxTable && i < len(images)-1 {
			continue
		}
		var lines []string
		for _, from := range slices.Sorted(maps.Keys(table)) {
			lines = append(lines, from+": ["+strings.Join(table[from], ", ")+"]")
		}
		tables = append(tables, "{\n  "+strings.Join(lines, ",\n  ")+"\n}")
		table, size = map[string][]string{}, 0
	}
	return tables
}

func (w *writer) policyAPIVersion() (string, error) {
	const group = "admissionregistration.k8s.io/"
	clusters := w.record.Clusters
	if w.Cluster != "" {
		cluster, err := emit.ClusterOf(w.record, w.Cluster)
		if err != nil {
			return "", err
		}
		clusters = []release.Cluster{cluster}
	}
	atLeast := func(text string, minor uint) bool {
		parsed, err := version.ParseGeneric(text)
		return err == nil && parsed.AtLeast(version.MajorMinor(1, minor))
	}
	if w.KubeVersion != "" && !atLeast(w.KubeVersion, 34) {
		return "", invalidf("the policy needs Kubernetes 1.34 or later, and --kube-version is %q", w.KubeVersion)
	}
	if !slices.ContainsFunc(clusters, func(c release.Cluster) bool { return !atLeast(cmp.Or(w.KubeVersion, c.KubeVersion), 36) }) {
		return group + "v1", nil
	}
	w.stepf("This is for Kubernetes 1.34 and 1.35, whose API server needs --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=%sv1beta1=true. For a later one, add --kube-version.", group)
	return group + "v1beta1", nil
}

func (w *writer) policySteps() {
	w.stepf("Apply this with `kubectl apply --server-side` before the release. Delete an earlier version's policy and binding once its Pods are gone.")
	if len(w.CA) > 0 {
		w.stepf("A policy holds no CA: nodes must already trust that of %s.", w.host)
	}
	if w.PlainHTTP {
		w.stepf("A policy can't allow plain HTTP: nodes must already allow it for %s.", w.host)
	}
	if w.PullSecret != "" {
		w.stepf("Every namespace that runs these images needs the pull secret %s.", w.PullSecret)
	} else if w.Login != nil {
		w.stepf("A policy holds no login: make a pull secret of the --auth file in every namespace, and name it with --secret-ref.")
	}
}
