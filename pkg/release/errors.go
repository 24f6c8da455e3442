package release

import (
	"errors"
	"fmt"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/sign"
)

var (
	// ErrUnverified marks a release that no trusted key signed, or whose
	// content is missing or not what was signed. It is [sign.ErrUnverified].
	ErrUnverified = sign.ErrUnverified
	// ErrInvalid marks an artifact that is no release, or a record that breaks the format's rules.
	ErrInvalid = errors.New("not a valid release")
	// ErrVersionExists marks a version under which a registry has other content.
	ErrVersionExists = errors.New("the version is already published with other content")
	// ErrNoSuchRelease marks a name, a version or a digest of which a registry has no release.
	ErrNoSuchRelease = errors.New("no such release")
	// ErrOmitted marks a blob that a delta archive leaves out.
	ErrOmitted = errors.New("this archive is a delta, and leaves it out")
	// ErrNoBase marks a delta archive that leaves out blobs which the site does not have.
	ErrNoBase = errors.New("the site lacks what this delta leaves out")
)

// verificationError is an [ErrUnverified] with a message of its own.
type verificationError string

func (e verificationError) Error() string      { return string(e) }
func (verificationError) Is(target error) bool { return target == ErrUnverified }

// failsVerification reports whether err shows that a release is wrong. Other
// errors, such as an outage, only kept it from being checked.
func failsVerification(err error) bool {
	return errors.Is(err, oci.ErrCorrupt) || errors.Is(err, ErrUnverified)
}

// markUnverified makes damaged content an [ErrUnverified] too. It leaves any other error as it is.
func markUnverified(err error) error {
	if errors.Is(err, oci.ErrCorrupt) && !errors.Is(err, ErrUnverified) {
		return fmt.Errorf("%w: %w", ErrUnverified, err)
	}
	return err
}

// joinFaults makes one error, with a line for each fault, or nil if there are none.
// archiveDamage is what an archive's reader has found, if anything.
func joinFaults(archiveDamage error, faults []oci.Fault) error {
	errs := []error{archiveDamage}
	for _, fault := range faults {
		errs = append(errs, fault)
	}
	err := errors.Join(errs...)
	if failsVerification(err) {
		return fmt.Errorf("%w: %w", ErrUnverified, err)
	}
	return err
}

// joinFirst joins the first ten errors, and counts the rest.
func joinFirst(errs []error) error {
	const shown = 10
	if len(errs) <= shown {
		return errors.Join(errs...)
	}
	return errors.Join(errors.Join(errs[:shown]...), fmt.Errorf("and %d more", len(errs)-shown))
}
