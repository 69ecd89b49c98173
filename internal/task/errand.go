package task

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/wire"
)

// errandVersion is the first byte of an errand, and of its outcome.
const errandVersion = 1

// errand is a parsed chunk that a source hands to a helper.
type errand struct {
	chunk *batch.Chunk
	admit float64
}

// outcome is what an edge made of an errand.
type outcome struct {
	tally operator.Tally
	parts []operator.Part
	cost  time.Duration
	// admitted is about how many rows were not shed. It is not sent back.
	admitted int64
}

// encode leaves out the columns that the query does not read.
func (e errand) encode(needed []bool) []byte {
	c := e.chunk
	w := wire.Writer{Data: make([]byte, 0, c.Rows.Size()+1024)}
	w.Byte(errandVersion)
	w.Float(e.admit)
	w.Text(c.Origin)
	rows := batch.Batch{Len: c.Rows.Len}
	for i := 0; i < len(needed) && rows.Len > 0; i++ {
		if needed[i] {
			rows.Columns = append(rows.Columns, c.Rows.Columns[i])
		}
	}
	rows.Encode(&w)
	for _, values := range [][]int64{c.Watermarks, c.Lines} {
		(&batch.Batch{Len: len(values), Columns: []batch.Column{{Type: batch.BigInt, Ints: values}}}).Encode(&w)
	}
	w.Count(len(c.Rejects))
	for _, reject := range c.Rejects {
		w.Int(reject.Line)
		w.Text(reject.Reason)
		w.Text(reject.Text)
	}
	for _, reject := range c.Rejects {
		w.Text(reject.Origin)
	}
	return w.Data
}

func decodeErrand(data []byte, columns batch.Schema, needed []bool) (errand, error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != errandVersion {
		return errand{}, fmt.Errorf("errand version %d is not known to this release", version)
	}
	e := errand{admit: r.Float(), chunk: &batch.Chunk{Origin: r.Text(), Rows: batch.New(columns)}}
	c := e.chunk
	sent, err := batch.Decode(&r)
	if err != nil {
		return errand{}, err
	}
	c.Rows.Len = sent.Len
	for i := 0; i < len(needed) && sent.Len > 0; i++ {
		if !needed[i] {
			continue
		}
		if len(sent.Columns) == 0 || sent.Columns[0].Type != columns[i].Type {
			return errand{}, wire.ErrCorrupt
		}
		c.Rows.Columns[i], sent.Columns = sent.Columns[0], sent.Columns[1:]
	}
	for _, values := range []*[]int64{&c.Watermarks, &c.Lines} {
		list, err := batch.Decode(&r)
		if err != nil || !list.Fits(batch.Schema{{Type: batch.BigInt}}) || list.Len != 0 && list.Len != sent.Len {
			return errand{}, wire.ErrCorrupt
		}
		*values = list.Columns[0].Ints
	}
	for range r.Count() {
		c.Rejects = append(c.Rejects, batch.Reject{Line: r.Int(), Reason: r.Text(), Text: r.Text()})
	}
	// An older node sends no origins.
	for i := 0; i < len(c.Rejects) && len(r.Data) > 0; i++ {
		c.Rejects[i].Origin = r.Text()
	}
	if !(e.admit >= 0 && e.admit <= 1) || sent.Len > maxErrandRows {
		r.Fail()
	}
	return e, r.Err()
}

// maxErrandRows bounds an errand with no columns, whose size says nothing of its length.
const maxErrandRows = 1 << 24

// run does an errand on an empty edge, and leaves it empty.
func (e errand) run(edge Edge) (o outcome, err error) {
	o.admitted = int64(math.Round(e.admit * float64(e.chunk.Rows.Len)))
	o.cost = schedule.Measure(func() {
		o.tally, err = edge.Push(e.chunk, e.admit)
		o.parts = edge.Flush()
	})
	return o, err
}

func (h *Host) encodeOutcome(o outcome) []byte {
	w := wire.Writer{Data: []byte{errandVersion}}
	for _, count := range []int64{o.tally.Late, o.tally.Errors, o.tally.Shed, int64(o.cost)} {
		w.Uint(uint64(count))
	}
	w.Count(len(o.tally.Problems))
	for _, problem := range o.tally.Problems {
		w.Text(problem)
	}
	w.Bytes(h.packParts(o.parts))
	return w.Data
}

func (h *Host) decodeOutcome(data []byte) (o outcome, err error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != errandVersion {
		return o, fmt.Errorf("errand version %d is not known to this release", version)
	}
	o.tally, o.cost = operator.Tally{Late: int64(r.Uint()), Errors: int64(r.Uint()), Shed: int64(r.Uint())}, time.Duration(r.Uint())
	for range r.Count() {
		o.tally.Problems = addNotes(o.tally.Problems, r.Text())
	}
	body := r.Bytes()
	if slices.Min([]int64{o.tally.Late, o.tally.Errors, o.tally.Shed, int64(o.cost)}) < 0 {
		r.Fail()
	}
	if err = r.Err(); err == nil {
		o.parts, err = h.unpackParts(body)
	}
	return o, err
}

// Help does the errands of another node's source on the given edge, until the connection or ctx ends. It keeps nothing
// between errands, so losing it costs only the time to do them again.
func (h *Host) Help(ctx context.Context, conn *link.Conn, q *Query, hello Hello, edge Edge) error {
	source, _ := hello.Layout.Find(hello.Task)
	input, fraction := q.Inputs[source.Input], 1/float64(len(hello.Layout.Sources()))
	cpu := h.CPU.Share(q.Tuning().Weight * fraction)
	defer cpu.Close()
	var admitted atomic.Int64
	defer h.Admission.AddHelper(conn, cpu, admitted.Load)()
	conn.Configure(q.linkOptions(fraction))
	for reply := []byte{errandVersion}; ; { // the first says that it is ready
		if err := conn.Send(ctx, reply); err != nil {
			return err
		}
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		if stopped := cpu.Run(ctx, func() {
			var o outcome
			o, err = h.runErrand(message, input.Source.Columns, input.Needed, edge)
			admitted.Add(o.admitted)
			reply = h.encodeOutcome(o)
		}); stopped != nil {
			return stopped
		}
		if err != nil {
			return err
		}
	}
}

func (h *Host) runErrand(packed []byte, columns batch.Schema, needed []bool, edge Edge) (outcome, error) {
	data, err := h.Packer.Unpack(packed)
	if err != nil {
		return outcome{}, err
	}
	e, err := decodeErrand(data, columns, needed)
	if err != nil {
		return outcome{}, err
	}
	return e.run(edge)
}
