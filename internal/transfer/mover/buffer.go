package mover

import (
	"io"
	"sync"
)

// blockBytes is small, since each of 10,000 shards may have one block that is nearly empty.
const blockBytes = 2 << 10

type block [blockBytes]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// blockBuffer is bytes that are first all added, and then all read. It grows without
// copying, and takes no more memory than it holds, to within one block.
type blockBuffer struct {
	blocks     []*block
	size, read int
}

func (s *blockBuffer) add(p []byte) {
	for len(p) > 0 {
		if s.size%blockBytes == 0 {
			s.blocks = append(s.blocks, blocks.Get().(*block)) //nolint:forcetypeassert // the pool holds nothing else
		}
		n := copy(s.blocks[s.size/blockBytes][s.size%blockBytes:], p)
		s.size, p = s.size+n, p[n:]
	}
}

// Read gives each block back once it has read all of it.
func (s *blockBuffer) Read(p []byte) (int, error) {
	if s.read == s.size {
		return 0, io.EOF
	}
	p = p[:min(len(p), s.size-s.read)]
	for rest := p; len(rest) > 0; {
		current := s.blocks[s.read/blockBytes]
		n := copy(rest, current[s.read%blockBytes:])
		if s.read, rest = s.read+n, rest[n:]; s.read%blockBytes == 0 || s.read == s.size {
			blocks.Put(current)
		}
	}
	return len(p), nil
}
