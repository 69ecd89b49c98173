package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/store"
)

// inlineBytes is how much of a unit is held in memory. The rest is staged on disk until the unit is whole.
const inlineBytes = 1 << 20

// lane is the sink's link from one of its inputs.
type lane struct {
	cancel   context.CancelFunc
	stopped  chan struct{}
	releases watched[release]

	// These are guarded by the sink's mu. Units from a lane that is no longer in the sink's map are dropped.
	task     Task
	greeted  bool
	oversize string
}

// arrivedUnit is a whole unit on its way to be committed.
type arrivedUnit struct {
	unit
	from *lane
	rows int64
	// last is the frame that ended it, and snapshot where its snapshot was stored.
	last     frame
	snapshot uint64
	gaps     int64

	// Instead of a unit there may be a query's failure, or a channel to close once all before it is committed.
	failure error
	barrier chan struct{}
}

// cutID names the cut that a task resumes from.
func cutID(t Task) string { return cmp.Or(t.StandbyOf, t.ID) }

// startLanes makes the lanes match the layout. The caller holds mu.
func (s *Sink) startLanes() {
	if s.running == nil {
		return
	}
	old := s.lanes
	s.lanes = map[string]*lane{}
	for _, t := range s.inputs() {
		if l := old[t.ID]; l != nil && l.task.Epoch == t.Epoch {
			s.lanes[t.ID] = l
			delete(old, t.ID)
		} else if standby := readyStandby(old, t); standby != nil {
			delete(old, standby.task.ID)
			standby.task, s.lanes[t.ID] = t, standby
			standby.releases.set(s.releaseFor(t))
		}
	}
	for _, l := range old {
		l.cancel()
	}
	for _, t := range s.inputs() {
		if s.lanes[t.ID] != nil || s.ledger.cut(cutID(t)).Ended {
			continue
		}
		ctx, cancel := context.WithCancel(s.running)
		l, before := &lane{task: t, cancel: cancel, stopped: make(chan struct{})}, old[t.ID]
		s.lanes[t.ID] = l
		s.workers.Go(func() {
			defer close(l.stopped)
			if before != nil {
				<-before.stopped // they share a log
			}
			s.runLane(ctx, l)
		})
	}
}

// readyStandby returns the lane of a live copy that can take over as t.
func readyStandby(lanes map[string]*lane, t Task) *lane {
	for _, l := range lanes {
		if l.greeted && l.task.StandbyOf == t.ID && l.task.Node == t.Node && slices.Equal(l.task.Inputs, t.Inputs) {
			return l
		}
	}
	return nil
}

// restartStandbys rebuilds each standby whose root has stored a snapshot. The sources now drop what the snapshot covers,
// and the standby may not have had all of that. The caller holds mu.
func (s *Sink) restartStandbys(before *ledger) {
	for id, l := range s.lanes {
		if root := l.task.StandbyOf; root != "" && s.ledger.cut(root).Snapshot > before.cut(root).Snapshot {
			l.cancel()
			delete(s.lanes, id)
			defer s.startLanes()
		}
	}
}

// releaseFor returns what an input may forget. Roots that share the keys share their sources too, so those may drop
// only what all of them have released. The caller holds mu.
func (s *Sink) releaseFor(t Task) release {
	c := s.ledger.cut(cutID(t))
	if t.Kind == KindSource {
		r := nothingReleased()
		r.Through = map[string]uint64{t.ID: c.Seq}
		return r
	}
	r := release{Watermark: c.Watermark, Hold: c.Hold, Through: c.Through, Own: c.Own, Misses: c.Misses, Standby: t.StandbyOf != ""}
	if t.Shares <= 1 {
		return r
	}
	for _, other := range s.inputs() {
		theirs, through := s.ledger.cut(cutID(other)), map[string]uint64{}
		for id, seq := range r.Through {
			through[id] = min(seq, theirs.Through[id])
		}
		r.Hold, r.Through = min(r.Hold, theirs.Hold), through
	}
	return r
}

func (s *Sink) laneLog(id string) (*store.Log, error) {
	return s.host.Store.Log(s.config.LogName + "/" + id)
}

