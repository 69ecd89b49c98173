package merge

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

// emptyUnitInterval spaces out units that have no rows. They only let sources trim, and each costs the sink a sync.
const emptyUnitInterval = time.Second

// snapshotInterval is the least time between snapshots that no full spool has asked for.
const snapshotInterval = 5 * time.Second

// root runs a query's stateful operators. What it emits between two watermarks depends only on the input, so a rebuilt
// root goes on exactly where the sink's last unit ended.
type root struct {
	*Task
	state *operator.Root
	// watermark is how far the state has advanced, and horizon the latest at which anything pushed can matter.
	watermark, horizon int64
	// done is what the sink has, or is being sent. Results up to its watermark are computed but not emitted.
	done     protocol.Release
	deadline deadlines
	overdue  []overdue
	// owesSnapshot is set on a standby that was asked for one, in case it takes over before the root has answered.
	owesSnapshot bool

	pending     []operator.Part
	pendingSize int
	// These say what the unit under way holds.
	hasRows, hasProgress, hasMisses bool
	sentAt                          time.Time
	// unsaved is the bytes pushed since the last snapshot, which was taken at savedAt.
	unsaved int
	savedAt time.Time
	// answersAt is the watermark from which the output says what becomes of the input.
	answersAt int64
	yield     yieldMeter
}

func newRoot(f *Task) (*root, error) {
	r := &root{Task: f, state: f.query.NewRoot(), watermark: batch.MinTime, horizon: batch.MinTime, done: f.hello.Release, savedAt: time.Now()}
	r.state.MaxSize, r.answersAt = f.host.StateLimit, batch.MaxTime
	if len(f.hello.Snapshot) == 0 {
		return r, nil
	}
	if err := r.restore(f.hello.Snapshot); err != nil {
		return nil, task.Failure{Err: fmt.Errorf("restore %s from its snapshot: %w", f.self.ID, err)}
	}
	return r, nil
}

func (r *root) push(from *input, f *protocol.Frame, parts []operator.Part) error {
	r.noteOverdue(from, f, parts)
	for _, part := range parts {
		if r.horizon = max(r.horizon, part.Horizon); part.Rows.Len > 0 {
			r.answersAt = min(r.answersAt, part.Horizon)
		}
		r.unsaved += part.Rows.Size()
		if err := r.state.Push(part); err != nil {
			return err
		}
	}
	return nil
}

func (r *root) size() int { return r.state.Size() }

// With max_wait, the time that a window waits already bounds how far an input gets ahead.
func (r *root) pausesAhead() bool { return r.size() > aheadBytes && r.query.Tuning().MaxWait == 0 }

func (r *root) advance(ctx context.Context, now time.Time) (bool, error) {
	if r.done.Standby {
		r.done = r.released.Get()
	}
	r.countOverdue()
	nodes, before := r.nodeWatermarks(), r.emitted()
	target := r.deadline.target(now, r.query.Tuning().MaxWait, nodes, r.lastHeard())
	if missed := r.missed(); missed != batch.MinTime {
		r.state.Missed(missed)
	}
	if r.watermark < r.done.Watermark {
		err := r.step(ctx, min(target, r.done.Watermark), 1, func(*batch.Batch) error { return nil })
		r.state.TakeTally() // counted the first time round
		if err != nil {
			return false, err
		}
	}
	if r.done.Standby {
		r.notes = nil
		return false, nil
	}
	if r.owesSnapshot {
		if err := r.pressed(ctx, nil); err != nil {
			return false, err
		}
	}
	// A window's coverage is the share of nodes whose watermarks have passed it.
	for i, w := range nodes {
		emit := func(rows *batch.Batch) error { return r.emit(ctx, rows) }
		if err := r.step(ctx, min(w, target), float64(len(nodes)-i)/float64(len(nodes)), emit); err != nil {
			return false, err
		}
	}
	r.noteMisses(now, before)
	ended := r.inputsEnded() || r.watermark == batch.MaxTime
	// State that outlives every window would otherwise be replayed from the query's start. Waiting for as much input as
	// there is state keeps snapshots from costing more than the rows.
	if !ended && r.unsaved > r.size() && now.Sub(r.savedAt) >= snapshotInterval && r.query.NeedsSnapshots() {
		r.unsaved, r.savedAt = 0, now
		return false, r.pressed(ctx, nil)
	}
	// Rows that missed max_wait may bring no progress, and are counted only once a unit says so.
	due := (r.hasProgress && r.watermark > r.done.Watermark || r.state.HasLate() || r.hasMisses) && now.Sub(r.sentAt) >= emptyUnitInterval
	if !r.hasRows && !due && !ended && len(r.notes) == 0 {
		return false, nil
	}
	last := r.cut()
	last.Ended = ended
	return ended, r.sendUnit(ctx, last)
}

// nodeWatermarks returns, in rising order, the watermark of each node that feeds the root.
func (r *root) nodeWatermarks() []int64 {
	byNode := map[string]int64{}
	for _, in := range r.inputs {
		if w, ok := byNode[in.task.Node]; !ok || in.Watermark < w {
			byNode[in.task.Node] = in.Watermark
		}
	}
	return slices.Sorted(maps.Values(byNode))
}

func (r *root) lastHeard() (last time.Time) {
	for _, in := range r.inputs {
		if in.heardAt.After(last) {
			last = in.heardAt
		}
	}
	return last
}

