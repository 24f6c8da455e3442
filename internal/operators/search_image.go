package operators

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/images"
	"github.com/bundle/bundle/internal/imagescan"
	"github.com/bundle/bundle/pkg/oci"
)

// This file gathers the clues in the operator's own image. An operator has the names of
// its images whole in its program, or in manifests that lie beside it, or it joins them:
// from its own registry and tag, or from a repository and a version (search_repository.go).

// readOperatorImage runs even if the resource names its image, since the operator may add a sidecar.
func (s *search) readOperatorImage() {
	own := OpenImage{s.registry, s.owner.image()}
	if s.registry.ignores(own.image.String()) {
		return
	}
	for _, read := range []func(OpenImage) error{s.takeWholeNames, s.takeManifests, s.takeSiblings, s.takeRepositories, s.noteOwnFolder, s.noteUnread} {
		if err := read(own); err != nil {
			s.gapf("the operator's image could not be searched: %v", err)
			return
		}
	}
}

// askOfProgram asks about the program that the operator's container runs. An image may
// hold others, such as kubectl, whose names say nothing about the operator.
func (s *search) askOfProgram(own OpenImage, question string, find func([]imagescan.Program) []string) ([]string, error) {
	command := s.owner.settings().command
	return own.lookInto(own.image, question+" in the operator", func(contents *imagescan.Contents) []string {
		return find(programsRunBy(contents, command))
	})
}

// programsRunBy gives all programs where a script or the like hides which one is run.
func programsRunBy(contents *imagescan.Contents, command []string) []imagescan.Program {
	if len(command) == 0 {
		command = contents.Command
	}
	for _, program := range contents.Programs {
		if slices.ContainsFunc(command, func(word string) bool { return path.Base(word) == path.Base(program.Path) }) {
			return []imagescan.Program{program}
		}
	}
	return contents.Programs
}

const needsLogin = "the operator's image names %s, and its registry asks for a login. Log in, and try again"

// takeExisting takes those names that their registries have, and that the manifests don't override.
// isWhole is false for names that we joined ourselves.
func (s *search) takeExisting(names []string, isWhole bool, label, why string) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		image, err := oci.ParseImage(name)
		return err != nil || s.isOverridden(image)
	})
	absent := s.registry.absent(names)
	for _, name := range names {
		image, _ := oci.ParseImage(name)
		// Docker Hub and GHCR refuse a name that does not exist. But one that the operator holds in full, beside its own, is likely real.
		if errors.Is(absent[name], oci.ErrDenied) && isWhole && liesBeside(image, s.owner.image()) {
			s.gapf(needsLogin, name)
		}
		if absent[name] != nil {
			s.noteOutOfReach(name, absent[name])
			continue
		}
		s.take(clue{image: image, from: OperatorImage, label: label, isMain: !isAuxiliary(image), isJoined: !isWhole}, why)
	}
}

// noteOutOfReach makes a gap of a name whose host is surely a registry, and did not answer.
// A name that is written with no host is too often something else.
func (s *search) noteOutOfReach(written string, err error) {
	host, _, _ := strings.Cut(written, "/")
	if errors.Is(err, ErrOutOfReach) && publicRegistry.MatchString(host) {
		s.gapf("the operator's image names images on %s, which is out of reach. Try again, or name a mirror with --via", host)
	}
}

// isOverridden reports whether the manifests name the same image, in any version and from any mirror.
func (s *search) isOverridden(image oci.Reference) bool {
	same := func(other oci.Reference) bool {
		return strings.HasSuffix("/"+other.Repository, "/"+strings.TrimPrefix(image.Repository, "library/"))
	}
	return same(s.owner.image()) || slices.ContainsFunc(s.clues, func(c clue) bool { return c.from == Manifests && same(c.image) })
}

// shortName is a name on Docker Hub with no slash, such as redis:7.4 or nginx:stable-alpine.
var shortName = regexp.MustCompile(`^[a-z][a-z0-9-]+:((v?\d+\.\d|latest|stable|alpine)[\w.-]*|[1-9]\d?(-[\w.-]+)?)$`)

func (s *search) takeWholeNames(own OpenImage) error {
	names, err := s.askOfProgram(own, "images", func(programs []imagescan.Program) []string {
		return append(imagesOf(programs), stringsOf(programs, shortName)...)
	})
	names = slices.DeleteFunc(slices.Clone(names), s.takeOtherVersion)
	s.takeExisting(names, true, "", "the program in "+own.image.String())
	return err
}

// takeOtherVersion reports whether a default that is named for the kind gives way to the
// resource's version, and if so takes that.
func (s *search) takeOtherVersion(name string) bool {
	image, err := oci.ParseImage(name)
	if err != nil || s.isOverridden(image) || !isNamedFor(image, s.kind.Kind) {
		return false
	}
	isAskedFor := slices.ContainsFunc(s.versions, func(f versionField) bool { return hasVersion(image.Tag, f.version) })
	return !isAskedFor && s.takeByVersion(image, OperatorImage)
}

// notManifests are the folders of an image that hold other people's files, tests and samples.
var notManifests = regexp.MustCompile(`^/(usr/(local/)?(lib|lib64|share|go)|lib|etc/(ssl|pki))/|/(site-packages|node_modules|ansible_collections|vendor|tests?|testdata|molecule|docs?|examples?|samples?|\.github)/`)

