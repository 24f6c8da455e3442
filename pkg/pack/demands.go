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
	"github.com/bundle/bundle/internal/render"
	"github.com/bundle/bundle/internal/upstream"
	"github.com/bundle/bundle/pkg/blueprint"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// demand is a signature that a Flux object's `verify`, or the blueprint's, asks for.
type demand struct {
	// name is the subject of its checks in the record.
	name string
	// waiver is the start of the entry that would waive it.
	waiver string
	blame  func(error)
	// anyOf holds the ways to meet it.
	anyOf []check

	passed []release.Check
	err    error
}

// policy turns what is written into demands.
type policy struct {
	*job
	// root is nil without --trusted-root.
	root *evidence.Root
	// checks has the check of each of the blueprint's rules.
	checks []check
	used   []bool
}

// policy reads the keys first, so that a wrong path is found before any download.
func (j *job) policy(trustedRoot []byte) (p *policy, err error) {
	p = &policy{job: j, used: make([]bool, len(j.bp.Verify))}
	if trustedRoot != nil {
		if p.root, err = evidence.ParseRoot(trustedRoot); err != nil {
			return nil, invalid{fmt.Errorf("--trusted-root: %w", err)}
		}
	}
	var faults []error
	for i, rule := range j.bp.Verify {
		check, err := p.ruleCheck(rule)
		if p.checks = append(p.checks, check); err != nil {
			faults = append(faults, invalid{fmt.Errorf("%s: %w", p.where(i), err)})
		}
	}
	return p, errors.Join(faults...)
}

func (p *policy) where(rule int) string {
	return fmt.Sprintf("%s:%d: verify[%d]", p.bp.File, p.bp.Verify[rule].Line, rule)
}

func (p *policy) ruleCheck(rule blueprint.Rule) (check, error) {
	switch file := filepath.Join(p.bp.Dir, filepath.FromSlash(rule.Key+rule.Keyring)); {
	case rule.Waive != "":
		return waived(rule.Waive), nil
	case rule.Keyring != "":
		return byProvenance(file)
	case rule.Key != "":
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		key, err := sign.ParsePublicKey(data)
		return byKey(sign.PublicKeys{key}), err
	}
	anchored := func(pattern string) string {
		return "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
	}
	return keyless(p.root, []sourcev1.OIDCIdentityMatch{{Issuer: anchored(rule.Issuer), Subject: anchored(rule.Subject)}}), nil
}

// match gives the checks of the first rule that matches, and of those that repeat its pattern.
func (p *policy) match(matches func(blueprint.Rule) bool) (anyOf []check) {
	first := slices.IndexFunc(p.bp.Verify, matches)
	for i := first; first >= 0 && i < len(p.bp.Verify); i++ {
		if a, b := p.bp.Verify[first], p.bp.Verify[i]; a.Image == b.Image && a.Chart == b.Chart && a.Source == b.Source {
			p.used[i], anyOf = true, append(anyOf, p.checks[i])
		}
	}
	return anyOf
}

// subjects gives each its demands.
func (p *policy) subjects(ctx context.Context, found gathered) []*subject {
	subjects := p.job.subjects(found, func(s *subject, c *cluster, n *render.Node, f render.Fetched) {
		address := f.By.String()
		d := &demand{name: address, waiver: "source: " + address, blame: func(err error) {
			if f.By != n.ID {
				err = fmt.Errorf("%s: %w", address, err)
			}
			p.faults.add(c, c.Fault(n.Where(), err))
		}}
		if d.anyOf = p.match(func(rule blueprint.Rule) bool { return rule.MatchesSource(address) }); d.anyOf == nil {
			own, err := p.ownCheck(ctx, c, f)
			if err != nil {
				own = uncheckable(err)
			}
			d.anyOf = []check{own}
		}
		s.demands = append(s.demands, d)
	})
	for _, s := range subjects {
		d := &demand{}
		d.blame = func(err error) { s.blame(fmt.Errorf("%s: %w", d.name, err)) }
		if url := upstream.URL(s.request); s.request.Kind == lock.Image {
			d.name, d.waiver = "image "+url, fmt.Sprintf("image: %q", url)
			d.anyOf = p.match(func(rule blueprint.Rule) bool { return rule.MatchesImage(url) })
		} else if s.chart != nil {
			if d.name, d.waiver = "chart "+url, fmt.Sprintf("chart: %q", url); found.holdsPrivate(url) {
				d.name = "chart " + s.request.Chart
			}
			d.anyOf = p.match(func(rule blueprint.Rule) bool { return rule.MatchesChart(url) })
		}
		if d.anyOf != nil {
			s.demands = append(s.demands, d)
		}
	}
	for i, rule := range p.bp.Verify {
		switch {
		case p.used[i]:
		case rule.Waive != "":
			p.report.warnf("%s waives nothing", p.where(i))
		default: // a slip in a pattern must not pass for a check that held
			p.blameBlueprint(p.where(i))(fmt.Errorf("%q is the first match of nothing in the release, so it checks nothing.\nCorrect it, move it above a wider pattern, or remove it", rule.Image+rule.Chart))
		}
	}
	return subjects
}

