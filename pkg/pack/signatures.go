package pack

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"

	"github.com/bundle/bundle/internal/chart"
	"github.com/bundle/bundle/internal/evidence"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// signatureCheck checks one kind of signature on a subject. For each signature that
// it found valid, it gives the method and the signer.
type signatureCheck func(context.Context, *subject) ([]release.Check, error)

func waivedCheck(reason string) signatureCheck {
	return func(context.Context, *subject) ([]release.Check, error) {
		return []release.Check{{Waived: reason}}, nil
	}
}

// impossibleCheck always fails, since what can't be checked must not pass.
func impossibleCheck(why error) signatureCheck {
	return func(context.Context, *subject) ([]release.Check, error) {
		return nil, fmt.Errorf("its signature can't be checked: %w", why)
	}
}

// findSigner gives the signer of a valid signature of the digest, among some signatures.
type findSigner func(context.Context, digest.Digest, []evidence.Signature) (string, error)

// cosignCheck goes by the upstream's own digest. The carried one differs where
// `platforms` narrowed an index.
func cosignCheck(method string, find findSigner) signatureCheck {
	return func(ctx context.Context, s *subject) ([]release.Check, error) {
		if !upstream.InRegistry(s.request) {
			why := errors.New("only a chart from an OCI registry has cosign signatures; give a `keyring` for its provenance")
			return impossibleCheck(why)(ctx, s)
		}
		upstreamDigest := s.upstream.Pin(s.request).Digest
		signatures, err := s.cosignSignatures(ctx, upstreamDigest)
		if err != nil {
			return nil, err
		}
		signer, err := find(ctx, upstreamDigest, signatures)
		if err != nil {
			return nil, err
		}
		return []release.Check{{Method: method, Signer: signer}}, nil
	}
}

// cosignSignatures fails if any signature can't be read, since it may be the wanted one.
func (s *subject) cosignSignatures(ctx context.Context, of digest.Digest) ([]evidence.Signature, error) {
	found := make([][]evidence.Signature, len(s.attachments))
	errs := make([]error, len(s.attachments))
	inParallel(s.attachments, func(i int) {
		a := s.attachments[i]
		mayBeSignature := a.Suffix == "" || a.Suffix == release.SignatureSuffix
		if a.Subject == of && mayBeSignature {
			found[i], errs[i] = evidence.Signatures(ctx, a.content)
		}
	})
	if err := errors.Join(errs...); err != nil {
		return nil, classify(err)
	}
	signatures := slices.Concat(found...)
	if len(signatures) == 0 {
		return nil, upstream.ErrNoEvidence
	}
	return signatures, nil
}

func keyCheck(keys sign.PublicKeys) signatureCheck {
	return cosignCheck("cosign key", func(ctx context.Context, of digest.Digest, signatures []evidence.Signature) (string, error) {
		return evidence.VerifyWithKeys(ctx, keys, of, signatures)
	})
}

// keylessCheck accepts any identity where none is listed, as Flux does.
func keylessCheck(root *evidence.Root, identities []sourcev1.OIDCIdentityMatch) signatureCheck {
	if root == nil {
		return impossibleCheck(errors.New("a keyless check needs Sigstore's trusted_root.json; give it with --trusted-root FILE"))
	}
	type identityPattern struct{ issuer, subject *regexp.Regexp }
	var patterns []identityPattern
	for _, identity := range identities {
		issuer, issuerErr := regexp.Compile(identity.Issuer)
		subject, subjectErr := regexp.Compile(identity.Subject)
		if err := errors.Join(issuerErr, subjectErr); err != nil {
			return impossibleCheck(fmt.Errorf("matchOIDCIdentity: %w", err))
		}
		patterns = append(patterns, identityPattern{issuer, subject})
	}
	accept := func(issuer, subject string) bool {
		matches := func(p identityPattern) bool { return p.issuer.MatchString(issuer) && p.subject.MatchString(subject) }
		return len(patterns) == 0 || slices.ContainsFunc(patterns, matches)
	}
	return cosignCheck("cosign keyless", func(ctx context.Context, of digest.Digest, signatures []evidence.Signature) (string, error) {
		return root.VerifyKeyless(ctx, accept, of, signatures)
	})
}

// classifySignatureError is [classify] for a request to which "there is no signature" is a definite answer.
func classifySignatureError(err error) error {
	if errors.Is(err, upstream.ErrNoEvidence) {
		return err
	}
	return classify(err)
}

// provenanceCheck checks a chart's Helm provenance.
func provenanceCheck(keyring evidence.Keyring) signatureCheck {
	return func(ctx context.Context, s *subject) ([]release.Check, error) {
		provenance, err := s.upstream.Provenance(ctx, s.request)
		if err != nil {
			return nil, classifySignatureError(err)
		}
		packaged, err := chart.FromLayer(s.chart)
		if err != nil {
			return nil, err
		}
		signer, err := keyring.VerifyProvenance(provenance, packaged.Data, packaged.Name, packaged.Version)
		if err != nil {
			return nil, err
		}
		return []release.Check{{Method: "helm provenance", Signer: signer}}, nil
	}
}

// gitCheck checks the PGP signature of a tag, of a commit, or of both, as mode says.
func gitCheck(mode sourcev1.GitVerificationMode, keyrings []string) signatureCheck {
	return func(ctx context.Context, s *subject) ([]release.Check, error) {
		var passed []release.Check
		if mode == sourcev1.ModeGitTag || mode == sourcev1.ModeGitTagAndHEAD {
			tag, err := s.upstream.Tag(ctx, s.request)
			if err != nil {
				return nil, classifySignatureError(err)
			}
			signer, err := evidence.VerifyGit(keyrings, tag.PGPSignature, tag.Verify)
			if err != nil {
				return nil, fmt.Errorf("tag %s: %w", tag.Name, err)
			}
			passed = append(passed, release.Check{Method: "git tag", Signer: signer})
		}
		if mode != sourcev1.ModeGitTag {
			commit, err := s.upstream.Commit(ctx, s.request)
			if err != nil {
				return nil, classifySignatureError(err)
			}
			signer, err := evidence.VerifyGit(keyrings, commit.PGPSignature, commit.Verify)
			if err != nil {
				return nil, fmt.Errorf("commit %.12s: %w", commit.Hash, err)
			}
			passed = append(passed, release.Check{Method: "git commit", Signer: signer})
		}
		return passed, nil
	}
}
