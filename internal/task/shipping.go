package task

import (
	"sync"

	"github.com/weirstream/weir/internal/wire"
)

const (
	// shippedBatch is about what a log shipper compresses at a time.
	shippedBatch = 128 << 10
	// The gap between samples doubles up to this, at which they cost a fast scan under 1%.
	maxSampleGap = 64 << 20
)

// shipping estimates what it would cost to ship a source's input compressed, from samples of it.
type shipping struct {
	packer *wire.Packer

	mu sync.Mutex
	// bytes is the input, less what was shed.
	bytes float64
	// sample is the one being gathered. The next begins after skip more bytes.
	sample    []byte
	gap, skip int64
	// Earlier samples took raw bytes, and packed once compressed.
	raw, packed int
}

// add counts input of which a fraction was admitted. It calls text only when it wants a sample.
func (s *shipping) add(size int64, admitted float64, text func() []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes += float64(size) * admitted
	if s.skip -= size; s.skip >= 0 || size == 0 || text == nil {
		return
	}
	more := text()
	if s.sample = append(s.sample, more[:min(len(more), shippedBatch-len(s.sample))]...); len(s.sample) == shippedBatch {
		s.raw, s.packed, s.sample = s.raw+shippedBatch, s.packed+len(s.packer.Pack(s.sample)), nil
		s.gap = min(max(2*s.gap, 8*shippedBatch), maxSampleGap)
		s.skip = s.gap
	}
}

func (s *shipping) cost() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	raw, packed := s.raw, s.packed
	if raw == 0 {
		raw, packed = len(s.sample), len(s.packer.Pack(s.sample))
	}
	return int64(s.bytes * min(1, float64(packed)/float64(max(1, raw))))
}
