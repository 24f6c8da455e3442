package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/bundle/bundle/internal/source"
	"github.com/bundle/bundle/pkg/oci"
)

// Azure DevOps refuses a client that does not offer multi_ack. go-git hides that capability, since it
// can't negotiate with it, but a fetch into an empty store negotiates nothing. Flux does the same.
func init() {
	transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack}
}

// gitSession is one exchange with a Git server: its references, and then at most one pack.
type gitSession interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	io.Closer
}

// gitTalk is what a caller does in a session, once the server has listed its references.
type gitTalk func(gitSession, *packp.AdvRefs) error

// withSession talks to the Git server at an address from [Fetcher.gitAddress]. It works below
// go-git's Clone, which takes its HTTP client from a global and can't ask for one commit by its hash.
func (f *Fetcher) withSession(ctx context.Context, address string, talk gitTalk) error {
	endpoint, err := transport.NewEndpoint(address)
	if err != nil || !slices.Contains([]string{"http", "https", "ssh"}, endpoint.Protocol) {
		return fmt.Errorf("%q is not an https://, http:// or ssh:// URL; to read a local clone, use --via URL=FOLDER", withoutCredentials(address))
	}
	if endpoint.Protocol == "ssh" {
		err = f.overSSH(ctx, address, endpoint, talk)
	} else {
		err = f.overHTTP(ctx, address, *endpoint, talk)
	}
	// go-git quotes the server's page, which may be long, and may echo the login.
	switch {
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("%w: %s has no such repository, or shows it only after a login", source.ErrNoMatch, endpoint.Host)
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return fmt.Errorf("%w; check the URL, and give git's credential helper or ~/.netrc a login for %s", oci.ErrDenied, endpoint.Host)
	}
	return withoutURL(err)
}

func runSession(ctx context.Context, session gitSession, talk gitTalk) error {
	defer session.Close()
	advertised, err := session.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		advertised, err = packp.NewAdvRefs(), nil
	}
	if err != nil {
		return err
	}
	return talk(session, advertised)
}

func (f *Fetcher) overSSH(ctx context.Context, address string, endpoint *transport.Endpoint, talk gitTalk) error {
	cmd, err := f.git.sshCommand(ctx, address, endpoint)
	if err != nil {
		return err
	}
	var session gitSession
	if cmd != nil {
		session, err = startSession(cmd)
	} else {
		session, err = dialSSH(ctx, endpoint)
	}
	if err != nil {
		return err
	}
	return runSession(ctx, session, talk)
}

// overHTTP asks the credential helpers only once the server has asked for a login, as git does.
func (f *Fetcher) overHTTP(ctx context.Context, address string, endpoint transport.Endpoint, talk gitTalk) error {
	target, err := parseHTTP(address)
	if err != nil {
		return err
	}
	logins, err := f.logins()
	if err != nil {
		return err
	}
	certificates, err := f.git.certificates(ctx, target)
	if err != nil {
		return err
	}
	client := githttp.NewClient(certificates.Client(f.client.HTTP(), target.Host))
	endpoint.User, endpoint.Password = "", "" // or they would show in errors
	attempt := func(login *url.Userinfo) error {
		var auth transport.AuthMethod
		if login != nil {
			password, _ := login.Password()
			auth = &githttp.BasicAuth{Username: login.Username(), Password: password}
		}
		session, err := client.NewUploadPackSession(new(endpoint), auth) // a copy, since a redirect changes it
		if err != nil {
			return err
		}
		return runSession(ctx, session, talk)
	}
	if login := f.git.knownLogin(target); login != nil {
		return attempt(login)
	}
	err = attempt(logins.find(target, nil))
	if !errors.Is(err, transport.ErrAuthenticationRequired) {
		return err
	}
	if login := f.git.askHelpers(ctx, target); login != nil {
		return attempt(login)
	}
	return err
}

func (f *Fetcher) remoteRefs(ctx context.Context, address string) (refs gitRefs, err error) {
	err = f.withSession(ctx, address, func(_ gitSession, advertised *packp.AdvRefs) error {
		refs = advertisedRefs(advertised)
		return nil
	})
	return refs, err
}

func advertisedRefs(advertised *packp.AdvRefs) gitRefs {
	refs := gitRefs{}
	if advertised.Head != nil {
		refs["HEAD"] = gitRef{*advertised.Head, *advertised.Head}
	}
	for name, hash := range advertised.References {
		refs[name] = gitRef{hash, hash}
		if commit, annotated := advertised.Peeled[name]; annotated {
			refs[name] = gitRef{hash, commit}
		}
	}
	return refs
}

// fetchCommit gets a commit's objects: alone where the server allows that, and
// otherwise with the history of every branch and tag.
func (f *Fetcher) fetchCommit(ctx context.Context, key commitKey) (storer.EncodedObjectStorer, error) {
	objects := memory.NewStorage()
	needsHistory := false
	err := f.withSession(ctx, key.address, func(session gitSession, advertised *packp.AdvRefs) error {
		for _, ref := range advertisedRefs(advertised) {
			if ref.commit == key.hash {
				return f.fetchPack(ctx, session, advertised, objects, true, ref.object)
			}
		}
		if !advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
			needsHistory = true
			return nil
		}
		// A server may offer to send any commit, and still refuse this one.
		needsHistory = f.fetchPack(ctx, session, advertised, objects, true, key.hash) != nil
		return nil
	})
	if err != nil || !needsHistory {
		return objects, err
	}
	return objects, f.withSession(ctx, key.address, func(session gitSession, advertised *packp.AdvRefs) error {
		var tips []plumbing.Hash
		for name, hash := range advertised.References {
			if strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix) {
				tips = append(tips, hash)
			}
		}
		if len(tips) == 0 {
			return nil
		}
		return f.fetchPack(ctx, session, advertised, objects, false, tips...)
	})
}

func (f *Fetcher) fetchPack(ctx context.Context, session gitSession, advertised *packp.AdvRefs, into storer.Storer, shallow bool, wants ...plumbing.Hash) error {
	request := packp.NewUploadPackRequestFromCapabilities(advertised.Capabilities)
	request.Wants = wants
	if shallow && advertised.Capabilities.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(1)
		if err := request.Capabilities.Set(capability.Shallow); err != nil {
			return err
		}
	}
	response, err := session.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer response.Close()
	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	} else if request.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, response)
	}
	return f.cache.storePack(pack, into)
}
