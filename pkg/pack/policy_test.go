package pack

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/pkg/release"
	"github.com/bundle/bundle/pkg/sign"
)

// fails wants a check that was made, and did not hold.
func (o *outside) fails(t *testing.T, tree files, wanted ...string) {
	t.Helper()
	_, err := Build(t.Context(), load(t, tree), o.options)
	if !errors.Is(err, release.ErrUnverified) {
		t.Fatalf("got %v, want a failed check", err)
	}
	t.Log(err)
	mentions(t, err.Error(), append(wanted, "waive: REASON")...)
}

// cannotCheck wants bad input that is no failed check.
func (o *outside) cannotCheck(t *testing.T, tree files, wanted ...string) {
	t.Helper()
	omits(t, o.refuses(t, tree, append(wanted, "can't be checked", "waive: REASON")...), release.ErrUnverified.Error())
}

// checks wants these in the record, each as subject, method, and signer or reason.
func (o *outside) checks(t *testing.T, tree files, wanted ...string) packed {
	t.Helper()
	p := o.pack(t, tree)
	var got []string
	for _, check := range p.release.Record().Checks {
		got = append(got, check.Subject+", "+check.Method+", "+check.Signer+check.Waived)
	}
	if strings.Join(got, "\n") != strings.Join(wanted, "\n") {
		t.Errorf("the checks are\n     %q\nwant %q", got, wanted)
	}
	return p
}

const plainSource = "OCIRepository/flux-system/plain"

func TestASourcesVerifyIsEnforced(t *testing.T) {
	t.Parallel()
	o := newVendor(t, lab.NewRegistry)
	const verify = "verify: {provider: cosign, secretRef: {name: keys}}"
	keys := keySecret("keys", files{"other.pub": string(testSigner().Public().PEM()), "vendor.pub": string(vendorKeys().Public), "notes": "no key"})
	tree, byVendor := with(vendorTree("", verify), files{"root/keys.yaml": keys}), ", cosign key, "+vendorSigner().Public().Fingerprint()
	o.fails(t, tree, plainSource, "it is not signed")

	chart := at(t, o.registry, signedChart)
	chart.signTagOf(vendorSigner(), at(t, o.registry, signedImage).at.Digest)
	o.fails(t, tree, "no signature by the key")
	chart.signBundle(vendorSigner())
	p := o.checks(t, tree, plainSource+byVendor)
	if got := p.Draft.Record.Charts[0].Upstream; got != (release.Upstream{URL: "oci://ghcr.io/shop/charts/plain", Revision: chart.at.Digest.String()}) {
		t.Errorf("the chart's upstream is %+v", got)
	}

	o.cannotCheck(t, vendorTree("", verify), "Secret/flux-system/keys", "standIns")
	o.cannotCheck(t, with(tree, files{"root/keys.yaml": encrypted("keys", "vendor.pub")}), "encrypted")
	o.checks(t, with(vendorTree("standIns: [keys.yaml]", verify), files{"keys.yaml": keys}), plainSource+byVendor)
	o.cannotCheck(t, vendorTree("", "verify: {provider: notation, secretRef: {name: keys}}"), "notation", "{source: "+plainSource+", waive: REASON}")
	waived := o.checks(t, vendorTree("verify: [{source: 'OCIRepository/*', waive: checked by hand}, {source: 'Bucket/*', waive: gone}]", "verify: {provider: notation}"), plainSource+", , checked by hand")
	mentions(t, waived.said(), plainSource+": checked by hand", "verify[1] waives nothing")

	// A HelmRelease's HelmChart, and so its Secret, is in the source's namespace.
	repository := fluxSource("HelmRepository", "charts", "type: oci", "url: oci://ghcr.io/shop/charts")
	spec := "chart: plain, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}, " + verify
	both := repository + helmReleaseWith("apps/plain", "chart: {spec: {"+spec+"}}") +
		fluxSource("HelmChart", "named", "chart: plain", "sourceRef: {kind: HelmRepository, name: charts}", verify)
	o.checks(t, files{"root/a.yaml": both + keys}, "HelmChart/flux-system/named"+byVendor, "HelmRelease/apps/plain"+byVendor)
	o.fails(t, files{"root/a.yaml": both + keySecret("keys", files{"other.pub": string(testSigner().Public().PEM())})}, "2 faults", "HelmChart/flux-system/named", "HelmRelease/apps/plain")

	o.registry.PushFluxArtifact(t, "ghcr.io/shop/manifests:latest", files{"a.yaml": configMap("a", "{}")})
	manifests := files{"root/a.yaml": keys + fluxSource("OCIRepository", "more", "url: oci://ghcr.io/shop/manifests", verify) + child("more", "./", "sourceRef: {kind: OCIRepository, name: more}")}
	o.fails(t, manifests, "OCIRepository/flux-system/more")
	at(t, o.registry, "ghcr.io/shop/manifests:latest").signTag(vendorSigner())
	o.checks(t, manifests, "OCIRepository/flux-system/more"+byVendor)

	o.cannotCheck(t, files{"root/a.yaml": fluxSource("GitRepository", "flux-system", "url: https://git.example.test/self", "verify: {secretRef: {name: keys}}")}, "this folder")
}

