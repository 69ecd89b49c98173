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
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

const (
	// settleAfter is how soon an idle sink records that its last delivery was written. Until then a restart repeats it,
	// which only some targets can tell.
	settleAfter = 200 * time.Millisecond
)

// writing is the state of a sink's commit-and-write loop.
type writing struct {
	*Task
	// out is the target, if that is open.
	target  Target
	out     connector.Sink
	hasTurn bool
	// unsettled is the last delivery, while the log does not say that it was written.
	unsettled *protocol.Delivery
	// recovered is the state with which it began, and wrote counts the rows that it has committed and written since.
	recovered protocol.SinkState
	wrote     int64
}

func (s *Task) write(ctx context.Context) (err error) {
	w := writing{Task: s}
	s.mu.Lock()
	w.recovered = *s.machine.State()
	pending, number, complete := w.recovered.Pending, w.recovered.Deliveries, s.machine.Complete(s.config.Closed)
	s.mu.Unlock()
	if complete && pending == nil && number > 0 {
		return nil
	}
	defer func() { err = errors.Join(err, w.close()) }()
	if pending != nil {
		failing := s.attempts.Delivery == number
		if err := w.open(ctx, s.config.Target(pending.Version, !failing)); err != nil {
			return err
		}
	}
	if err := w.deliver(ctx, pending, number, true); err != nil {
		return err
	}
	for tried := s.config.Retired; !complete; {
		// A target is opened before there are rows for it, so that a fault shows at once.
		if !tried && s.Earlier().Of(protocol.AllSites).Reached {
			if err := w.open(ctx, s.config.Target(s.query.Version, false)); err != nil {
				return err
			}
			tried = true
		}
		wanted, err := w.giveWay(ctx)
		if err != nil {
			return err
		}
		var settle <-chan time.Time
		if w.unsettled != nil {
			settle = time.After(settleAfter)
		}
		var arrivals []arrival
		select {
		case a := <-s.arrivals:
			arrivals = append(arrivals, a)
			for range len(s.arrivals) {
				arrivals = append(arrivals, <-s.arrivals)
			}
		case <-settle:
		case <-wanted:
		case <-s.arranged:
		case <-ctx.Done():
			_ = w.commit(ctx, nil)
			return ctx.Err()
		}
		complete, err = w.take(ctx, arrivals)
		if err != nil {
			return err
		}
	}
	if report, _ := s.Report(); report.Emitted == 0 && !s.config.Retired {
		return w.writeNothing(ctx)
	}
	return w.commit(ctx, nil)
}

// take commits the units that have come and writes their rows, dials again where a link was lost, and reports whether
// the query is complete.
func (w *writing) take(ctx context.Context, arrivals []arrival) (complete bool, err error) {
	var units []release.Unit
	for _, a := range arrivals {
		if !a.lost && a.failure == nil {
			units = append(units, a.Unit)
		}
	}
	// A site that was offline through a change has rows with the columns of before it.
	for first := true; first || len(units) > 0; first = false {
		n := slices.IndexFunc(units, func(u release.Unit) bool { return w.targetOf(u).Version != w.targetOf(units[0]).Version })
		if n < 0 {
			n = len(units)
		}
		if err := w.commit(ctx, units[:n]); err != nil {
			return false, err
		}
		units = units[n:]
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range arrivals {
		if a.lost {
			w.step(release.Lost{Link: a.Link})
		} else if a.failure != nil && (a.Link == 0 || w.inputs[a.Link] != nil) {
			return false, a.failure
		}
	}
	return w.machine.Complete(w.config.Closed), nil
}

func (w *writing) targetOf(u release.Unit) Target { return w.config.Target(u.End.Version, false) }

// open makes a target the one that is open.
func (w *writing) open(ctx context.Context, target Target) error {
	if w.out != nil && w.target.Version == target.Version {
		return nil
	}
	if err := w.close(); err != nil {
		w.log.Warn("the sink of an earlier version was not closed", "error", err)
	}
	w.target = target
	return w.insist(ctx, func() error {
		if err := w.takeTurn(ctx); err != nil {
			return err
		}
		out, err := target.Open()
		if err != nil {
			w.endTurn()
			return err
		}
		w.out = out
		return nil
	})
}

func (w *writing) close() error {
	if w.out == nil {
		return nil
	}
	defer w.endTurn()
	out := w.out
	w.out = nil
	return out.Close()
}

// writeNothing gives an empty result its header.
func (w *writing) writeNothing(ctx context.Context) error {
	if err := w.open(ctx, w.config.Target(w.query.Version, false)); err != nil {
		return err
	}
	mark, err := w.out.Mark()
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

// commit stores units, with the news that the last delivery was written, and then writes their rows.
func (w *writing) commit(ctx context.Context, units []release.Unit) error {
	if len(units) == 0 && w.unsettled == nil {
		return nil
	}
	gathered := release.Gathered{Units: units}
	if slices.ContainsFunc(units, func(u release.Unit) bool { return u.End.Receipt != nil }) {
		gathered.InTarget = w.inTarget()
	}
	if slices.ContainsFunc(units, func(u release.Unit) bool { return u.Rows > 0 }) {
		if err := w.open(ctx, w.targetOf(units[0])); err != nil {
			return err
		}
		if err := w.insist(ctx, func() (err error) { gathered.Mark, err = w.out.Mark(); return err }); err != nil {
			return err
		}
	}
	state, seq, err := w.record(ctx, gathered)
	if err != nil {
		return err
	}
	w.tidy(seq)
	return w.deliver(ctx, state.Pending, state.Deliveries, false)
}

// record makes units durable. It returns the new state, and its place in the log. Between attempts it lets go of the
// machine, which the status must be able to ask while the disk fails.
func (w *writing) record(ctx context.Context, gathered release.Gathered) (state *protocol.SinkState, seq uint64, err error) {
	var fatal error
	err = task.Persist(ctx, w.log, &w.trouble, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		change, records, err := w.draft(gathered)
		if fatal = err; fatal != nil {
			return nil
		}
		if seq, err = w.store.Append(records...); err != nil {
			return err
		}
		state, w.taken = change.State, connector.Progress{}
		w.note(change.Notes...)
		w.step(release.Stored{})
		return nil
	})
	return state, seq, cmp.Or(err, fatal)
}

// draft returns the change that units make, and its records. The caller holds mu.
func (w *writing) draft(gathered release.Gathered) (change release.Store, records []store.Record, err error) {
	gathered.Version, gathered.Repeated = w.target.Version, w.taken.Repeated
	if change, err = w.propose(gathered); err != nil {
		return change, nil, err
	}
	if err := w.checkRejections(change.State); err != nil {
		return change, nil, err
	}
	records, err = recordsOf(change.State, nil)
	return change, records, err
}

// checkRejections fails a query that has ended with a source none of whose rows, on any node, could be read, unless
// the query is about its rejects.
func (w *writing) checkRejections(l *protocol.SinkState) error {
	var total protocol.Counters
	for _, t := range w.machine.Producers() {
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

// tidy drops what the commit at seq has made stale.
func (w *writing) tidy(seq uint64) {
	if w.unsettled != nil {
		for _, u := range w.unsettled.Units {
			if u.Last > 0 {
				w.trimInput(u.Input, protocol.StagedRecord, u.Last+1)
			}
		}
	}
	w.unsettled = nil
	if err := w.store.Trim(protocol.CommitRecord, seq); err != nil {
		w.log.Warn("old commits were not dropped", "error", err)
	}
}
