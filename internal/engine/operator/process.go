package operator

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Process gives each key's rows, in order of time, to a registered operator, and keeps the state that it returns. Its
// output has a row for each one that the operator emits: the input's columns, and then the emitted ones.
type Process struct {
	Name string
	Exchange
	Keys    []int
	Outside *Outside
}

func (k *Process) define(in meaning) meaning {
	return k.Exchange.define(in.after("process %q by %q", k.Name, in.of(k.Keys...)))
}

func (k *Process) newCollector(in *inlet) collector { return &rowCollector{shape: in.layout} }

func (k *Process) traits(clocks []Clock) traits {
	return traits{
		inputs:     []inputTraits{{retention: clocks[0].Lag, keys: k.Keys, due: clocks[0].due}},
		cumulative: true, needs: []extension.Need{{Kind: extension.OperatorKind, Name: k.Name}},
	}
}

func (k *Process) prune(needed []bool, inputs []Input) (Operator, [][]bool) {
	return k, [][]bool{with(needed[:len(inputs[0].Types)], slices.Concat(k.Sent, k.Keys)...)}
}

func (k *Process) newState(s *stage) state {
	return &processing{queue: newQueue(s.inlets[0]), spec: k, states: newKeyed[[]byte]([]batch.Type{batch.Blob}), decoder: newJSONDecoder(k.Gives)}
}

// processing is a Process's state.
type processing struct {
	queue
	spec *Process
	// states is keyed by what writeKey gives. used of them are not empty, and those hold so many bytes.
	states      keyed[[]byte]
	used, bytes int
	decoder     *format.Decoder
}

func (k *processing) size() int                    { return k.queue.size() + k.states.size() + k.bytes }
func (k *processing) add(_ int, rows *batch.Batch) { k.rows.Append(rows) }

func (k *processing) set(id int32, state []byte) {
	old := k.states.values[id]
	k.used += min(1, len(state)) - min(1, len(old))
	k.bytes += len(state) - len(old)
	k.states.values[id] = bytes.Clone(state)
}

// inUse returns the keys whose states are not empty.
func (k *processing) inUse() []int32 {
	return slices.DeleteFunc(keys.Sequence[int32](len(k.states.values)), func(id int32) bool { return len(k.states.values[id]) == 0 })
}

func (k *processing) advance(rt *runtime, to int64, emit emitter) error {
	due := k.release(to)
	if len(due) == 0 {
		return nil
	}
	err := inPieces(k.sort(due), k.rows.Take, func(rows *batch.Batch) error { return k.process(&rt.pass, rows, emit) })
	k.compact()
	if 2*k.used < len(k.states.values) {
		k.states.keep(k.inUse())
	}
	return err
}

func (k *processing) process(p *pass, rows *batch.Batch, emit emitter) error {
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
	ids := k.find(rows)
	var scratch []byte
	for row, line := range splitLines(k.spec.encode(rows)) {
		// The operator works on a copy, so that a row on which it fails changes nothing.
		scratch = append(scratch[:0], k.states.values[ids[row]]...)
		var state []byte
		err := extension.Guard(func() (err error) {
			state, err = operate(scratch, line, collect)
			return err
		})
		if err == nil && len(made.Rejects) > 0 {
			err = fmt.Errorf("it emitted a row that does not fit its columns: %s", made.Rejects[0].Reason)
		}
		made.Rejects = nil
		if err != nil {
			made.Rows.Truncate(len(parents))
			p.fail(flow{}, 0, fmt.Sprintf("the operator %s fails on a row: %s", k.spec.Name, format.Visible(err.Error())))
			continue
		}
		k.set(ids[row], state)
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

// find returns the number of each row's key.
func (k *processing) find(rows *batch.Batch) []int32 {
	columns, written := pick(rows, k.spec.Keys), batch.Column{Type: batch.Blob}
	var key wire.Writer
	for row := range rows.Len {
		key.Data = key.Data[:0]
		writeKey(&key, columns, row)
		written.AppendBytes(key.Data)
	}
	return k.states.find(nil, []batch.Column{written}, rows.Len)
}

// writeKey gives equal bytes for rows that GROUP BY would put together, but takes JSON as it is written. Snapshots hold them.
func writeKey(w *wire.Writer, columns []batch.Column, row int) {
	for i := range columns {
		c := &columns[i]
		w.Bool(c.IsNull(row))
		switch {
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

func (k *processing) save(w *wire.Writer) {
	k.queue.save(w)
	w.Count(k.used)
	for _, id := range k.inUse() {
		w.Bytes(k.states.table.Keys.Columns[0].At(int(id)))
		w.Bytes(k.states.values[id])
	}
}

func (k *processing) load(r *wire.Reader) error {
	if err := k.queue.load(r); err != nil {
		return err
	}
	for range r.Count() {
		key := batch.Column{Type: batch.Blob}
		key.AppendBytes(r.Bytes())
		k.set(k.states.find(nil, []batch.Column{key}, 1)[0], r.Bytes())
	}
	return r.Err()
}
