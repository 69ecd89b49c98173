package release

import (
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
)

const (
	// emptyUnitInterval spaces out units that have no rows. They only let sources trim, and each costs the sink a sync.
	// While less than trickleBytes has come, they are not worth a packet more often than trickleInterval.
	emptyUnitInterval = time.Second
	trickleInterval   = time.Minute
	trickleBytes      = 16 << 10
	// snapshotInterval is the least time between snapshots that no full spool has asked for.
	snapshotInterval = 5 * time.Second
)

// Root is the merge that runs a query's stateful operators. What they emit between two watermarks depends only on the
// input, so a rebuilt root goes on exactly where the sink's last unit ended.
type Root struct {
	merge
	// watermark is how far the operators have advanced, and horizon the latest at which anything pushed can matter.
	watermark, horizon int64
	// until is the watermark at which it ends.
	until int64
	// resumed is that up to which results had gone out before it began.
	resumed int64
	// accounted is the horizon up to which frames that it never gets are in its snapshot, or known to be lost. lost is the latter.
	accounted, lost int64
	// done is what the sink has, or is being sent. Results up to its watermark are computed but not emitted.
	done     protocol.Release
	deadline deadlines
	overdue  []overdue

	// These belong to the unit under way.
	tally     operator.Tally
	hasMisses bool
	caughtUp  bool
	pushed    int
	sentAt    time.Time

	// pressed is set if a source has asked for a snapshot. A standby remembers that, in case it takes over.
	pressed bool
	// unbounded is set if state outlives every window. unsaved is the bytes pushed since the snapshot of savedAt.
	unbounded bool
	unsaved   int
	savedAt   time.Time
}

// NewRoot returns the machine of a root that the sink has just dialled, with the head of its snapshot if it has one.
func NewRoot(now time.Time, inputs []protocol.Task, released protocol.Release, head *protocol.SnapshotHead, unbounded bool) *Root {
	r := &Root{
		merge: newMerge(inputs, released), watermark: batch.MinTime, horizon: batch.MinTime, until: batch.MaxTime, resumed: released.Watermark,
		accounted: batch.MinTime, lost: batch.MinTime, done: released,
		deadline: deadlines{forced: batch.MinTime}, unbounded: unbounded, savedAt: now,
	}
	if r.done.Hold = released.CommittedHold; head == nil {
		return r
	}
	if head.Lost != nil {
		r.lost = *head.Lost
	}
	r.watermark, r.horizon, r.accounted = head.Watermark, head.Horizon, head.Horizon
	for _, in := range r.inputs {
		if at, ok := head.Inputs[in.task.ID+in.task.NodeID]; ok {
			in.Position = at
		}
	}
	return r
}

// EndAt has a new root emit nothing beyond a watermark, and end there.
func (r *Root) EndAt(watermark int64) { r.until = watermark }

// Step implements [Merge].
func (r *Root) Step(now time.Time, m Message) []Action {
	switch m := m.(type) {
	case Arrived:
		if m.Frame.Kind == protocol.DataFrame {
			r.horizon, r.unsaved = max(r.horizon, m.Frame.Horizon), r.unsaved+m.Size
			r.pushed += m.Size
			r.noteOverdue(m)
		}
		r.pressed = r.pressed || m.Frame.Kind == protocol.PressureFrame
		actions := r.arrive(now, m)
		if m.Frame.Left {
			r.inputs[m.Input].Left = true
		}
		return actions
	case Released:
		r.released = m.Release
		return r.passOn(nil)
	case Tick:
		r.maxWait = m.MaxWait
		return r.advance(now)
	case Advanced:
		return r.conclude(now, m)
	}
	return nil
}

