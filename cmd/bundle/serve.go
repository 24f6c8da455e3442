package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/internal/serve"
	"github.com/bundle/bundle/internal/ui"
	"github.com/bundle/bundle/pkg/airgap"
	"github.com/bundle/bundle/pkg/release"
)

func serveCommand() command {
	return command{
		name:    "serve",
		group:   atTheSite,
		usage:   "FILE|FOLDER",
		summary: "run a registry that keeps its content in a folder, or serve an archive in place",
		about: "For a FOLDER it prints its address once it listens, and frees the space of what is deleted. " +
			"A FILE is verified with --key and served read-only, and it prints the release's REF. It runs until it is interrupted. " +
			"Beyond loopback a FOLDER needs --init, --htpasswd, --read-only or --anonymous-push. " +
			"--init leaves ca.pem and the Docker configs push.json and pull.json in FOLDER, and later runs keep and use them.",
		example: "bundle serve /srv/registry --init --host 192.168.1.10\n" +
			"bundle serve ./registry\n" +
			"bundle serve shop.tar --key cosign.pub --listen :5000\n" +
			"bundle serve /srv/registry --listen :443 --tls-cert tls.crt --tls-key tls.key \\\n  --htpasswd users --anonymous-pull",
		flags: []cli.Flag{
			publicKeyFlag(),
			&cli.BoolFlag{Name: "init", Usage: "make a CA, a certificate, a push login and a pull-only login in FOLDER, once, and serve with them"},
			&cli.StringSliceFlag{Name: "host", Usage: "for --init, a `NAME` or IP address by which nodes reach this machine, with :PORT if that is not 5000"},
			&cli.StringFlag{
				Name: "listen", Value: serve.DefaultAddress, EnvVars: []string{"BUNDLE_LISTEN"},
				Usage: "listen on `HOST:PORT`; port 0 picks a free one. With --init, the default is every address",
			},
			&cli.StringFlag{Name: "tls-cert", TakesFile: true, Usage: "serve HTTPS with the certificate chain in `FILE`, which is read again when it changes"},
			&cli.StringFlag{Name: "tls-key", TakesFile: true, Usage: "the `FILE` with the certificate's private key"},
			&cli.StringFlag{Name: "htpasswd", TakesFile: true, Usage: "require a login from `FILE`, written by htpasswd -B and read at the start"},
			&cli.BoolFlag{Name: "anonymous-pull", Usage: "require the login only to push and delete"},
			&cli.BoolFlag{Name: "anonymous-push", Usage: "let anyone who reaches the address push and delete"},
			&cli.BoolFlag{Name: "read-only", Usage: "refuse pushes and deletes"},
		},
		run: runServe,
	}
}

type serveResult struct {
	Address string `json:"address"`
	URL     string `json:"url"`
}

type serveFolderResult struct {
	serveResult
	initResult
}

type serveArchiveResult struct {
	releaseID
	serveResult
	Ref string `json:"ref"`
}

func runServe(ctx context.Context, c *call) error {
	opts := serve.Options{
		Address:       c.String("listen"),
		TLSCert:       c.String("tls-cert"),
		TLSKey:        c.String("tls-key"),
		Htpasswd:      c.String("htpasswd"),
		AnonymousPull: c.Bool("anonymous-pull"),
		AnonymousPush: c.Bool("anonymous-push"),
		ReadOnly:      c.Bool("read-only"),
		Init:          c.Bool("init"),
		Hosts:         c.list("host"),
		ErrorLog:      log.New(warningWriter{c.out}, "", 0),
	}
	// A folder that has logins is not opened to all because a flag was forgotten.
	opts.Init = opts.Init || serve.IsInitialized(c.arg(0)) && !opts.SetsAccess()
	if c.has("host") && !opts.Init {
		return badInputf("--host names the certificate that --init makes; add --init, or choose an address with --listen")
	}
	if opts.Init && !c.wasGiven("listen") {
		opts.Address = "" // it then follows from the hosts
	}
	if c.namesArchive() {
		return serveArchive(ctx, c, opts)
	}
	return serveFolder(ctx, c, opts)
}

// namesArchive reports whether the argument is an archive and not a folder. A
// name that does not exist yet is a new folder, unless --key was typed. A key
// from the environment does not count, since it may be set for other commands.
func (c *call) namesArchive() bool {
	for _, name := range []string{c.arg(0), c.arg(0) + ".001"} {
		if info, err := os.Stat(name); err == nil {
			return !info.IsDir()
		}
	}
	return !c.Bool("init") && c.has("key") && os.Getenv("BUNDLE_PUBLIC_KEY") == ""
}