// ownCheck does what source-controller would do for an object's `verify`.
func (p *policy) ownCheck(ctx context.Context, c *cluster, f render.Fetched) (check, error) {
	var spec struct {
		sourcev1.OCIRepositoryVerification
		Mode sourcev1.GitVerificationMode `json:"mode"`
	}
	if json.Unmarshal([]byte(object.Key(f.Verify)), &spec) != nil {
		return nil, errors.New("its `verify` is malformed")
	}
	switch {
	case slices.Contains(c.input.Self, f.By):
		return nil, errors.New("it stands for this folder, whose files are packed as they are, and not from a signed revision")
	case f.Pin.Kind != lock.Git && !upstream.InRegistry(f.Pin):
		return nil, errors.New("only a chart from an OCI registry has cosign signatures")
	case spec.Provider != "" && spec.Provider != "cosign":
		return nil, fmt.Errorf("the provider is %s, and only cosign's signatures are checked", spec.Provider)
	case spec.SecretRef == nil && f.Pin.Kind == lock.Git:
		return nil, errors.New("its `verify` has no secretRef")
	case spec.SecretRef == nil && spec.TrustedRootSecretRef == nil:
		return keyless(p.root, spec.MatchOIDCIdentity), nil
	case spec.SecretRef == nil:
		data, err := c.Secret(ctx, f.Namespace, spec.TrustedRootSecretRef.Name)
		if err != nil {
			return nil, err
		}
		root, err := evidence.ParseRoot([]byte(data["trusted_root.json"]))
		if err != nil { // the parser's words may quote the Secret
			return nil, fmt.Errorf("the Secret %s has no valid trusted_root.json", spec.TrustedRootSecretRef.Name)
		}
		return keyless(root, spec.MatchOIDCIdentity), nil
	}
	data, err := c.Secret(ctx, f.Namespace, spec.SecretRef.Name)
	if err != nil {
		return nil, err
	}
	var keyrings []string
	var keys sign.PublicKeys
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if keyrings = append(keyrings, data[name]); strings.HasSuffix(name, ".pub") {
			if key, err := sign.ParsePublicKey([]byte(data[name])); err == nil {
				keys = append(keys, key)
			}
		}
	}
	if f.Pin.Kind == lock.Git {
		return byGit(spec.Mode, keyrings), nil
	} else if len(keys) == 0 {
		return nil, fmt.Errorf("the Secret %s has no ECDSA P-256 or RSA public key under a name that ends in .pub", spec.SecretRef.Name)
	}
	return byKey(keys), nil
}

func (d *demand) run(ctx context.Context, s *subject) {
	pin := s.upstream.Pin(s.request)
	var reasons []error
	for _, check := range d.anyOf {
		passed, err := check(ctx, s)
		if err == nil {
			for _, one := range passed {
				one.Subject, one.Revision = d.name, pin.Commit+pin.Digest.String()
				d.passed = append(d.passed, one)
			}
			return
		}
		if errors.Is(err, upstream.ErrNoEvidence) {
			err = fmt.Errorf("%w: %w", sign.ErrUnverified, err)
		}
		reasons = append(reasons, err)
	}
	err, advice := errors.Join(reasons...), ""
	if name, locked := s.upstream.Locked(s.request); locked && upstream.InRegistry(s.request) && errors.Is(err, sign.ErrUnverified) {
		advice = fmt.Sprintf("\nOnly the signatures that %s pins count; `bundle lock --update %s` looks for more", lock.FileName, name)
	}
	if !errors.As(err, new(unanswered)) {
		advice += fmt.Sprintf("\nTo pack it unchecked, put this first under `verify` in the blueprint:\n  - {%s, waive: REASON}", d.waiver)
	}
	d.err = fmt.Errorf("%w%s", err, advice)
}
