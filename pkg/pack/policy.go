package pack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/bundle/bundle/internal/evidence"
	"github.com/bundle/bundle/internal/lock"
	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// signaturePolicy says which upstream signatures must be valid for a pack to succeed.
// They are required in two places: by the rules under `verify` in the blueprint, and
// by a Flux object's own `verify`. The site's Flux can't make the second kind of
// check, since it reads from the release and no longer from the upstream.
type signaturePolicy struct {
	*packer
	// trustedRoot is nil without --trusted-root.
	trustedRoot *evidence.Root
	// ruleChecks and ruleUsed have an entry for each rule of the blueprint.
	ruleChecks []signatureCheck
	ruleUsed   []bool
}

// requirement is a signature that one subject must have.
type requirement struct {
	// name says what is checked, in the record and in messages.
	name string
	// waiver is the start of the blueprint's rule that would waive the requirement.
	waiver      string
	reportFault faultReporter
	// anyOf has the checks, of which one must pass.
	anyOf []signatureCheck

	// passed and err are the outcome.
	passed []release.Check
	err    error
}

// readSignaturePolicy reads the keys that the blueprint's rules name.
func (p *packer) readSignaturePolicy(ctx context.Context, trustedRoot []byte) (*signaturePolicy, error) {
	policy := &signaturePolicy{packer: p, ruleUsed: make([]bool, len(p.blueprint.Verify))}
	if trustedRoot != nil {
		root, err := evidence.ParseRoot(trustedRoot)
		if err != nil {
			return nil, inputError{fmt.Errorf("--trusted-root: %w", err)}
		}
		policy.trustedRoot = root
	}
	var faults []error
	for i, rule := range p.blueprint.Verify {
		check, err := policy.checkForRule(ctx, rule)
		if err != nil {
			faults = append(faults, inputError{fmt.Errorf("%s: %w", policy.ruleField(i), err)})
		}
		policy.ruleChecks = append(policy.ruleChecks, check)
	}
	return policy, errors.Join(faults...)
}

func (p *signaturePolicy) ruleField(i int) string {
	return fmt.Sprintf("%s:%d: verify[%d]", p.blueprint.File, p.blueprint.Verify[i].Line, i)
}

func (p *signaturePolicy) checkForRule(ctx context.Context, rule blueprint.Rule) (signatureCheck, error) {
	onDisk := func(name string) string { return filepath.Join(p.blueprint.Dir, filepath.FromSlash(name)) }
	switch {
	case rule.Waive != "":
		return waivedCheck(rule.Waive), nil
	case rule.Keyring != "":
		keyring, err := evidence.ReadKeyring(onDisk(rule.Keyring))
		return provenanceCheck(keyring), err
	case sign.InKMS(rule.Key):
		signer, err := sign.KMSSigner(ctx, rule.Key)
		if err != nil {
			return nil, err
		}
		return keyCheck(sign.PublicKeys{signer.Public()}), nil
	case rule.Key != "":
		data, err := os.ReadFile(onDisk(rule.Key))
		if err != nil {
			return nil, err
		}
		key, err := sign.ParsePublicKey(data)
		return keyCheck(sign.PublicKeys{key}), err
	}
	identity := sourcev1.OIDCIdentityMatch{Issuer: globToRegexp(rule.Issuer), Subject: globToRegexp(rule.Subject)}
	return keylessCheck(p.trustedRoot, []sourcev1.OIDCIdentityMatch{identity}), nil
}

func globToRegexp(glob string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + "$"
}

// checksOfFirstRule gives the check of the first rule that matches, or nil. Later
// rules with the same pattern are alternatives to it, which lets a vendor change keys.
func (p *signaturePolicy) checksOfFirstRule(matches func(blueprint.Rule) bool) []signatureCheck {
	firstIndex := slices.IndexFunc(p.blueprint.Verify, matches)
	if firstIndex < 0 {
		return nil
	}
	first := p.blueprint.Verify[firstIndex]
	var checks []signatureCheck
	for i, rule := range p.blueprint.Verify {
		samePattern := rule.Image == first.Image && rule.Chart == first.Chart && rule.Source == first.Source
		if samePattern {
			p.ruleUsed[i] = true
			checks = append(checks, p.ruleChecks[i])
		}
	}
	return checks
}

// subjectsWithRequirements lists the sources, charts and images, each with the signatures that it must have.
func (p *signaturePolicy) subjectsWithRequirements(ctx context.Context, found resolved) []*subject {
	subjects := p.subjectsOf(found)
	for _, s := range subjects {
		for _, verify := range s.verifiedBy {
			s.requirements = append(s.requirements, p.fluxRequirement(ctx, verify))
		}
		if required := p.blueprintRequirement(s, found); required.anyOf != nil {
			s.requirements = append(s.requirements, required)
		}
	}
	for i, rule := range p.blueprint.Verify {
		switch {
		case p.ruleUsed[i], !found.isWhole:
		case !p.hasAllClusters():
			p.report.noteAbout(p.ruleField(i), "it matches nothing that this cluster uses")
		case rule.Waive != "":
			p.report.warnInList("these entries of the blueprint match nothing in the release; remove them", p.ruleField(i)+" waives nothing")
		default: // otherwise a mistyped pattern would turn a check off, and nobody would notice
			p.faults.inBlueprint(p.ruleField(i))(fmt.Errorf("%q is the first match of nothing in the release, so it checks nothing.\n"+
				"Correct it, move it above a wider pattern, or remove it", rule.Image+rule.Chart))
		}
	}
	return subjects
}