func (r *Root) advance(now time.Time) []Action {
	actions := r.greet()
	if r.done.Standby {
		r.done = r.released
	}
	// Another sink has written these results, or this one before it was restored from a copy.
	if !r.done.Standby && r.receipt.Watermark > r.done.Watermark {
		r.done.Watermark, r.caughtUp = r.receipt.Watermark, true
	}
	if r.receipt.Final {
		r.until = min(r.until, r.receipt.Watermark)
	}
	r.countOverdue()
	nodes, before, missed := r.nodeWatermarks(), r.emitted(), max(r.missed(), r.findLost())
	target := min(r.until, r.deadline.target(now, r.maxWait, nodes, r.lastHeard()))
	// A source that was behind at a cut-over may still bring rows from before it, which the earlier version has counted.
	if r.watermark < r.done.Watermark || r.maxWait > 0 && r.watermark == r.resumed && r.resumed != batch.MinTime {
		r.watermark, r.tally = max(r.watermark, min(target, r.done.Watermark)), operator.Tally{}
		actions = append(actions, Advance{To: r.watermark, Missed: missed, Coverage: 1, Replay: true})
	}
	if r.done.Standby {
		r.notes = nil
		return actions
	}
	// A window's coverage is the share of nodes whose watermarks have passed it, and that have all its rows.
	uncovered := r.uncovered()
	for i, w := range nodes {
		for min(w, target) > r.watermark {
			to, covering := min(w, target), len(nodes)-i
			for _, upTo := range uncovered {
				if upTo > r.watermark {
					to, covering = min(to, upTo), covering-1
				}
			}
			r.watermark = to
			actions = append(actions, Advance{To: to, Missed: missed, Coverage: float64(covering) / float64(len(nodes))})
		}
	}
	r.noteMisses(now, before)
	return actions
}

// uncovered returns, for each node that lacks rows of coming results, the last of those that its watermark has passed.
func (r *Root) uncovered() map[string]int64 {
	var byNode map[string]int64
	for _, in := range r.inputs {
		if in.Uncovered > r.watermark && !in.Left {
			if byNode == nil {
				byNode = map[string]int64{}
			}
			if upTo, known := byNode[in.task.Node]; !known || in.Uncovered > upTo {
				byNode[in.task.Node] = in.Uncovered
			}
		}
	}
	for _, in := range r.inputs {
		if upTo, lacks := byNode[in.task.Node]; lacks {
			byNode[in.task.Node] = min(upTo, in.Watermark)
		}
	}
	return byNode
}

// findLost returns the event time up to which sources have dropped rows that results still rest on. They did so for a
// snapshot which is gone, or have lost the receipt for those results.
func (r *Root) findLost() int64 {
	lacking := batch.MinTime
	if r.skipped > max(r.accounted, r.done.Watermark) {
		lacking = r.skipped
	}
	if r.unkept > max(r.done.Hold, r.receipt.Hold) {
		lacking = max(lacking, r.unkept)
	}
	if lacking != batch.MinTime && !r.standby {
		r.accounted, r.unkept, r.gaps, r.notes = max(r.accounted, lacking), batch.MinTime, r.gaps+1, protocol.AddNotes(r.notes, wentBack)
		if lacking != batch.MaxTime {
			r.lost = max(r.lost, lacking-1) // a row comes before its horizon
		}
	}
	return r.lost
}

// nodeWatermarks returns, in rising order, the watermark of each node that feeds the root.
func (r *Root) nodeWatermarks() []int64 {
	if r.deserted() {
		return []int64{r.lastDue()}
	}
	byNode := map[string]int64{}
	for _, in := range r.staying() {
		if w, ok := byNode[in.task.Node]; !ok || in.Watermark < w {
			byNode[in.task.Node] = in.Watermark
		}
	}
	return slices.Sorted(maps.Values(byNode))
}

// deserted reports whether no more rows will come unless a node joins, since the last endless inputs have left.
func (r *Root) deserted() bool {
	staying := r.staying()
	return len(staying) < len(r.inputs) && !slices.ContainsFunc(staying, func(in *input) bool { return !in.Ended })
}

// lastDue returns the watermark that closes all that is open. It stops short of the end of time, so that a node can join.
func (r *Root) lastDue() int64 {
	times := []int64{batch.MinTime, r.horizon, r.until}
	for _, in := range r.inputs {
		times = append(times, in.Watermark)
	}
	return slices.Max(slices.DeleteFunc(times, func(t int64) bool { return t == batch.MaxTime }))
}

func (r *Root) lastHeard() (last time.Time) {
	for _, in := range r.inputs {
		if in.heardAt.After(last) {
			last = in.heardAt
		}
	}
	return last
}

// conclude sends the unit if it is due, and says what the root waits for.
func (r *Root) conclude(now time.Time, m Advanced) (actions []Action) {
	r.tally = protocol.AddTallies(r.tally, m.Tally)
	if !r.done.Standby {
		if r.inputsEnded() || r.watermark >= r.until {
			last := r.cut(now, m.Hold)
			last.Ended = true
			return []Action{Send{Frame: last}, Stop{}}
		}
		actions = r.send(now, m)
	}
	r.await(now, r.needed(m))
	// With max_wait, the time that a window waits already bounds how far an input gets ahead.
	actions = r.resume(r.passOn(actions), m.Size > aheadBytes && r.maxWait == 0)
	if at := earliest(r.deadline.next, r.unitDue(), r.snapshotDue(m.Size)); !at.IsZero() {
		actions = append(actions, Wake{at})
	}
	return actions
}

