package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/internal/nodes"
	"github.com/bundle/bundle/internal/transport"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

var registryCures = certificateCures{
	renew:  "Give the registry a new certificate. If it is `bundle serve --init`, stop it and start it again: it renews its own.",
	rename: "Use one of those names in the REF, or give the registry a certificate for this one: `bundle serve FOLDER --init --host NAME` makes it.",
	trust: "Give the registry's CA with --ca FILE; `bundle serve --init` leaves it as ca.pem in its folder. " +
		"If the CA has changed, also give it to Flux with `bundle apply --ca`, and to the nodes with `bundle nodes --ca`.",
}

// reachRegistry settles the site's settings, and sets s.client if the registry answers.
func (e *examination) reachRegistry(ctx context.Context, s *subject) error {
	if s.ref.Registry == "" {
		return nil
	}
	site, client, err := e.Connect(ctx, e.cluster, s.ref, s.site)
	if err != nil {
		return err
	}
	s.site = site
	whose := "the registry " + s.ref.Registry
	g := e.greet(ctx, s.ref.Registry)
	e.checkGreeting(whose, g)

	err = g.err
	if !errors.Is(err, context.DeadlineExceeded) { // a second wait would end the same way
		limited, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		_, err = client.Resolve(limited, s.ref)
	}
	hasAnswered := err == nil || errors.Is(err, oci.ErrNotFound) || errors.Is(err, oci.ErrCorrupt)
	switch {
	case !hasAnswered && !s.toInstall && isClusterName(s.ref.Registry):
		e.skipf("%s and the release in it, since only the cluster knows that name: give a REF with this machine's name for it", whose)
	case !hasAnswered:
		e.add(registryFinding(s.ref.Registry, err))
		e.skipf("the release, and what it expects of the site, since the registry can't be read")
	case g.certificate != nil:
		s.client = client
		e.passf("%s answers, and its certificate is valid until %s", whose, spellTime(g.certificate.NotAfter))
	default:
		s.client = client
		e.passf("%s answers", whose)
	}
	return nil
}

func isClusterName(host string) bool {
	name, _, _ := strings.Cut(host, ":")
	return strings.HasSuffix(name, ".svc") || strings.Contains(name, ".svc.")
}

// registryFinding explains why a request to a registry has failed.
func registryFinding(host string, err error) Finding {
	whose := "the registry " + host
	if f, ok := certificateFinding(whose, err, registryCures); ok {
		return f
	}
	if f, ok := connectionFinding(Registry, whose, err, "start the registry, as with `bundle serve`"); ok {
		return f
	}
	f := Finding{Problem: Registry, Details: []string{firstLine(err)}}
	if _, loginFailed := errors.AsType[*transport.LoginError](err); loginFailed || errors.Is(err, oci.ErrDenied) {
		f.Problem = Login
		f.Cause = fmt.Sprintf("The registry %s wants a login, and has got none that it accepts.", host)
		f.Cure = "Give one with --pull-secret FILE, such as the pull.json that `bundle serve --init` leaves in its folder. " +
			"If the login has changed, also give it to Flux with `bundle apply --pull-secret`, and to the nodes with `bundle nodes --auth`."
		return f
	}
	f.Cause = fmt.Sprintf("The registry %s can't be read.", host)
	f.Cure = "Follow the message above. Check that the address and port are the registry's, and look at its log."
	return f
}

// connectionFinding explains an error if no connection was made, or no answer came. start says how to start the server.
func connectionFinding(problem Problem, whose string, err error, start string) (f Finding, isConnection bool) {
	f = Finding{Problem: problem, Details: []string{firstLine(err)}}
	failed, isNetwork := errors.AsType[*net.OpError](err)
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	switch {
	case isNetwork && failed.Op == "proxyconnect":
		f.Cause = fmt.Sprintf("This machine can't reach %s, because it tries a proxy that does not answer.", whose)
		f.Cure = "Add the host to the variable NO_PROXY, or unset HTTPS_PROXY."
	case isLookup:
		f.Cause = fmt.Sprintf("This machine can't reach %s, because it does not know the name %s.", whose, lookup.Name)
		f.Cure = "Check the name's spelling. Add it to the site's DNS, or to /etc/hosts here and on every node."
	case errors.Is(err, context.DeadlineExceeded) || os.IsTimeout(err):
		f.Cause = fmt.Sprintf("This machine can't reach %s: no answer came within %s.", whose, answerLimit)
		f.Cure = "Check that its machine is on, that the address is right, and that no firewall blocks the port."
	case isNetwork && failed.Op == "dial":
		f.Cause = fmt.Sprintf("This machine can't reach %s: nothing takes the connection.", whose)
		f.Cure = "Check the address and port, and that its machine is on. Then " + start + "."
	}
	return f, f.Cause != ""
}

