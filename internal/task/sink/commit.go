package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

const (
	// settleAfter is how soon an idle sink records that its last delivery was written. Until then a restart repeats it,
	// which only some targets can tell.
	settleAfter = 200 * time.Millisecond
	// maxStaleCommits is the bytes of old commits at which they are dropped.
	maxStaleCommits = 1 << 20
)

// writing is the state of a sink's commit-and-write loop.
type writing struct {
	*Task
	target connector.Sink
	// unsettled is the last delivery, while the log does not say that it was written.
	unsettled *protocol.Delivery
}

func (s *Task) write(ctx context.Context) (err error) {
	w := writing{Task: s}
	s.mu.Lock()
	pending, number, complete := s.state.Pending, s.state.Deliveries, s.complete()
	s.mu.Unlock()
	if complete && pending == nil && number > 0 {
		return nil
	}
	defer func() {
		if w.target != nil {
			err = errors.Join(err, w.target.Close())
		}
	}()
	if pending != nil || !s.config.Retired {
		if err := w.open(ctx); err != nil {
			return err
		}
	}
	if err := w.deliver(ctx, pending, number, true); err != nil {
		return err
	}
	for !complete {
		var settle <-chan time.Time
		if w.unsettled != nil {
			settle = time.After(settleAfter)
		}
		var units []arrivedUnit
		select {
		case u := <-s.units:
			for units = append(units, u); len(s.units) > 0 && len(units) <= waitingUnits; {
				units = append(units, <-s.units)
			}
		case <-settle:
		case <-s.arranged:
		case <-ctx.Done():
			_, _ = w.commit(ctx, nil)
			return ctx.Err()
		}
		if complete, err = w.commit(ctx, units); err != nil {
			return err
		}
	}
	if report, _ := s.Report(); report.Emitted == 0 && !s.config.Retired {
		return w.writeNothing(ctx)
	}
	_, err = w.commit(ctx, nil)
	return err
}

func (w *writing) open(ctx context.Context) error {
	if w.target != nil {
		return nil
	}
	return w.insist(ctx, func() error {
		target, err := w.config.Open()
		if err == nil {
			w.target = target
		}
		return err
	})
}

// writeNothing gives an empty result its header.
func (w *writing) writeNothing(ctx context.Context) error {
	mark, err := w.target.Mark()
	if err != nil {
		return err
	}
	return w.deliver(ctx, &protocol.Delivery{Mark: mark}, 0, false)
}

// insist keeps trying a target that fails, unless somebody is waiting for the query.
func (w *writing) insist(ctx context.Context, attempt func() error) error {
	if w.config.Impatient {
		return attempt()
	}
	return task.Persist(ctx, w.log, &w.trouble, attempt)
}

// commit stores units, writes their rows, and reports whether the query is complete.
func (w *writing) commit(ctx context.Context, units []arrivedUnit) (complete bool, err error) {
	if len(units) == 0 && w.unsettled == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.complete(), nil
	}
	var mark []byte
	if slices.ContainsFunc(units, func(u arrivedUnit) bool { return u.rows > 0 }) {
		if err := w.open(ctx); err != nil {
			return false, err
		}
		if err := w.insist(ctx, func() (err error) { mark, err = w.target.Mark(); return err }); err != nil {
			return false, err
		}
	}
	w.mu.Lock()
	before := w.state
	next, failure := w.account(time.Now(), units, mark)
	seq, err := w.append(ctx, &next)
	if err == nil {
		w.state, w.taken = next, connector.Progress{}
		w.restartStandbys(&before)
		for _, l := range w.inputs {
			if r := w.releaseFor(l.task); !r.Equal(l.releases.Get()) {
				l.releases.Set(r)
			}
		}
		complete = w.complete()
		w.publish()
	}
	w.mu.Unlock()
	if err != nil {
		return false, err
	}
	for _, u := range units {
		if u.barrier != nil {
			close(u.barrier)
		}
	}
	w.tidy(&before, &next, seq)
	if err := w.deliver(ctx, next.Pending, next.Deliveries, false); err != nil {
		return false, err
	}
	return complete, failure
}

