package operators

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/shortlist"
	"github.com/bundle/bundle/pkg/oci"
)

// This file is the search for a resource that no rule fits. It gathers clues from the
// manifests and from the operator's image (search_image.go), and then checks that they
// account for the whole resource.

// clue is an image that a resource may run.
type clue struct {
	image oci.Reference
	from  Evidence
	// label is the key or the line beside which the image stands, if any.
	label string
	// isMain says that the clue can stand for the resource as a whole.
	isMain bool
	// isJoined says that the name stands nowhere whole.
	isJoined bool
}

// search is the state of the search for one resource.
type search struct {
	*inquiry
	clues    []clue
	versions []versionField
	// incomplete are repositories that the resource names with no tag.
	incomplete []oci.Reference
	// repositories are those that the files in the operator's image name with no tag.
	repositories []string
	// gaps say what is still unexplained.
	gaps []string
}

func (q *inquiry) search() {
	s := &search{inquiry: q, versions: versionsIn(q.resource()["spec"], []string{"spec"})}
	s.readResource()
	if q.owner != nil {
		s.readSettings()
	}
	s.completeNames()
	if q.owner != nil {
		s.readOperatorImage()
	}
	s.account()
	if len(s.gaps) == 0 {
		q.AnsweredBy = Manifests
		if len(s.found(OperatorImage)) > 0 {
			q.AnsweredBy = OperatorImage
		}
		return
	}
	if q.answerByInclude() {
		return
	}
	q.tried("no rule is for this kind")
	q.tried("the manifests name %s", describe(s.found(Manifests), "no image for it"))
	q.tried("the operator's image names %s", describe(s.found(OperatorImage), "no other image in full"))
	q.Tried = append(q.Tried, sortedSet(s.gaps)...)
}

func (s *search) found(from Evidence) (names []string) {
	for _, c := range s.clues {
		if c.from == from && slices.ContainsFunc(s.Images, func(image Image) bool { return image.Name == c.image.String() }) {
			names = append(names, c.image.String())
		}
	}
	return sortedSet(names)
}

func describe(names []string, none string) string {
	return cmp.Or(shortlist.Join(names, 3), none)
}

func (s *search) gapf(format string, args ...any) {
	s.gaps = append(s.gaps, fmt.Sprintf(format, args...))
}

// take records a clue, and adds its image to the resource's.
func (s *search) take(c clue, why string) {
	s.clues = append(s.clues, c)
	s.add(Image{Name: c.image.String(), Why: why})
}

var imageKey = regexp.MustCompile(`(?i)image|repository|package`)

// readResource takes the images that the resource names, or gets from its schema's defaults.
func (s *search) readResource() {
	untagged := untaggedIn(s.resource()["spec"], s.schema.child("spec"), []string{"spec"})
	for _, mention := range images.Find(&unstructured.Unstructured{Object: s.resource()}) {
		if !strings.HasPrefix(mention.Field, "spec") || !imageKey.MatchString(mention.Field) {
			continue
		}
		field := untagged[mention.Field]
		delete(untagged, mention.Field)
		image, err := oci.ParseImage(mention.Text)
		found := clue{image: image, from: Manifests, label: mention.Field, isMain: isMain(mention)}
		switch {
		case err != nil || s.cluster.isPrivate(mention.Text):
			s.clues = append(s.clues, found) // pack deals with such a name where it meets it
		case !images.HasVersion(mention.Text) && (len(s.versions) > 0 || field.takesVersion):
			s.incomplete = append(s.incomplete, cmp.Or(field.repository, image.WithTag("")))
		case mention.Guess && len(s.registry.existing([]string{mention.Text})) == 0:
			s.gapf("%s gives %s, which is not in its registry, so the operator changes that name", mention.Field, mention.Text)
			s.missing = quote(mention.Text + "-" + placeholderTag)
		case strings.HasSuffix(mention.Field, ".package"):
			s.takePackage(found)
		default:
			found.isMain = found.isMain && (!isAuxiliary(image) || isDirectImage(mention.Field))
			s.take(found, mention.Field)
		}
	}
	// The rest are under keys such as repository, and may be no images at all.
	for _, key := range slices.Sorted(maps.Keys(untagged)) {
		s.takeByVersion(untagged[key].repository, Manifests)
	}
}