// openRelease verifies the release, and checks that the registry has all of it.
func (e *examination) openRelease(ctx context.Context, s *subject) {
	if s.client == nil || s.name == "" {
		return
	}
	if len(s.keys) == 0 {
		e.skipf("the release of %s, since Flux's keys could not be read: add --key PUB", s.name)
		return
	}
	r, err := release.Open(ctx, s.client, s.ref, s.keys)
	if err == nil {
		err = r.CheckFluxVerifies(ctx)
	}
	if err != nil {
		e.add(releaseFinding(s, err))
		e.skipf("what %s expects of the site, since its release can't be read", s.name)
		return
	}
	s.release = r
	s.site.ForgetUnusedCluster(r.Record())
	s.site.LearnScheme(s.client, s.ref.Registry)

	lost, err := r.LostParts(ctx, s.client, s.prefix())
	switch {
	case err != nil:
		e.add(releaseFinding(s, err))
	case len(lost) > 0:
		e.add(lostContent(s.prefix()), lost...)
	default:
		e.passf("%s is signed by a trusted key, and the registry has all its layers", s)
	}
	e.checkFluxLogin(ctx, s)
}

func releaseFinding(s *subject, err error) Finding {
	var f Finding
	switch {
	case errors.Is(err, oci.ErrCorrupt):
		f = lostContent(s.prefix())
	case errors.Is(err, release.ErrUnverified):
		f = Finding{
			Problem: Signature,
			Cause:   fmt.Sprintf("The release of %s has no valid signature of a trusted key.", s.name),
			Cure: "Check that --key names the publisher's public key. If it does, import the archive again with --repair. " +
				"If that fails too, don't install it, and tell the publisher.",
		}
	case errors.Is(err, oci.ErrNotFound), errors.Is(err, release.ErrInvalid):
		f = Finding{
			Problem: Release,
			Cause:   fmt.Sprintf("The registry has no release %s.", s.ref),
			Cure:    fmt.Sprintf("Check the name and version, or import the archive: `bundle import ARCHIVE oci://%s --key PUB`.", s.prefix()),
		}
	default:
		return registryFinding(s.ref.Registry, err)
	}
	f.Details = strings.Split(err.Error(), "\n")
	return f
}

func lostContent(prefix oci.Prefix) Finding {
	return Finding{
		Problem: LostContent,
		Cause:   "The registry has lost or damaged a layer or another part of the release.",
		Cure: fmt.Sprintf("Restore it from the release's archive: `bundle import ARCHIVE oci://%s --key PUB --repair`. "+
			"If the archive is gone or leaves that part out, send the report of `bundle doctor -o FILE` to the publisher, who packs a new one with `--since FILE`.", prefix),
	}
}

// checkFluxLogin asks the registry as Flux would, whose login may not be the user's.
func (e *examination) checkFluxLogin(ctx context.Context, s *subject) {
	if s.site.Provider != "" {
		return // only Flux can get a cloud's login
	}
	config := e.PullSecret
	if config == nil {
		config = e.cluster.PullSecret(ctx, s.site)
	}
	// With --registry the login may be for another host. A Secret that is missing is another check's finding.
	if s.site.Registry.Registry != s.ref.Registry || config == nil && s.site.SecretRef != "" {
		return
	}
	var login *emit.Login
	if found, err := emit.FindLogin("", config, s.ref.Name()); err == nil {
		login = &found
	}
	switch {
	case !nodes.CheckAccess(ctx, s.client, s.release.Record(), s.release.Layout(s.prefix()), login).IsDenied():
	case config == nil && s.toInstall:
		e.warnf("the registry wants a login, and Flux has none yet: give `bundle apply` one with --pull-secret FILE")
	default:
		e.add(fluxLoginRefused)
	}
}

var fluxLoginRefused = Finding{
	Problem: Login,
	Cause:   "The registry refuses the login with which Flux pulls, or Flux has none.",
	Cure:    "Run `bundle apply` with --pull-secret FILE and a login that may pull, such as the pull.json that `bundle serve --init` leaves in its folder.",
}

// readReceipt takes one prefix, since an archive is imported under one.
func (e *examination) readReceipt(ctx context.Context) {
	i := slices.IndexFunc(e.subjects, func(s *subject) bool { return s.client != nil })
	if i < 0 {
		e.warnf("the report holds no receipt, since no registry was read")
		return
	}
	s := e.subjects[i]
	contents, err := release.ReadRegistryContents(ctx, s.client, s.prefix())
	if err != nil {
		e.warnf("the report holds no receipt: %s", firstLine(err))
		return
	}
	e.Report.Receipt = &contents
	for _, other := range e.subjects {
		if other.client != nil && other.prefix() != s.prefix() {
			e.warnf("the receipt is that of %s; for %s, run `bundle doctor %s -o FILE`", s.prefix(), other.prefix(), other.name)
		}
	}
}
