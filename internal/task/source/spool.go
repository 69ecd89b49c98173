package source

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

// fineSpans is how many commits are indexed singly. Beyond that they are indexed in runs, so memory stays flat.
const fineSpans = 1024

// span indexes a run of frames in the log.
type span struct {
	first, last uint64 // frame numbers
	// from is at or before the first frame's place in the log, and after every earlier frame's.
	from        uint64
	horizon     int64
	bytes, rows int64
}

// cursor is one consumer's place in the spool.
type cursor struct {
	// ready holds the next frames, of readyBytes in all, and from is where in the log the ones after them are.
	ready      []protocol.EncodedFrame
	readyBytes int
	from, sent uint64
	// pressed is the last frame before which this consumer was asked for a snapshot.
	pressed uint64
	// leads is set if the sink takes this consumer's results. A standby, or a root that was replaced, may be dead and
	// still connected, and must not hold the spool.
	leads bool
}

// take adds a bundle's frames to those that are ready.
func (c *cursor) take(b protocol.Bundle, next uint64) {
	for _, f := range b.Frames {
		c.ready, c.readyBytes = append(c.ready, f), c.readyBytes+len(f.Data)
	}
	c.from = max(c.from, next)
}

// pop returns the next ready frame that the consumer does not have.
func (c *cursor) pop() (protocol.EncodedFrame, bool) {
	for len(c.ready) > 0 {
		f := c.ready[0]
		c.ready[0], c.ready, c.readyBytes = protocol.EncodedFrame{}, c.ready[1:], c.readyBytes-len(f.Data)
		if f.Seq > c.sent {
			return f, true
		}
	}
	return protocol.EncodedFrame{}, false
}

// spool holds a source's frames until the sink has released them. It always keeps the last, which tells a rebuilt
// consumer the source's watermark and counters.
type spool struct {
	log   *store.Log
	quota func() int64
	// moved is set whenever frames are added, sent or dropped.
	moved task.Watched[struct{}]

	mu      sync.Mutex
	spans   []span
	next    uint64 // where in the log the next frame will be, at the earliest
	cursors []*cursor
	// sent is how far the slowest consumer has come, or had come when the last one left.
	sent uint64
	// committed is the last frame that the sink has committed, if it takes them directly.
	committed uint64
	direct    bool
	// dropped is the last frame that was released.
	dropped uint64
	// blocked is set while the disk has no room for a commit, which it may lack long before the quota is reached.
	blocked bool
}

// recover indexes the frames up to the last checkpoint's. Any after it belong to a commit that was torn, whose rows will
// be read again, so they are removed. It returns the last frame that it kept.
func (s *spool) recover(committed uint64) (last uint64, torn bool, err error) {
	for from := uint64(0); ; {
		entry, found, err := s.log.Next(protocol.BundleRecord, from)
		if err != nil || !found {
			return last, torn, err
		}
		b, err := protocol.DecodeBundle(entry.Data)
		if from = entry.Seq + 1; err == nil && b.Frames[0].Seq > committed {
			torn, err = true, s.log.Delete(entry)
		} else if err == nil {
			last = b.Frames[len(b.Frames)-1].Seq
			s.index(b, int64(len(entry.Data)), from)
		}
		if err != nil {
			return 0, false, err
		}
	}
}

// index records a bundle that was committed before the place next. Consumers that keep up are handed its frames, and
// need not read them back.
func (s *spool) index(b protocol.Bundle, bytes int64, next uint64) {
	s.mu.Lock()
	defer s.moved.Set(struct{}{})
	defer s.mu.Unlock()
	if n := len(s.spans); n < fineSpans || s.spans[n-1].bytes > s.quota()/fineSpans {
		s.spans = append(s.spans, span{first: b.Frames[0].Seq, from: s.next, horizon: batch.MinTime})
	}
	latest := &s.spans[len(s.spans)-1]
	latest.bytes += bytes
	for _, f := range b.Frames {
		latest.last, latest.horizon = f.Seq, max(latest.horizon, f.Horizon)
		latest.rows += int64(f.Rows)
	}
	for _, c := range s.cursors {
		if c.from >= s.next && c.readyBytes < runAhead {
			c.take(b, next)
		}
	}
	s.next = next
}

// after returns the spans that have a frame beyond seq. The caller holds mu.
func (s *spool) after(seq uint64) []span {
	i, _ := slices.BinarySearchFunc(s.spans, seq+1, func(sp span, seq uint64) int { return cmp.Compare(sp.last, seq) })
	return s.spans[i:]
}

// backlog is what waits to be sent.
type backlog struct {
	bytes, rows int64
	// oldest is the first waiting frame's number, and so its time.
	oldest uint64
}

func (s *spool) backlog() backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.beyond(s.sent)
}

// undelivered is the backlog, and what is on its way to a sink that has not committed it.
func (s *spool) undelivered() backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.direct {
		return s.beyond(s.committed)
	}
	return s.beyond(s.sent)
}

