package images

import (
	"path"
	"regexp"
)

// ExamplePause is a common pause image. A node's runtime starts one for every pod, and only
// its own settings say which.
const ExamplePause = "registry.k8s.io/pause:3.10"

// pauseName also covers the copies that distributions keep, such as rancher/mirrored-pause.
var pauseName = regexp.MustCompile(`^(\w+-)?pause(-(amd64|arm64|arm|windows|multi-arch))?$`)

// IsPause reports whether a repository's path is that of a pause image.
func IsPause(repository string) bool { return pauseName.MatchString(path.Base(repository)) }
