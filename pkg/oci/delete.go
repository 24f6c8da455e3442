package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// ErrNoDeletes marks a registry that does not delete, or not in the way that was asked.
var ErrNoDeletes = errors.New("the registry has deletes turned off")

// Delete removes the manifest at ref's digest, and with it every tag that
// points there. If ref has no digest, it removes only the tag, which not every
// registry can do. Deleting what is already gone is no error.
func (c *Client) Delete(ctx context.Context, ref Reference) error {
	if err := ref.Validate(); err != nil {
		return err
	}
	repo := c.ForWriting().repository(ref)
	req := repo.request(ctx, http.MethodDelete, repo.url("manifests/"+cmp.Or(ref.Digest.String(), ref.Tag)))
	_, err := repo.do(req, http.StatusAccepted, http.StatusOK, http.StatusNoContent, http.StatusNotFound)
	if err == nil {
		return nil
	}
	// A registry that is read-only for a while may answer 405 too, and that is no ErrUnsupported.
	if errors.Is(err, ErrUnsupported) && slices.Contains([]int{http.StatusMethodNotAllowed, http.StatusNotImplemented}, statusOf(err)) {
		err = fmt.Errorf("%w (%w)", ErrNoDeletes, err)
	}
	return fmt.Errorf("delete %s: %w", ref, err)
}
