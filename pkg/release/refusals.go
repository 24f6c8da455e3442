package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/transport"
	"github.com/bundle/bundle/pkg/oci"
)

// explainRefusal follows a write that failed with err. If a repository may be the cause, it
// tries all that the command needs, so that one run lists all that an administrator has to do.
func (l Layout) explainRefusal(ctx context.Context, client *oci.Client, repositories []oci.Reference, err error) error {
	if ctx.Err() != nil || !isRefusedRepository(err) && !transport.Dropped(err) {
		return err
	}
	slices.SortFunc(repositories, func(a, b oci.Reference) int { return cmp.Compare(a.Repository, b.Repository) })
	repositories = slices.Compact(repositories)
	// After a link has gone down, each repository would take as long to fail as the write did.
	if transport.Dropped(err) && len(repositories) > 0 {
		if _, listErr := client.Tags(ctx, repositories[0]); transport.Dropped(listErr) {
			return err
		}
	}
	answers := tryAll(repositories, func(ref oci.Reference) error { return client.CheckWritable(ctx, ref) })

	var writable []oci.Reference
	var missing, refused repositoryList
	for i, answer := range answers {
		switch {
		case answer == nil:
			writable = append(writable, repositories[i])
		case errors.Is(answer, oci.ErrNoRepository):
			missing.add(repositories[i], answer)
		case isRefusedRepository(answer):
			refused.add(repositories[i], answer)
		}
	}
	var errs []error
	if missing.answer != nil {
		errs = append(errs, fmt.Errorf("%w\nThe registry takes a push only to a repository that exists. Create these, and run this again:%s", missing.answer, missing))
	}
	if refused.answer != nil {
		errs = append(errs, fmt.Errorf("%w\nThe registry refuses a push to these repositories:%s\n%s", refused.answer, refused, l.adviseOnRefused(client, refused, writable)))
	}
	return cmp.Or(errors.Join(errs...), err)
}

func isRefusedRepository(err error) bool {
	return errors.Is(err, oci.ErrNoRepository) || errors.Is(err, oci.ErrDenied) || errors.Is(err, oci.ErrUnsupported)
}

// adviseOnRefused names --flat only if the registry takes every path up to some depth, and none that is deeper.
func (l Layout) adviseOnRefused(client *oci.Client, refused repositoryList, writable []oci.Reference) string {
	depth := func(ref oci.Reference) int { return strings.Count(ref.Repository, "/") }
	byDepth := func(a, b oci.Reference) int { return cmp.Compare(depth(a), depth(b)) }
	switch {
	case len(writable) > 0 && depth(slices.MinFunc(refused.refs, byDepth)) > depth(slices.MaxFunc(writable, byDepth)):
		return "It takes the shorter paths. If it limits their depth, add --flat to the blueprint's first import. If not, let this login push to them"
	case !errors.Is(refused.answer, oci.ErrDenied):
		return fmt.Sprintf("Check that it allows these names, and that it takes pushes under %s", l.Prefix)
	case len(writable) > 0:
		return "Let this login push to them, and run this again"
	}
	return fmt.Sprintf("Check that %s exists. To push there, %s", l.Prefix, client.LoginAdvice(l.Prefix.Registry))
}

// repositoryList is repositories that took no upload, with the registry's answer for the first.
type repositoryList struct {
	refs   []oci.Reference
	answer error
}

func (l *repositoryList) add(ref oci.Reference, answer error) {
	l.refs = append(l.refs, ref)
	l.answer = cmp.Or(l.answer, answer)
}

// String starts a line for each repository.
func (l repositoryList) String() string {
	var lines strings.Builder
	for _, ref := range l.refs {
		lines.WriteString("\n  " + ref.Repository)
	}
	return lines.String()
}