func (s *spool) markCommitted(seq uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.direct, s.committed = true, max(s.committed, seq)
}

func (s *spool) beyond(seq uint64) (b backlog) {
	for i, sp := range s.after(seq) {
		if i == 0 {
			b.oldest = max(sp.first, seq)
		}
		b.bytes += sp.bytes
		b.rows += sp.rows
	}
	return b
}

// full reports whether the source must wait for a release. A spool with only its last commit has nothing to release.
func (s *spool) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.overQuota()
}

func (s *spool) overQuota() bool { return len(s.spans) > 1 && (s.blocked || s.log.Size() >= s.quota()) }

// append stores records, all or none.
func (s *spool) append(records ...store.Record) (uint64, error) {
	seq, err := s.log.Append(records...)
	s.mu.Lock()
	s.blocked = err != nil
	s.mu.Unlock()
	if err != nil {
		s.moved.Set(struct{}{})
	}
	return seq, err
}

// attach returns a cursor on the frames beyond after, for a consumer whose snapshot covers those up to saved.
func (s *spool) attach(after, saved uint64) *cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &cursor{from: s.next, sent: after, pressed: min(after, saved)}
	if rest := s.after(after); len(rest) > 0 {
		c.from = rest[0].from
	}
	s.cursors = append(s.cursors, c)
	s.findSlowest()
	return c
}

func (s *spool) detach(c *cursor) {
	s.mu.Lock()
	defer s.moved.Set(struct{}{})
	defer s.mu.Unlock()
	s.cursors = slices.DeleteFunc(s.cursors, func(other *cursor) bool { return other == c })
	s.findSlowest()
}

// lead makes c one of the consumers that count, or the only one.
func (s *spool) lead(c *cursor, alone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.cursors {
		other.leads = other == c || other.leads && !alone
	}
	s.findSlowest()
}

func (s *spool) findSlowest() {
	anyLeads, first := slices.ContainsFunc(s.cursors, func(c *cursor) bool { return c.leads }), true
	for _, c := range s.cursors {
		if c.leads == anyLeads && (first || c.sent < s.sent) {
			s.sent, first = c.sent, false
		}
	}
}

// read returns the cursor's next frame, or false if it has had them all.
func (s *spool) read(ctx context.Context, c *cursor) (protocol.EncodedFrame, bool, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		f, ready := c.pop()
		from, waiting := c.from, c.from < s.next && len(s.after(c.sent)) > 0
		s.mu.Unlock()
		if ready || !waiting {
			return f, ready, nil
		}
		entry, found, err := s.log.Next(protocol.BundleRecord, from)
		if err != nil || !found {
			return f, false, err
		}
		b, err := protocol.DecodeBundle(entry.Data)
		if err != nil {
			return f, false, err
		}
		s.mu.Lock()
		c.take(b, entry.Seq+1)
		s.mu.Unlock()
	}
	return protocol.EncodedFrame{}, false, ctx.Err()
}

func (s *spool) lastDropped() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped
}

// bridge makes a frame follow the cursor's last if all between them were released, as they can be under a task that
// replays them. Any other gap is damage, which the consumer must see.
func (s *spool) bridge(c *cursor, f *protocol.Frame) bool {
	if c.sent == 0 || f.Previous <= c.sent || f.Previous > s.lastDropped() {
		return false
	}
	f.Previous = c.sent
	return true
}

func (s *spool) markSent(c *cursor, seq uint64) {
	s.mu.Lock()
	defer s.moved.Set(struct{}{})
	defer s.mu.Unlock()
	c.sent = seq
	s.findSlowest()
}

// press reports whether to ask the consumer for a snapshot: what it has been sent but still rests on fills half the
// spool, or has stopped the source.
func (s *spool) press(c *cursor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	unsent, held := s.after(c.sent), int64(0)
	since := s.after(c.pressed)
	for _, sp := range since[:len(since)-len(unsent)] {
		held += sp.bytes
	}
	if held <= s.quota()/2 && (held == 0 || len(unsent) > 0 || !s.overQuota()) {
		return false
	}
	c.pressed = c.sent
	return true
}

// release drops the frames at the front that the sink no longer needs. Frames that have not been sent stay even if
// their windows have closed, so that their rows are counted as late.
func (s *spool) release(hold int64, through uint64) error {
	s.mu.Lock()
	n := 0
	for ; n < len(s.spans)-1 && s.spans[n].last <= s.sent; n++ {
		if sp := s.spans[n]; sp.last > through && (hold == batch.MinTime || sp.horizon > hold) {
			break
		}
	}
	var before uint64
	if n > 0 {
		before, s.dropped = s.spans[n].from, s.spans[n-1].last
		s.spans = slices.Delete(s.spans, 0, n)
	}
	s.mu.Unlock()
	defer s.moved.Set(struct{}{})
	return s.log.Trim(protocol.BundleRecord, before)
}
