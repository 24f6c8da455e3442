package pack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// subject is an image, a chart or a source as its upstream has it, with the evidence about it.
type subject struct {
	upstream *upstream.Fetcher
	request  lock.Request
	// carried is the upstream's artifact as the release may hold it. A Git commit has none.
	carried oci.Artifact
	// chart is nil unless it is one.
	chart   *source.Layer
	blame   func(error)
	demands []*demand

	attachments []attachment
	err         error
}

type attachment struct {
	release.Attachment
	content oci.Artifact
	// travels is false where the release lacks its subject: a platform that was left out, or the index that listed it.
	travels bool
}

func imageRequest(ref oci.Reference) lock.Request {
	return lock.Request{Kind: lock.Image, From: ref.String()}
}

// expectEvidence starts the search beside the pinning of the images. A guess waits, since its host may be no registry.
func (j *job) expectEvidence(ctx context.Context, found gathered, images []*foundImage) {
	for _, s := range j.subjects(found, nil) {
		j.upstream.Expect(ctx, s.request)
	}
	for _, image := range images {
		if !image.Guess {
			j.upstream.Expect(ctx, imageRequest(image.Ref))
		}
	}
}

// subjects lists each once, and tells own of each mention by a Flux object.
func (j *job) subjects(found gathered, own func(*subject, *cluster, *render.Node, render.Fetched)) (all []*subject) {
	byRequest := map[lock.Request]*subject{}
	add := func(request lock.Request, blame func(error)) *subject {
		if byRequest[request] == nil {
			byRequest[request] = &subject{upstream: j.upstream, request: request, blame: blame}
			all = append(all, byRequest[request])
		}
		return byRequest[request]
	}
	for _, c := range found.clusters {
		for n := range c.All() {
			fetched := n.Fetched
			if verify := n.Object.Field("spec", "verify"); verify != nil && slices.Contains(c.input.Self, n.ID) && !n.External {
				fetched = []render.Fetched{{By: n.ID, Verify: verify}}
			}
			for _, f := range fetched {
				s := add(f.Pin, func(err error) { j.faults.add(c, c.Fault(n.Where(), err)) })
				if f.Pin.Kind == lock.Chart || n.Chart != nil && f.By == n.Source && f.Layer != nil {
					s.chart, s.carried = f.Layer, f.Layer.Artifact
				}
				if own != nil && f.Verify != nil {
					own(s, c, n, f)
				}
			}
		}
	}
	for i, chart := range found.charts {
		if chart != nil {
			s := add(chart.Pin, j.blameBlueprint(fmt.Sprintf("%s: charts[%d]", j.bp.File, i)))
			s.chart, s.carried = &chart.Layer, chart.Artifact
		}
	}
	for _, image := range found.images {
		add(imageRequest(image.ref), image.blame).carried = image.Artifact
	}
	return all
}

func (j *job) blameBlueprint(where string) func(error) {
	return func(err error) { j.faults.add(nil, render.Fault{Where: where, Text: err.Error(), Cause: err}) }
}

// pinEvidence checks nothing, so that a lock can be made without the keys.
func (j *job) pinEvidence(ctx context.Context, found gathered) error {
	subjects := j.subjects(found, nil)
	each(subjects, func(i int) { _, subjects[i].err = marked(j.upstream.Attachments(ctx, subjects[i].request)) })
	for _, s := range subjects {
		if s.err != nil {
			s.blame(s.err)
		}
	}
	return j.faults.err(ctx)
}

// examine finds the evidence and runs the checks. It changes nothing but the subject.
func (s *subject) examine(ctx context.Context) {
	if s.attachments, s.err = marked(s.load(ctx)); s.err == nil {
		for _, d := range s.demands {
			d.run(ctx, s)
		}
	}
}

// load reads the attachments that travel, and those that a check needs.
func (s *subject) load(ctx context.Context) ([]attachment, error) {
	pins, err := s.upstream.Attachments(ctx, s.request)
	if err != nil || len(pins) == 0 {
		return nil, err
	}
	held := map[digest.Digest]bool{}
	if s.carried.Store != nil {
		if err := manifestsOf(ctx, s.carried, held); err != nil {
			return nil, err
		}
	}
	for count := 0; count != len(held); {
		count = len(held)
		for _, pin := range pins {
			if held[pin.Subject] {
				held[pin.Digest] = true
			}
		}
	}
	root := s.upstream.Pin(s.request).Digest
	pins = slices.DeleteFunc(slices.Clone(pins), func(pin lock.Attachment) bool {
		return !held[pin.Subject] && (pin.Subject != root || len(s.demands) == 0)
	})
	loaded, errs := make([]attachment, len(pins)), make([]error, len(pins))
	each(pins, func(i int) {
		a := &loaded[i]
		a.content, errs[i] = s.upstream.Attachment(ctx, s.request, pins[i])
		a.Manifest, a.Subject, a.Suffix, a.travels = manifestOf(a.content), pins[i].Subject, pins[i].Suffix, held[pins[i].Subject]
	})
	return loaded, cmp.Or(errs...)
}

// manifestsOf adds an artifact and all in its index to found.
func manifestsOf(ctx context.Context, artifact oci.Artifact, found map[digest.Digest]bool) error {
	found[artifact.Descriptor.Digest] = true
	children, err := artifact.Children(ctx)
	for _, child := range children {
		if err == nil && !found[child.Digest] {
			err = manifestsOf(ctx, oci.Artifact{Descriptor: child, Store: artifact.Store}, found)
		}
	}
	return err
}

// addEvidence follows [subject.examine].
func (j *job) addEvidence(ctx context.Context, draft *release.Draft, subjects []*subject) error {
	record := &draft.Record
	for _, s := range subjects {
		if s.err != nil {
			s.blame(s.err)
			continue
		}
		for _, d := range s.demands {
			if d.err != nil {
				d.blame(d.err)
			}
			record.Checks = append(record.Checks, d.passed...)
		}
		for i, image := range record.Images {
			if imageRequest(image.Ref) == s.request {
				record.Images[i].Attachments = s.attach(draft, nil)
			}
		}
		for i, chart := range record.Charts {
			if s.chart != nil && chart.Digest == s.carried.Descriptor.Digest {
				record.Charts[i].Attachments = s.attach(draft, chart.Attachments)
			}
		}
	}
	slices.SortFunc(record.Checks, func(a, b release.Check) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	record.Checks = slices.Compact(record.Checks)
	for _, check := range record.Checks {
		if check.Waived != "" {
			j.report.list("the blueprint waives the check of these signatures", check.Subject+": "+check.Waived)
		}
	}
	return j.faults.err(ctx)
}

func (s *subject) attach(draft *release.Draft, listed []release.Attachment) []release.Attachment {
	for _, a := range s.attachments {
		if a.travels && !slices.Contains(listed, a.Attachment) {
			listed, draft.Content[a.Digest] = append(listed, a.Attachment), a.content
		}
	}
	return listed
}
