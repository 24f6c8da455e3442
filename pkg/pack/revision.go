package pack

import "github.com/bundle/bundle/internal/checkout"

// revision is the Git commit that the signature will name, or "" outside Git. It
// ends in "-dirty" if a file that was read differs from that commit.
func (p *packer) revision(changes []checkout.Change) string {
	commit := p.folder.Commit()
	if commit == "" || len(changes) == 0 {
		return commit
	}
	var names []string
	for _, change := range changes {
		names = append(names, change.Name)
	}
	p.report.notef("not as committed: %s; so the signature names the commit as %.12s-dirty", abbreviate(names), commit)
	return commit + "-dirty"
}
