package images

import (
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/object"
)

// Downloads lists what the containers in obj fetch from outside the cluster as they start,
// and what the shell scripts in a ConfigMap fetch. Each entry is a field with a scheme
// and a host, or with a command that has a host built in. The list is sorted.
func Downloads(obj *unstructured.Unstructured) []string {
	group, kind := obj.GroupVersionKind().Group, obj.GetKind()
	found := downloads{}
	switch {
	case isFlux(group), kind == "CustomResourceDefinition", kind == "Secret":
	case kind == "ConfigMap":
		data, _ := obj.Object["data"].(map[string]any)
		for key := range data {
			if script := textAt(data, key); strings.HasSuffix(key, ".sh") || strings.HasPrefix(script, "#!") {
				found.addScript((&fieldPath{key: "data"}).child(key), script, false)
			}
		}
	default:
		found.addContainersIn(&fieldPath{key: "spec"}, obj.Object["spec"])
	}
	return slices.Sorted(maps.Keys(found))
}

type downloads map[string]bool

func (d downloads) add(at *fieldPath, what string) { d[at.String()+": "+what] = true }

func (d downloads) addContainersIn(at *fieldPath, value any) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			d.addContainersIn(at.item(i), item)
		}
	case map[string]any:
		if key := at.listKey(); key == "containers" || key == "initContainers" {
			d.addContainer(at, value)
			return
		}
		for key, child := range value {
			d.addContainersIn(at.child(key), child)
		}
	}
}

var (
	// variableUse matches $(NAME), ${NAME} and $NAME.
	variableUse = regexp.MustCompile(`\$(\w+|\(\w+\)|\{\w+\})`)
	// downloadSetting matches the variables and flags that tell a program what to fetch.
	downloadSetting = regexp.MustCompile(`(?i)download|(^|[-_])(repo|(plugins?|models?|archive|artifact)[-_]ur[il]s?)$`)
)

func (d downloads) addContainer(at *fieldPath, container map[string]any) {
	env := map[string]string{}
	variables, _ := container["env"].([]any)
	for _, variable := range variables {
		name, value := textAt(variable, "name"), textAt(variable, "value")
		env[name] = value
		switch {
		case !strings.Contains(value, ":") && !strings.HasPrefix(name, "GF_"):
		case name == "GF_INSTALL_PLUGINS" || strings.HasPrefix(name, "GF_PLUGINS_PREINSTALL") && name != "GF_PLUGINS_PREINSTALL_DISABLED":
			d.addGrafanaPlugins(at, name, value)
		case downloadSetting.MatchString(name):
			d.addURLs(at, []string{value})
		}
	}
	postStart, _, _ := unstructured.NestedFieldNoCopy(container, "lifecycle", "postStart", "exec", "command")
	// An init container has no other use for an address than to reach it at start.
	isInit := at.listKey() == "initContainers" && container["restartPolicy"] != "Always"
	for _, script := range []string{joinWords(container["command"], container["args"]), joinWords(postStart)} {
		script = variableUse.ReplaceAllStringFunc(script, func(use string) string {
			if value := env[strings.Trim(use, "$(){}")]; value != "" {
				return value
			}
			return "$"
		})
		d.addScript(at, script, isInit)
	}
}

// addGrafanaPlugins reads a list in which each plugin is a name in Grafana's catalog, or has a URL.
func (d downloads) addGrafanaPlugins(at *fieldPath, variable, list string) {
	for plugin := range strings.SplitSeq(list, ",") {
		if strings.Contains(plugin, "://") {
			d.addURLs(at, []string{plugin})
		} else if plugin != "" {
			d.add(at, variable)
		}
	}
}

