package nodes

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/bundle/bundle/internal/olm"
	"github.com/bundle/bundle/pkg/release"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// policy makes a MutatingAdmissionPolicy, and its binding, that rewrite each of the
// release's images in a Pod to its place at the site, with the signed digest. For a
// catalog of OLM they rewrite the CatalogSource instead: see policy_olm.go.
func (g *generator) policy() error {
	if g.PullSecret != "" && len(validation.IsDNS1123Subdomain(g.PullSecret)) > 0 {
		return invalidf("%q can't name a Secret: give --secret-ref a name of lower-case letters, digits and hyphens", g.PullSecret)
	}
	apiVersion, err := g.policyAPIVersion()
	if err != nil {
		return err
	}
	images, workloads := newTable("carried", g.imageRows()), newTable("workloads", g.workloadRows())
	helpers := newTable("helpers", g.helperRows())
	fill := g.placeholders(images, workloads, helpers).Replace

	variables := slices.Concat(images.variables(), workloads.variables(), helpers.variables())
	for _, variable := range [][2]string{
		{"isCatalog", celIsCatalog}, {"isCatalogPod", celIsCatalogPod},
		{"images", celCatalogImages + strings.ReplaceAll(celImages, "POD", "object")},
		{"oldImages", "oldObject == null || variables.isCatalog ? [] :\n" + strings.ReplaceAll(celImages, "POD", "oldObject")},
		{"parts", celParts}, {"withRegistry", celWithRegistry}, {"names", celNames},
		{"labels", celLabels}, {"creator", celCreator}, {"rank", celRank},
		{"claim", `variables.rank + " " + BLUEPRINT + " " + VERSION`},
		{"rival", celRival}, {"leads", celLeads}, {"overrules", celOverrules}, {"asked", celAsked},
		{"byName", celByName}, {"origins", celOrigins}, {"byOrigin", celByOrigin}, {"found", celFound}, {"rewrites", celRewrites},
	} {
		variables = append(variables, namedExpression(variable[0], fill(variable[1])))
	}
	patches := []string{celPatchImages, celPatchClaim, celPatchAsked}
	if g.PullSecret != "" {
		patches = append(patches, fill(celPatchPullSecret))
	}
	if len(helpers.literals) > 0 {
		patches = append(patches, fill(celPatchHelpers))
	}

	// Each version has its own policy, so the old release's Pods can start until an upgrade is over.
	name := g.baseName() + "." + strings.Trim(notInName.ReplaceAllString(strings.ToLower(g.record.Version), "-"), "-")
	policy := g.newObject(apiVersion, "MutatingAdmissionPolicy", name, mapping{
		"matchConstraints": mapping{"resourceRules": []mapping{{
			"apiGroups": []string{""}, "apiVersions": []string{"v1"},
			"operations": []string{"CREATE", "UPDATE"}, "resources": []string{"pods", "pods/ephemeralcontainers"},
		}, {
			"apiGroups": []string{olm.GroupV0}, "apiVersions": []string{"v1alpha1"},
			"operations": []string{"CREATE", "UPDATE"}, "resources": []string{"catalogsources"},
		}}},
		"matchConditions": []mapping{namedExpression("not-static", celNotStatic)},
		"variables":       variables,
		"mutations":       []mapping{{"patchType": "JSONPatch", "jsonPatch": mapping{"expression": "(" + strings.Join(patches, ") +\n(") + ")"}}},
		"failurePolicy":   "Fail",
		// Webhooks run after policies, and may add sidecars.
		"reinvocationPolicy": "IfNeeded",
	})
	binding := g.newObject(apiVersion, "MutatingAdmissionPolicyBinding", name, mapping{"policyName": name})
	g.addPolicySteps()
	g.addOLMSteps()
	return g.addYAML(File{}, policy, binding)
}

func namedExpression(name, expression string) mapping {
	return mapping{"name": name, "expression": expression}
}

// placeholders fills in the words in capitals of the expressions in policy_cel.go.
func (g *generator) placeholders(images, workloads, helpers table) *strings.Replacer {
	releaseVersion := g.record.Version
	if parsed, err := semver.NewVersion(releaseVersion); err == nil {
		releaseVersion = parsed.String() // CEL takes neither v1.4.0 nor 1.4
	}
	return strings.NewReplacer(
		"BLUEPRINT", quoteCEL(g.record.Name),
		"VERSION", quoteCEL(releaseVersion),
		"SITE", quoteCEL(strings.ToLower(g.host)+"/"),
		"PULL_SECRET", quoteCEL(g.PullSecret),
		"CARRIED_UNDER_NAME", images.lookup("variables.names[n]"),
		"CARRIED_UNDER_ORIGIN", images.lookup("origin"),
		"WORKLOADS_IN_POD_NAMESPACE", workloads.lookup("request.namespace"),
		"WORKLOADS_IN_CREATOR_NAMESPACE", workloads.lookup("variables.creator"),
		"HELPERS_OF_IMAGE", helpers.lookup("to[0]"),
		"CATALOG_OPERATOR", quoteCEL(olm.CatalogOperatorCommand),
	)
}

