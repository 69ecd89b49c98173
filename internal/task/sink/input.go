package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

// inlineBytes is how much of a unit is held in memory. The rest is staged on disk until the unit is whole.
const inlineBytes = 1 << 20

// input is the sink's link from one of its inputs.
type input struct {
	cancel   context.CancelFunc
	stopped  chan struct{}
	releases task.Watched[protocol.Release]

	// These are guarded by the sink's mu. Units from an input that is no longer in the sink's map are dropped.
	task     protocol.Task
	greeted  bool
	oversize string
}

// arrivedUnit is a whole unit on its way to be committed.
type arrivedUnit struct {
	protocol.Unit
	from *input
	rows int64
	// last is the frame that ended it, and snapshot where its snapshot was stored.
	last     protocol.Frame
	snapshot uint64
	gaps     int64

	// Instead of a unit there may be a query's failure, or a channel to close once all before it is committed.
	failure error
	barrier chan struct{}
}

// startInputs makes the inputs match the layout. The caller holds mu.
func (s *Task) startInputs() {
	if s.running == nil {
		return
	}
	old := s.inputs
	s.inputs = map[string]*input{}
	for _, t := range s.producers() {
		if l := old[t.ID]; l != nil && l.task.Epoch == t.Epoch {
			s.inputs[t.ID] = l
			delete(old, t.ID)
		} else if standby := readyStandby(old, t); standby != nil {
			delete(old, standby.task.ID)
			standby.task, s.inputs[t.ID] = t, standby
			standby.releases.Set(s.releaseFor(t))
		}
	}
	for _, l := range old {
		l.cancel()
	}
	for _, t := range s.producers() {
		if s.inputs[t.ID] != nil || s.state.Cut(protocol.CutID(t)).Ended {
			continue
		}
		ctx, cancel := context.WithCancel(s.running)
		l, before := &input{task: t, cancel: cancel, stopped: make(chan struct{})}, old[t.ID]
		s.inputs[t.ID] = l
		s.workers.Go(func() {
			defer close(l.stopped)
			if before != nil {
				<-before.stopped // they share a log
			}
			s.runInput(ctx, l)
		})
	}
}

// readyStandby returns the input of a live copy that can take over as t.
func readyStandby(inputs map[string]*input, t protocol.Task) *input {
	for _, l := range inputs {
		if l.greeted && l.task.StandbyOf == t.ID && l.task.Node == t.Node && slices.Equal(l.task.Inputs, t.Inputs) {
			return l
		}
	}
	return nil
}

// restartStandbys rebuilds each standby whose root has stored a snapshot. The sources now drop what the snapshot covers,
// and the standby may not have had all of that. The caller holds mu.
func (s *Task) restartStandbys(before *protocol.SinkState) {
	for id, l := range s.inputs {
		if root := l.task.StandbyOf; root != "" && s.state.Cut(root).Snapshot > before.Cut(root).Snapshot {
			l.cancel()
			delete(s.inputs, id)
			defer s.startInputs()
		}
	}
}

// releaseFor returns what an input may forget. Roots that share the keys share their sources too, so those may drop
// only what all of them have released. The caller holds mu.
func (s *Task) releaseFor(t protocol.Task) protocol.Release {
	c := s.state.Cut(protocol.CutID(t))
	if t.Kind == protocol.KindSource {
		r := protocol.NothingReleased()
		r.Through = map[string]uint64{t.ID: c.Seq}
		return r
	}
	r := protocol.Release{Watermark: c.Watermark, Hold: c.Hold, Through: c.Through, Own: c.Own, Misses: c.Misses, Standby: t.StandbyOf != ""}
	if t.Shares <= 1 {
		return r
	}
	for _, other := range s.producers() {
		theirs, through := s.state.Cut(protocol.CutID(other)), map[string]uint64{}
		for id, seq := range r.Through {
			through[id] = min(seq, theirs.Through[id])
		}
		r.Hold, r.Through = min(r.Hold, theirs.Hold), through
	}
	return r
}

func (s *Task) inputLog(id string) (*store.Log, error) {
	log, err := s.host.Store.Log(s.config.LogName + "/" + id)
	if err == nil {
		log.UseReserve()
	}
	return log, err
}

