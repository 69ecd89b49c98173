package release

import (
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
)

// aheadBytes is the state beyond which inputs that are ahead of the rest must wait, so that memory stays flat.
const aheadBytes = 8 << 20

var errFellBehind = errors.New("the standby fell behind what its sources keep")

var errRewound = errors.New("a source has gone back, and reads its input again")

// Arrived says that a frame has come from the input with a number, and that the operators have its rows. The input then
// waits for [Proceed].
type Arrived struct {
	Input int
	Frame *protocol.Frame
	// Size is the bytes of the rows. Late counts those that fall due between two watermarks.
	Size int
	Late func(from, to int64) int64
}

// Tick begins a merge's turn, and says how large its state is. [Advanced] must follow.
type Tick struct {
	MaxWait time.Duration
	Size    int
}

// Advanced ends a merge's turn, and says what became of the operators.
type Advanced struct {
	Size int
	// Deadline is the next watermark at which they have work.
	Deadline int64
	// A root's give their hold, what they have dropped in this turn, and whether they have emitted rows.
	Hold    int64
	Tally   operator.Tally
	Emitted bool
	// A combiner's give at least one frame for each [Advance].
	Frames []protocol.Frame
}

// Advance has the operators emit what is due up to a watermark.
type Advance struct {
	To int64
	// Missed is the event time up to which the input may lack rows, and Coverage the share of nodes that have passed To.
	Missed   int64
	Coverage float64
	// Replay says that the sink has these results already, and what was dropped on the way to them.
	Replay bool
}

// Send sends the consumer a frame. A root's data frame ends a unit, and takes the rows that have not been sent.
type Send struct {
	Frame protocol.Frame
	// Snapshot, if set, goes into the frame together with the operators' state.
	Snapshot *protocol.SnapshotHead
}

// Proceed takes the next frame from an input.
type Proceed struct{ Input int }

// Wake asks for a turn at a time, unless another comes first.
type Wake struct{ At time.Time }

// Stop ends a merge. With an error it hangs up, so that it is rebuilt.
type Stop struct{ Err error }

func (Arrived) message()  {}
func (Tick) message()     {}
func (Advanced) message() {}
func (Advance) action()   {}
func (Send) action()      {}
func (Proceed) action()   {}
func (Wake) action()      {}
func (Stop) action()      {}

// Merge is a [Root] or a [Combiner].
type Merge interface {
	// Step takes [Arrived], [Released], [Tick] and [Advanced]. For a release it returns only [Pass].
	Step(now time.Time, m Message) []Action
	// After returns the last frame that the merge has from an input.
	After(input int) uint64
	// Had returns where that frame left the input, and whether it came from a snapshot.
	Had(input int) (_ protocol.Position, stored bool)
	// Released returns the latest release from its consumer.
	Released() protocol.Release
	// HeldUpBy names the nodes that have kept results waiting since before a time, and says since when.
	HeldUpBy(before time.Time) (nodes []string, since time.Time)
}

// merge is what roots and combiners have in common.
type merge struct {
	inputs   []*input
	released protocol.Release
	maxWait  time.Duration
	// standby is set if it began as one, and so perhaps without the snapshot that has released frames since.
	standby bool
	greeted bool
	notes   []string
	gaps    int64
	// skipped is the latest horizon of the frames that had been dropped before it came.
	skipped int64
	// unkept is the same for the sources that have released frames for a snapshot which it does not have.
	unkept int64
	// receipt joins those of the inputs.
	receipt protocol.Receipt
}

type input struct {
	protocol.Position
	task protocol.Task
	// following is set after the first frame, which may follow any number that were released.
	greeted, following, paused bool
	heardAt                    time.Time
	awaited                    int64
	passed                     protocol.Release
	// through is its last frame that a snapshot has released.
	through uint64
	// It has been holding the watermark at heldAt since holdsSince, unless that is zero.
	heldAt     int64
	holdsSince time.Time
}

func newMerge(inputs []protocol.Task, released protocol.Release) merge {
	m := merge{released: released, standby: released.Standby, skipped: batch.MinTime, unkept: batch.MinTime, receipt: protocol.NoReceipt()}
	for _, t := range inputs {
		start := protocol.Position{Watermark: batch.MinTime, Horizon: batch.MinTime, Missed: batch.MinTime, Uncovered: batch.MinTime}
		m.inputs = append(m.inputs, &input{Position: start, task: t, awaited: batch.MaxTime, passed: protocol.NothingReleased()})
	}
	return m
}

func (m *merge) After(input int) uint64 { return m.inputs[input].Seq }

func (m *merge) Had(input int) (protocol.Position, bool) {
	in := m.inputs[input]
	return in.Position, !in.following && in.Seq > 0
}

func (m *merge) Released() protocol.Release { return m.released }

func (m *merge) HeldUpBy(before time.Time) (nodes []string, since time.Time) {
	for _, in := range m.inputs {
		if in.task.Kind != protocol.KindSource || in.holdsSince.IsZero() || !in.holdsSince.Before(before) {
			continue
		}
		if len(nodes) == 0 || in.holdsSince.Before(since) {
			since = in.holdsSince
		}
		nodes = append(nodes, in.task.Node)
	}
	return nodes, since
}