func (r *Root) send(now time.Time, m Advanced) (actions []Action) {
	if r.pressed || reached(now, r.snapshotDue(m.Size)) {
		r.pressed, r.unsaved, r.savedAt = false, 0, now
		if !slices.ContainsFunc(r.inputs, func(in *input) bool { return in.task.Kind != protocol.KindSource }) {
			return []Action{r.snapshot(now, m.Hold)}
		}
		// A combiner's frames have no durable positions to go with a snapshot, so the home is asked to do without them.
		actions = append(actions, Send{Frame: protocol.NewFrame(protocol.PressureFrame)})
	}
	if m.Emitted || len(r.notes) > 0 || r.caughtUp || reached(now, r.unitDue()) {
		actions = append(actions, Send{Frame: r.cut(now, m.Hold)})
	}
	return actions
}

// unitDue is when a unit should go though it has no rows, or zero. Rows that missed max_wait may bring no progress, and
// are counted only once a unit says so.
func (r *Root) unitDue() time.Time {
	if r.done.Standby || r.watermark <= r.done.Watermark && r.tally.Late == 0 && !r.hasMisses {
		return time.Time{}
	}
	if r.pushed < trickleBytes && r.tally.Late == 0 && !r.hasMisses && r.maxWait == 0 {
		return r.sentAt.Add(trickleInterval)
	}
	return r.sentAt.Add(emptyUnitInterval)
}

// snapshotDue is when unbounded state should be stored, or zero. It would otherwise be replayed from the query's start.
// Waiting for as much input as there is state keeps snapshots from costing more than the rows.
func (r *Root) snapshotDue(size int) time.Time {
	if r.done.Standby || !r.unbounded || r.unsaved <= size {
		return time.Time{}
	}
	return r.savedAt.Add(snapshotInterval)
}

// needed is the next watermark that emits a result, or releases the last frames.
func (r *Root) needed(m Advanced) int64 {
	switch {
	case r.done.Standby:
		return batch.MaxTime
	case r.maxWait > 0: // a quiet site must not be taken for one that is missing
		return protocol.EveryWatermark
	case r.horizon > r.watermark:
		return max(min(m.Deadline, r.horizon, r.until), r.watermark+1)
	}
	return max(min(m.Deadline, r.until), r.watermark+1)
}

// cut returns the frame that ends a unit.
func (r *Root) cut(now time.Time, hold int64) protocol.Frame {
	if len(r.done.Misses) > 0 {
		r.tally.Late = 0 // they are counted by source, as the operators cannot tell them from a replay
	}
	if r.watermark >= r.done.Watermark {
		r.done.Own.Count(r.tally)
		r.notes = protocol.AddNotes(r.notes, r.tally.Problems...)
		r.done.Watermark, r.done.Hold = r.watermark, max(r.done.Hold, hold)
	}
	r.done.Own.Gaps += r.gaps
	f := protocol.NewFrame(protocol.DataFrame)
	r.progress(&f)
	f.Watermark, f.Hold, f.Own = r.done.Watermark, r.done.Hold, r.done.Own
	if r.hasMisses {
		f.Misses = r.done.Misses
	}
	if r.caughtUp {
		f.Receipt, r.caughtUp = new(r.receipt), false
	}
	r.tally, r.gaps, r.hasMisses, r.pushed, r.sentAt = operator.Tally{}, 0, false, 0, now
	return f
}

// snapshot ends a unit with the operators' state, which releases all that the sources have sent.
func (r *Root) snapshot(now time.Time, hold int64) Send {
	f := r.cut(now, hold)
	f.Horizon, f.Through = r.horizon, map[string]uint64{}
	head := &protocol.SnapshotHead{Watermark: r.watermark, Horizon: r.horizon, Inputs: map[string]protocol.Position{}}
	if r.lost != batch.MinTime {
		head.Lost = new(r.lost)
	}
	for _, in := range r.inputs {
		f.Through[in.task.ID], head.Inputs[in.task.ID+in.task.NodeID] = in.Seq, in.Position
	}
	return Send{Frame: f, Snapshot: head}
}

func reached(now, due time.Time) bool { return !due.IsZero() && !now.Before(due) }

// earliest passes over times that are zero.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
