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

// search asks all that it can at once, so its round trips are as many as the evidence is deep.
type search struct {
	*Fetcher
	repository oci.Reference
	survey     oci.Survey
	group      *errgroup.Group
	ctx        context.Context

	guard   sync.Mutex
	visited map[digest.Digest]bool
	all     []lock.Attachment
}

func (s *search) add(subject digest.Digest, suffix string, found digest.Digest) error {
	s.guard.Lock()
	defer s.guard.Unlock()
	if s.all = append(s.all, lock.Attachment{Subject: subject, Suffix: suffix, Digest: found}); len(s.all) > maxAttachments {
		return fmt.Errorf("it has more than %d attachments", maxAttachments)
	}
	return nil
}

func (s *search) visit(artifact oci.Artifact, depth int) error {
	subject := artifact.Descriptor.Digest
	s.guard.Lock()
	again := s.visited[subject]
	s.visited[subject] = true
	s.guard.Unlock()
	if again || subject.Validate() != nil || subject.Algorithm() != digest.SHA256 {
		return nil
	} else if depth > maxDepth {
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
		return err
	})
	children, err := artifact.Children(s.ctx)
	for _, child := range children {
		if oci.IsManifest(child) {
			s.group.Go(func() error { return s.visit(oci.Artifact{Descriptor: child, Store: artifact.Store}, depth+1) })
		}
	}
	return err
}

func (s *search) sbom(subject digest.Digest, depth int) error {
	sbom, err := s.survey.Resolve(s.ctx, cosignTag(subject, release.SBOMSuffix))
	if errors.Is(err, oci.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return cmp.Or(s.keep(s.ctx, s.repository, sbom), s.add(subject, release.SBOMSuffix, sbom.Descriptor.Digest), s.visit(sbom, depth+1))
}

// referrer believes the manifest, and not the list, which may be stale.
func (s *search) referrer(subject, sum digest.Digest, depth int) error {
	artifact, manifest, err := s.anyManifest(s.ctx, s.repository, sum)
	if errors.Is(err, source.ErrNoMatch) || err == nil && (manifest.Subject == nil || manifest.Subject.Digest != subject) {
		return nil
	} else if err != nil {
		return err
	}
	// No one signs a signature.
	if err := s.add(subject, "", sum); err != nil || strings.HasPrefix(manifest.ArtifactType, "application/vnd.dev.sigstore.bundle") {
		return err
	}
	return s.visit(artifact, depth+1)
}

func cosignTag(subject digest.Digest, suffix string) string {
	return subject.Algorithm().String() + "-" + subject.Encoded() + "." + suffix
}