// isDirectImage tells spec.image, and the image of a container, from the image of some lesser part.
func isDirectImage(field string) bool {
	steps := strings.Split(field, ".")
	return len(steps) > 1 && imageField.MatchString(squash(steps[1])) || strings.Contains(strings.ToLower(field), "container")
}

func (s *search) takePackage(root clue) {
	names, err := s.registry.packages(root.image.String())
	if err != nil {
		s.gapf("%v", err)
	}
	s.take(root, root.label)
	for _, name := range names {
		image, _ := oci.ParseImage(name)
		s.take(clue{image: image, from: OperatorImage}, "a dependency of "+root.image.String())
	}
}

// readSettings notes the images in the operator's variables, flags and configuration.
// pack carries all of them anyway. Here they are clues, each beside its key.
func (s *search) readSettings() {
	settings := s.owner.settings()
	for _, values := range []map[string]string{settings.env, settings.flags, settings.config} {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			for _, mention := range mentionsIn(key, values[key]) {
				if image, err := oci.ParseImage(mention.Text); err == nil && images.HasVersion(mention.Text) {
					s.noteSetting(image, lastKey(mention.Field), lineWith(values[key], mention.Text))
				}
			}
		}
	}
}

// noteSetting takes a setting for the resource's main image only if it is named for the kind,
// as RELATED_IMAGE_KAFKA is, or for nothing in particular, as DEFAULT_IMAGE is. That an
// operator names some other image is no answer.
func (s *search) noteSetting(image oci.Reference, key, line string) {
	kind := stem(s.kind.Kind)
	own := slices.Concat(s.owner.words(), groupWords(s.kind.Group))
	rest := strings.Join(slices.DeleteFunc(distinctiveWords(key), func(word string) bool { return slices.Contains(own, word) }), "")
	isOwnImage := image.Name() == s.owner.image().Name()
	forKind := kind != "" && (stem(key) == kind || rest == kind) && !strings.Contains(strings.ToLower(key), "operator_image")
	forAny := rest == "" || stem(path.Base(image.Repository)) == kind
	found := clue{image: image, from: Manifests, label: key + " " + line}
	found.isMain = forKind && (!isOwnImage || rest != "") || forAny && !isOwnImage && !isAuxiliary(image)
	s.clues = append(s.clues, found)
}

var keyInField = regexp.MustCompile(`[A-Za-z][\w-]*`)

// lastKey gives the last key of a field's path that says something: agent, for config.agent.image.
func lastKey(field string) string {
	field, _, _ = strings.Cut(field, " (line")
	keys := keyInField.FindAllString(field, -1)
	for _, key := range slices.Backward(keys) {
		if !slices.Contains([]string{"image", "repository", "name", "value", "default", "yaml", "yml", "json"}, key) {
			return key
		}
	}
	return ""
}

// lineWith gives the entry of a table such as "4.1=IMAGE" that holds a text.
func lineWith(value, text string) string {
	for _, line := range strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == ',' }) {
		if strings.Contains(line, text) {
			return line
		}
	}
	return ""
}

// completeNames gives each repository that the resource names with no tag the resource's
// version, or else the operator's default.
func (s *search) completeNames() {
	for _, repository := range s.incomplete {
		if s.takeByVersion(repository, Manifests) {
			continue
		}
		if s.owner != nil && !s.registry.ignores(s.owner.image().String()) && !s.cluster.isPrivate(repository.Name()) {
			own := OpenImage{s.registry, s.owner.image()}
			if tag, _ := s.tagNamedBy(own, repository); tag != "" { // the registry keeps a failure
				s.takeTag(own, repository.WithTag(tag))
				continue
			}
		}
		s.gapf("the resource names %s with no tag, and none of its versions is a tag there", repository)
		s.missing = s.suggest(repository.Name())
	}
}

// spellings lists the tags that a version may stand for.
func spellings(version string) (tags []string) {
	bare := strings.TrimPrefix(version, "v")
	for _, tag := range []string{version, bare, "v" + bare} {
		tags = append(tags, strings.ReplaceAll(tag, "+", "-"), strings.ReplaceAll(tag, "+", "_"))
	}
	return slices.Compact(tags)
}

