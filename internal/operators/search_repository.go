package operators

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/pkg/oci"
)

// This file finds the tags of repositories that the operator names with none.

var (
	// repositoryString is a name with a slash, and maybe a place for the tag, as in
	// shop/db:%s-alpine. It may be the default in a struct tag.
	repositoryString = regexp.MustCompile(`^(?:.*\bdefault:")?([a-z0-9.-]+(?::\d+)?(?:/[a-z0-9._-]+)+)(:|:[\w.-]*(?:%[sv]|\$\{\w+\})[^"\s]*)?(?:".*)?$`)
	placeForVersion  = regexp.MustCompile(`v?(%[sv]|\$\{\w+\})`)
	publicRegistry   = regexp.MustCompile(`^((docker|quay|ghcr|gcr|nvcr|registry\.k8s)\.io|cgr\.dev|public\.ecr\.aws|mcr\.microsoft\.com)$`)
	registryHost     = regexp.MustCompile(publicRegistry.String() + `|^(([\w-]+\.)*(docker|quay|gcr|icr|azurecr)\.io|.*\.pkg\.dev|(registry|docker|cr)\..*)$`)
	versionString    = regexp.MustCompile(`^v?\d+\.\d+(\.\d+)*(-[\w.-]+)?$`)
)

// takeRepositories handles each repository that the operator's image names with no tag.
func (s *search) takeRepositories(own OpenImage) error {
	inProgram, err := s.askOfProgram(own, "repositories for "+s.kind.Kind, s.repositoriesOf)
	if err != nil {
		return err
	}
	for _, text := range sortedSet(slices.Concat(inProgram, s.repositories)) {
		name, format := splitFormat(text)
		repository, err := oci.ParseImage(name)
		if err != nil || s.isForOtherKind(repository) || s.registry.ignores(name) {
			continue
		}
		repository = repository.WithTag("")
		// Some operators keep a helper in their own repository, under a tag such as reloader-%s.
		isHelper := repository.Name() == own.image.Name() && format != ""
		if s.isOverridden(repository) && !isHelper || s.takeByFormat(own, repository, format) {
			continue
		}
		if isHelper {
			s.gapf("the operator's program names %s, and which tag it takes is not known", text)
		} else if err := s.takeRepository(own, repository, name); err != nil {
			return err
		}
	}
	return nil
}

// splitFormat parts a repository from the format of its tag. A format that is just a version is dropped.
func splitFormat(text string) (name, format string) {
	match := repositoryString.FindStringSubmatch(text)
	if match == nil {
		return text, ""
	}
	format = strings.TrimPrefix(match[2], ":")
	if placeForVersion.ReplaceAllString(format, "") == "" {
		return match[1], ""
	}
	return match[1], format
}

// repositoriesOf lists the strings of programs that may be repositories. One with no host is
// on Docker Hub, or in the operator's own registry if the program has that as a string.
func (s *search) repositoriesOf(programs []imagescan.Program) []string {
	ownRegistry := s.owner.image().Registry
	hasOwnRegistry := len(stringsOf(programs, regexp.MustCompile(`^`+regexp.QuoteMeta(ownRegistry)+`/?$`))) > 0
	var withHost, withNone []string
	for _, text := range stringsOf(programs, repositoryString) {
		match := repositoryString.FindStringSubmatch(text)
		name, format := match[1], match[2]
		first, rest, _ := strings.Cut(name, "/")
		switch {
		case first == ownRegistry || registryHost.MatchString(first):
			withHost = append(withHost, name+format)
		case strings.ContainsAny(name, ".:") || strings.Contains(rest, "/"): // a label, a Go package or a file
		case s.soundsOwn(name) && hasOwnRegistry:
			withNone = append(withNone, name+format, ownRegistry+"/"+name+format)
		// Far more such strings are media types and the like, so a name needs some sign of an image.
		case s.soundsOwn(name), format != "", strings.HasPrefix(rest+"-", first+"-"), isAuxiliary(oci.Reference{Repository: name}):
			withNone = append(withNone, name+format)
		}
	}
	return sortedSet(append(withHost, withNone[:min(len(withNone), maxSiblings)]...))
}

// soundsOwn reports whether a name holds a word of the operator's image, or of the resource's group or kind.
func (s *search) soundsOwn(name string) bool {
	const shortest = 4
	words := slices.Concat(distinctiveWords(s.owner.image().Repository), groupWords(s.kind.Group), distinctiveWords(s.kind.Kind))
	return slices.ContainsFunc(words, func(word string) bool { return len(word) >= shortest && strings.Contains(name, word) })
}

