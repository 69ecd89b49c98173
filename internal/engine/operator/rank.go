package operator

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// Numbering says how a Rank numbers rows that tie.
type Numbering int

// The numberings, as SQL's row_number, rank and dense_rank give them.
const (
	RowNumber Numbering = iota
	WithGaps
	Dense
)

// Rank sorts rows as they fall due, and appends each one's number within its time and partition. It serves top-N,
// ORDER BY, and the merging of streams in order of time.
type Rank struct {
	Partition []int
	Order     []keys.Order
	Numbering Numbering
	// Keep, if set, is the greatest number that is wanted.
	Keep int64
}

func (r *Rank) define(in meaning) meaning {
	out := in.after("rank within %q numbering %d keep %d", in.of(r.Partition...), r.Numbering, r.Keep)
	for _, o := range r.Order {
		out = out.after("by %q descending %t nulls first %t", in.of(o.Column), o.Descending, o.NullsFirst)
	}
	return out.adding("number")
}

func (r *Rank) traits(clocks []Clock) traits {
	in := inputTraits{retention: clocks[0].Lag, keys: r.Partition, due: clocks[0].due}
	if r.Keep > 0 {
		in.edgeVerb = fmt.Sprintf("keep the first %d of", r.Keep)
	}
	return traits{inputs: []inputTraits{in}, summarises: true}
}

func (r *Rank) newState(s *stage) state { return &ranking{rank: r, queue: newQueue(s.inlets[0])} }

func (r *Rank) newCollector(in *inlet) collector {
	if r.Keep == 0 {
		return &rowCollector{shape: in.layout}
	}
	return &topCollector{ranking: ranking{rank: r, queue: newQueue(in)}}
}

func (r *Rank) prune(needed []bool, _ []Input) (Operator, [][]bool) {
	reads := with(needed[:len(needed)-1], r.Partition...)
	for _, order := range r.Order {
		reads[order.Column] = true
	}
	return r, [][]bool{reads}
}

// ranking is a Rank's state.
type ranking struct {
	queue
	rank *Rank
	// kept is how many rows were left when those past Keep were last dropped.
	kept int
}

func (r *ranking) add(_ int, rows *batch.Batch) {
	keys.Append(r.rows, rows)
	if r.rank.Keep > 0 && r.rows.Len > 2*r.kept+pieceRows {
		r.trim()
	}
}

// trim drops the rows that are past Keep, and returns the numbers of the rest, which it leaves in order.
func (r *ranking) trim() []int64 {
	ids, numbers := r.number(r.live())
	r.keep(ids)
	r.kept = len(ids)
	return numbers
}

// number sorts rows, and returns those that are wanted with their numbers.
func (r *ranking) number(ids []int32) (kept []int32, numbers []int64) {
	// Equal objects sort together only in canonical form.
	columns := slices.Concat(r.rows.Columns, keys.Canonical(pick(r.rows, r.rank.Partition)))
	partition := keys.Ascending(keys.Sequence[int](len(columns))[len(r.rows.Columns):]...)
	r.sortBy(columns, ids, slices.Concat(partition, r.rank.Order))
	var place, number int64
	var before int32
	kept = ids[:0]
	for i, id := range ids {
		if i > 0 && (r.in.clock.at(r.rows, int(id)) != r.in.clock.at(r.rows, int(before)) || keys.CompareRows(columns, partition, id, before) != 0) {
			place, number = 0, 0
		}
		place++
		switch {
		case r.rank.Numbering != RowNumber && place > 1 && keys.CompareRows(r.rows.Columns, r.rank.Order, id, before) == 0:
		case r.rank.Numbering == Dense:
			number++
		default:
			number = place
		}
		before = id
		if r.rank.Keep == 0 || number <= r.rank.Keep {
			kept, numbers = append(kept, id), append(numbers, number)
		}
	}
	return kept, numbers
}

func (r *ranking) advance(_ *runtime, to int64, emit emitter) error {
	due := r.release(to)
	if len(due) == 0 {
		return nil
	}
	ids, numbers := r.number(due)
	err := inPieces(ids, func(piece []int32) *batch.Batch {
		rows := r.rows.Take(piece)
		rows.Columns = append(rows.Columns, batch.Column{Type: batch.BigInt, Ints: numbers[:len(piece):len(piece)]})
		numbers = numbers[len(piece):]
		return rows
	}, emit)
	r.compact()
	r.kept = min(r.kept, r.rows.Len)
	return err
}

// topCollector sends on only the rows that rank high enough among an edge's own.
type topCollector struct {
	ranking
	// threshold, if set, is a row that has the last wanted place in its time and partition.
	threshold *batch.Batch
}

func (c *topCollector) layout() layout { return c.in.layout }

func (c *topCollector) add(rows *batch.Batch) {
	var candidates []int32
	for row := 0; c.threshold != nil && row < rows.Len; row++ {
		if !c.beaten(rows, row) {
			candidates = append(candidates, int32(row))
		}
	}
	if c.threshold != nil && len(candidates) < rows.Len {
		rows = rows.Take(candidates)
	}
	keys.Append(c.rows, rows)
	if c.rows.Len <= 2*c.kept+pieceRows/16 {
		return
	}
	if numbers := c.trim(); numbers[c.kept-1] == c.rank.Keep && len(c.rank.Order) > 0 {
		c.threshold = c.rows.Slice(c.kept-1, c.kept)
	}
}

// beaten reports whether a row is sure to rank below the threshold.
func (c *topCollector) beaten(rows *batch.Batch, row int) bool {
	if c.in.clock.at(rows, row) != c.in.clock.at(c.threshold, 0) {
		return false
	}
	for _, i := range c.rank.Partition {
		if a, b := &rows.Columns[i], &c.threshold.Columns[i]; a.IsNull(row) != b.IsNull(0) || keys.Compare(a, row, b, 0) != 0 {
			return false
		}
	}
	first := c.rank.Order[0]
	a, b := &rows.Columns[first.Column], &c.threshold.Columns[first.Column]
	sign := keys.Compare(a, row, b, 0)
	return sign != 0 && (sign < 0) == first.Descending && !a.IsNull(row) && !b.IsNull(0)
}

func (c *topCollector) flush(emit emitter) collector {
	ids, _ := c.number(c.live())
	_ = inPieces(ids, c.rows.Take, emit)
	return nil
}
