package oci

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/bundle/bundle/internal/transport"
)

var (
	// ErrNotFound marks content that its store says it does not have.
	ErrNotFound = errors.New("not found")
	// ErrDenied marks a refusal for lack of rights. Some registries also answer
	// so for a repository that does not exist.
	ErrDenied = errors.New("access denied")
	// ErrCorrupt marks content that is cut short, malformed, or not what its
	// descriptor says.
	ErrCorrupt = errors.New("damaged")
	// ErrUnsupported marks an answer that a valid request should never get, such
	// as 400, 405 or a web page in place of a manifest. The server may be no
	// registry, or one that does not accept the repository's name.
	ErrUnsupported = errors.New("not understood")
	// ErrImmutable marks a tag that has other content, and that its registry won't move.
	ErrImmutable = errors.New("the registry does not let this tag change")
	// ErrNoSpace marks a write that the registry's disk or quota has no room for.
	ErrNoSpace = errors.New("no space left")
	// ErrWithheld marks a manifest that a registry has, and does not serve because of
	// a policy. Harbor can withhold all that is unsigned, or vulnerable.
	ErrWithheld = errors.New("withheld by the registry's policy")
	// ErrUnlisted marks an [ErrNotFound] that is only inferred: the registry
	// has answered 403 for a tag, and its list of tags lacks it.
	ErrUnlisted = errors.New("its list of tags lacks it")
	// ErrReferrersDenied marks a refusal of the referrers API that does not come from the lack of it.
	ErrReferrersDenied = errors.New("the registry denies the list of referrers")
	// ErrNoRepository marks a write to a repository that has to be created first.
	ErrNoRepository = errors.New("the repository does not exist")
)

// statusError is a response with an unwanted status. It holds no URL, since a
// URL may carry a token.
type statusError struct {
	host   string
	status int
	// code is that of the first error in the response's body.
	code string
	// reason is what the body says.
	reason string
	// writing says that the request was neither GET nor HEAD.
	writing    bool
	retryAfter time.Duration
	// allowanceUsedUp is [transport.AllowanceUsedUp].
	allowanceUsedUp bool
	// diskFull says that the registry has no space for what was written.
	diskFull bool
	// damaged is the value of [transport.DamagedHeader].
	damaged string
	// loginAdvice is [Client.LoginAdvice]. It is empty where the host is not the registry, but its storage.
	loginAdvice string
}

// readStatusError reads and closes a response that has an unwanted status.
func readStatusError(resp *http.Response) *statusError {
	defer transport.Discard(resp)
	body, _ := io.ReadAll(io.LimitReader(resp.Body, transport.MaxErrorBody))
	method := resp.Request.Method
	refusal := &statusError{
		host:            resp.Request.URL.Host,
		status:          resp.StatusCode,
		writing:         method != http.MethodGet && method != http.MethodHead,
		retryAfter:      transport.RetryAfter(resp),
		allowanceUsedUp: resp.StatusCode == http.StatusTooManyRequests && transport.AllowanceUsedUp(resp.Header, body),
		diskFull:        reportsFullDisk(resp.StatusCode, body),
		damaged:         resp.Header.Get(transport.DamagedHeader),
	}
	refusal.code, refusal.reason = readReason(body)
	return refusal
}

// reportsFullDisk recognises 507, which `bundle serve` answers, and distribution's
// 500, whose detail holds the system's error as text or as the number ENOSPC.
func reportsFullDisk(status int, body []byte) bool {
	if status == http.StatusInternalServerError {
		return bytes.Contains(body, []byte("no space left on device")) || bytes.Contains(body, []byte(`"Err":28}`))
	}
	return status == http.StatusInsufficientStorage
}

// Registries use one status and one code for a lack of rights, a full quota and
// a read-only mode. Only their words tell these apart.
var (
	aboutRights = regexp.MustCompile(`(?i)auth|access|permission|privilege|credential|log ?in|scope|token|^(denied|forbidden)\b`)
	aboutQuota  = regexp.MustCompile(`(?i)quota|(upper|storage|size) limit`)
)

