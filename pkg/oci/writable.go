package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/bundle/bundle/internal/transport"
)

// CheckWritable finds out whether ref's repository takes uploads from this login. It
// starts one and cancels it. The error has the registry's answer, and no advice.
func (c *Client) CheckWritable(ctx context.Context, ref Reference) error {
	repo := c.ForWriting().repository(ref)
	session, err := repo.startUpload(ctx)
	if err == nil {
		repo.cancelUpload(ctx, session)
		return nil
	}
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return bareRefusal{refusal}
	}
	// ECR may hang up on an upload to a repository that does not exist.
	if transport.Dropped(err) {
		_, listErr := repo.do(repo.request(ctx, http.MethodGet, repo.url("tags/list")), http.StatusOK)
		if hasCode(listErr, errcode.ErrorCodeNameUnknown) {
			return fmt.Errorf("%w, and %s hangs up on an upload to it", ErrNoRepository, repo.host)
		}
	}
	return err
}

// bareRefusal prints a refusal without its advice.
type bareRefusal struct{ refusal *statusError }

func (e bareRefusal) Error() string { return e.refusal.answer() }
func (e bareRefusal) Unwrap() error { return e.refusal }
