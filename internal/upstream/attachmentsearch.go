package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Limits for one image or chart. The depth allows for an index in an index,
// with a signed SBOM on each of its images.
const (
	maxAttachments = 2000
	maxDepth       = 8
)

// attachmentSearch finds the attachments of one image or chart. Attachments can
// have attachments, as a signed SBOM does. All requests of one depth run at once.
type attachmentSearch struct {
	*Fetcher
	repository oci.Reference
	survey     oci.Survey
	group      *errgroup.Group
	ctx        context.Context

	mu      sync.Mutex
	visited map[digest.Digest]bool
	all     []lock.Attachment
	// denial is an [oci.ErrReferrersDenied], past which the search has gone on.
	denial error
}

func (s *attachmentSearch) add(subject digest.Digest, suffix string, found digest.Digest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, lock.Attachment{Subject: subject, Suffix: suffix, Digest: found})
	if len(s.all) > maxAttachments {
		return fmt.Errorf("it has more than %d attachments", maxAttachments)
	}
	return nil
}

func (s *attachmentSearch) visit(artifact oci.Artifact, depth int) error {
	subject := artifact.Descriptor.Digest
	s.mu.Lock()
	again := s.visited[subject]
	s.visited[subject] = true
	s.mu.Unlock()
	isSHA256 := subject.Validate() == nil && subject.Algorithm() == digest.SHA256
	if again || !isSHA256 {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("its attachments are nested more than %d deep", maxDepth)
	}
	for _, suffix := range []string{release.SignatureSuffix, release.AttestationSuffix} {
		s.group.Go(func() error {
			members, err := s.members(s.ctx, s.repository, cosignTag(subject, suffix), s.survey.Resolve)
			for _, member := range members {
				err = cmp.Or(err, s.add(subject, suffix, member.Descriptor.Digest))
			}
			return err
		})
	}
	s.group.Go(func() error { return s.sbom(subject, depth) })
	s.group.Go(func() error {
		referrers, err := s.survey.Referrers(s.ctx, subject)
		if len(referrers) > maxAttachments {
			return fmt.Errorf("it has more than %d referrers", maxAttachments)
		}
		for _, referrer := range referrers {
			s.group.Go(func() error { return s.referrer(subject, referrer.Digest, depth) })
		}
		if !errors.Is(err, oci.ErrReferrersDenied) {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.denial = err
		return nil
	})
	children, err := artifact.Children(s.ctx)
	for _, child := range children {
		if oci.IsManifest(child) {
			s.group.Go(func() error { return s.visit(oci.Artifact{Descriptor: child, Store: artifact.Store}, depth+1) })
		}
	}
	return err
}

func (s *attachmentSearch) sbom(subject digest.Digest, depth int) error {
	sbom, err := s.survey.Resolve(s.ctx, cosignTag(subject, release.SBOMSuffix))
	if errors.Is(err, oci.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return cmp.Or(s.cacheManifest(s.ctx, s.repository, sbom), s.add(subject, release.SBOMSuffix, sbom.Descriptor.Digest), s.visit(sbom, depth+1))
}

// referrer adds an entry of a referrers list. The list may be stale, so an entry
// counts only if its manifest exists and names the subject.
func (s *attachmentSearch) referrer(subject, sum digest.Digest, depth int) error {
	artifact, manifest, err := s.manifestOrIndex(s.ctx, s.repository, sum)
	if errors.Is(err, source.ErrNoMatch) {
		return nil
	}
	if err != nil {
		return err
	}
	if manifest.Subject == nil || manifest.Subject.Digest != subject {
		return nil
	}
	if err := s.add(subject, "", sum); err != nil {
		return err
	}
	if strings.HasPrefix(manifest.ArtifactType, "application/vnd.dev.sigstore.bundle") {
		return nil // a signature has no attachments of its own
	}
	return s.visit(artifact, depth+1)
}

func cosignTag(subject digest.Digest, suffix string) string {
	return subject.Algorithm().String() + "-" + subject.Encoded() + "." + suffix
}