// arrive moves an input's position past a frame.
func (m *merge) arrive(now time.Time, a Arrived) []Action {
	in, f := m.inputs[a.Input], a.Frame
	in.paused = true
	in.greeted = in.greeted || f.Kind == protocol.GreetingFrame
	if f.Receipt != nil {
		m.receipt, in.through = m.receipt.Join(*f.Receipt), f.Receipt.Through
	}
	if f.Kind == protocol.RewoundFrame {
		if f.Own == (protocol.Counters{}) {
			return []Action{Stop{errRewound}} // a replay then has each row once
		}
		m.gaps, m.notes = m.gaps+1, protocol.AddNotes(m.notes, f.Notes...)
		in.Seq, in.Ended, in.Left = f.Seq, false, false
	}
	if f.Kind != protocol.DataFrame {
		return nil
	}
	m.notes = protocol.AddNotes(m.notes, f.Notes...)
	if in.following {
		gaps, notes := continuity(in.task, in.Seq, f.Previous)
		if gaps > 0 && m.standby {
			return []Action{Stop{errFellBehind}}
		}
		m.gaps, m.notes = m.gaps+gaps, protocol.AddNotes(m.notes, notes...)
	}
	if !in.following && f.Previous > in.Seq || in.task.Kind != protocol.KindSource {
		m.skipped = max(m.skipped, f.Hold)
	}
	if (!in.following || in.task.Kind != protocol.KindSource) && in.through > in.Seq {
		m.unkept = max(m.unkept, f.Hold)
	}
	in.following, in.heardAt = true, now
	in.Position = protocol.Position{
		Seq: f.Seq, Watermark: max(in.Watermark, f.Watermark), Horizon: max(in.Horizon, f.Horizon), Missed: f.Missed, Uncovered: f.Uncovered,
		Counters: f.Counters, Ended: f.Ended,
	}
	return nil
}

// greet tells the consumer that the task is in place. Sources may be offline for days, so it waits only for combiners.
func (m *merge) greet() []Action {
	if m.greeted || slices.ContainsFunc(m.inputs, func(in *input) bool { return in.task.Kind != protocol.KindSource && !in.greeted }) {
		return nil
	}
	m.greeted = true
	return []Action{Send{Frame: protocol.NewFrame(protocol.GreetingFrame)}}
}

// passOn gives each input the news that concerns it.
func (m *merge) passOn(actions []Action) []Action {
	for i, in := range m.inputs {
		next := m.released.PassOn(in.task.ID, m.maxWait > 0)
		next.Awaited = in.awaited
		actions = pass(actions, Link(i), &in.passed, next)
	}
	return actions
}

// await asks the inputs that are short of a watermark to say when they reach it. A request stands until it is met, so
// a later one waits for that, and costs no message meanwhile.
func (m *merge) await(now time.Time, needed int64) {
	least, most := m.leastWatermark(), batch.MinTime
	for _, in := range m.staying() {
		most = max(most, in.Watermark)
	}
	for _, in := range m.inputs {
		switch {
		case needed == protocol.EveryWatermark || in.awaited == protocol.EveryWatermark:
			in.awaited = needed
		case needed == batch.MaxTime || needed <= in.Watermark:
		case needed < in.awaited || in.awaited <= in.Watermark:
			in.awaited = needed
		}
		if holds := !in.Left && in.Watermark == least && least < most && needed <= most; !holds {
			in.holdsSince = time.Time{}
		} else if in.holdsSince.IsZero() || in.heldAt != least {
			in.heldAt, in.holdsSince = least, now
		}
	}
}

// resume lets the inputs go on, or if pausing only those that are furthest behind.
func (m *merge) resume(actions []Action, pausing bool) []Action {
	// An input of a replaced query ends wherever its watermark stands, and the others must not wait for it.
	least := batch.MaxTime
	for _, in := range m.inputs {
		if !in.Ended && !in.Left {
			least = min(least, in.Watermark)
		}
	}
	for i, in := range m.inputs {
		if in.paused && (!pausing || in.Ended || in.Left || in.Watermark <= least) {
			in.paused = false
			actions = append(actions, Proceed{i})
		}
	}
	return actions
}

// leastWatermark is MinTime for a task with no inputs, which waits for some.
func (m *merge) leastWatermark() int64 {
	least := batch.MinTime
	for i, in := range m.staying() {
		if i == 0 || in.Watermark < least {
			least = in.Watermark
		}
	}
	return least
}

// staying returns the inputs that results wait for. Only a root lets any leave.
func (m *merge) staying() []*input {
	left := func(in *input) bool { return in.Left }
	if !slices.ContainsFunc(m.inputs, left) {
		return m.inputs
	}
	return slices.DeleteFunc(slices.Clone(m.inputs), left)
}

func (m *merge) inputsEnded() bool {
	return len(m.inputs) > 0 && !slices.ContainsFunc(m.inputs, func(in *input) bool { return !in.Ended })
}

func (m *merge) missed() int64 {
	missed := batch.MinTime
	for _, in := range m.inputs {
		missed = max(missed, in.Missed)
	}
	return missed
}

// progress makes a frame pass on what the inputs have said.
func (m *merge) progress(f *protocol.Frame) {
	for _, in := range m.inputs {
		f.Counters = f.Counters.Plus(in.Counters)
	}
	f.Missed, f.Notes = m.missed(), m.notes
	m.notes = nil
}
