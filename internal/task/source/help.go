package source

import (
	"cmp"
	"context"
	"math"
	"sync/atomic"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/task"
)

// outcome is what an edge made of a job.
type outcome struct {
	protocol.JobResult
	parts []operator.Part
	// admitted is about how many rows were not shed. It is not sent back.
	admitted int64
}

// operate does a job on an empty edge, and leaves it empty.
func operate(edge *operator.Edge, e protocol.Job) (o outcome, err error) {
	o.admitted = int64(math.Round(e.Admit * float64(e.Chunk.Rows.Len)))
	o.Cost = schedule.Measure(func() {
		o.Tally, err = edge.Push(e.Chunk, e.Admit)
		o.parts = edge.Flush()
	})
	return o, err
}

func encodeOutcome(h *task.Host, o outcome) []byte {
	o.Body = h.PackParts(o.parts)
	return o.Encode()
}

func decodeOutcome(h *task.Host, data []byte) (o outcome, err error) {
	if err = o.Decode(data); err == nil {
		o.parts, err = h.UnpackParts(o.Body)
	}
	return o, err
}

// Help does the jobs of another node's source on the given edge, until the connection or ctx ends. It keeps nothing
// between jobs, so losing it costs only the time to do them again.
func Help(ctx context.Context, h *task.Host, conn *link.Conn, q *task.Query, hello protocol.Hello, edge *operator.Edge) error {
	source, _ := hello.Layout.Find(hello.Task)
	input, fraction := q.Inputs[source.Input], 1/float64(len(hello.Layout.Sources()))
	cpu := h.CPU.Share(q.Tuning().Weight * fraction)
	defer cpu.Close()
	var admitted atomic.Int64
	defer h.Admission.AddHelper(conn, cpu, admitted.Load)()
	conn.Configure(q.LinkOptions(fraction))
	for reply := []byte("ready"); ; {
		if err := conn.Send(ctx, reply); err != nil {
			return err
		}
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		stopped := cpu.Run(ctx, func() {
			var o outcome
			o, err = runJob(h, message, input.Source.Schema(), input.Needed, edge)
			admitted.Add(o.admitted)
			reply = encodeOutcome(h, o)
		})
		if err := cmp.Or(stopped, err); err != nil {
			return err
		}
	}
}

func runJob(h *task.Host, packed []byte, columns batch.Schema, needed []bool, edge *operator.Edge) (outcome, error) {
	data, err := h.Packer.Unpack(packed)
	if err != nil {
		return outcome{}, err
	}
	e, err := protocol.DecodeJob(data, columns, needed)
	if err != nil {
		return outcome{}, err
	}
	return operate(edge, e)
}
