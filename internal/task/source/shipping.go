package source

import (
	"sync"
	"time"

	"github.com/weirstream/weir/internal/task"
)

const (
	// shippedBatch is about what a log shipper compresses at a time.
	shippedBatch = 128 << 10
	// A shipper does not wait long to fill a batch. So a slow source's sample ends after shippedWait, once it fills gzip's
	// window, and many slow queries hold little.
	shippedWait = time.Second
	gzipWindow  = 32 << 10
	// The gap between samples doubles up to this, at which they cost a fast scan under 1%.
	maxSampleGap = 64 << 20
)

// shipping estimates what it would cost to ship a source's input compressed, from samples of it.
type shipping struct {
	deflater *task.Deflater

	mu sync.Mutex
	// bytes is the input, less what was shed.
	bytes float64
	// sample is the one being gathered. The next begins after skip more bytes.
	sample    []byte
	began     time.Time
	gap, skip int64
	// Earlier samples took raw bytes, and packed once compressed.
	raw, packed int
	// Until the first sample is whole, its first tried bytes give the ratio.
	tried int
	ratio float64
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
	if s.sample == nil {
		s.began = time.Now()
	}
	s.sample = append(s.sample, more[:min(len(more), shippedBatch-len(s.sample))]...)
	if len(s.sample) == shippedBatch || len(s.sample) >= gzipWindow && time.Since(s.began) >= shippedWait {
		s.raw, s.packed, s.sample = s.raw+len(s.sample), s.packed+s.deflater.Size(s.sample), nil
		s.gap = min(max(2*s.gap, 8*shippedBatch), maxSampleGap)
		s.skip = s.gap
	}
}

func (s *shipping) cost() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raw > 0 {
		s.ratio = float64(s.packed) / float64(s.raw)
	} else if len(s.sample) > s.tried*9/8 {
		s.tried, s.ratio = len(s.sample), float64(s.deflater.Size(s.sample))/float64(len(s.sample))
	}
	return int64(s.bytes * min(1, s.ratio))
}
