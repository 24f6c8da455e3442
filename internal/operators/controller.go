package operators

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/pkg/oci"
)

// controller is a workload that may be an operator.
type controller struct {
	*Object
	grants []grant
	// containers are the pod's, with the one that is most likely the operator first.
	containers []container
	// settings reads those of the first container.
	settings func() settings
}

// container is a container's image, and its place among the pod's containers.
type container struct {
	image oci.Reference
	index int
}

// settings is how an operator's container is configured.
type settings struct {
	command []string
	env     map[string]string
	flags   map[string]string
	// config has the data of configMaps, which are those that the pod mounts or names.
	config     map[string]string
	configMaps []*Object
}

func newController(in *cluster, o *Object, grants map[object.ID][]grant) *controller {
	pod, _ := o.Field("spec", "template", "spec").(map[string]any)
	account := cmp.Or(text(pod["serviceAccountName"]), text(pod["serviceAccount"]), "default")
	c := &controller{Object: o, grants: grants[object.ID{Kind: "ServiceAccount", Namespace: o.Namespace, Name: account}]}
	var helpers []container
	listed, _ := pod["containers"].([]any)
	for i, entry := range listed {
		fields, _ := entry.(map[string]any)
		image, _ := oci.ParseImage(text(fields["image"])) // pack reports a bad name
		if isAuxiliary(image) && !operatorName.MatchString(text(fields["name"])) {
			helpers = append(helpers, container{image, i})
		} else {
			c.containers = append(c.containers, container{image, i})
		}
	}
	c.containers = append(c.containers, helpers...)
	c.settings = sync.OnceValue(func() settings { return c.readSettings(in, pod) })
	return c
}

var operatorName = regexp.MustCompile(`operator|manager|controller`)

func text(value any) string {
	text, _ := value.(string)
	return text
}

// image is the operator's own. It is zero if the workload names no valid one.
func (c *controller) image() oci.Reference {
	if len(c.containers) == 0 {
		return oci.Reference{}
	}
	return c.containers[0].image
}

// runs reports whether a built-in rule's pattern fits the operator's image.
func (c *controller) runs(pattern *regexp.Regexp) bool {
	return pattern != nil && pattern.MatchString(c.image().Name())
}

// words are those that tell this operator from others, in its name and in its image's.
func (c *controller) words() []string {
	return distinctiveWords(c.GetName() + " " + c.image().Repository)
}

func (c *controller) readSettings(in *cluster, content map[string]any) settings {
	s := settings{env: map[string]string{}, flags: map[string]string{}, config: map[string]string{}}
	var pod corev1.PodSpec
	if len(c.containers) == 0 || runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod) != nil {
		return s
	}
	// dataOf gives nothing for a ConfigMap that the tree lacks.
	dataOf := func(name string) map[string]string {
		found := in.configMaps[object.NewID(object.ConfigMap, c.Namespace, name)]
		if found == nil {
			return nil
		}
		if !slices.Contains(s.configMaps, found) {
			s.configMaps = append(s.configMaps, found)
		}
		data := map[string]string{}
		fields, _ := found.Field("data").(map[string]any)
		for key, value := range fields {
			data[key] = text(value)
		}
		return data
	}
	main := pod.Containers[c.containers[0].index]
	s.command = main.Command
	s.readEnv(main, c.Namespace, dataOf)
	s.readFlags(slices.Concat(main.Command, main.Args))

	named := slices.Concat(slices.Sorted(maps.Values(s.env)), slices.Sorted(maps.Values(s.flags)))
	for _, name := range append(named, mountedConfigMaps(pod)...) {
		maps.Copy(s.config, dataOf(strings.TrimPrefix(name, c.Namespace+"/")))
	}
	return s
}

func (s settings) readEnv(main corev1.Container, namespace string, dataOf func(string) map[string]string) {
	for _, source := range main.EnvFrom {
		if source.ConfigMapRef == nil {
			continue
		}
		for key, value := range dataOf(source.ConfigMapRef.Name) {
			s.env[source.Prefix+key] = value
		}
	}
	for _, variable := range main.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			s.env[variable.Name] = s.expand(variable.Value)
		case from.ConfigMapKeyRef != nil:
			s.env[variable.Name] = dataOf(from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key]
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			s.env[variable.Name] = namespace
		}
	}
	maps.DeleteFunc(s.env, func(_, value string) bool { return value == "" })
}

// readFlags takes the word after a flag for its value, unless that word is a flag too.
func (s settings) readFlags(words []string) {
	for i, word := range words {
		if !strings.HasPrefix(word, "-") {
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch {
		case hasValue:
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			value = words[i+1]
		default:
			value = "true"
		}
		if value != "" {
			s.flags[name] = s.expand(value)
		}
	}
}

var variableReference = regexp.MustCompile(`\$\(\w+\)`)

// maxExpanded keeps variables that refer to each other from doubling without end.
const maxExpanded = 4096

// expand fills in each $(NAME) that is known, as the kubelet does.
func (s settings) expand(value string) string {
	return variableReference.ReplaceAllStringFunc(value, func(reference string) string {
		if filled, known := s.env[reference[2:len(reference)-1]]; known && len(filled) <= maxExpanded {
			return filled
		}
		return reference
	})
}

func mountedConfigMaps(pod corev1.PodSpec) (names []string) {
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				names = append(names, source.ConfigMap.Name)
			}
		}
	}
	return names
}
