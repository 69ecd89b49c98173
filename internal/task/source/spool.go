package source

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wake"
)

// spool holds a source's frames in its log, and hands them to its consumers. A [release.Source] decides who gets them,
// and when they go.
type spool struct {
	log    *store.Log
	quota  func() int64
	logger *slog.Logger
	// moved is signalled when frames have been sent or dropped.
	moved wake.Signal
	// blocked is set while the disk has no room for a commit, which it may lack long before the quota is reached.
	blocked atomic.Bool

	mu       sync.Mutex
	machine  *release.Source
	cursors  map[release.Link]*cursor
	lastLink release.Link
	next     uint64 // where in the log the next frame will be, at the earliest
	missed   int64  // the least that a frame may say it has missed
}

// cursor is one consumer's place in the spool.
type cursor struct {
	link   release.Link
	hangUp func(reason string)
	// wake is signalled when there may be something to send.
	wake wake.Signal
	// pressed is set while the consumer has yet to be asked for a snapshot.
	pressed atomic.Bool

	// The spool's mu guards the rest. ready holds the next frames, of readyBytes in all, and from is where in the log the
	// ones after them are.
	ready      []protocol.EncodedFrame
	readyBytes int
	from, sent uint64
}

func newSpool(log *store.Log, quota func() int64, logger *slog.Logger) *spool {
	return &spool{log: log, quota: quota, logger: logger, moved: wake.NewSignal(), missed: batch.MinTime, cursors: map[release.Link]*cursor{}}
}

// recover indexes the frames up to a checkpoint's. Any after it belong to a commit that was torn, whose rows will be read
// again, so they are removed. It returns the last frame that it kept.
func (s *spool) recover(id string, c *protocol.Checkpoint) (last uint64, torn bool, err error) {
	receipt := protocol.NoReceipt()
	if note := s.log.Note(); len(note) > 0 {
		if err := receipt.Decode(note); err != nil {
			return 0, false, err
		}
	}
	s.machine = release.NewSource(id, c.Dropped, receipt)
	s.measure()
	err = s.log.Each(protocol.BundleRecord, 0, func(entry store.Entry) error {
		b, err := protocol.DecodeBundle(entry.Data)
		if err == nil && b.Frames[0].Seq > c.Seq {
			torn, err = true, s.log.Delete(protocol.BundleRecord, entry.Seq)
		} else if err == nil {
			last = b.Frames[len(b.Frames)-1].Seq
			s.add(b, int64(len(entry.Data)), entry.Seq+1)
		}
		return err
	})
	return last, torn, err
}

// step tells the machine what has happened, and does what it says.
func (s *spool) step(m release.Message) {
	s.mu.Lock()
	trim := s.stepLocked(m)
	s.mu.Unlock()
	s.trim(trim)
}

func (s *spool) trim(before uint64) {
	if before == 0 {
		return
	}
	if err := s.log.Trim(protocol.BundleRecord, before); err != nil {
		s.logger.Warn("released frames were not dropped", "error", err)
	}
	s.measure()
	s.moved.Fire()
}

// stepLocked leaves it to the caller to trim the log, before the place that it returns.
func (s *spool) stepLocked(m release.Message) (trim uint64) {
	for _, action := range s.machine.Step(time.Now(), m) {
		switch a := action.(type) {
		case release.Serve:
			s.cursors[a.Link].from = a.From
		case release.HangUp:
			s.cursors[a.Link].hangUp(a.Reason)
			delete(s.cursors, a.Link)
		case release.Press:
			s.cursors[a.Link].pressed.Store(true)
			s.cursors[a.Link].wake.Fire()
		case release.Remember:
			s.log.SetNote(a.Receipt.Encode())
		case release.Trim:
			trim = a.Before
		}
	}
	return trim
}

// measure tells the machine how much room there is.
func (s *spool) measure() {
	s.step(release.Room{Quota: s.quota(), Used: s.log.Size(), Blocked: s.blocked.Load()})
}

// append stores records, all or none.
func (s *spool) append(records ...store.Record) (uint64, error) {
	seq, err := s.log.Append(records...)
	s.blocked.Store(err != nil)
	s.measure()
	return seq, err
}

// add takes a bundle that was committed before the place next. Consumers that keep up are handed its frames, and need not
// read them back.
func (s *spool) add(b protocol.Bundle, bytes int64, next uint64) {
	s.mu.Lock()
	defer s.trim(s.stepLocked(release.Spooled{Frames: b.Frames, Bytes: bytes, Next: next}))
	defer s.mu.Unlock()
	for _, c := range s.cursors {
		if c.from >= s.next && c.readyBytes < runAhead {
			c.take(b, next)
		}
		c.wake.Fire()
	}
	s.next = next
}

// attach returns a cursor on the frames that a consumer lacks, or nil once it has hung up on one that may not have them.
func (s *spool) attach(peer string, hello protocol.Hello, hangUp func(reason string)) *cursor {
	s.mu.Lock()
	s.lastLink++
	c := &cursor{link: s.lastLink, hangUp: hangUp, wake: wake.NewSignal(), sent: hello.After}
	s.cursors[c.link] = c
	trim := s.stepLocked(release.Dialled{Link: c.link, Peer: peer, Hello: hello})
	admitted := s.cursors[c.link]
	s.mu.Unlock()
	s.trim(trim)
	return admitted
}

func (s *spool) detach(c *cursor) {
	s.step(release.Lost{Link: c.link})
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.cursors, c.link)
	s.moved.Fire()
}

// wakeAll has each consumer's sender look again.
func (s *spool) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cursors {
		c.wake.Fire()
	}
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

// read returns the cursor's next frame, or false if it has had them all.
func (s *spool) read(ctx context.Context, c *cursor) (protocol.EncodedFrame, bool, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		f, ready := c.pop()
		previous := s.machine.Previous(c.link, f.Previous)
		from, waiting, missed := c.from, c.from < s.next, s.missed
		s.mu.Unlock()
		if previous != f.Previous || ready && missed > f.Missed {
			f.Previous, f.Missed = previous, max(f.Missed, missed)
			f.Data = f.Encode()
		}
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

func (s *spool) markSent(c *cursor, seq uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.sent = seq
	s.stepLocked(release.Sent{Link: c.link, Seq: seq})
	s.moved.Fire()
}

// spoolState is how the spool stands.
type spoolState struct {
	unsent, undelivered release.Backlog
	full, handedOver    bool
	dropped             uint64
}

func (s *spool) state() spoolState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return spoolState{unsent: s.machine.Unsent(), undelivered: s.machine.Undelivered(), full: s.machine.Full(), handedOver: s.machine.HandedOver(), dropped: s.machine.Dropped()}
}

func (s *spool) greeting() protocol.Frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	return protocol.Greeting(s.machine.Receipt())
}

func (s *spool) made(seq uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Made(seq)
}

func (s *spool) awaited(announced int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Awaited(announced)
}
