package pack

import (
	"bytes"
	"context"
	"path"
	"slices"

	"github.com/bundle/bundle/pkg/release"
)

// provenDraft puts the release together and proves it. The draft is of use only if no fault has been found.
func (p *packer) provenDraft(ctx context.Context, found resolved) (release.Draft, error) {
	content, err := collectContents(found)
	if err != nil {
		return release.Draft{}, err
	}
	// changes are the files that differ from the last commit. If Git can't be read, that
	// is a fault only for a release with a plain Secret, so gitErr is passed on.
	changes, gitErr := p.folder.Changes(blueprintAndLock(p.blueprint)...)
	p.checkSecrets(found, content, changes, gitErr)
	p.checkFilesHoldNoSecrets(found.files, content)
	p.noteCRLF(content.filesOfFolder())
	record, planned := p.newRecord(ctx, found, content)
	if err := p.warnOfOtherClusters(record, content); err != nil {
		return release.Draft{}, err
	}
	if err := p.prove(ctx, planned, record, content); err != nil {
		return release.Draft{}, err
	}
	return release.Draft{Record: record, Tree: content.ownLayer, Content: content.artifacts, Revision: p.revision(changes, gitErr)}, nil
}

// noteCRLF explains why a Windows checkout gives another digest. Files are never
// converted, since one that a generator reads may need its CRLF.
func (p *packer) noteCRLF(files map[string][]byte) {
	var names []string
	for name, data := range files {
		isManifest := path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
		if isManifest && bytes.Contains(data, []byte("\r\n")) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	p.report.noteList("the CRLF line endings of these files are kept, so a checkout with LF gives a release with another digest", names)
}