func TestTheBlueprintDemandsSignatures(t *testing.T) {
	t.Parallel()
	o := newVendor(t, lab.NewReferrersRegistry)
	tree := func(rules string) files {
		return with(vendorTree("verify: ["+rules+"]"), files{"vendor.pub": string(vendorKeys().Public), "other.pub": string(testSigner().Public().PEM())})
	}
	const byVendor, byOther = "{image: 'ghcr.io/shop/*', key: vendor.pub}", "{image: 'ghcr.io/shop/*', key: other.pub}"
	bp := load(t, tree(byVendor))
	must(Lock(t.Context(), bp, LockOptions{Options: o.options}))
	at(t, o.registry, signedImage).signTag(vendorSigner())
	_, err := Build(t.Context(), bp, o.options)
	mentions(t, fmt.Sprint(err), "it is not signed", "bundle lock --update web")

	passed := "image " + signedImage + ", cosign key, " + vendorSigner().Public().Fingerprint()
	o.checks(t, tree(byVendor), passed)
	o.fails(t, tree(byOther), "Pod/flux-system/web", signedImage)
	o.checks(t, tree(byOther+", "+byVendor), passed)
	o.fails(t, tree("{chart: 'ghcr.io/shop/charts/*', key: vendor.pub}"), "chart oci://ghcr.io/shop/charts/plain")
	o.refuses(t, tree("{image: 'ghcr.io/shpo/*', key: vendor.pub}"), "verify[0]", "checks nothing")
	o.refuses(t, tree("{image: '*', waive: all}, "+byOther), "verify[1]", "checks nothing")
	o.refuses(t, tree("{image: '*', key: absent.pub}, {image: '*', key: blueprint.yaml}"), "absent.pub", "verify[1]: invalid key")
	o.registry.PushImage(t, "ghcr.io/shop/debug:1", lab.ImageOptions{})
	o.checks(t, with(tree("{image: ghcr.io/shop/debug, waive: never signed}, "+byVendor), files{"root/b.yaml": pod("debug", "ghcr.io/shop/debug:1")}),
		"image ghcr.io/shop/debug:1, , never signed", passed)
}

