package pods

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
)

// ImageJudge says what is wrong if a container whose spec names an image runs the
// content with the given digest. It returns "" if nothing is.
type ImageJudge func(image string, running digest.Digest) string

// WrongImages finds the containers that run what the judge does not accept. It asks
// once for each pair of image and digest. A container that has not started is left out.
func (l *Listing) WrongImages(judge ImageJudge) []Finding {
	type question struct {
		image   string
		running digest.Digest
	}
	answers := map[question]string{}
	var found []Finding
	for _, pod := range l.Pods {
		for _, container := range containersOf(pod) {
			q := question{imageOf(pod, container.Name), digestIn(container.ImageID)}
			if q.running == "" || pod.Status.Phase == corev1.PodFailed {
				continue
			}
			fault, isAnswered := answers[q]
			if !isAnswered {
				fault = judge(q.image, q.running)
				answers[q] = fault
			}
			if fault != "" {
				found = append(found, newFinding(pod, WrongImage, "ImageNotSigned", fault).in(container.Name))
			}
		}
	}
	return found
}

// imageOf returns the image that a Pod's spec gives one of its containers. The one in
// its status may be any of the node's names for that content.
func imageOf(pod *corev1.Pod, container string) string {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == container }); i >= 0 {
			return containers[i].Image
		}
	}
	return ""
}

// digestIn reads a container's imageID, and returns "" if it has no digest. Runtimes
// write NAME@DIGEST for what they pulled and the config's digest for what they
// loaded. Some put a scheme before either, and CRI-O leaves out a config's algorithm.
func digestIn(imageID string) digest.Digest {
	text := imageID[strings.LastIndexAny(imageID, "@/")+1:]
	if !strings.Contains(text, ":") {
		text = digest.SHA256.String() + ":" + text
	}
	sum, err := digest.Parse(text)
	if err != nil {
		return ""
	}
	return sum
}