func joinWords(lists ...any) string {
	var words []string
	for _, list := range lists {
		items, _ := list.([]any)
		for _, item := range items {
			word, _ := object.Scalar(item)
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

var (
	commandEnd = regexp.MustCompile(`\n|;|&&|\|`)
	// fetchers fetch the addresses that they are given.
	fetchers = setOf("curl", "wget", "aria2c", "git", "git-sync", "helm", "kubectl", "aws", "gsutil", "rclone", "s5cmd", "oras", "svn")
	// installers have the verbs with which a package manager goes to its public index.
	installers = map[string][]string{
		"apk": {"add", "update"}, "apt": {"install", "update"}, "apt-get": {"install", "update"},
		"yum": {"install"}, "dnf": {"install"}, "microdnf": {"install"}, "zypper": {"install"},
		"pip": {"install"}, "pip3": {"install"}, "pipx": {"install"}, "conda": {"install"}, "gem": {"install"}, "cargo": {"install"},
		"npm": {"install", "i", "ci"}, "yarn": {"add", "install"}, "go": {"install", "get"},
		"huggingface-cli": {"download"}, "hf": {"download"}, "ollama": {"pull"},
		"grafana-cli": {"plugins"}, "elasticsearch-plugin": {"install"}, "opensearch-plugin": {"install"}, "jenkins-plugin-cli": {"--plugins", "--plugin-file"},
	}
	offlineFlags = setOf("--no-index", "--offline", "--no-network")
)

// addScript looks at each command of a shell script. With anyURL, an outside
// address counts whatever the program that gets it.
func (d downloads) addScript(at *fieldPath, script string, anyURL bool) {
	script = strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(script)
	for _, command := range commandEnd.Split(script, -1) {
		words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\r\"'`()", r) })
		// What follows these is only printed, or is a comment.
		end := slices.IndexFunc(words, func(word string) bool { return word == "echo" || word == "printf" || word[0] == '#' })
		if end >= 0 {
			words = words[:end]
		}
		d.addCommand(at, words, anyURL)
	}
}

func (d downloads) addCommand(at *fieldPath, words []string, anyURL bool) {
	if anyURL {
		d.addURLs(at, words)
	}
	for i, word := range words {
		program, rest := path.Base(word), words[i+1:]
		flag, _, _ := strings.Cut(word, "=")
		switch {
		case program == "curl" || program == "wget":
			d.addURLs(at, withSchemes(rest))
			return
		case fetchers[program]:
			d.addURLs(at, rest)
			return
		case installers[program] != nil:
			d.addInstall(at, program, rest)
			return
		case !isFlag(flag) || !downloadSetting.MatchString(flag):
		case flag == word && len(rest) > 0:
			d.addURLs(at, rest[:1])
		default:
			d.addURLs(at, []string{word})
		}
	}
}

func (d downloads) addInstall(at *fieldPath, program string, arguments []string) {
	verb := slices.IndexFunc(arguments, func(word string) bool { return slices.Contains(installers[program], word) })
	namesItsSource := slices.ContainsFunc(arguments, func(word string) bool { return offlineFlags[word] || strings.Contains(word, "://") })
	switch {
	case verb < 0:
	case namesItsSource:
		d.addURLs(at, arguments)
	default:
		d.add(at, program+" "+arguments[verb])
	}
}

var (
	urlInWord = regexp.MustCompile(`[a-z][a-z0-9]*://[^\s,;]+|git@[\w.-]+:`)
	bareURL   = regexp.MustCompile(`^[a-z0-9.-]+\.(com|org|net|io|dev)(/|$)`)
	// topLevelDomains tell example.com from the Service web.shop.
	topLevelDomains = setOf("com", "org", "net", "edu", "gov", "io", "co", "ai", "sh", "dev", "cloud", "info", "me", "eu", "de", "fr", "uk", "cn", "rs", "test", "example")
)

// withSchemes completes the addresses that curl and wget take without a scheme.
func withSchemes(words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if bareURL.MatchString(word) {
			words[i] = "http://" + word
		}
	}
	return words
}

func (d downloads) addURLs(at *fieldPath, words []string) {
	for _, word := range words {
		for _, address := range urlInWord.FindAllString(word, -1) {
			origin, isOutside := outsideOrigin(address, "")
			if isOutside && !isAtSite(origin) {
				d.add(at, origin)
			}
		}
	}
}

// isAtSite recognises a private address, a Service in another namespace, and a host that
// a variable supplies. A pod's command names these far more often than a resource does.
func isAtSite(origin string) bool {
	scheme, host, _ := strings.Cut(origin, "://")
	host, _, _ = strings.Cut(host, ":")
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsPrivate() || ip.IsLinkLocalUnicast()
	}
	labels := strings.Split(host, ".")
	isService := len(labels) == 2 && !topLevelDomains[labels[1]] && !bucketSchemes[scheme]
	return isService || slices.Contains(labels, "svc") || strings.Contains(host, "$")
}