// takeByVersion looks for a version of the resource among a repository's tags.
func (s *search) takeByVersion(repository oci.Reference, from Evidence) (found bool) {
	for _, field := range s.versions {
		var names []string
		for _, tag := range spellings(field.version) {
			names = append(names, repository.Name()+":"+tag)
		}
		names = slices.DeleteFunc(names, s.cluster.isPrivate)
		if existing := s.registry.existing(names); len(existing) > 0 {
			image, _ := oci.ParseImage(existing[0])
			label := strings.Join(field.path, ".")
			s.take(clue{image: image, from: from, label: label, isMain: !isAuxiliary(image), isJoined: true}, label+" as a tag of "+repository.Name())
			found = true
		}
	}
	return found
}

// account checks that the clues explain each part of the resource that names no image.
func (s *search) account() {
	open := openParts(s.resource()["spec"], s.schema.child("spec"), []string{"spec"})
	used := map[oci.Reference]bool{}
	var unnamed []part
	for _, p := range open {
		i := slices.IndexFunc(s.clues, func(c clue) bool { return s.explains(c, p) })
		switch {
		case i >= 0:
			used[s.clues[i].image] = true
			s.takeSetting(s.clues[i])
		case p.version != "":
			s.gapf("no image was found for version %s, which %s.version asks for", p.version, p)
		case s.namesOneImageForAll() && !auxiliary.MatchString(strings.Join(images.Words(p.name()), "-")):
		case !slices.ContainsFunc(unnamed, func(other part) bool { return other.String() == p.String() }):
			unnamed = append(unnamed, p)
		}
	}

	s.accountForVersions()

	// The operator's defaults need not be named like the parts that run them, but there must be enough of them.
	var spare []clue
	hasMain := false
	for _, c := range s.clues {
		hasMain = hasMain || c.isMain || used[c.image] && !isAuxiliary(c.image)
		if c.isMain && !used[c.image] && !strings.HasPrefix(c.label, "spec") {
			spare = append(spare, c)
		}
	}
	if len(unnamed) > len(spare) {
		for _, p := range unnamed {
			s.gapf("no image was found for %s", p)
		}
	}
	if !hasMain && len(s.gaps) == 0 {
		s.gapf("none of this says what the resource itself runs")
	}
	for _, c := range spare {
		s.takeSetting(c)
	}
}

// accountForVersions checks fields such as postgresVersion and imageTag, which choose an image as `version` does.
func (s *search) accountForVersions() {
	for _, field := range s.versions {
		name := strings.Join(field.path, ".")
		subject := stem(field.path[len(field.path)-1])
		isAboutImage := name == "spec.tag" || strings.Contains(squash(name), "image")
		isAboutFound := subject != "" && slices.ContainsFunc(s.clues, func(c clue) bool {
			return c.from == OperatorImage && strings.Contains(stem(s.kind.Kind+" "+path.Base(c.image.Repository)), subject)
		})
		isExplained := slices.ContainsFunc(s.clues, func(c clue) bool { return hasVersion(c.label+" "+c.image.String(), field.version) })
		if (isAboutImage && !s.namesOneImageForAll() || isAboutFound) && !isExplained {
			s.gapf("no image was found for version %s, which %s asks for", field.version, name)
		}
	}
}

// takeSetting lists a setting's image among the resource's. Other clues are there already.
func (s *search) takeSetting(c clue) {
	if c.from == Manifests && !strings.HasPrefix(c.label, "spec") && !s.cluster.isPrivate(c.image.String()) {
		key, _, _ := strings.Cut(c.label, " ")
		if len(s.registry.existing([]string{c.image.String()})) > 0 {
			s.add(Image{Name: c.image.String(), Why: "the operator's setting " + key})
		}
	}
}

// namesOneImageForAll reports whether the resource has a spec.image, which its parts then fall
// back on. An exporter or the like does not.
func (s *search) namesOneImageForAll() bool {
	spec, _ := s.resource()["spec"].(map[string]any)
	return namesImage(spec)
}

// explains reports whether a clue is the image of a part: it has the part's version, or
// if there is none, the part's name.
func (s *search) explains(c clue, p part) bool {
	if p.version == "" {
		name := stem(p.name())
		return name != "" && strings.Contains(stem(c.label+" "+path.Base(c.image.Repository)), name)
	}
	isOwnImage := s.owner != nil && c.image == s.owner.image()
	fitsPart := !isAuxiliary(c.image) || len(p.path) > 1
	return !isOwnImage && fitsPart && hasVersion(c.label+" "+c.image.Repository+":"+c.image.Tag, p.version)
}