// takeByFormat fills a tag's format with a version of the resource, or with the operator's tag.
func (s *search) takeByFormat(own OpenImage, repository oci.Reference, format string) bool {
	if format == "" {
		return false
	}
	var names []string
	for _, field := range append(slices.Clip(s.versions), versionField{version: own.image.Tag}) {
		for _, version := range spellings(field.version) {
			names = append(names, repository.Name()+":"+placeForVersion.ReplaceAllLiteralString(format, version))
		}
	}
	existing := s.registry.existing(slices.DeleteFunc(names, s.cluster.isPrivate))
	if len(existing) == 0 {
		return false
	}
	image, _ := oci.ParseImage(existing[0])
	isMain := image.Name() != own.image.Name() && !isAuxiliary(image)
	s.take(clue{image: image, from: OperatorImage, isMain: isMain, isJoined: true}, "the tag "+format+" in the program in "+own.image.String())
	return true
}

// takeRepository looks for the tag: a version of the resource, or else one that the
// operator holds. A repository that exists and has no such tag is a gap.
func (s *search) takeRepository(own OpenImage, repository oci.Reference, written string) error {
	if s.takeByVersion(repository, OperatorImage) {
		return nil
	}
	tag, err := s.tagNamedBy(own, repository)
	// Where the operator also names the repository's `latest`, a version is the better answer.
	isKnown := slices.ContainsFunc(s.clues, func(c clue) bool {
		return c.image.Name() == repository.Name() && (c.image.Tag != "latest" || tag == "")
	})
	switch {
	case errors.Is(err, oci.ErrDenied) && liesBeside(repository, own.image) && !publicRegistry.MatchString(repository.Registry):
		s.gapf(needsLogin, repository)
	case errors.Is(err, ErrAbsent): // it only looked like a repository
		s.noteOutOfReach(written, err)
	case err != nil:
		return err
	case isKnown:
	case tag == "":
		s.gapf("the operator's image names %s, and which tag it takes is not known", repository)
		s.missing = s.suggest(repository.Name())
	default:
		s.takeTag(own, repository.WithTag(tag))
	}
	return nil
}

func (s *search) takeTag(own OpenImage, image oci.Reference) {
	s.take(clue{image: image, from: OperatorImage, isMain: !isAuxiliary(image), isJoined: true}, "a repository, and a version in "+own.image.String())
}

// tagNamedBy gives the tag of a repository that is the operator's own, or else the newest that its
// program or its image's variables hold. It gives "" if there is none.
func (s *search) tagNamedBy(own OpenImage, repository oci.Reference) (string, error) {
	tags, err := s.registry.tags(repository, "tag that "+own.image.String()+" names", func(all []string) ([]string, error) {
		if len(all) == 0 {
			return nil, ErrAbsent
		}
		contents, err := s.registry.open(own.image)
		if err != nil {
			return nil, err
		}
		known := stringsOf(programsRunBy(contents, s.owner.settings().command), versionString)
		known = append(slices.AppendSeq(known, maps.Values(contents.Env)), own.image.Tag)
		named := slices.DeleteFunc(all, func(tag string) bool {
			return !slices.Contains(known, tag) && !slices.Contains(known, strings.TrimPrefix(tag, "v"))
		})
		if slices.Contains(named, own.image.Tag) {
			return []string{own.image.Tag}, nil
		}
		if tag, err := newest(named); err == nil {
			return []string{tag}, nil
		}
		return nil, nil
	})
	return strings.Join(tags, ""), err
}

// isForOtherKind reports whether a repository is named for another kind of the same group, and not for this one.
func (s *search) isForOtherKind(repository oci.Reference) bool {
	name := stem(path.Base(repository.Repository))
	if name == "" || strings.Contains(stem(s.kind.Kind), name) {
		return false
	}
	for kind := range maps.Keys(s.cluster.crds) {
		if kind.Group == s.kind.Group && stem(kind.Kind) == name {
			return true
		}
	}
	return false
}

// noteOwnFolder makes a gap of a program that has the folder of its own image as a string, such
// as quay.io/shop. It joins names to that, so its whole names are not all, and may be mere examples.
func (s *search) noteOwnFolder(own OpenImage) error {
	folder := path.Dir(own.image.Name())
	isShared := folder == "docker.io/library" || folder == own.image.Registry && !s.soundsOwn(folder)
	isExplained := slices.ContainsFunc(s.clues, func(c clue) bool {
		return c.isMain && (c.from == Manifests || c.isJoined) && strings.HasPrefix(c.image.Name(), folder+"/")
	})
	if isShared || isExplained {
		return nil
	}
	found, err := s.askOfProgram(own, "folder "+folder, func(programs []imagescan.Program) []string {
		return stringsOf(programs, regexp.MustCompile(`^`+regexp.QuoteMeta(folder)+`(/(%[sv].*)?)?$`))
	})
	if len(found) > 0 {
		s.gapf("the operator's program joins names to %s, and which ones is not known", folder)
		s.missing = cmp.Or(s.missing, s.suggest(folder+"/<name>"))
	}
	return err
}
