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

// check gives the method and the signer of what it found to hold.
type check func(context.Context, *subject) ([]release.Check, error)

func held(method, signer string, err error) ([]release.Check, error) {
	return []release.Check{{Method: method, Signer: signer}}, err
}

func waived(reason string) check {
	return func(context.Context, *subject) ([]release.Check, error) {
		return []release.Check{{Waived: reason}}, nil
	}
}

func uncheckable(why error) check {
	return func(context.Context, *subject) ([]release.Check, error) {
		return nil, fmt.Errorf("its signature can't be checked: %w", why)
	}
}

// byCosign looks at the upstream's own digest, which `platforms` may have changed since.
func byCosign(method string, judge func(context.Context, digest.Digest, []evidence.Signature) (string, error)) check {
	return func(ctx context.Context, s *subject) ([]release.Check, error) {
		if !upstream.InRegistry(s.request) {
			return uncheckable(errors.New("only a chart from an OCI registry has cosign signatures; give a `keyring` for its provenance"))(ctx, s)
		}
		root := s.upstream.Pin(s.request).Digest
		found, errs := make([][]evidence.Signature, len(s.attachments)), make([]error, len(s.attachments))
		each(found, func(i int) {
			if a := s.attachments[i]; a.Subject == root && (a.Suffix == "" || a.Suffix == release.SignatureSuffix) {
				found[i], errs[i] = evidence.Signatures(ctx, a.content)
			}
		})
		// A signature that could not be read may be the wanted one.
		signatures, err := marked(slices.Concat(found...), errors.Join(errs...))
		if err != nil {
			return nil, err
		} else if len(signatures) == 0 {
			return nil, upstream.ErrNoEvidence
		}
		signer, err := judge(ctx, root, signatures)
		return held(method, signer, err)
	}
}

func byKey(keys sign.PublicKeys) check {
	return byCosign("cosign key", func(ctx context.Context, sum digest.Digest, signatures []evidence.Signature) (string, error) {
		return evidence.ByKey(ctx, keys, sum, signatures)
	})
}

// keyless accepts any identity where none is listed, as Flux does.
func keyless(root *evidence.Root, identities []sourcev1.OIDCIdentityMatch) check {
	if root == nil {
		return uncheckable(errors.New("a keyless check needs Sigstore's trusted_root.json; give it with --trusted-root FILE"))
	}
	var patterns [][2]*regexp.Regexp
	for _, identity := range identities {
		issuer, issuerErr := regexp.Compile(identity.Issuer)
		subject, subjectErr := regexp.Compile(identity.Subject)
		if err := errors.Join(issuerErr, subjectErr); err != nil {
			return uncheckable(fmt.Errorf("matchOIDCIdentity: %w", err))
		}
		patterns = append(patterns, [2]*regexp.Regexp{issuer, subject})
	}
	accept := func(issuer, subject string) bool {
		return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p [2]*regexp.Regexp) bool { return p[0].MatchString(issuer) && p[1].MatchString(subject) })
	}
	return byCosign("cosign keyless", func(ctx context.Context, sum digest.Digest, signatures []evidence.Signature) (string, error) {
		return root.Keyless(ctx, accept, sum, signatures)
	})
}

// offered is [marked] for an upstream that may answer that it has no signature.
func offered[T any](value T, err error) (T, error) {
	if errors.Is(err, upstream.ErrNoEvidence) {
		return value, err
	}
	return marked(value, err)
}

func byProvenance(keyringFile string) (check, error) {
	keyring, err := evidence.ReadKeyring(keyringFile)
	return func(ctx context.Context, s *subject) ([]release.Check, error) {
		signed, err := offered(s.upstream.Provenance(ctx, s.request))
		if err != nil {
			return nil, err
		}
		packaged, err := chart.FromLayer(s.chart)
		if err != nil {
			return nil, err
		}
		signer, err := keyring.Provenance(signed, packaged.Data, packaged.Name, packaged.Version)
		return held("helm provenance", signer, err)
	}, err
}

func byGit(mode sourcev1.GitVerificationMode, keyrings []string) check {
	return func(ctx context.Context, s *subject) (passed []release.Check, err error) {
		if mode == sourcev1.ModeGitTag || mode == sourcev1.ModeGitTagAndHEAD {
			tag, err := offered(s.upstream.Tag(ctx, s.request))
			if err != nil {
				return nil, err
			}
			signer, err := evidence.Git(keyrings, tag.PGPSignature, tag.Verify)
			if err != nil {
				return nil, fmt.Errorf("tag %s: %w", tag.Name, err)
			}
			passed = append(passed, release.Check{Method: "git tag", Signer: signer})
		}
		if mode != sourcev1.ModeGitTag {
			commit, err := offered(s.upstream.Commit(ctx, s.request))
			if err != nil {
				return nil, err
			}
			signer, err := evidence.Git(keyrings, commit.PGPSignature, commit.Verify)
			if err != nil {
				return nil, fmt.Errorf("commit %.12s: %w", commit.Hash, err)
			}
			passed = append(passed, release.Check{Method: "git commit", Signer: signer})
		}
		return passed, nil
	}
}
