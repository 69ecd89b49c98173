package operator

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Aggregate is a GROUP BY. A group is due when its clock says that all rows with its time have arrived.
type Aggregate struct {
	Grouping
	// Hop, if set, says that the input's times are the starts of panes, to be put together into these windows. The
	// output's times, and the clock's Lag and Step, are then those of the windows' starts.
	Hop Windows
}

func (a *Aggregate) hops() bool                       { return a.Hop.Size > 0 }
func (a *Aggregate) newCollector(in *inlet) collector { return newGroups(a, in) }
func (a *Aggregate) newState(s *stage) state          { return aggregation{newGroups(a, s.inlets[0])} }

func (a *Aggregate) define(in meaning) meaning {
	return a.Grouping.define(in.after("aggregate slide %d size %d", a.Hop.Slide, a.Hop.Size))
}

func (a *Aggregate) traits(clocks []Clock) traits {
	clock := clocks[0]
	in := a.input(clock)
	in.combines = a
	if a.hops() {
		in.due = func(t int64) int64 { return clock.due(a.Hop.first(t)) }
	}
	return traits{inputs: []inputTraits{in}, summarises: true, expands: a.hops(), needs: in.edgeNeeds}
}

// prune keeps every call, so that all uses of one aggregate share a stage.
func (a *Aggregate) prune(_ []bool, inputs []Input) (Operator, [][]bool) {
	return a, [][]bool{all(len(inputs[0].Types))}
}

// aggregation is an Aggregate's state in a root.
type aggregation struct{ *groups }

func (a aggregation) add(_ int, rows *batch.Batch) { a.groups.add(rows) }
func (a aggregation) replayAfter(int64) int64      { return batch.MaxTime }
func (a aggregation) save(w *wire.Writer)          { a.layout().save(w, a.live(), a.partial) }
func (a aggregation) load(r *wire.Reader) error    { return a.layout().load(r, a.merge) }

func (a aggregation) deadline(watermark int64) int64 {
	if a.spec.hops() { // a pane stays until its last window is due
		return max(a.groups.deadline(), a.in.clock.due(a.firstOpen(watermark)))
	}
	return a.groups.deadline()
}

func (a aggregation) advance(rt *runtime, to int64, emit emitter) error {
	if a.spec.hops() {
		return a.hop(rt.watermark, to, emit)
	}
	if a.spec.Keys == 0 && to == batch.MaxTime {
		a.find(&batch.Batch{Len: 1}) // an aggregate of no rows still has a result
	}
	return a.drain(to, a.final, emit)
}

// firstOpen returns the start of the first window that was not due at a watermark.
func (a aggregation) firstOpen(watermark int64) int64 {
	if watermark == batch.MinTime || a.in.clock.Lag == Never {
		return batch.MinTime
	}
	return Later(floor(Later(watermark, -a.in.clock.Lag), a.spec.Hop.Slide), a.spec.Hop.Slide)
}

// hop puts together each window that is due from its panes.
func (a aggregation) hop(from, to int64, emit emitter) error {
	if a.deadline(from) > to {
		return nil
	}
	a.index()
	windows := newGroups(a.spec, a.in)
	flush := func() error {
		done := windows
		windows = newGroups(a.spec, a.in)
		return inPieces(done.sorted(keys.Sequence[int32](done.table.Len())), done.final, emit)
	}
	for start := a.firstOpen(from); len(a.times) > 0; {
		start = max(start, a.spec.Hop.first(a.times[0]))
		if a.in.clock.due(start) > to {
			break
		}
		a.assemble(windows, start)
		for start = Later(start, a.spec.Hop.Slide); len(a.times) > 0 && (a.times[0] < start || start == batch.MaxTime); {
			a.takeFirst()
		}
		if windows.size() >= pieceBytes/4 {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	a.compact()
	return flush()
}

func (a aggregation) assemble(windows *groups, start int64) {
	var ids []int32
	panes, _ := slices.BinarySearch(a.times, Later(start, a.spec.Hop.Size))
	for _, t := range a.times[:panes] {
		ids = append(ids, a.byTime[t]...)
	}
	for piece := range slices.Chunk(ids, pieceRows) {
		rows := a.partial(piece)
		for row := range rows.Len {
			rows.Columns[0].Ints[row] = start
		}
		mustMerge(windows.merge(rows))
	}
}
