package doctor

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/bundle/bundle/internal/cluster/pods"
	"github.com/bundle/bundle/internal/transport"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// A kubelet passes on why a pull has failed only as text. These match the words of containerd and CRI-O.
var (
	sandboxImage     = regexp.MustCompile(`(?:image \\?"|docker://)([^"\\\s]+?):?(?:\\?"|\s)`)
	otherPlatform    = regexp.MustCompile(`no match for platform|no matching manifest|no image found in (manifest list|image index)`)
	damagedLayer     = regexp.MustCompile(`unexpected commit (digest|size)|failed size validation|[Dd]igest did not match|could not fetch content descriptor`)
	unknownAuthority = regexp.MustCompile(`x509: certificate signed by unknown authority`)
	outsideValidity  = regexp.MustCompile(`x509: certificate has expired or is not yet valid`)
	loginRefused     = regexp.MustCompile(`(?i)unauthorized|\b403 Forbidden|authorization failed|authentication required|access denied`)
	noConnection     = regexp.MustCompile(`dial tcp|i/o timeout|proxyconnect`)
)

// pullFinding explains why a node can't pull an image.
func (e *examination) pullFinding(ctx context.Context, failure pods.Finding) Finding {
	pull := failedPull{message: failure.Message, isPause: failure.Container == "", ref: "REF"}
	name := failure.Image
	if match := sandboxImage.FindStringSubmatch(failure.Message); pull.isPause && match != nil {
		name = match[1]
	}
	pull.image, _ = oci.ParseImage(name) // it may be hidden, or no name at all
	s := e.lookUp(ctx, &pull)
	switch {
	case otherPlatform.MatchString(pull.message):
		return e.wrongPlatform()
	case s != nil && damagedLayer.MatchString(pull.message):
		return lostContent(s.prefix())
	}
	return pull.finding()
}

// failedPull is what is known of an image that a node could not get.
type failedPull struct {
	message string
	// image is zero if its name is not known.
	image   oci.Reference
	isPause bool
	// siteHost is the nodes' name for the site's registry, and ref a release in it. The host is empty if that was not read.
	siteHost, ref string
	isAbsent      bool
}

// lookUp asks the site's registry for the image. It returns the subject whose registry has answered, if any.
func (e *examination) lookUp(ctx context.Context, pull *failedPull) (asked *subject) {
	for _, s := range e.subjects {
		if s.release == nil || pull.image.Registry == "" {
			continue
		}
		atSite := s.release.Layout(s.prefix()).Image(release.Image{Ref: pull.image})
		if pull.image.Registry == s.site.Registry.Registry { // an admission policy has given it the site's name
			if rest, isBelow := strings.CutPrefix(pull.image.Name(), s.site.Registry.String()+"/"); isBelow {
				atSite = s.prefix().Repository(rest).WithTag(pull.image.Tag)
			}
		}
		atSite.Digest = pull.image.Digest
		_, err := s.client.Resolve(ctx, atSite)
		asked = s
		pull.siteHost, pull.ref = s.site.Registry.Registry, "oci://"+s.release.Layout(s.prefix()).Release(s.release.Record().Version).String()
		pull.isAbsent = errors.Is(err, oci.ErrNotFound)
		if !pull.isAbsent {
			break
		}
	}
	return asked
}

func (p failedPull) finding() Finding {
	settings := fmt.Sprintf("Write the nodes' settings with `bundle nodes %s --key PUB --format FORMAT --ca FILE --auth FILE -o PATH`, "+
		"and do on every node what it prints. Pods try again within five minutes.", p.ref)
	f := Finding{Problem: Mirror, Cure: settings}
	switch {
	case strings.Contains(p.message, "no space left on device"):
		return diskFull
	case p.isPause && p.isAbsent:
		f.Problem = PauseImage
		f.Cause = fmt.Sprintf("The site's registry lacks the pause image %s, and no Pod starts without it.", p.image)
		f.Cure = fmt.Sprintf("Ask the publisher to list %s under `images.include` in the blueprint, and import the new archive. %s", p.image, settings)
	case p.isAbsent:
		return imageNotCarried
	case p.isPause && p.siteHost == "" && (p.goesUpstream() || strings.Contains(p.message, "not found")):
		f.Problem = PauseImage
		f.Cause = "A node can't get the pause image, and no Pod starts without it."
		f.Cure = "The release must list that image under `images.include`; `bundle doctor REF --key PUB` tells whether it does. " + settings
	case p.goesUpstream():
		f.Cause = fmt.Sprintf("A node has no mirror settings for %s, so it looks for images on the internet, and not in the site's registry.", p.image.Registry)
	case unknownAuthority.MatchString(p.message):
		f.Cause = "A node does not trust the registry's certificate authority (CA): its mirror settings have none, or another."
	case outsideValidity.MatchString(p.message):
		f.Problem = Clock
		f.Cause = "By a node's clock, the registry's certificate has expired or is not yet valid."
		f.Cure = setTheClock
	case noConnection.MatchString(p.message):
		f.Cause = "A node can't reach the registry at the address in its mirror settings."
		f.Cure = "Check on that machine that it knows the name, and that no firewall or proxy is in the way. Otherwise the address is wrong. " + settings
	case loginRefused.MatchString(p.message):
		f.Cause = "The registry refuses a node's login: its mirror settings have none, or an old one."
	default:
		f.Cause = "A node can't pull an image. Its mirror settings may lead to the wrong place."
	}
	return f
}

// goesUpstream reports whether the node has asked the image's own registry, and not the site's.
func (p failedPull) goesUpstream() bool {
	if p.image.Registry == "" || p.siteHost != "" && strings.Contains(p.message, p.siteHost) {
		return false
	}
	host := transport.DialHost(p.image.Registry)
	return strings.Contains(p.message, "://"+host+"/v2/") || strings.Contains(p.message, "pinging container registry "+host)
}