func (s *Sink) runLane(ctx context.Context, l *lane) {
	var pause backoff
	for {
		err := s.pullLane(ctx, l, &pause)
		if failed, ok := errors.AsType[queryFailure](err); ok && failed.oversize {
			s.reportOversize(l, failed.Error())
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
		if !pause.wait(ctx) {
			return
		}
	}
}

// reportOversize leaves it to the home to split the root, or to fail the query.
func (s *Sink) reportOversize(l *lane, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.oversize = message
	s.publish()
}

// Fail ends the query.
func (s *Sink) Fail(ctx context.Context, reason string) {
	_ = s.hand(ctx, arrivedUnit{failure: errors.New(reason)})
}

func (s *Sink) hand(ctx context.Context, u arrivedUnit) error {
	select {
	case s.units <- u:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Sink) setGreeted(l *lane, greeted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.greeted = greeted
	s.publish()
}

func (s *Sink) pullLane(ctx context.Context, l *lane, pause *backoff) error {
	s.mu.Lock()
	t, from := l.task, s.ledger.cut(cutID(l.task))
	hello := Hello{Signed: s.signed, Task: t.ID, Consumer: SinkID, After: from.Seq, Columns: len(s.query.Output), Trunk: s.query.Definition().Trunk}
	l.releases.set(s.releaseFor(t))
	s.mu.Unlock()
	if from.Ended {
		<-ctx.Done()
		return ctx.Err()
	}
	if from.Snapshot > 0 {
		log, err := s.laneLog(cutID(t))
		if err != nil {
			return err
		}
		entry, _, err := log.Next(snapshotRecord, from.Snapshot)
		if err != nil || entry.Seq != from.Snapshot {
			return cmp.Or(err, fmt.Errorf("the snapshot of %s is missing", t.ID))
		}
		hello.Snapshot = entry.Data
	}
	building := assembly{sink: s, next: arrivedUnit{from: l, unit: unit{Lane: cutID(t)}}}
	return s.host.pull(ctx, s.query, t.Node, hello, &l.releases, func(f frame) error {
		switch f.kind {
		case greetingFrame:
			s.setGreeted(l, true)
			return nil
		case pressureFrame:
			s.progress.update(func(r *SinkReport) { r.Pressed = true })
			return nil
		}
		if *pause = (backoff{}); t.Kind == KindSource {
			building.next.gaps, from.Seq = continuity(t, from.Seq, &f), f.seq
		}
		s.note(f.notes...)
		return building.add(ctx, f)
	})
}

// assembly gathers a lane's frames into units.
type assembly struct {
	sink  *Sink
	next  arrivedUnit
	bytes int
}

func (a *assembly) add(ctx context.Context, f frame) (err error) {
	if ctx.Err() != nil {
		return ctx.Err() // a standby that has taken over stages in the same log
	}
	u := &a.next
	if len(f.body) > 0 {
		u.bodies, u.rows, a.bytes = append(u.bodies, f.body), u.rows+int64(f.rows), a.bytes+len(f.body)
	}
	for a.bytes > inlineBytes && len(u.bodies) > 1 {
		if u.Last, err = a.stage(stagedRecord, u.bodies[0]); err != nil {
			return err
		}
		u.First = cmp.Or(u.First, u.Last)
		a.bytes, u.bodies = a.bytes-len(u.bodies[0]), u.bodies[1:]
	}
	if f.more {
		return nil
	}
	if len(f.snapshot) > 0 {
		if u.snapshot, err = a.stage(snapshotRecord, f.snapshot); err != nil {
			return err
		}
	}
	f.body, f.snapshot = nil, nil
	u.last, u.Inline = f, len(u.bodies)
	whole := *u
	*u, a.bytes = arrivedUnit{from: u.from, unit: unit{Lane: u.Lane}}, 0
	return a.sink.hand(ctx, whole)
}

func (a *assembly) stage(kind store.Kind, data []byte) (uint64, error) {
	log, err := a.sink.laneLog(a.next.Lane)
	if err != nil {
		return 0, err
	}
	return log.Append(store.Record{Kind: kind, Data: data})
}
