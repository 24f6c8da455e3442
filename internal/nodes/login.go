package nodes

import (
	"context"
	"errors"
	"net/http"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/bundle/bundle/internal/emit"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// Access is a registry's answer to a node that asks for an image.
type Access int

const (
	accessUnknown Access = iota
	accessGranted
	accessDenied
)

// IsDenied is false also if the registry did not say.
func (a Access) IsDenied() bool { return a == accessDenied }

// CheckAccess asks for one of a release's images as a node would: with the given
// login, or with none if that is nil. It uses the client's connections, but never
// the client's own logins.
func CheckAccess(ctx context.Context, client *oci.Client, record release.Record, layout release.Layout, login *emit.Login) Access {
	if len(record.Images) == 0 {
		return accessUnknown
	}
	image := layout.Image(record.Images[0])
	scheme := "https://"
	if client.AnsweredPlain(image.Registry) {
		scheme = "http://"
	}
	url := scheme + image.Registry + "/v2/" + image.Repository + "/manifests/" + image.Digest.String()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, url, nil)
	if err != nil {
		return accessUnknown
	}
	req.Header.Set("Accept", record.Images[0].MediaType)
	node := &auth.Client{Client: client.HTTP()}
	if login != nil {
		node.Credential = auth.StaticCredential(image.Registry, auth.Credential{Username: login.Username, Password: login.Password})
	}
	switch statusOf(node, req) {
	case http.StatusOK:
		return accessGranted
	case http.StatusUnauthorized, http.StatusForbidden:
		return accessDenied
	}
	return accessUnknown
}

// statusOf returns the status with which the registry or its token service answers, or 0.
func statusOf(node *auth.Client, req *http.Request) int {
	resp, err := node.Do(req)
	if err == nil {
		_ = resp.Body.Close()
		return resp.StatusCode
	}
	if tokenRefusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return tokenRefusal.StatusCode
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return http.StatusUnauthorized
	}
	return 0
}

func (g *generator) warnAboutLogin() {
	fix := "give a pull-only login with --auth FILE"
	if g.format == AdmissionPolicy {
		fix = "name a pull secret with --secret-ref, unless the nodes have a login from --auth in another --format"
	}
	hasLogin := g.Login != nil || g.PullSecret != ""
	switch {
	case g.Access == accessDenied && g.Login != nil:
		g.warnf("%s refuses the login in --auth: give one that may pull the release's images", g.host)
	case g.Access == accessDenied && !hasLogin:
		g.warnf("%s needs a login, and these settings have none: %s", g.host, fix)
	case g.Access == accessUnknown && !hasLogin:
		g.warnf("%s did not say whether nodes need a login; if they do, %s", g.host, fix)
	}
}