// overQuota reports whether a write was refused for the space that it would take.
func (e *statusError) overQuota() bool {
	return e.writing && !transport.Busy(e.status) && aboutQuota.MatchString(e.reason)
}

// refusesAnyLogin reports whether a write was refused for a reason that is not the login's rights.
func (e *statusError) refusesAnyLogin() bool {
	isDenial := e.status == http.StatusForbidden || e.status == http.StatusMethodNotAllowed && e.code == errcode.ErrorCodeDenied
	return e.writing && isDenial && e.reason != "" && !aboutRights.MatchString(e.reason)
}

// answer is what the registry said, with no advice.
func (e *statusError) answer() string {
	answer := fmt.Sprintf("%s answered %d %s", e.host, e.status, http.StatusText(e.status))
	if e.reason != "" {
		answer += ": " + e.reason
	}
	return answer
}

func (e *statusError) Error() string {
	switch {
	case e.allowanceUsedUp:
		return fmt.Sprintf("%s; log in with `docker login` for more pulls, name a mirror with --via, or run this again later", e.answer())
	case e.retryAfter > transport.MaxRetryAfter:
		return fmt.Sprintf("%s; it asks for a wait of %s, so run this again then", e.answer(), e.retryAfter.Round(time.Second))
	case e.diskFull:
		return fmt.Sprintf("the registry at %s has no space left (it answered %d); make room there, for instance with `bundle prune`, and run this again", e.host, e.status)
	case e.overQuota():
		return fmt.Sprintf("%s; have the quota raised, or make room with `bundle prune`, and run this again", e.answer())
	case e.Is(ErrCorrupt):
		return fmt.Sprintf("the copy on %s is %v; import its release again with --repair", e.host, ErrCorrupt)
	case e.Is(ErrNotFound):
		return fmt.Sprintf("%v on %s", ErrNotFound, e.host)
	case e.Is(ErrWithheld):
		return fmt.Sprintf("%v (%s); meet that policy, or have the registry's administrator relax it", ErrWithheld, e.answer())
	case e.Is(ErrDenied) && e.loginAdvice == "":
		return fmt.Sprintf("%v (%s); the registry sends this request there, and no login goes along, so ask its administrator", ErrDenied, e.answer())
	case e.Is(ErrDenied):
		return fmt.Sprintf("%v (%s); check the name, and %s", ErrDenied, e.answer(), e.loginAdvice)
	}
	return e.answer()
}

// Is matches the one of this package's errors that the status stands for.
func (e *statusError) Is(target error) bool {
	switch {
	case e.damaged != "":
		return target == ErrCorrupt
	case e.diskFull, e.overQuota():
		return target == ErrNoSpace
	case e.refusesAnyLogin(), e.writing && slices.Contains(contentErrorCodes, e.code):
		return false
	case e.writing && e.code == errcode.ErrorCodeNameUnknown:
		return target == ErrNoRepository
	}
	switch e.status {
	case http.StatusNotFound:
		if e.writing {
			return target == ErrUnsupported
		}
		return target == ErrNotFound
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return target == ErrUnsupported
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == ErrDenied
	case http.StatusPreconditionFailed:
		return target == ErrWithheld && !e.writing
	}
	return false
}

// contentErrorCodes show that a registry understood a write and accepted the
// repository's name. It objects to the content, so this is no [ErrUnsupported].
var contentErrorCodes = []string{
	errcode.ErrorCodeDigestInvalid,
	errcode.ErrorCodeSizeInvalid,
	errcode.ErrorCodeBlobUnknown,
	errcode.ErrorCodeManifestBlobUnknown,
	errcode.ErrorCodeBlobUploadInvalid,
	errcode.ErrorCodeBlobUploadUnknown,
}

// hasCode reports whether err is a registry's refusal with this error code.
func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && refusal.code == code
}

// statusOf is the HTTP status in err, or zero if no registry answered.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return 0
}

// printable replaces control characters, so that a server can't put escape codes on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
