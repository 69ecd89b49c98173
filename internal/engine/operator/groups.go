package operator

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// groups is a table of an aggregate's groups, for all its open windows. Groups that have been taken out stay in the
// table until they outnumber the rest, and then it is made afresh.
type groups struct {
	spec  *Aggregate
	in    *inlet
	table *keys.Table
	accumulators
	ids []int32
	// added counts the rows of input.
	added int

	// The first indexed groups are listed by time, unless they have been taken out.
	indexed int
	byTime  map[int64][]int32
	times   []int64 // ascending
	taken   int
	takenTo int64 // the latest time taken out, if any has been
}

func newGroups(spec *Aggregate, in *inlet) *groups {
	return &groups{spec: spec, in: in, table: keys.NewTable(in.types[:spec.Keys]), accumulators: newAccumulators(spec.Calls)}
}

func (g *groups) layout() layout { return fullLayout(batch.Types(g.partial(nil).Columns)) }

func (g *groups) size() int {
	if g.table.Len() == 0 {
		return 0
	}
	return g.table.Size() + g.accumulators.size() + 4*g.indexed + 64*len(g.times)
}

func (g *groups) find(rows *batch.Batch) []int32 {
	// A group that has been taken out must not be found again.
	if g.taken > 0 && rows.Len > 0 && (g.in.clock.Column < 0 || slices.Min(rows.Columns[0].Ints) <= g.takenTo) {
		g.rebuild()
	}
	g.ids = g.table.Add(g.ids, rows.Columns[:g.spec.Keys], rows.Len)
	g.grow(g.table.Len())
	return g.ids
}

func (g *groups) add(rows *batch.Batch) {
	ids := g.find(rows)
	g.accumulators.add(ids, rows)
	g.added += rows.Len
}

func (g *groups) merge(rows *batch.Batch) error {
	ids := g.find(rows)
	return g.accumulators.merge(ids, rows.Columns[g.spec.Keys:])
}

func (g *groups) partial(ids []int32) *batch.Batch {
	rows := g.table.Take(ids)
	rows.Columns = g.accumulators.partial(rows.Columns, ids)
	return rows
}

func (g *groups) final(ids []int32) *batch.Batch {
	rows := g.table.Take(ids)
	rows.Columns = g.accumulators.final(rows.Columns, ids)
	return rows
}

// sorted puts ascending numbers of groups in the order of their keys.
func (g *groups) sorted(ids []int32) []int32 {
	if !g.table.Ascending() {
		keys.Sort(ids, g.table.Keys.Columns, keys.Ascending(keys.Sequence[int](g.spec.Keys)...))
	}
	return ids
}

// flush is an edge's. It sorts only what is quick to sort, since a combiner sorts what crosses a link.
func (g *groups) flush(emit emitter) collector {
	ids := keys.Sequence[int32](g.table.Len())
	if len(ids) <= pieceRows {
		g.sorted(ids)
	}
	_ = inPieces(ids, g.partial, emit)
	if g.barelyMerges() {
		return &unmerged{rowCollector{shape: g.layout()}, g.spec, unmergedRows}
	}
	return nil
}

// index lists the groups that are new by their time.
func (g *groups) index() {
	if g.byTime == nil {
		g.byTime = map[int64][]int32{}
	}
	inOrder := true
	for n := g.table.Len(); g.indexed < n; {
		t := g.in.clock.at(&g.table.Keys, g.indexed)
		ids, known := g.byTime[t]
		if !known {
			inOrder = inOrder && (len(g.times) == 0 || g.times[len(g.times)-1] < t)
			g.times = append(g.times, t)
		}
		for ; g.indexed < n && g.in.clock.at(&g.table.Keys, g.indexed) == t; g.indexed++ {
			ids = append(keys.Room(ids, 1), int32(g.indexed))
		}
		g.byTime[t] = ids
	}
	if !inOrder {
		slices.Sort(g.times)
	}
}

func (g *groups) live() []int32 {
	g.index()
	ids := make([]int32, 0, g.table.Len()-g.taken)
	for _, t := range g.times {
		ids = append(ids, g.byTime[t]...)
	}
	return ids
}

// takeFirst takes out the groups of the earliest time. They can be read until the next compact.
func (g *groups) takeFirst() []int32 {
	ids := g.byTime[g.times[0]]
	delete(g.byTime, g.times[0])
	g.taken, g.takenTo, g.times = g.taken+len(ids), g.times[0], g.times[1:]
	return ids
}

// deadline returns when the earliest group is due.
func (g *groups) deadline() int64 {
	if g.in.clock.Lag == Never {
		return batch.MaxTime
	}
	g.index()
	if len(g.times) == 0 {
		return batch.MaxTime
	}
	return g.in.due(g.times[0])
}

// drain takes out the groups whose earliest window is due, and emits them in order.
func (g *groups) drain(watermark int64, take func([]int32) *batch.Batch, emit emitter) error {
	if g.in.clock.Lag == Never && watermark < batch.MaxTime {
		return nil
	}
	g.index()
	var ids []int32
	for len(g.times) > 0 && g.in.due(g.times[0]) <= watermark {
		ids = append(ids, g.sorted(g.takeFirst())...)
	}
	err := inPieces(ids, take, emit)
	g.compact()
	return err
}

func (g *groups) compact() {
	if 2*g.taken > g.table.Len() {
		g.rebuild()
	}
}

func (g *groups) rebuild() {
	fresh := newGroups(g.spec, g.in)
	mustMerge(inPieces(g.live(), g.partial, fresh.merge))
	*g = *fresh
}
