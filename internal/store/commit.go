package store

import (
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// One commit takes up to maxGroup requests, or about groupBytes.
	maxGroup   = 1024
	groupBytes = 512 << 10
	// maxGarbage is the bytes of trimmed records at which they are deleted. Every deletion makes the next read sort all
	// those in the memtable, so they are made in few commits. At idleGarbage they do not wait for an append.
	maxGarbage  = 256 << 10
	idleGarbage = 1 << 20
	// minCompaction is the least of deleted bytes for which the whole database is compacted, while the disk has room.
	minCompaction = 64 << 20
)

var errRemoved = errors.New("the log was removed")

// request is a change that somebody waits for. An empty one waits until the database can be read.
type request struct {
	// write adds it to a batch, and committed notes that it is on the disk. Both are called with the store's mu held.
	write     func(*pebble.Batch)
	committed func()
	log       *Log
	bytes     int64
	// frees is set for a deletion, which may have the ballast's room.
	frees, usesReserve bool
	done               chan error
}

func (s *Store) submit(r *request) error {
	r.done = make(chan error, 1)
	select {
	case s.requests <- r:
	case <-s.done:
	}
	select {
	case err := <-r.done:
		return err
	case <-s.done:
		if len(r.done) > 0 {
			return <-r.done
		}
		return ErrClosed
	}
}

// run is the commit loop. It has no timer, so an idle store does nothing.
func (s *Store) run() {
	defer close(s.done)
	for {
		var failed, lacksRoom <-chan struct{}
		if s.db != nil {
			failed, lacksRoom = s.db.disk.failed.Done(), s.db.lacksRoom
		}
		select {
		case r := <-s.requests:
			s.serve(s.gather(r))
		case <-s.wake:
			s.serve(nil)
		case <-failed:
			s.reopen(false)
		case <-lacksRoom:
			s.space.compactAbove = math.MaxInt64
			s.reopen(true)
			s.space.compactAbove = min(s.space.free(), 32*s.space.memTable) + s.space.flushRoom()
		case <-s.closing:
			s.mu.Lock()
			changed := len(s.changed) > 0
			s.mu.Unlock()
			if changed {
				_ = s.commit(nil, true)
			}
			s.dbMu.Lock()
			defer s.dbMu.Unlock()
			s.closeDatabase()
			return
		}
	}
}

// gather takes the requests that have queued up behind the first.
func (s *Store) gather(first *request) []*request {
	group := []*request{first}
	for bytes := first.bytes; len(s.requests) > 0 && len(group) < maxGroup && bytes < groupBytes; {
		r := <-s.requests
		group, bytes = append(group, r), bytes+r.bytes
	}
	return group
}

// serve commits the requests that there is room for, with all trims so far, and answers each.
func (s *Store) serve(group []*request) {
	if s.db == nil || s.db.disk.fault() != nil {
		s.reopen(false)
	}
	free := s.space.restoreBallast()
	if s.writable() && s.db.cramped && free >= s.space.compactAbove {
		s.reopen(true)
	}
	short := free < s.space.reserve()
	var admitted []*request
	var frees bool
	for _, r := range group {
		switch {
		case r.write == nil && s.db != nil:
			r.done <- nil
		case r.write == nil:
			r.done <- s.fault
		case r.log != nil && r.log.removed:
			r.done <- errRemoved
		case r.frees || free >= s.space.needs(r):
			admitted, frees = append(admitted, r), frees || r.frees
			free -= 2 * r.bytes
		default:
			short = true
			s.answer(r, errFull)
		}
	}
	s.mu.Lock()
	garbage := s.garbage
	s.mu.Unlock()
	erase := garbage >= maxGarbage || short && len(admitted) == 0 && (garbage > 0 || s.compactionDue(short))
	if len(admitted) == 0 && !erase {
		return
	}
	err := errFull
	if !erase && !frees || s.space.makeFlushRoom() {
		err = s.commit(admitted, erase)
	}
	for _, r := range admitted {
		s.answer(r, err)
	}
	if err == nil && s.compactionDue(short || s.db.cramped) {
		s.erased = 0
		s.db.compactions.Fire()
	}
}

func (s *Store) answer(r *request, err error) {
	if err != nil {
		s.refusal.Store(&refusal{err, s.space.needs(r)})
	} else if last := s.refusal.Load(); last != nil && !errors.Is(last.err, errFull) {
		s.refusal.Store(nil)
	}
	r.done <- err
}

// commit writes one batch: the heads that have changed, the deletion of what is trimmed if erase is set, and a group.
func (s *Store) commit(group []*request, erase bool) error {
	if !s.writable() && !time.Now().Before(s.retryAt) && s.space.free() >= s.space.flushRoom() {
		s.reopen(true)
	}
	if !s.writable() {
		return s.fault
	}
	size := 4 << 10
	for _, r := range group {
		size += int(r.bytes + r.bytes/128)
	}
	b := s.db.NewBatch(pebble.WithInitialSizeBytes(size))
	defer b.Close()
	s.mu.Lock()
	s.writeHeads(b)
	if erase {
		s.writeErasures(b)
	}
	for _, r := range group {
		r.write(b)
	}
	s.mu.Unlock()

	if err := s.db.apply(b); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range group {
		r.committed()
	}
	return nil
}

func (s *Store) writable() bool { return s.db != nil && !s.db.readOnly && s.db.disk.fault() == nil }

func (s *Store) writeHeads(b *pebble.Batch) {
	for l := range s.changed {
		if !l.removed {
			_ = b.Set(l.keys.head(), l.encode(), nil)
		}
	}
	clear(s.changed)
}

func (s *Store) writeErasures(b *pebble.Batch) {
	for _, l := range s.logs {
		for kind, floor := range l.floors {
			if l.erased[kind] < floor {
				_ = b.DeleteRange(l.keys.at(kind, l.erased[kind]), l.keys.at(kind, floor), nil)
				l.erased[kind] = floor
			}
		}
	}
	s.erased, s.garbage = s.erased+s.garbage, 0
}

// rewrite makes a database that was opened again agree with the logs. A commit that failed may be in it, or not.
func (s *Store) rewrite() error {
	b := s.db.NewBatch()
	defer b.Close()
	s.mu.Lock()
	for _, l := range s.logs {
		s.changed[l] = true
		for kind := range l.erased {
			l.erased[kind] = 1
			_ = b.DeleteRange(l.keys.at(kind, l.last+1), l.keys.at(kind, math.MaxUint64), nil)
		}
	}
	s.writeHeads(b)
	s.writeErasures(b)
	s.mu.Unlock()
	return s.db.apply(b)
}

// compactionDue reports whether to give the room of deleted records back to the disk. Pebble does so unasked only as
// more is written. A compaction rewrites what is live, so it waits until a like amount has gone.
func (s *Store) compactionDue(short bool) bool {
	if s.erased == 0 || !short && s.erased < minCompaction {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var live int64
	for _, l := range s.logs {
		live += l.Size()
	}
	return s.erased >= live || short && s.erased >= live/8
}
