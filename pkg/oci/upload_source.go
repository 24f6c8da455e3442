package oci

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"io"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// uploadSource reads a blob for an upload, one section for each request. After
// a failed request it goes back to where that section began. All bytes pass
// through one hash, so the blob is verified however often its upload broke.
type uploadSource struct {
	store    Store
	desc     ocispec.Descriptor
	progress *blobProgress

	// content is nil while the blob is not open.
	content *verifyingReader
	// checkpoint is the start of the latest section.
	checkpoint checkpoint
}

// checkpoint is an offset in a blob, with the state of the hash of all bytes before it.
type checkpoint struct {
	Offset int64  `json:"offset"`
	Hash   []byte `json:"hash"`
}

func (s *uploadSource) position() int64 { return s.desc.Size - s.content.remaining }

func (s *uploadSource) close() {
	if s.content != nil {
		_ = s.content.Close()
		s.content = nil
	}
}

// section returns the body of one request. Call its finish method before
// asking for the next section.
func (s *uploadSource) section(ctx context.Context, offset, length int64) (*requestBody, error) {
	if s.content == nil || s.position() > offset {
		if err := s.reopen(ctx, offset); err != nil {
			return nil, err
		}
	}
	if _, err := io.CopyN(io.Discard, s.content, offset-s.position()); err != nil {
		return nil, err
	}
	if length > 0 {
		s.saveCheckpoint()
	} else if _, err := io.Copy(io.Discard, s.content); err != nil {
		// Nobody reads an empty body, so the digest had to be checked here.
		return nil, err
	}
	s.progress.reach(offset)
	counted := &progressReader{ReadCloser: s.content, progress: s.progress, ctxErr: ctx.Err, offset: offset}
	return &requestBody{content: io.LimitReader(counted, length)}, nil
}

func (s *uploadSource) saveCheckpoint() {
	hash, ok := s.content.hash.(encoding.BinaryMarshaler)
	if !ok {
		return
	}
	if state, err := hash.MarshalBinary(); err == nil {
		s.checkpoint = checkpoint{Offset: s.position(), Hash: state}
	}
}

// reopen opens the blob at the checkpoint if that is not past offset, and else at its start.
func (s *uploadSource) reopen(ctx context.Context, offset int64) error {
	s.close()
	hash := s.desc.Digest.Algorithm().Hash()
	var start int64
	restorer, canRestore := hash.(encoding.BinaryUnmarshaler)
	inRange := s.checkpoint.Offset > 0 && s.checkpoint.Offset <= offset
	if canRestore && inRange {
		if restorer.UnmarshalBinary(s.checkpoint.Hash) == nil {
			start = s.checkpoint.Offset
		} else {
			hash.Reset()
		}
	}
	content, err := FetchFrom(ctx, s.store, s.desc, start)
	if err != nil {
		return fmt.Errorf("%s: %w", describe(s.desc), err)
	}
	s.content = &verifyingReader{ReadCloser: content, desc: s.desc, hash: hash, remaining: s.desc.Size - start}
	return nil
}

// requestBody is one section of a blob. It remembers a read error, because
// net/http reports that as if the connection had failed.
type requestBody struct {
	mu sync.Mutex
	// content is nil after finish.
	content io.Reader
	err     error
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.content == nil {
		return 0, errors.New("the request is over")
	}
	n, err := b.content.Read(p)
	if err != nil && err != io.EOF { // a wrapped EOF is a dropped connection, not the end
		b.err = err
	}
	return n, err
}

// finish returns the read error, if any, and refuses further reads. net/http
// may go on reading a body after it has returned the response.
func (b *requestBody) finish() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.content = nil
	return b.err
}
