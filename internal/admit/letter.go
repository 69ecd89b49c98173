package admit

import (
	"encoding/binary"
	"math"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/wire"
)

// A letter is its version, and then any number of notes.
const letterVersion = 2

const maxPaths = 16 // and helpers

// note is one of the optimiser's messages. On its way downstream it also carries the stream's course.
type note struct {
	message flow.Message
	course  *course
}

func (n note) appendTo(letter []byte) []byte {
	message, err := n.message.MarshalBinary()
	if err != nil {
		return letter
	}
	w := wire.Writer{Data: letter}
	if len(letter) == 0 {
		w.Byte(letterVersion)
	}
	w.Bytes(message)
	w.Bool(n.course != nil)
	if c := n.course; c != nil {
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

// readLetter returns a letter's notes, up to the first fault.
func readLetter(letter []byte) (notes []note) {
	r := wire.Reader{Data: letter}
	if r.Byte() != letterVersion {
		return nil
	}
	for len(r.Data) > 0 {
		var n note
		err := n.message.UnmarshalBinary(r.Bytes())
		if r.Bool() {
			n.course = readCourse(&r)
		}
		if err != nil || r.Err() != nil {
			break
		}
		notes = append(notes, n)
	}
	return notes
}

func readCourse(r *wire.Reader) *course {
	c := &course{routeKey: routeKey{r.Text(), uint32(r.Uint())}, consumer: r.Text()}
	for range r.Count() {
		if c.paths = append(c.paths, r.Text()); len(c.paths) > maxPaths {
			r.Fail()
			break
		}
	}
	c.worker, c.whole, c.heldBy = uint32(r.Uint()), r.Bool(), r.Text()
	readAmounts(r, &c.weight, &c.rate, &c.claim, &c.split)
	for range r.Count() {
		h := helper{node: r.Text(), conn: uint32(r.Uint())}
		readAmounts(r, &h.part)
		if c.helpers = append(c.helpers, h); len(c.helpers) > maxPaths {
			r.Fail()
			break
		}
	}
	if len(c.helpers) > 0 {
		readAmounts(r, &c.rows, (*float64)(&c.backPerRow))
	}
	return c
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
