package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// This file carries upstream evidence: the signatures, attestations and SBOMs that
// publishers attach to their images and charts. policy.go says which signatures
// must be there, and signatures.go checks them.

// subject is an image, a chart or a source as its upstream has it. It is what the
// evidence is about.
type subject struct {
	upstream *upstream.Fetcher
	request  lock.Request
	// rules are the blueprint's `verify`.
	rules []blueprint.Rule
	// carried is the artifact that the release holds for it. A source has none,
	// since its files are packed anew.
	carried oci.Artifact
	// chart is nil unless the subject is a chart.
	chart       *source.Layer
	reportFault faultReporter
	// verifiedBy lists the Flux objects that fetch it and have a `verify` of their own.
	verifiedBy   []fluxVerify
	requirements []*requirement

	// attachments and err are the outcome of the search for evidence.
	attachments []attachment
	err         error
	// denial says that the search could not see all, where it may go on without.
	denial error
}

// isMatchedBy reports whether a rule is about the subject as an image or as a chart.
func (s *subject) isMatchedBy(rule blueprint.Rule) bool {
	url := upstream.URL(s.request)
	if s.request.Kind == lock.Image {
		return rule.MatchesImage(url)
	}
	return s.chart != nil && rule.MatchesChart(url)
}

// waiver is the start of the blueprint's rule that would be about the image or the chart.
func (s *subject) waiver() string {
	if s.request.Kind == lock.Image {
		return fmt.Sprintf("image: %q", upstream.URL(s.request))
	}
	return fmt.Sprintf("chart: %q", upstream.URL(s.request))
}

// findAttachments fails where evidence that would travel can't be listed, unless the blueprint waives it.
func (s *subject) findAttachments(ctx context.Context) ([]lock.Attachment, error) {
	pins, err := s.upstream.Attachments(ctx, s.request)
	if !errors.Is(err, oci.ErrReferrersDenied) {
		return pins, err
	}
	first := slices.IndexFunc(s.rules, s.isMatchedBy)
	isWaived := first >= 0 && s.rules[first].Waive != ""
	if s.carried.Store != nil && !isWaived {
		return nil, fmt.Errorf("%w\nSignatures and attestations may be listed there. To go on without them, add to the blueprint's `verify`: {%s, waive: REASON}", err, s.waiver())
	}
	s.denial = err
	return pins, nil
}

// fluxVerify is a Flux object's `verify`, with the node that fetched under it.
type fluxVerify struct {
	render.Fetched
	cluster *cluster
	node    *render.Node
}

// attachment is one piece of evidence.
type attachment struct {
	release.Attachment
	content oci.Artifact
	// inRelease is false where the release lacks the manifest that the attachment is
	// about, because `platforms` left it out or changed it.
	inRelease bool
}

// startEvidenceSearch starts looking for evidence in the background, while the images
// are being pinned. A guessed image waits until it is pinned, since its host may be no registry.
func (p *packer) startEvidenceSearch(ctx context.Context, found resolved, images []*foundImage) {
	for _, s := range p.subjectsOf(found) {
		p.upstream.Expect(ctx, s.request)
	}
	for _, image := range images {
		if !image.guess {
			p.upstream.Expect(ctx, imageRequest(image.ref))
		}
	}
}

// subjectsOf lists each source, chart and image once.
func (p *packer) subjectsOf(found resolved) []*subject {
	var all []*subject
	byRequest := map[lock.Request]*subject{}
	subjectFor := func(request lock.Request, reportFault faultReporter) *subject {
		if byRequest[request] == nil {
			byRequest[request] = &subject{upstream: p.upstream, request: request, rules: p.blueprint.Verify, reportFault: reportFault}
			all = append(all, byRequest[request])
		}
		return byRequest[request]
	}
	for _, c := range found.clusters {
		for n := range c.All() {
			for _, fetched := range fetchedBy(c, n) {
				s := subjectFor(fetched.Pin, p.faults.atNode(c, n))
				isChartFromOCIRepository := n.Chart != nil && fetched.By == n.Source && fetched.Layer != nil
				if fetched.Pin.Kind == lock.Chart || isChartFromOCIRepository {
					s.chart, s.carried = fetched.Layer, fetched.Layer.Artifact
				}
				if fetched.Verify != nil {
					s.verifiedBy = append(s.verifiedBy, fluxVerify{fetched, c, n})
				}
			}
		}
	}
	for i, chart := range found.extraCharts {
		if chart != nil {
			s := subjectFor(chart.Pin, p.faults.inBlueprint(p.extraChartField(i)))
			s.chart, s.carried = &chart.Layer, chart.Artifact
		}
	}
	for _, image := range found.images {
		subjectFor(imageRequest(image.ref), image.reportFault).carried = image.artifact
	}
	// An artifact under `files` is checked as an image is. Its evidence does not travel, since its manifest does not.
	for _, file := range found.files {
		if file.entry.Artifact != (oci.Reference{}) {
			subjectFor(imageRequest(file.entry.Artifact), p.fileFaults(file.entry))
		}
	}
	return all
}

// fetchedBy is what a node took from upstreams. A source that stands for the
// blueprint's own folder is not fetched. It is listed all the same if it has a
// `verify`, so that the check fails or is waived, and is never silently dropped.
func fetchedBy(c *cluster, n *render.Node) []render.Fetched {
	verify := n.Object.Field("spec", "verify")
	if verify != nil && c.IsSelf(n.ID) {
		return []render.Fetched{{By: n.ID, Verify: verify}}
	}
	return n.Fetched
}

