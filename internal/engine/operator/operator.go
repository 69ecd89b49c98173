package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/wire"
)

// Operator is a step of a query that keeps state. Graphs, edges and roots know one by this interface alone.
type Operator interface {
	// prune returns an operator that need make only these columns, and the columns which that one reads of each input.
	prune(needed []bool, inputs []Input) (Operator, [][]bool)
	// define says what its output means, given its inputs side by side: see id.go.
	define(in meaning) meaning
	// key is the same for operators that compute the same from the same columns: see key.go.
	key() string
	// traits describes the operator for inputs with these clocks.
	traits(clocks []Clock) traits
	// newCollector returns what an edge does with the rows for an input.
	newCollector(in *inlet) collector
	newState(s *stage) state
}

// traits is what must be known of an operator to place it, to drive it, and to rebuild its state.
type traits struct {
	inputs []inputTraits
	// granularity, with the steps and lags of the clocks, divides every due time.
	granularity int64
	// cumulative is set if a key's state rests on every row that it has had, so that only a snapshot can release them.
	cumulative bool
	// monotonic is set if a missing row can make a result absent, but never wrong.
	monotonic bool
	// summarises is set if each result stands for all the rows of a window.
	summarises bool
	// expands is set if the results of a long advance can be far larger than the state.
	expands bool
	// withholds is set if it calls [runtime.withhold] once input has been missed.
	withholds bool
	// needs has the extensions that its state calls.
	needs []extension.Need
}

// inputTraits describes one input of an operator, and the parts that edges send to it.
type inputTraits struct {
	// retention is how long after its time a row can still affect the output, other than through cumulative state.
	retention int64
	// gap is how long after its time a row is at least kept back, as by a session.
	gap int64
	// keys are the columns of parts by which the state falls into independent shares.
	keys []int
	// due returns when the first result that needs a row with time t is due.
	due func(t int64) int64
	// end, if set, returns the latest time that a row of a part covers. Otherwise that is its own time.
	end func(rows *batch.Batch, row int) int64
	// count, if set, returns how many of the source's rows a row of a part stands for.
	count func(rows *batch.Batch, row int) int64
	// combines, if set, is the aggregate by which parts can be merged on their way to the root.
	combines *Aggregate
	// edgeVerb says what an edge does of the operator's work, if anything, and edgeNeeds what it calls to do so.
	edgeVerb  string
	edgeNeeds []extension.Need
}

// state is an operator's memory in one root. Most are made of a [queue] of rows, [keyed] values and [timers].
type state interface {
	// add takes in rows from another stage, and unless the state is a [merger] also those of a part.
	add(side int, rows *batch.Batch)
	// deadline returns the next watermark after the given one at which anything falls due, or MaxTime.
	deadline(watermark int64) int64
	// advance emits what falls due after the runtime's watermark, and up to another.
	advance(rt *runtime, to int64, emit emitter) error
	// replayAfter returns a time such that later input is enough to rebuild every result that falls due after a
	// watermark. It is MaxTime if the inputs' retention says all.
	replayAfter(watermark int64) int64
	size() int
	save(w *wire.Writer)
	load(r *wire.Reader) error
}

// merger is a state whose parts are partial aggregates.
type merger interface {
	merge(partial *batch.Batch) error
}

// runtime is what a root shares with its states.
type runtime struct {
	pass
	watermark int64
	missed    int64 // input up to this event time may be missing
	withheld  int64 // results that are due up to this watermark may be partial, and are not emitted
}

// withhold keeps back the query's results that are due up to a watermark.
func (rt *runtime) withhold(upTo int64) { rt.withheld = max(rt.withheld, upTo) }