func serveFolder(ctx context.Context, c *call, opts serve.Options) error {
	server, err := serve.Listen(ctx, c.arg(0), opts)
	if err != nil {
		return err
	}
	if opts.Init {
		err = c.announceInit(ctx, server, opts)
	} else {
		err = c.announceFolder(server, opts)
	}
	if err != nil {
		return err
	}
	return server.Serve(ctx)
}

func (c *call) announceFolder(server *serve.Server, opts serve.Options) error {
	c.warnOfClearPasswords(server, opts)
	address := server.Address().String()
	url := serverURL(server, opts)
	if err := c.out.Result(serveResult{address, url}, address); err != nil {
		return err
	}
	c.out.Notef("Serving %s at %s until Ctrl-C.", c.arg(0), url)
	if !opts.ReadOnly {
		if server.Address().IP.IsUnspecified() {
			address = fmt.Sprint("HOST:", server.Address().Port)
		}
		c.out.Next("import", "FILE", "oci://"+address+"/site", "--key", "PUB")
	}
	return nil
}

func serveArchive(ctx context.Context, c *call, opts serve.Options) error {
	if opts.Init {
		return badInputf("%s is not a folder, and --init needs one; serve a new folder, and import the archive into it", c.arg(0))
	}
	if !c.has("key") {
		return badInputf("%s is not a folder; to serve an archive, add --key PUB", c.arg(0))
	}
	archive, err := airgap.Open(c.arg(0))
	if err != nil {
		return err
	}
	defer archive.Close()
	r, err := c.openVerified(ctx, archive.Origin())
	if err != nil {
		return err
	}
	if r.Omitted() > 0 {
		return badInputf("%s is a delta, and so lacks layers; import it where its base is, or serve a whole archive", c.arg(0))
	}
	server, err := serve.ListenRelease(ctx, r, opts)
	if err != nil {
		return err
	}
	// Damage is better found now than by a node, halfway through an install.
	progress := c.out.Progress("Verifying")
	_, err = archive.Origin().Verify(ctx, r.Keys(), release.VerifyOptions{Progress: progress})
	progress.Stop()
	if err != nil {
		return err
	}
	c.warnOfClearPasswords(server, opts)
	if err := c.announceRelease(r, server, opts); err != nil {
		return err
	}
	return server.Serve(ctx)
}

// announceRelease prints the REF under which the server has the release.
func (c *call) announceRelease(r *release.Release, server *serve.Server, opts serve.Options) error {
	host := server.Address().String()
	if server.Address().IP.IsUnspecified() {
		name, _ := os.Hostname()
		host = net.JoinHostPort(cmp.Or(strings.ToLower(name), "localhost"), strconv.Itoa(server.Address().Port))
	}
	ref := "oci://" + host + "/" + r.Record().Name + "@" + r.Digest().String()
	result := serveArchiveResult{idOf(r), serveResult{server.Address().String(), serverURL(server, opts)}, ref}
	if err := c.out.Result(result, ref); err != nil {
		return err
	}
	c.out.Notef("Serving %s from %s at %s until Ctrl-C.", result.releaseID, c.arg(0), result.URL)
	next := append([]string{"emit", ref}, c.publicKeyArgs()...)
	if plainBeyondLoopback(server, opts) {
		next = append(next, "--plain-http")
	}
	c.out.Next(next...)
	return nil
}

func serverURL(server *serve.Server, opts serve.Options) string {
	if opts.TLSCert != "" {
		return "https://" + server.Address().String()
	}
	return "http://" + server.Address().String()
}

func plainBeyondLoopback(server *serve.Server, opts serve.Options) bool {
	return opts.TLSCert == "" && !server.Address().IP.IsLoopback()
}

func (c *call) warnOfClearPasswords(server *serve.Server, opts serve.Options) {
	if opts.Htpasswd != "" && plainBeyondLoopback(server, opts) {
		c.out.Warnf("passwords will cross the network in the clear; add --tls-cert and --tls-key")
	}
}

// warningWriter prints each entry of a log as a warning.
type warningWriter struct{ out *ui.Printer }

func (w warningWriter) Write(entry []byte) (int, error) {
	w.out.Warnf("%s", entry)
	return len(entry), nil
}