func (s *search) takeManifests(own OpenImage) error {
	paths, err := own.lookInto(own.image, "manifests", func(contents *imagescan.Contents) (paths []string) {
		for _, file := range contents.Files {
			if !notManifests.MatchString(file.Path) && len(namesIn(file)) > 0 {
				paths = append(paths, file.Path)
			}
		}
		return paths
	})
	if err != nil {
		return err
	}
	for _, file := range s.ofWantedVersion(paths) {
		names, err := own.askOfFile(file, "names in", namesIn)
		if err != nil {
			return err
		}
		var whole []string
		for _, name := range names {
			if images.HasVersion(name) {
				whole = append(whole, name)
			} else {
				s.repositories = append(s.repositories, name)
			}
		}
		s.takeExisting(whole, true, file, file+" in "+own.image.String())
		s.takeExisting(withOwnTag(whole, own.image), false, file, file+" in "+own.image.String()+", with the operator's tag")
	}
	return nil
}

// withOwnTag gives the operator's tag to each repository beside it that has several names.
// Those are a table of older versions, which tends to leave out the default.
func withOwnTag(names []string, operator oci.Reference) (found []string) {
	seen := map[string]bool{}
	for _, name := range names {
		image, _ := oci.ParseImage(name)
		if seen[image.Name()] && liesBeside(image, operator) && operator.Tag != "" {
			found = append(found, image.WithTag(operator.Tag).String())
		}
		seen[image.Name()] = true
	}
	return sortedSet(found)
}

// untaggedLine sets an image or a repository, with no tag or with a template for one.
var untaggedLine = regexp.MustCompile(`(?m)(?i:image|image_?name|repository)["']?[ \t]*[:=][ \t]*["']?([a-z0-9.-]+(?:/[a-z0-9._-]+)+)(?:(:\$?\{)|["',\s]*$)`)

// namesIn lists the images that a file names, and the repositories for which it has no tag.
func namesIn(file imagescan.File) []string {
	names := slices.DeleteFunc(slices.Clone(file.Images), func(name string) bool {
		return strings.HasSuffix(name, ":latest") && !strings.Contains(file.Text, path.Base(name))
	})
	for _, match := range untaggedLine.FindAllStringSubmatch(file.Text, -1) {
		repository, hasTemplate := match[1], match[2] != ""
		// A tag may stand in a field beside it.
		isTagged := slices.ContainsFunc(names, func(name string) bool {
			return strings.Contains(name, repository+":") || strings.Contains(name, repository+"@")
		})
		if hasTemplate || !isTagged {
			names = append(names, repository)
		}
	}
	return names
}

var versionFolder = regexp.MustCompile(`^(.*?/)(v?\d+\.\d+[\w.-]*)/`)

// ofWantedVersion picks among folders that are named for versions. It keeps the one that the
// resource asks for, or else the newest, and all files that lie in no such folder.
func (s *search) ofWantedVersion(paths []string) []string {
	versionsBelow := map[string][]string{}
	for _, file := range paths {
		if match := versionFolder.FindStringSubmatch(file); match != nil {
			versionsBelow[match[1]] = append(versionsBelow[match[1]], match[2])
		}
	}
	chosen := map[string]string{}
	for parent, versions := range versionsBelow {
		asked := slices.DeleteFunc(slices.Clone(versions), func(folder string) bool {
			return !slices.ContainsFunc(s.versions, func(f versionField) bool { return hasVersion(folder, f.version) || hasVersion(f.version, folder) })
		})
		if len(asked) > 0 {
			versions = asked
		}
		chosen[parent], _ = newest(versions)
	}
	return slices.DeleteFunc(slices.Clone(paths), func(file string) bool {
		match := versionFolder.FindStringSubmatch(file)
		return match != nil && chosen[match[1]] != match[2]
	})
}

// maxSiblings bounds the names that are tried beside the operator's.
const maxSiblings = 64

// takeSiblings finds images that lie beside the operator's and share its tag and its first
// word, as virt-api does with virt-operator.
func (s *search) takeSiblings(own OpenImage) error {
	first, _, hasDash := strings.Cut(path.Base(own.image.Repository), "-")
	if !hasDash || own.image.Tag == "" {
		return nil
	}
	pattern := regexp.MustCompile(`^` + regexp.QuoteMeta(first) + `(-[a-z0-9]+){1,3}$`)
	names, err := s.askOfProgram(own, "names that start with "+first, func(programs []imagescan.Program) []string {
		words := stringsOf(programs, pattern)
		slices.SortStableFunc(words, func(a, b string) int { return len(a) - len(b) })
		return words[:min(len(words), maxSiblings)]
	})
	var candidates []string
	for _, name := range names {
		candidates = append(candidates, path.Dir(own.image.Name())+"/"+name+":"+own.image.Tag)
	}
	s.takeExisting(candidates, false, "", "a name in the program in "+own.image.String()+", with the operator's registry and tag")
	return err
}

// noteUnread makes a gap of a program that could not be read, since it may name any image.
func (s *search) noteUnread(own OpenImage) error {
	unread, err := own.lookInto(own.image, "unread programs", func(contents *imagescan.Contents) []string { return contents.Unread })
	if len(unread) > 0 {
		return fmt.Errorf("%s", unread[0])
	}
	return err
}