// blueprintRequirement has no checks if no rule matches the subject.
func (p *signaturePolicy) blueprintRequirement(s *subject, found resolved) *requirement {
	required := &requirement{waiver: s.waiver(), anyOf: p.checksOfFirstRule(s.isMatchedBy)}
	required.reportFault = func(err error) { s.reportFault(fmt.Errorf("%s: %w", required.name, err)) }
	url := upstream.URL(s.request)
	switch {
	case s.request.Kind == lock.Image:
		required.name = "image " + url
	case s.chart != nil:
		required.name = "chart " + url
		if found.holdsPrivate(url) { // the name goes into the record
			required.name = "chart " + s.request.Chart
		}
	}
	return required
}

// fluxRequirement stands for a Flux object's own `verify`, unless the blueprint waives it.
func (p *signaturePolicy) fluxRequirement(ctx context.Context, verify fluxVerify) *requirement {
	address := verify.By.String()
	required := &requirement{name: address, waiver: "source: " + address}
	required.reportFault = func(err error) {
		if verify.By != verify.node.ID {
			err = fmt.Errorf("%s: %w", address, err)
		}
		p.faults.atNode(verify.cluster, verify.node)(err)
	}
	required.anyOf = p.checksOfFirstRule(func(rule blueprint.Rule) bool { return rule.MatchesSource(address) })
	if required.anyOf == nil {
		check, err := p.checkLikeFlux(ctx, verify)
		if err != nil {
			check = impossibleCheck(err)
		}
		required.anyOf = []signatureCheck{check}
	}
	return required
}

// checkLikeFlux gives the check that source-controller would make for a `verify`.
// The error says why that check can't be made here.
func (p *signaturePolicy) checkLikeFlux(ctx context.Context, verify fluxVerify) (signatureCheck, error) {
	var spec struct {
		sourcev1.OCIRepositoryVerification
		Mode sourcev1.GitVerificationMode `json:"mode"`
	}
	if json.Unmarshal([]byte(object.Key(verify.Verify)), &spec) != nil {
		return nil, errors.New("its `verify` is malformed")
	}
	isGit := verify.Pin.Kind == lock.Git
	switch {
	case verify.cluster.IsSelf(verify.By):
		return nil, errors.New("it stands for this folder, whose files are packed as they are, and not from a signed revision")
	case !isGit && !upstream.InRegistry(verify.Pin):
		return nil, errors.New("only a chart from an OCI registry has cosign signatures")
	case spec.Provider != "" && spec.Provider != "cosign":
		return nil, fmt.Errorf("the provider is %s, and only cosign's signatures are checked", spec.Provider)
	case isGit && spec.SecretRef == nil:
		return nil, errors.New("its `verify` has no secretRef")
	case spec.SecretRef == nil:
		root, err := p.trustedRootFor(ctx, verify, spec.OCIRepositoryVerification)
		return keylessCheck(root, spec.MatchOIDCIdentity), err
	}

	data, err := verify.cluster.Secret(ctx, verify.Namespace, spec.SecretRef.Name)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(data))
	if isGit {
		var keyrings []string
		for _, name := range names {
			keyrings = append(keyrings, data[name])
		}
		return gitCheck(spec.Mode, keyrings), nil
	}
	var keys sign.PublicKeys
	for _, name := range names {
		if key, err := sign.ParsePublicKey([]byte(data[name])); err == nil && strings.HasSuffix(name, ".pub") {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("the Secret %s has no ECDSA P-256 or RSA public key under a name that ends in .pub", spec.SecretRef.Name)
	}
	return keyCheck(keys), nil
}

// trustedRootFor gives the root in the object's trustedRootSecretRef, or else that of --trusted-root.
func (p *signaturePolicy) trustedRootFor(ctx context.Context, verify fluxVerify, spec sourcev1.OCIRepositoryVerification) (*evidence.Root, error) {
	if spec.TrustedRootSecretRef == nil {
		return p.trustedRoot, nil
	}
	data, err := verify.cluster.Secret(ctx, verify.Namespace, spec.TrustedRootSecretRef.Name)
	if err != nil {
		return nil, err
	}
	root, err := evidence.ParseRoot([]byte(data["trusted_root.json"]))
	if err != nil { // the parser's message may quote the Secret
		return nil, fmt.Errorf("the Secret %s has no valid trusted_root.json", spec.TrustedRootSecretRef.Name)
	}
	return root, nil
}

// check runs the checks until one passes, and keeps the outcome.
func (r *requirement) check(ctx context.Context, s *subject) {
	pin := s.upstream.Pin(s.request)
	var failures []error
	for _, check := range r.anyOf {
		passed, err := check(ctx, s)
		if errors.Is(err, upstream.ErrNoEvidence) {
			err = fmt.Errorf("%w: %w", sign.ErrUnverified, err)
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		for _, result := range passed {
			result.Subject = r.name
			result.Revision = pin.Commit + pin.Digest.String() // a pin has one or the other
			r.passed = append(r.passed, result)
		}
		return
	}
	r.err = r.withAdvice(errors.Join(failures...), s)
}

func (r *requirement) withAdvice(err error, s *subject) error {
	name, locked := s.upstream.Locked(s.request)
	lockLimitsSignatures := locked && upstream.InRegistry(s.request)
	if lockLimitsSignatures && errors.Is(err, sign.ErrUnverified) {
		err = fmt.Errorf("%w\nOnly the signatures that %s pins count; `bundle lock --update %s` looks for more", err, lock.FileName, name)
	}
	if isUpstreamError(err) { // a later run may pass, so a waiver would be bad advice
		return err
	}
	return fmt.Errorf("%w\nTo pack it unchecked, put this first under `verify` in the blueprint:\n  - {%s, waive: REASON}", err, r.waiver)
}