// account returns the state with the units applied. The caller holds mu.
func (w *writing) account(now time.Time, units []arrivedUnit, mark []byte) (next protocol.SinkState, failure error) {
	next, rows := w.state.Clone(), protocol.Delivery{Mark: mark, At: now.UTC()}
	if repeated := w.taken.Repeated; repeated > 0 {
		next.Repeated, next.Repeat = next.Repeated+repeated, repeatedNow(now)
	}
	for _, u := range units {
		if u.from != nil && w.inputs[u.from.task.ID] != u.from {
			continue
		}
		if u.from == nil || u.failure != nil {
			failure = cmp.Or(failure, u.failure)
			continue
		}
		c := next.Cut(u.Input)
		gaps := c.Own.Gaps
		c.Counters, c.Ended = c.Counters.Max(u.last.Counters), u.last.Ended
		if u.from.task.Kind == protocol.KindSource {
			c.Seq, c.Own.Gaps = u.last.Seq, c.Own.Gaps+u.gaps
		} else {
			c.Watermark, c.Hold, c.Own = u.last.Watermark, u.last.Hold, u.last.Own
		}
		if c.Own.Gaps > gaps {
			next.Loss = protocol.Incident{At: now.UTC(), Text: "a site's spool was damaged"}
		}
		if u.last.Misses != nil {
			c.Misses = u.last.Misses
		}
		if u.snapshot > 0 {
			c.Snapshot, c.Through, c.Horizon = u.snapshot, u.last.Through, u.last.Horizon
		} else if c.Snapshot > 0 && c.Hold >= c.Horizon {
			c.Snapshot, c.Through, c.Horizon = 0, nil, 0
		}
		next.Cuts[u.Input] = c
		if u.rows > 0 {
			rows.Units, rows.Rows = append(rows.Units, u.Unit), rows.Rows+u.rows
		}
	}
	if err := w.checkRejections(&next); err != nil {
		return w.state.Clone(), err
	}
	if w.query.Limit >= 0 {
		rows.Rows = min(rows.Rows, w.query.Limit-next.Emitted)
	}
	if rows.Rows > 0 {
		next.Pending, next.Emitted, next.Deliveries = &rows, next.Emitted+rows.Rows, next.Deliveries+1
	}
	return next, failure
}

// checkRejections fails a query that has ended with a source none of whose rows, on any node, could be read, unless
// the query is about its rejects.
func (w *writing) checkRejections(l *protocol.SinkState) error {
	var total protocol.Counters
	for _, t := range w.producers() {
		c := l.Cut(protocol.CutID(t))
		if !c.Ended {
			return nil
		}
		total = total.Plus(c.Counters)
	}
	for i, input := range w.query.Inputs {
		if (total.Useless&^total.Useful)>>i&1 != 0 && !input.ReadsRejects {
			return fmt.Errorf("all rows of %s were rejected: check its format and its columns' types", input.Source.Name)
		}
	}
	return nil
}

func (w *writing) append(ctx context.Context, next *protocol.SinkState) (seq uint64, err error) {
	data, err := next.Encode()
	if err != nil {
		return 0, err
	}
	err = task.Persist(ctx, w.log, &w.trouble, func() (err error) {
		seq, err = w.store.Append(store.Record{Kind: protocol.CommitRecord, Data: data})
		return err
	})
	return seq, err
}

// tidy drops what the commit at seq has made stale. What it fails to drop goes the next time.
func (w *writing) tidy(before, after *protocol.SinkState, seq uint64) {
	trim := func(id string, kind store.Kind, before uint64) {
		log, err := w.inputLog(id)
		if err == nil {
			err = log.Trim(kind, before)
		}
		if err != nil {
			w.log.Warn("staged rows were not dropped", "error", err)
		}
	}
	if w.unsettled != nil {
		for _, u := range w.unsettled.Units {
			if u.Last > 0 {
				trim(u.Input, protocol.StagedRecord, u.Last+1)
			}
		}
	}
	w.unsettled = nil
	for id, was := range before.Cuts {
		if now := after.Cut(id).Snapshot; was.Snapshot > 0 && now != was.Snapshot {
			trim(id, protocol.SnapshotRecord, max(now, was.Snapshot+1))
		}
	}
	if w.store.Size() > maxStaleCommits {
		if err := w.store.Trim(protocol.CommitRecord, seq); err != nil {
			w.log.Warn("old commits were not dropped", "error", err)
		}
	}
}