// pinEvidence finds the attachments, for the lock. It checks no signature, so a
// lock can be made without the keys.
func (p *packer) pinEvidence(ctx context.Context, found resolved) error {
	subjects := p.subjectsOf(found)
	errs := make([]error, len(subjects))
	inParallel(subjects, func(i int) { _, errs[i] = subjects[i].findAttachments(ctx) })
	for i, s := range subjects {
		if errs[i] != nil {
			s.reportFault(classify(errs[i]))
		}
	}
	return p.faults.err(ctx)
}

// checkSubjects downloads the evidence and checks the required signatures. It
// leaves each outcome on its subject and changes nothing else, so it can run beside
// other work. [packer.addEvidence] then reads the outcomes.
func checkSubjects(ctx context.Context, subjects []*subject) {
	inParallel(subjects, func(i int) {
		s := subjects[i]
		attachments, err := s.loadAttachments(ctx)
		if err != nil {
			s.err = classify(err)
			return
		}
		s.attachments = attachments
		for _, required := range s.requirements {
			required.check(ctx, s)
			if s.denial != nil && errors.Is(required.err, sign.ErrUnverified) { // the signature may be among those not seen
				required.err = classify(s.denial)
			}
		}
	})
}

// loadAttachments reads the attachments that travel, and those that a check needs.
func (s *subject) loadAttachments(ctx context.Context) ([]attachment, error) {
	pins, err := s.findAttachments(ctx)
	if err != nil || len(pins) == 0 {
		return nil, err
	}
	inRelease, err := s.manifestsInRelease(ctx, pins)
	if err != nil {
		return nil, err
	}
	upstreamDigest := s.upstream.Pin(s.request).Digest
	var wanted []lock.Attachment
	for _, pin := range pins {
		neededForCheck := pin.Subject == upstreamDigest && len(s.requirements) > 0
		if inRelease[pin.Subject] || neededForCheck {
			wanted = append(wanted, pin)
		}
	}
	loaded := make([]attachment, len(wanted))
	errs := make([]error, len(wanted))
	inParallel(wanted, func(i int) {
		pin := wanted[i]
		content, err := s.upstream.Attachment(ctx, s.request, pin)
		errs[i] = err
		loaded[i] = attachment{
			Attachment: release.Attachment{Manifest: manifestOf(content), Subject: pin.Subject, Suffix: pin.Suffix},
			content:    content, inRelease: inRelease[pin.Subject],
		}
	})
	return loaded, cmp.Or(errs...)
}

// manifestsInRelease gives the digests of the subject's manifests that the release
// holds, and of the attachments that travel with them.
func (s *subject) manifestsInRelease(ctx context.Context, pins []lock.Attachment) (map[digest.Digest]bool, error) {
	found := map[digest.Digest]bool{}
	if s.carried.Store != nil {
		if err := addManifests(ctx, s.carried, found); err != nil {
			return nil, err
		}
	}
	// An attachment may be about another, as a signature on an SBOM is. So this
	// repeats until a round adds nothing.
	for grew := true; grew; {
		grew = false
		for _, pin := range pins {
			if found[pin.Subject] && !found[pin.Digest] {
				found[pin.Digest] = true
				grew = true
			}
		}
	}
	return found, nil
}

// addManifests adds an artifact to found, and every manifest below it if it is an index.
func addManifests(ctx context.Context, artifact oci.Artifact, found map[digest.Digest]bool) error {
	found[artifact.Descriptor.Digest] = true
	children, err := artifact.Children(ctx)
	if err != nil {
		return err
	}
	for _, child := range children {
		if found[child.Digest] {
			continue
		}
		if err := addManifests(ctx, oci.Artifact{Descriptor: child, Store: artifact.Store}, found); err != nil {
			return err
		}
	}
	return nil
}

const waivedHeading = "the blueprint waives the check of these signatures; remove an entry from `verify` once its reason is gone"

// addEvidence puts the outcome of [checkSubjects] into the draft: the attachments,
// and the list of checks that passed or were waived. A failed check is a fault.
func (p *packer) addEvidence(ctx context.Context, draft *release.Draft, found resolved, subjects []*subject) error {
	record := &draft.Record
	for _, s := range subjects {
		if s.err != nil {
			s.reportFault(s.err)
			continue
		}
		for _, required := range s.requirements {
			if required.err != nil {
				required.reportFault(required.err)
			}
			record.Checks = append(record.Checks, required.passed...)
		}
		for i, image := range record.Images {
			if imageRequest(image.Ref) == s.request {
				record.Images[i].Attachments = s.addAttachments(draft, nil)
			}
		}
		for i, chart := range record.Charts {
			if s.chart != nil && chart.Digest == s.carried.Descriptor.Digest {
				record.Charts[i].Attachments = s.addAttachments(draft, chart.Attachments)
			}
		}
	}
	slices.SortFunc(record.Checks, func(a, b release.Check) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	record.Checks = slices.Compact(record.Checks)
	for _, check := range record.Checks {
		if check.Waived != "" {
			p.report.warnInList(waivedHeading, p.hideSecrets(check.Subject, found)+": "+check.Waived)
		}
	}
	return p.faults.err(ctx)
}

// addAttachments puts the subject's attachments into the draft's content. It appends
// their entries for the record to listed, and returns that.
func (s *subject) addAttachments(draft *release.Draft, listed []release.Attachment) []release.Attachment {
	for _, a := range s.attachments {
		if a.inRelease && !slices.Contains(listed, a.Attachment) {
			listed = append(listed, a.Attachment)
			draft.Content[a.Digest] = a.content
		}
	}
	return listed
}