func (r *root) step(ctx context.Context, to int64, coverage float64, emit func(*batch.Batch) error) error {
	if to <= r.watermark {
		return nil
	}
	r.watermark, r.hasProgress = to, true
	var err, sendErr error
	if stopped := r.charge(ctx, func() {
		err = r.state.Advance(to, coverage, func(rows *batch.Batch) error {
			sendErr = emit(rows)
			return sendErr
		})
	}); stopped != nil {
		return stopped
	}
	if err != nil && sendErr == nil {
		return task.Failure{Err: fmt.Errorf("%s on %s: %w", r.self.ID, r.host.Node, err)}
	}
	return err
}

func (r *root) emit(ctx context.Context, rows *batch.Batch) error {
	r.hasRows = r.hasRows || rows.Len > 0
	// Small batches are joined, since each would be encoded and compressed worse alone.
	if len(r.pending) == 0 {
		r.pending = []operator.Part{{Rows: batch.New(r.query.Output), Horizon: batch.MinTime}}
	}
	r.pending[0].Rows.Append(rows)
	if r.pendingSize += rows.Size(); r.pendingSize < task.FrameBytes {
		return nil
	}
	f := protocol.NewFrame(protocol.DataFrame)
	f.More = true
	return r.sendPending(ctx, f)
}

func (r *root) sendPending(ctx context.Context, f protocol.Frame) error {
	if err := r.cpu.Run(ctx, func() { f.Body = r.host.PackParts(r.pending) }); err != nil {
		return err
	}
	for _, part := range r.pending {
		f.Rows += part.Rows.Len
	}
	if r.pending, r.pendingSize = nil, 0; f.Rows > 0 {
		committed := r.released.Get().Watermark
		r.report.Update(func(report *Report) {
			sent := report.unreleased
			for len(sent) > 0 && sent[0].watermark <= committed {
				sent = sent[1:]
			}
			report.unreleased = append(sent, sentRows{r.watermark, int64(f.Rows)})
		})
	}
	return r.out.Send(ctx, f.Encode())
}

// cut returns the frame that ends a unit.
func (r *root) cut() protocol.Frame {
	r.countOverdue()
	tally := r.state.TakeTally()
	if len(r.done.Misses) > 0 {
		tally.Late = 0 // they are counted by source, as the state cannot tell them from a replay
	}
	if r.watermark >= r.done.Watermark {
		r.done.Own.Count(tally)
		r.notes = protocol.AddNotes(r.notes, tally.Problems...)
		r.done.Watermark, r.done.Hold = r.watermark, max(r.done.Hold, r.state.Hold())
	}
	r.done.Own.Gaps, r.gaps = r.done.Own.Gaps+r.gaps, 0
	f := r.progress(protocol.NewFrame(protocol.DataFrame))
	f.Watermark, f.Hold, f.Own = r.done.Watermark, r.done.Hold, r.done.Own
	if r.hasMisses {
		f.Misses, r.hasMisses = r.done.Misses, false
	}
	return f
}

func (r *root) sendUnit(ctx context.Context, last protocol.Frame) error {
	if r.hasRows {
		r.answersAt = batch.MinTime
	}
	r.hasRows, r.hasProgress, r.sentAt = false, false, time.Now()
	err := r.sendPending(ctx, last)
	if now := time.Now(); r.watermark >= r.answersAt {
		yield := r.yield.observe(now, r.Report(now))
		r.report.Update(func(report *Report) { report.Yield = yield })
	}
	return err
}

// pressed stores a snapshot at the home, which releases all that the sources have sent. A combiner's frames have no durable
// positions to go with a snapshot, so then the home is asked to do without combiners.
func (r *root) pressed(ctx context.Context, _ *input) error {
	if r.owesSnapshot = r.done.Standby; r.owesSnapshot {
		return nil
	}
	if slices.ContainsFunc(r.inputs, func(in *input) bool { return in.task.Kind != protocol.KindSource }) {
		return r.out.Signal(ctx, protocol.PressureFrame)
	}
	f := r.cut()
	f.Horizon, f.Through = r.horizon, map[string]uint64{}
	head := protocol.SnapshotHead{Watermark: r.watermark, Horizon: r.horizon, Inputs: map[string]protocol.Position{}}
	for _, in := range r.inputs {
		f.Through[in.task.ID], head.Inputs[in.task.ID+in.task.NodeID] = in.Seq, in.Position
	}
	err := r.work(ctx, func() error {
		encoded, err := json.Marshal(head)
		var w wire.Writer
		w.Bytes(encoded)
		w.Bytes(r.state.Snapshot())
		f.Snapshot = r.host.Pack(w.Data)
		return err
	})
	if err != nil {
		return err
	}
	return r.sendUnit(ctx, f)
}

func (r *root) restore(snapshot []byte) error {
	data, err := r.host.Packer.Unpack(snapshot)
	if err != nil {
		return err
	}
	var head protocol.SnapshotHead
	parts := wire.Reader{Data: data}
	if err := json.Unmarshal(parts.Bytes(), &head); err != nil {
		return err
	}
	r.watermark, r.horizon = head.Watermark, head.Horizon
	for _, in := range r.inputs {
		if at, ok := head.Inputs[in.task.ID+in.task.NodeID]; ok {
			in.Position = at
		}
	}
	return r.state.Restore(parts.Bytes())
}