func TestKeylessSignaturesAreCheckedOffline(t *testing.T) {
	t.Parallel()
	public := newSigstore()
	rule := func(subject string) files {
		return vendorTree("verify: [{image: '*', issuer: '" + ciIssuer + "', subject: '" + subject + "'}]")
	}
	identity := func(subject string) string {
		return "verify: {provider: cosign, matchOIDCIdentity: [{issuer: none, subject: none}, {issuer: '^https://ci', subject: '" + subject + "'}]}"
	}
	const signer = ", cosign keyless, " + ciSubject + " (" + ciIssuer + ")"
	for format, signs := range map[string]func(signable){
		"tag":    func(s signable) { public.signTag(s, time.Minute) },
		"bundle": func(s signable) { public.signBundle(s, sign.PredicateType) },
	} {
		t.Run(format, func(t *testing.T) {
			o := newVendor(t, lab.NewRegistry)
			signs(at(t, o.registry, signedImage))
			signs(at(t, o.registry, signedChart))
			o.cannotCheck(t, rule(ciSubject), "--trusted-root")
			o.checks(t, with(vendorTree("", "verify: {trustedRootSecretRef: {name: root}}"),
				files{"root/b.yaml": keySecret("root", files{"trusted_root.json": string(public.trustedRoot(false))})}), plainSource+signer)

			o.options.TrustedRoot = public.trustedRoot(false)
			o.checks(t, rule("*@shop.example.test"), "image "+signedImage+signer)
			o.fails(t, rule("release@shop"), "one is by "+ciSubject)
			o.checks(t, vendorTree("", identity("^release@shop")), plainSource+signer)
			o.fails(t, vendorTree("", identity("^nightly@")), "one is by "+ciSubject)
			for _, o.options.TrustedRoot = range [][]byte{newSigstore().trustedRoot(false), public.trustedRoot(true)} {
				o.fails(t, rule(ciSubject))
			}
		})
	}

	o := newVendor(t, lab.NewRegistry)
	o.options.TrustedRoot = public.trustedRoot(false)
	image, chart := at(t, o.registry, signedImage), at(t, o.registry, signedChart)
	public.signBundle(image, "https://slsa.dev/provenance/v1")
	public.signTag(image, 30*time.Minute)
	public.signTag(chart, time.Minute)
	image.signTag(vendorSigner())
	o.fails(t, rule(ciSubject), "one is an attestation", "expired", "one has no certificate")
	image.addToSet(must(vendorSigner().SignTag(chart.at.Digest)).Payload, chart.signatures()[0].Annotations)
	o.fails(t, rule(ciSubject), "digest")
	o.options.TrustedRoot = []byte("{}")
	o.refuses(t, rule(ciSubject), "--trusted-root", "not a Sigstore trusted root")
}

// author has a PGP key.
type author struct{ *openpgp.Entity }

func newAuthor() author {
	return author{must(openpgp.NewEntity("Shop", "", ciSubject, &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))}
}

func (a author) keyring(t *testing.T) string {
	var text bytes.Buffer
	armored := must(armor.Encode(&text, openpgp.PublicKeyType, nil))
	succeeds(t, errors.Join(a.Serialize(armored), armored.Close()))
	return text.String()
}

func (a author) String() string { return fmt.Sprintf("%X", a.PrimaryKey.Fingerprint) }

func (a author) sign(t *testing.T, text string) string {
	var signature strings.Builder
	succeeds(t, openpgp.ArmoredDetachSign(&signature, a.Entity, strings.NewReader(text), nil))
	return signature.String()
}

func TestHelmProvenanceIsChecked(t *testing.T) {
	t.Parallel()
	o, vendor := newOutside(t), newAuthor()
	var private bytes.Buffer
	succeeds(t, vendor.SerializePrivate(&private, nil))
	dir := lab.WriteFiles(t, files{"plain/Chart.yaml": chartYAML("plain"), "private.gpg": private.String()})
	lab.Run(t, "helm", "package", filepath.Join(dir, "plain"), "--sign", "--key", "Shop", "--keyring", filepath.Join(dir, "private.gpg"), "--destination", dir)
	archive := filepath.Join(dir, "plain-1.0.0.tgz")
	tree := func(keyring author, url string) files {
		return files{"blueprint.yaml": oneRoot + "charts: [" + url + "]\nverify: [{chart: '*/plain', keyring: keys.asc}]", "keys.asc": keyring.keyring(t), "root/a.yaml": ""}
	}
	const overHTTP, inRegistry = "{url: 'https://charts.example.test', name: plain}", "{url: 'oci://ghcr.io/shop/plain'}"
	succeeds(t, os.WriteFile(filepath.Join(o.helm.Dir, "plain-1.0.0.tgz"), must(os.ReadFile(archive)), 0o600))
	lab.Run(t, "helm", "repo", "index", o.helm.Dir)
	o.fails(t, tree(vendor, overHTTP), "no .prov file")
	succeeds(t, os.WriteFile(filepath.Join(o.helm.Dir, "plain-1.0.0.tgz.prov"), must(os.ReadFile(archive+".prov")), 0o600))
	o.checks(t, tree(vendor, overHTTP), "chart https://charts.example.test/plain, helm provenance, "+vendor.String())
	o.fails(t, tree(newAuthor(), overHTTP), "provenance does not hold")

	lab.Run(t, "helm", "push", archive, "oci://"+o.registry.Host+"/ghcr.io/shop", "--plain-http")
	o.checks(t, tree(vendor, inRegistry), "chart oci://ghcr.io/shop/plain, helm provenance, "+vendor.String())

	o.addChart(t, "plain", files{"values.yaml": "swapped: true"})
	o.fails(t, tree(vendor, overHTTP), "sum does not match")
	o.cannotCheck(t, files{"root/a.yaml": charts + helmReleaseWith("plain", "chart: {spec: {chart: plain, verify: {provider: cosign}, sourceRef: {kind: HelmRepository, name: charts}}}")}, "OCI registry")
}

