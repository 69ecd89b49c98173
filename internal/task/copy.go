package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/store"
)

// Only sources and sinks are durable, so a copy of their logs is a copy of the query. It is exact if the sink commits
// nothing meanwhile: the sources then still hold all that its last commit rests on, however far they have read.

// Bundles are copied in commits of up to this many, or about this many bytes.
const (
	copyBundles = 32
	copyBytes   = 4 << 20
)

var errConfirmed = errors.New("confirmed")

// Copy prepares the query with another id to go on after the delivery that is being written. Only the sink's target may
// call it, from Write, and it may do so again until that query has started.
func (s *Sink) Copy(ctx context.Context, id, logName string) error {
	s.mu.Lock()
	sources, signed := s.stored.Layout.Sources(), s.signed
	s.mu.Unlock()
	var asks errgroup.Group
	for _, source := range sources {
		asks.Go(func() error {
			hello := Hello{Signed: signed, Task: source.ID, Consumer: SinkID, CopyFor: id}
			err := s.host.pull(ctx, s.query, source.Node, hello, new(watched[release]), func(frame) error { return errConfirmed })
			if errors.Is(err, errConfirmed) {
				return nil
			}
			return fmt.Errorf("copy %s: %w", source.ID, err)
		})
	}
	if err := asks.Wait(); err != nil {
		return err
	}
	return s.copyLog(id, logName)
}

// Confirm tells the home that a source has been copied, and waits for it to hang up.
func Confirm(ctx context.Context, conn *link.Conn) error {
	f := newFrame(greetingFrame)
	return produce(ctx, conn, func(release) {}, func(ctx context.Context) error { return conn.Send(ctx, f.encode()) })
}

func (s *Sink) copyLog(id, logName string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	accounts, layout := s.ledger.clone(), *s.stored.Layout
	for lane, c := range accounts.Cuts {
		if c.Snapshot > 0 {
			if _, c.Snapshot, err = s.host.copyEntries(s.config.LogName+"/"+lane, logName+"/"+lane, snapshotRecord, c.Snapshot, c.Snapshot); err != nil {
				return err
			}
			accounts.Cuts[lane] = c
		}
	}
	layout.Query = id
	stored, err := json.Marshal(storedLayout{Layout: &layout, Memo: s.stored.Memo})
	if err != nil {
		return err
	}
	return s.host.storeLedger(logName, &accounts, store.Record{Kind: layoutRecord, Data: stored})
}

// copyEntries copies the entries from first to last, and returns the places of the copies of those two.
func (h *Host) copyEntries(fromLog, toLog string, kind store.Kind, first, last uint64) (newFirst, newLast uint64, err error) {
	from, err := h.Store.Log(fromLog)
	if err != nil {
		return 0, 0, err
	}
	to, err := h.Store.Log(toLog)
	for next := first; err == nil && next <= last; {
		entry, found, err := from.Next(kind, next)
		if err != nil || !found {
			return 0, 0, cmp.Or(err, fmt.Errorf("a record is missing from the log %s", fromLog))
		}
		if newLast, err = to.Append(store.Record{Kind: kind, Data: entry.Data}); err != nil {
			return 0, 0, err
		}
		newFirst, next = cmp.Or(newFirst, newLast), entry.Seq+1
	}
	return newFirst, newLast, err
}

func (h *Host) storeLedger(logName string, l *ledger, with ...store.Record) error {
	log, err := h.Store.Log(logName)
	if err != nil {
		return err
	}
	data, err := l.encode()
	if err == nil {
		_, err = log.Append(append(with, store.Record{Kind: commitRecord, Data: data})...)
	}
	return err
}

// Promote turns the sink's log of a query into that of its trunk, once. What concerns the query's target, the count of
// rows and the delivery that may be unfinished, goes to heirLog, or is dropped if that is empty. Neither sink may be open.
func (h *Host) Promote(id, logName, heirLog string) error {
	log, err := h.Store.Log(logName)
	if err != nil {
		return err
	}
	var old ledger
	entry, found, err := log.Last(commitRecord)
	if found {
		old, err = decodeLedger(entry.Data)
	}
	if err != nil || old.Promoted {
		return err
	}
	if d := old.Pending; d != nil && heirLog != "" {
		d.ID = h.deliveryID(id, old.Deliveries)
		for i := range d.Units {
			if u := &d.Units[i]; u.First > 0 {
				if u.First, u.Last, err = h.copyEntries(logName+"/"+u.Lane, heirLog+"/"+u.Lane, stagedRecord, u.First, u.Last); err != nil {
					return err
				}
			}
		}
	}
	if heirLog != "" {
		if err := h.storeLedger(heirLog, &ledger{Emitted: old.Emitted, Repeated: old.Repeated, Repeat: old.Repeat, Deliveries: old.Deliveries, Pending: old.Pending}); err != nil {
			return err
		}
	}
	old.Pending, old.Promoted, old.Repeated, old.Repeat = nil, true, 0, Incident{}
	return h.storeLedger(logName, &old)
}

// CopyLog replaces another log with the source's frames and state as they stand. The checkpoint goes last, so a copy
// that was cut short has not begun.
func (s *Source) CopyLog(logName string) error {
	to, err := s.host.Store.Log(logName)
	if err != nil {
		return err
	}
	if err := errors.Join(to.Trim(stateRecord, math.MaxUint64), to.Trim(bundleRecord, math.MaxUint64)); err != nil {
		return err
	}
	from := s.journal.spool.log
	defer from.Freeze()()
	state := journal{host: s.host, query: s.query, spool: &spool{log: from}, combiner: s.query.NewCombiner()}
	found, partialsLost, err := state.replayCheckpoints()
	if err != nil || !found {
		return err
	}
	var records []store.Record
	for next, size := uint64(0), 0; ; {
		entry, found, err := from.Next(bundleRecord, next)
		if err != nil {
			return err
		} else if !found {
			break
		}
		records, next, size = append(records, store.Record{Kind: bundleRecord, Data: entry.Data}), entry.Seq+1, size+len(entry.Data)
		if len(records) == copyBundles || size >= copyBytes {
			if _, err := to.Append(records...); err != nil {
				return err
			}
			records, size = nil, 0
		}
	}
	last := state.last
	last.dropped = s.journal.spool.lastDropped()
	last.whole, last.drained, last.partials = true, batch.MinTime, s.host.packParts(state.combiner.Peek())
	if partialsLost {
		last.counters.Gaps++
	}
	_, err = to.Append(append(records, store.Record{Kind: stateRecord, Data: last.encode()})...)
	return err
}

// SourceBegun reports whether a source's log is known to have a checkpoint.
func (h *Host) SourceBegun(logName string) bool {
	log, err := h.Store.Log(logName)
	if err != nil {
		return false
	}
	_, found, _ := log.Last(stateRecord)
	return found
}
