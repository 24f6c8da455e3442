package images

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Address is a field that points outside the cluster.
type Address struct {
	Field string
	// URL has the scheme and the host alone, since the rest may hold a secret.
	URL string
}

// OutsideURLs lists the fields of a custom resource whose whole value is a URL
// to a host outside the cluster, ordered by field. Built-in kinds and Flux's
// sources have none. Metadata, and links that are there for people, are passed over.
func OutsideURLs(obj *unstructured.Unstructured) []Address {
	group := obj.GroupVersionKind().Group
	if isBuiltIn(group) || group == "source.toolkit.fluxcd.io" {
		return nil
	}
	var found []Address
	var walk func(at *fieldPath, value any)
	walk = func(at *fieldPath, value any) {
		switch value := value.(type) {
		case map[string]any:
			if value["kind"] == "Secret" && value["apiVersion"] == "v1" {
				return
			}
			for key, child := range value {
				isForPeople := key == "annotations" || key == "description"
				isOutsideSpec := at == nil && (key == "metadata" || key == "status")
				if !isForPeople && !isOutsideSpec {
					walk(at.child(key), child)
				}
			}
		case []any:
			for i, item := range value {
				walk(at.item(i), item)
			}
		case string:
			if origin, ok := outsideOrigin(value, obj.GetNamespace()); ok {
				found = append(found, Address{Field: at.String(), URL: origin})
			}
		}
	}
	walk(nil, obj.Object)
	slices.SortFunc(found, func(a, b Address) int { return cmp.Compare(a.Field, b.Field) })
	return found
}

var (
	scpAddress = regexp.MustCompile(`^git@([\w.-]+):`)
	// The host of such a URL is a bucket, which is outside whatever its name.
	bucketSchemes = setOf("s3", "s3a", "gs", "gcs", "azblob")
	// Such a URL names a file or an identity, and nothing dials it.
	localSchemes = setOf("file", "unix", "spiffe")
)

// outsideOrigin gives the scheme and host of a URL, and whether that host lies outside the cluster.
func outsideOrigin(text, namespace string) (string, bool) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, ":") || strings.ContainsAny(text, " \n") {
		return "", false
	}
	if match := scpAddress.FindStringSubmatch(text); match != nil {
		text = "ssh://" + match[1]
	}
	address, err := url.Parse(text)
	if err != nil {
		return "", false
	}
	isURL := address.Scheme != "" && address.Host != ""
	if !isURL || localSchemes[address.Scheme] {
		return "", false
	}
	return address.Scheme + "://" + address.Host, bucketSchemes[address.Scheme] || isOutside(address.Hostname(), namespace)
}

func isOutside(host, namespace string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return !ip.IsLoopback() && !ip.IsUnspecified()
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	_, domain, _ := strings.Cut(host, ".")
	isServiceName := domain == "" || domain == namespace
	inClusterDomain := slices.ContainsFunc([]string{".svc", ".cluster.local", ".localhost"}, func(suffix string) bool {
		return strings.HasSuffix(host, suffix)
	})
	isWildcard := strings.Contains(host, "*")
	return !isServiceName && !inClusterDomain && !isWildcard
}