func TestGitSignaturesAreChecked(t *testing.T) {
	t.Parallel()
	o, vendor := newOutside(t), newAuthor()
	const repository, source = "shop/more", "GitRepository/flux-system/more"
	unsigned := o.git.Commit(t, repository, "master", files{"a.yaml": configMap("more", "{}")})
	write := func(kind, text, ref string) string {
		hash := o.git.Git(t, repository, "hash-object", "-w", "-t", kind, filepath.Join(lab.WriteFiles(t, files{"object": text}), "object"))
		o.git.Git(t, repository, "update-ref", ref, hash)
		return hash
	}
	text := o.git.Git(t, repository, "cat-file", "commit", unsigned) + "\n"
	withSignature := func(signature string) string {
		return strings.Replace(text, "\n\n", "\ngpgsig "+strings.ReplaceAll(signature, "\n", "\n ")+"\n\n", 1)
	}
	signed := write("commit", withSignature(vendor.sign(t, text)), "refs/heads/signed")
	write("commit", withSignature("-----BEGIN SSH SIGNATURE-----\nU1NIU0lH\n-----END SSH SIGNATURE-----"), "refs/heads/ssh")
	tag := "object " + signed + "\ntype commit\ntag v1.0.0\ntagger lab <lab@example.test> 1767225600 +0000\n\nRelease\n"
	o.git.Git(t, repository, "update-ref", "refs/tags/renamed", write("tag", tag+vendor.sign(t, tag)+"\n", "refs/tags/v1.0.0"))
	o.git.Tag(t, repository, "bare", signed)
	tree := func(trusted author, ref, mode string) files {
		return files{"root/a.yaml": keySecret("authors", files{"shop.asc": trusted.keyring(t)}) + child("more", "./", "sourceRef: {kind: GitRepository, name: more}") +
			fluxSource("GitRepository", "more", "url: https://ci:hunter2@git.example.test/"+repository, "ref: {"+ref+"}", "verify: {mode: "+mode+", secretRef: {name: authors}}")}
	}
	p := o.checks(t, tree(vendor, "branch: signed", "HEAD"), source+", git commit, "+vendor.String())
	if got := p.Draft.Record.Sources[0].Upstream; got != (release.Upstream{URL: "https://git.example.test/" + repository, Revision: signed}) {
		t.Errorf("the source's upstream is %+v", got)
	}
	o.checks(t, tree(vendor, "semver: 1.x", "TagAndHEAD"), source+", git commit, "+vendor.String(), source+", git tag, "+vendor.String())
	o.fails(t, tree(vendor, "branch: master", "HEAD"), "it is not signed")
	o.fails(t, tree(newAuthor(), "branch: signed", "head"), "by none of the PGP keys")
	o.fails(t, tree(vendor, "tag: bare", "Tag"), "tag bare", "it is not signed")
	o.fails(t, tree(vendor, "branch: signed", "Tag"), "its ref names none")
	o.cannotCheck(t, tree(vendor, "branch: ssh", "HEAD"), "SSH")
	_, err := Build(t.Context(), load(t, tree(vendor, "tag: renamed", "Tag")), o.options)
	mentions(t, fmt.Sprint(err), "was made as v1.0.0")
}

func TestAnUpstreamFromTheSiteStaysOutOfTheRecord(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	o.git.Commit(t, "plant-seven", "master", files{"a.yaml": configMap("more", "{}")})
	p := o.pack(t, files{
		"blueprint.yaml": head + "standIns: [site.yaml]\nkustomize: [{name: root, path: ./root, postBuild: {substituteFrom: [{kind: Secret, name: site}]}}]",
		"site.yaml":      secret("site", "{REPOSITORY: plant-seven}"),
		"root/a.yaml":    fluxSource("GitRepository", "more", "url: https://git.example.test/${REPOSITORY}") + child("more", "./", "sourceRef: {kind: GitRepository, name: more}"),
	})
	omits(t, fmt.Sprintf("%+v", p.Draft.Record), "plant-seven")
}
