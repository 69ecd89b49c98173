package admit

import (
	"encoding/binary"
	"math"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/wire"
)

// A message between nodes is its version, and then any number of entries.
const messageVersion = 3

const maxPaths = 16 // and helpers

// entry is one of the optimiser's messages. On its way downstream it also carries the stream's header.
type entry struct {
	message flow.Message
	header  *header
}

func (n entry) appendTo(data []byte) []byte {
	w := wire.Writer{Data: data}
	if len(data) == 0 {
		w.Byte(messageVersion)
	}
	n.message.Encode(&w)
	w.Bool(n.header != nil)
	if c := n.header; c != nil {
		w.Text(c.from)
		w.Uint(uint64(c.conn))
		w.Text(c.consumer)
		w.Count(len(c.paths))
		for _, next := range c.paths {
			w.Text(next)
		}
		w.Uint(uint64(c.worker))
		w.Bool(c.whole)
		w.Text(c.heldBy)
		writeAmounts(&w, c.weight, c.rate, c.claim, c.split)
		w.Count(len(c.helpers))
		for _, h := range c.helpers {
			w.Text(h.node)
			w.Uint(uint64(h.conn))
			writeAmounts(&w, h.part)
		}
		if len(c.helpers) > 0 {
			writeAmounts(&w, c.rows, float64(c.backPerRow))
		}
	}
	return w.Data
}

// readMessage returns a message's entries, up to the first fault.
func readMessage(data []byte) (entries []entry) {
	r := wire.Reader{Data: data}
	if r.Byte() != messageVersion {
		return nil
	}
	for len(r.Data) > 0 {
		n := entry{message: flow.Decode(&r)}
		if r.Bool() {
			n.header = readHeader(&r)
		}
		if r.Err() != nil {
			break
		}
		entries = append(entries, n)
	}
	return entries
}

func readHeader(r *wire.Reader) *header {
	c := &header{routeKey: routeKey{r.Text(), uint32(r.Uint())}, consumer: r.Text()}
	for range readCount(r) {
		c.paths = append(c.paths, r.Text())
	}
	c.worker, c.whole, c.heldBy = uint32(r.Uint()), r.Bool(), r.Text()
	readAmounts(r, &c.weight, &c.rate, &c.claim, &c.split)
	for range readCount(r) {
		h := helper{node: r.Text(), conn: uint32(r.Uint())}
		readAmounts(r, &h.part)
		c.helpers = append(c.helpers, h)
	}
	if len(c.helpers) > 0 {
		readAmounts(r, &c.rows, (*float64)(&c.backPerRow))
	}
	return c
}

func readCount(r *wire.Reader) int {
	n := r.Count()
	if n > maxPaths {
		r.Fail()
		return 0
	}
	return n
}

func writeAmounts(w *wire.Writer, amounts ...float64) {
	for _, amount := range amounts {
		w.Data = binary.LittleEndian.AppendUint32(w.Data, math.Float32bits(float32(amount)))
	}
}

func readAmounts(r *wire.Reader, amounts ...*float64) {
	for _, amount := range amounts {
		if raw := r.Raw(4); raw != nil {
			*amount = float64(math.Float32frombits(binary.LittleEndian.Uint32(raw)))
		}
		if !(*amount >= 0 && *amount <= math.MaxFloat32) {
			r.Fail()
		}
	}
}
