package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

var errConfirmed = errors.New("confirmed")

// Copy prepares the query with another id to go on after the delivery that is being written. Only the sink's target may
// call it, from Write, and it may do so again until that query has started.
func (s *Task) Copy(ctx context.Context, id, logName string) error {
	s.mu.Lock()
	sources, signed := s.machine.Layout().Sources(), s.signed
	s.mu.Unlock()
	var asks errgroup.Group
	for _, source := range sources {
		asks.Go(func() error {
			hello := protocol.Hello{Signed: signed, Task: source.ID, Consumer: protocol.SinkID, CopyFor: id}
			err := task.NewInlet(protocol.NothingReleased()).Pull(ctx, s.host, s.query, source.Node, hello, func(protocol.Frame) error { return errConfirmed })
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

func (s *Task) copyLog(id, logName string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	accounts, layout := s.machine.State().Clone(), *s.machine.Layout()
	for id, c := range accounts.Cuts {
		if c.Snapshot > 0 {
			if _, c.Snapshot, err = copyEntries(s.host, s.config.LogName+"/"+id, logName+"/"+id, protocol.SnapshotRecord, c.Snapshot, c.Snapshot); err != nil {
				return err
			}
			accounts.Cuts[id] = c
		}
	}
	layout.Query = id
	return storeState(s.host, logName, &accounts, &protocol.StoredLayout{Layout: &layout, Memo: s.memo})
}

// copyEntries copies the entries from first to last, and returns the places of the copies of those two.
func copyEntries(h *task.Host, fromLog, toLog string, kind store.Kind, first, last uint64) (newFirst, newLast uint64, err error) {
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

func storeState(h *task.Host, logName string, state *protocol.SinkState, layout *protocol.StoredLayout) error {
	log, err := h.Store.Log(logName)
	if err != nil {
		return err
	}
	records, err := recordsOf(state, layout)
	if err != nil {
		return err
	}
	_, err = log.Append(records...)
	return err
}

// Promote turns the sink's log of a query into that of its producer, once. What concerns the query's target, the count of
// rows and the delivery that may be unfinished, goes to consumerLog, or is dropped if that is empty. Neither sink may be open.
func Promote(h *task.Host, id, logName, consumerLog string) error {
	log, err := h.Store.Log(logName)
	if err != nil {
		return err
	}
	old, err := lastState(log)
	if err != nil || old.Promoted {
		return err
	}
	if d := old.Pending; d != nil && consumerLog != "" {
		d.ID = deliveryID(h, id, old.Deliveries)
		for i := range d.Units {
			if u := &d.Units[i]; u.First > 0 {
				if u.First, u.Last, err = copyEntries(h, logName+"/"+u.Input, consumerLog+"/"+u.Input, protocol.StagedRecord, u.First, u.Last); err != nil {
					return err
				}
			}
		}
	}
	if consumerLog != "" {
		if err := storeState(h, consumerLog, &protocol.SinkState{Emitted: old.Emitted, Repeated: old.Repeated, Repeat: old.Repeat, Deliveries: old.Deliveries, Pending: old.Pending}, nil); err != nil {
			return err
		}
	}
	old.Pending, old.Promoted, old.Repeated, old.Repeat = nil, true, 0, protocol.Incident{}
	return storeState(h, logName, &old, nil)
}
