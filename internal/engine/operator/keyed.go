package operator

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/wire"
)

// entryBytes is what a key costs beyond its own bytes and its state's.
const entryBytes = 80

// Keyed gives each key's rows, in order of time, to a registered operator, and keeps the state that it returns. Its
// output has a row for each one that the operator emits: the input's columns, and then the emitted ones.
type Keyed struct {
	Name string
	Exchange
	Keys    []int
	Outside *Outside
}

func (k *Keyed) key() string {
	return fmt.Sprintf("keyed %s%s %d", k.Name, exchangeKey(k.Exchange), k.Keys)
}

func (k *Keyed) grain() int64                     { return 0 }
func (k *Keyed) splitKeys(*inlet) []int           { return k.Keys }
func (k *Keyed) newCollector(in *inlet) collector { return &rowCollector{shape: in.layout} }

// A state rests on every row that its key has had, so only a snapshot can release them.
func (k *Keyed) reach(*stage, int) int64 { return Never }

func (k *Keyed) prune(needed []bool, inputs []Input) (Operator, [][]bool) {
	return k, [][]bool{with(needed[:len(inputs[0].Types)], slices.Concat(k.Sent, k.Keys)...)}
}

func (k *Keyed) newState(s *stage) state {
	return &keyedStates{queue: newQueue(s.inlets[0]), spec: k, states: map[string][]byte{}, decoder: newJSONDecoder(k.Gives)}
}

// NeedsSnapshots reports whether some state outlives every watermark, so that its input is never released otherwise.
func (g *Graph) NeedsSnapshots() bool {
	return slices.ContainsFunc(g.stages, func(s *stage) bool { _, keyed := s.Operator.(*Keyed); return keyed })
}

// echo is reach for a query that starts in mid-stream, and whose Keyed stages start afresh with it.
func (in *inlet) echo() int64 {
	if _, keyed := in.stage.Operator.(*Keyed); keyed {
		return Later(in.clock.Lag, in.stage.echo())
	}
	return Later(in.stage.reach(in.stage, in.side), in.stage.echo())
}

// echo is likewise the stage's delay.
func (s *stage) echo() int64 {
	if s.delay != Never {
		return s.delay
	}
	var delay int64
	for _, out := range s.outlets {
		if out.to.stage != nil {
			delay = max(delay, Later(out.to.echo(), -out.to.clock.Early))
		}
	}
	return delay
}

// keyedStates is a Keyed's state.
type keyedStates struct {
	queue
	spec    *Keyed
	states  map[string][]byte
	bytes   int
	decoder *format.Decoder
}

func (k *keyedStates) next(int64) int64             { return k.queue.next() }
func (k *keyedStates) size() int                    { return k.queue.size() + k.bytes }
func (k *keyedStates) add(_ int, rows *batch.Batch) { k.rows.Append(rows) }

func (k *keyedStates) merge(side int, rows *batch.Batch) error {
	k.add(side, rows)
	return nil
}

func (k *keyedStates) set(key string, state []byte) {
	if old, known := k.states[key]; known {
		k.bytes -= entryBytes + len(key) + len(old)
	}
	if len(state) == 0 {
		delete(k.states, key)
		return
	}
	k.states[key], k.bytes = state, k.bytes+entryBytes+len(key)+len(state)
}

func (k *keyedStates) advance(p *pass, _, to int64, emit emitter) error {
	due := k.release(to)
	if len(due) == 0 {
		return nil
	}
	err := inPieces(k.sort(due), k.rows.Take, func(rows *batch.Batch) error { return k.process(p, rows, emit) })
	k.tidy()
	return err
}

func (k *keyedStates) process(p *pass, rows *batch.Batch, emit emitter) error {
	operate := k.spec.Outside.Operators[k.spec.Name]
	if operate == nil {
		return fmt.Errorf("operator %s: %w", k.spec.Name, errMissing)
	}
	made := batch.Chunk{Rows: batch.New(k.spec.Gives)}
	var parents []int32
	flush := func() error {
		out := flow{Batch: rows.Take(parents)}.extended(made.Rows.Columns...)
		made.Rows, parents = batch.New(k.spec.Gives), parents[:0]
		return cut(out.Batch, emit)
	}
	collect := func(row json.RawMessage) { k.decoder.DecodeMessage(&made, row, time.Time{}) }
	keyColumns := pick(rows, k.spec.Keys)
	var key wire.Writer
	var scratch []byte
	for row, line := range splitLines(k.spec.encode(rows)) {
		key.Data = key.Data[:0]
		writeKey(&key, keyColumns, row)
		// The operator works on a copy, so that a row on which it fails changes nothing.
		scratch = append(scratch[:0], k.states[string(key.Data)]...)
		var state []byte
		err := extension.Guard(func() (err error) {
			state, err = operate(scratch, line, collect)
			return err
		})
		if err == nil && len(made.Rejects) > 0 {
			err = fmt.Errorf("it emitted a row that does not fit its columns: %s", made.Rejects[0].Reason)
		}
		if made.Rejects = nil; err != nil {
			made.Rows.Truncate(len(parents))
			p.fail(flow{}, 0, fmt.Sprintf("the operator %s fails on a row: %s", k.spec.Name, format.Visible(err.Error())))
			continue
		}
		k.set(string(key.Data), bytes.Clone(state))
		for len(parents) < made.Rows.Len {
			parents = append(parents, int32(row))
		}
		if len(parents) >= pieceRows || made.Rows.Size() >= pieceBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if len(parents) == 0 {
		return nil
	}
	return flush()
}

// writeKey gives equal bytes for rows that GROUP BY would put together, but takes JSON as it is written. Snapshots hold them.
func writeKey(w *wire.Writer, columns []batch.Column, row int) {
	for i := range columns {
		c := &columns[i]
		switch w.Bool(c.IsNull(row)); {
		case c.IsNull(row):
		case c.Type.IsBytes():
			w.Bytes(c.At(row))
		case c.Type == batch.HugeInt:
			w.Int(c.Wides[row].Hi)
			w.Uint(c.Wides[row].Lo)
		case c.Type != batch.Double:
			w.Int(c.Ints[row])
		case c.Floats[row] == 0: // of either sign
			w.Text("0")
		default:
			w.Text(fmt.Sprint(c.Floats[row]))
		}
	}
}

func (k *keyedStates) save(w *wire.Writer) {
	k.queue.save(w)
	w.Count(len(k.states))
	for _, key := range slices.Sorted(maps.Keys(k.states)) {
		w.Text(key)
		w.Bytes(k.states[key])
	}
}

func (k *keyedStates) load(r *wire.Reader) error {
	if err := k.queue.load(r); err != nil {
		return err
	}
	for range r.Count() {
		k.set(r.Text(), bytes.Clone(r.Bytes()))
	}
	return r.Err()
}
