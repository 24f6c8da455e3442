package pack

import (
	"fmt"

	"github.com/bundle/bundle/internal/source/checkout"
)

// revision is the Git commit that the signature will name, or "" outside Git. It
// ends in "-dirty" if a file that was read or looked for differs from that commit,
// or if gitErr says that this can't be told.
func (p *packer) revision(changes []checkout.Change, gitErr error) string {
	commit := p.folder.Commit()
	switch {
	case commit == "":
		return ""
	case gitErr != nil:
		p.report.notef("%v; so the signature names the commit as %.12s-dirty", gitErr, commit)
		return commit + "-dirty"
	}
	var names []string
	for _, change := range changes {
		names = append(names, change.Name)
	}
	for _, name := range p.folder.Deleted(blueprintAndLock(p.blueprint)...) {
		names = append(names, name+" (deleted)")
	}
	for _, name := range p.folder.MovedSubmodules() {
		names = append(names, name+" (at another commit; `git submodule update` checks out the recorded one)")
	}
	if len(names) == 0 {
		return commit
	}
	p.report.noteList(fmt.Sprintf("the signature names the commit as %.12s-dirty, since these files are not as committed", commit), names)
	return commit + "-dirty"
}