func (s *Task) runInput(ctx context.Context, l *input) {
	var pause task.Backoff
	for {
		err := s.pullInput(ctx, l, &pause)
		if failed, ok := errors.AsType[task.Failure](err); ok && failed.Oversize {
			s.reportOversize(l, failed.Error())
			s.alert()
			return
		} else if ok {
			_ = s.hand(ctx, arrivedUnit{from: l, failure: err})
			return
		}
		if ctx.Err() != nil {
			return
		}
		s.log.Debug("dialling an input again", "error", err)
		s.setGreeted(l, false)
		// The next hello must name a cut that includes every unit already handed over.
		barrier := make(chan struct{})
		if s.hand(ctx, arrivedUnit{barrier: barrier}) != nil {
			return
		}
		select {
		case <-barrier:
		case <-ctx.Done():
		}
		if !pause.Wait(ctx) {
			return
		}
	}
}

// reportOversize leaves it to the home to split the root, or to fail the query.
func (s *Task) reportOversize(l *input, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.oversize = message
	s.publish()
}

// Fail ends the query.
func (s *Task) Fail(ctx context.Context, reason string) {
	_ = s.hand(ctx, arrivedUnit{failure: errors.New(reason)})
}

func (s *Task) hand(ctx context.Context, u arrivedUnit) error {
	select {
	case s.units <- u:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Task) setGreeted(l *input, greeted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.greeted = greeted
	s.publish()
}

func (s *Task) pullInput(ctx context.Context, l *input, pause *task.Backoff) error {
	s.mu.Lock()
	t, from := l.task, s.state.Cut(protocol.CutID(l.task))
	hello := protocol.Hello{Signed: s.signed, Task: t.ID, Consumer: protocol.SinkID, After: from.Seq, Columns: len(s.query.Output), Trunk: s.query.Definition().Trunk}
	l.releases.Set(s.releaseFor(t))
	s.mu.Unlock()
	if from.Ended {
		<-ctx.Done()
		return ctx.Err()
	}
	if from.Snapshot > 0 {
		log, err := s.inputLog(protocol.CutID(t))
		if err != nil {
			return err
		}
		entry, _, err := log.Next(protocol.SnapshotRecord, from.Snapshot)
		if err != nil || entry.Seq != from.Snapshot {
			return cmp.Or(err, fmt.Errorf("the snapshot of %s is missing", t.ID))
		}
		hello.Snapshot = entry.Data
	}
	building := assembly{sink: s, next: arrivedUnit{from: l, Unit: protocol.Unit{Input: protocol.CutID(t)}}}
	return s.host.Pull(ctx, s.query, t.Node, hello, &l.releases, func(f protocol.Frame) error {
		switch f.Kind {
		case protocol.GreetingFrame:
			s.setGreeted(l, true)
			return nil
		case protocol.PressureFrame:
			s.progress.Update(func(r *Report) { r.Pressed = true })
			s.alert()
			return nil
		}
		if *pause = (task.Backoff{}); t.Kind == protocol.KindSource {
			building.next.gaps, from.Seq = task.Continuity(t, from.Seq, &f), f.Seq
		}
		s.note(f.Notes...)
		return building.add(ctx, f)
	})
}

// assembly gathers an input's frames into units.
type assembly struct {
	sink  *Task
	next  arrivedUnit
	bytes int
}

func (a *assembly) add(ctx context.Context, f protocol.Frame) (err error) {
	if ctx.Err() != nil {
		return ctx.Err() // a standby that has taken over stages in the same log
	}
	u := &a.next
	if len(f.Body) > 0 {
		u.Bodies, u.rows, a.bytes = append(u.Bodies, f.Body), u.rows+int64(f.Rows), a.bytes+len(f.Body)
	}
	for a.bytes > inlineBytes && len(u.Bodies) > 1 {
		if u.Last, err = a.stage(protocol.StagedRecord, u.Bodies[0]); err != nil {
			return err
		}
		u.First = cmp.Or(u.First, u.Last)
		a.bytes, u.Bodies = a.bytes-len(u.Bodies[0]), u.Bodies[1:]
	}
	if f.More {
		return nil
	}
	if len(f.Snapshot) > 0 {
		if u.snapshot, err = a.stage(protocol.SnapshotRecord, f.Snapshot); err != nil {
			return err
		}
	}
	f.Body, f.Snapshot = nil, nil
	u.last, u.Inline = f, len(u.Bodies)
	whole := *u
	*u, a.bytes = arrivedUnit{from: u.from, Unit: protocol.Unit{Input: u.Input}}, 0
	return a.sink.hand(ctx, whole)
}

func (a *assembly) stage(kind store.Kind, data []byte) (uint64, error) {
	log, err := a.sink.inputLog(a.next.Input)
	if err != nil {
		return 0, err
	}
	return log.Append(store.Record{Kind: kind, Data: data})
}
