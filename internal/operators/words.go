package operators

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/pkg/oci"
)

// This file judges by names alone: whether a setting is named for a kind, or an image for an operator.

// fillers say nothing of which operator, kind or image a name belongs to.
var fillers = strings.Fields(`operator controller manager cluster instance installation server deployment set
	image images img default related container docker name ref url tag version base
	k8s kube kubernetes x api system io com org dev net sh co test`)

// distinctiveWords splits a name of any style, and drops fillers and numbers.
func distinctiveWords(name string) []string {
	return slices.DeleteFunc(images.Words(name), func(word string) bool {
		return slices.Contains(fillers, word) || strings.Trim(word, "v0123456789") == ""
	})
}

// groupWords leaves out a group's top-level domain.
func groupWords(group string) []string {
	return distinctiveWords(strings.TrimSuffix(group, path.Ext(group)))
}

func sharesWord(a, b []string) bool {
	return slices.ContainsFunc(a, func(word string) bool { return slices.Contains(b, word) })
}

// stem is a name's distinctive words run together, so that RabbitMQCluster and rabbitmq are equal.
func stem(name string) string { return strings.Join(distinctiveWords(name), "") }

// isNamedFor reports whether an image is named like a kind, as postgresql is like PostgresCluster.
func isNamedFor(image oci.Reference, kind string) bool {
	name, wanted := stem(path.Base(image.Repository)), stem(kind)
	return name != "" && wanted != "" && !isAuxiliary(image) && (strings.HasPrefix(name, wanted) || strings.HasPrefix(wanted, name))
}

var auxiliary = regexp.MustCompile(`^(busybox|alpine|ubuntu|debian|centos|ubi\d*(-\w+)?|static|pause|bash|curl|kubectl|os-shell)$` +
	`|(^|-)(exporter|metrics|monitoring|reloader|reload|sidecar|init|helper|updater|backup|rbac|bootstrap|must-gather|debug|toolbox)($|-)`)

// isAuxiliary tells an image that runs beside the real thing, or before it. That an
// operator names one does not show that its main image has been found.
func isAuxiliary(image oci.Reference) bool {
	return auxiliary.MatchString(strings.ReplaceAll(path.Base(image.Repository), "_", "-"))
}

// hasVersion reports whether a version stands in text as a whole number or as the start
// of a longer version. So 17 is in spilo-17 and in postgres:17.2, and not in app:0.17.
func hasVersion(text, version string) bool {
	version = strings.NewReplacer("+", "-", "_", "-").Replace(strings.TrimPrefix(version, "v"))
	pattern, err := regexp.Compile(`(^|[^\d.])` + regexp.QuoteMeta(version) + `($|\D)`)
	return err == nil && pattern.MatchString(strings.NewReplacer("+", "-", "_", "-").Replace(text))
}

// hasVariable tells a name that only the site can complete.
func hasVariable(name string) bool { return strings.Contains(name, "${") }

// liesBeside reports whether an image is in the same folder of a registry as an operator's, or below it.
func liesBeside(image, operator oci.Reference) bool {
	folder := path.Dir(operator.Repository)
	hasOwner := folder != "." && folder != "library"
	return image.Registry == operator.Registry && hasOwner && strings.HasPrefix(image.Repository, folder+"/")
}