// imageRows pairs each image's upstream repository with its reference at the site.
// An image that the release pulls by tag comes before one that has the same tag
// beside a digest, so that the tag alone finds the former.
func (g *generator) imageRows() []row {
	images := slices.Clone(g.record.Images)
	slices.SortStableFunc(images, func(a, b release.Image) int { return cmp.Compare(a.Ref.Digest, b.Ref.Digest) })
	rows := make([]row, len(images))
	for i, image := range images {
		rows[i] = row{key: image.Ref.Name(), value: g.Layout.Image(image).String()}
	}
	return rows
}

// workloadRows pairs each namespace with the labels of its workloads. Each namespace
// also gets an empty value, which no Pod matches, so that its list is never empty.
func (g *generator) workloadRows() []row {
	var rows []row
	for _, namespace := range slices.Sorted(maps.Keys(g.Workloads)) {
		rows = append(rows, row{key: namespace})
		for _, podLabels := range g.Workloads[namespace] {
			rows = append(rows, row{key: namespace, value: podLabels})
		}
	}
	return rows
}

// table is a CEL map from a string to a list of strings, so the cost of admitting a
// Pod does not grow with the release. A large one is split over several variables.
type table struct {
	name     string
	literals []string
}

type row struct{ key, value string }

// maxLiteralSize keeps an expression well under the 100,000 characters that CEL parses.
const maxLiteralSize = 64 << 10

func newTable(name string, rows []row) table {
	t := table{name: name}
	values, size := map[string][]string{}, 0
	for i, r := range rows {
		key, value := quoteCEL(r.key), quoteCEL(r.value)
		values[key] = append(values[key], value)
		size += len(key) + len(value) + len(": [],\n  ")
		if size >= maxLiteralSize || i == len(rows)-1 {
			t.literals = append(t.literals, mapLiteral(values))
			values, size = map[string][]string{}, 0
		}
	}
	return t
}

func mapLiteral(values map[string][]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, key+": ["+strings.Join(values[key], ", ")+"]")
	}
	return "{\n  " + strings.Join(lines, ",\n  ") + "\n}"
}

// quoteCEL relies on CEL knowing all of Go's escapes.
func quoteCEL(text string) string { return strconv.Quote(text) }

func (t table) variables() []mapping {
	var variables []mapping
	for i, literal := range t.literals {
		variables = append(variables, namedExpression(fmt.Sprint(t.name, i), literal))
	}
	return variables
}

// lookup is an expression for all the values under a key, which is an expression too.
func (t table) lookup(key string) string {
	if len(t.literals) == 0 {
		return "dyn([])"
	}
	var parts []string
	for i := range t.literals {
		parts = append(parts, fmt.Sprintf("variables.%s%d[?%s].orValue([])", t.name, i, key))
	}
	return strings.Join(parts, " +\n  ")
}

// policyAPIVersion is v1 if every cluster in question has Kubernetes 1.36, and otherwise v1beta1.
func (g *generator) policyAPIVersion() (string, error) {
	const group = "admissionregistration.k8s.io/"
	clusters, err := pickClusters(g.record, g.Cluster)
	if err != nil {
		return "", err
	}
	if g.KubeVersion != "" && !hasMinor(g.KubeVersion, 34) {
		return "", invalidf("the policy needs Kubernetes 1.34 or later, and --kube-version is %q: use the format of the nodes' container runtime", g.KubeVersion)
	}
	lacksV1 := func(c release.Cluster) bool { return !hasMinor(cmp.Or(g.KubeVersion, c.KubeVersion), 36) }
	if !slices.ContainsFunc(clusters, lacksV1) {
		return group + "v1", nil
	}
	g.stepf("This is for Kubernetes 1.34 and 1.35, whose API server needs --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=%sv1beta1=true. For a later one, add --kube-version.", group)
	return group + "v1beta1", nil
}

// hasMinor reports whether a Kubernetes version is 1.minor or later.
func hasMinor(kubeVersion string, minor uint) bool {
	parsed, err := version.ParseGeneric(kubeVersion)
	return err == nil && parsed.AtLeast(version.MajorMinor(1, minor))
}

func (g *generator) addPolicySteps() {
	g.stepf("Apply this with `kubectl apply --server-side` before the release. After an upgrade or a rollback, delete the other version's policy and binding.")
	if len(g.CA) > 0 {
		g.stepf("A policy holds no CA: nodes must already trust that of %s, as they do with the settings of any other --format.", g.host)
	}
	if g.PlainHTTP {
		g.stepf("A policy can't allow plain HTTP: nodes must already allow it for %s, as they do with the settings of any other --format.", g.host)
	}
	if g.PullSecret != "" {
		g.stepf("Every namespace that runs these images needs the pull secret %s.", g.PullSecret)
	} else if g.Login != nil {
		g.stepf("A policy holds no login: make a pull secret of the --auth file in every namespace, and name it with --secret-ref.")
	}
}
