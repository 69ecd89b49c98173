package task

import (
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/wire"
)

// Counters say what became of the rows read. They are totals since the query began.
type Counters struct {
	Read     int64 `json:"read,omitempty"`
	Rejected int64 `json:"rejected,omitempty"`
	Errors   int64 `json:"errors,omitempty"`
	Late     int64 `json:"late,omitempty"`
	Shed     int64 `json:"shed,omitempty"`
	Lost     int64 `json:"lost,omitempty"`
	// Gaps counts the losses of an unknown number of rows.
	Gaps int64 `json:"gaps,omitempty"`
	// RawBytes is the size of the input as it was read.
	RawBytes int64 `json:"raw_bytes,omitempty"`
	// Repeated counts rows that may have been read twice, and Rereads the times that an unknown number were. Frames do
	// not carry these two.
	Repeated int64 `json:"repeated,omitempty"`
	Rereads  int64 `json:"rereads,omitempty"`

	// A source task that reaches the end of its input sets that input's bit in Useless if it rejected all of its rows,
	// and in Useful if it accepted any.
	Useless uint64 `json:"useless,omitempty"`
	Useful  uint64 `json:"useful,omitempty"`
}

// framedFields is how many of the fields a frame carries.
const framedFields = 8

func (c *Counters) fields() [10]*int64 {
	return [...]*int64{&c.Read, &c.Rejected, &c.Errors, &c.Late, &c.Shed, &c.Lost, &c.Gaps, &c.RawBytes, &c.Repeated, &c.Rereads}
}

// Plus returns the sums.
func (c Counters) Plus(other Counters) Counters {
	for i, field := range c.fields() {
		*field += *other.fields()[i]
	}
	c.Useless, c.Useful = c.Useless|other.Useless, c.Useful|other.Useful
	return c
}

// Minus returns by how much each total is the greater, if it is.
func (c Counters) Minus(other Counters) Counters {
	for i, field := range c.fields() {
		*field = max(0, *field-*other.fields()[i])
	}
	return c
}

// Max merges two views of the same totals, either of which may be stale.
func (c Counters) Max(other Counters) Counters {
	for i, field := range c.fields() {
		*field = max(*field, *other.fields()[i])
	}
	c.Useless, c.Useful = c.Useless|other.Useless, c.Useful|other.Useful
	return c
}

func (c *Counters) count(tally operator.Tally) {
	c.Late += tally.Late
	c.Errors += tally.Errors
	c.Shed += tally.Shed
}

func (c *Counters) encode(w *wire.Writer) {
	fields := c.fields()
	for _, field := range fields[:framedFields] {
		w.Int(*field)
	}
	w.Uint(c.Useless)
	w.Uint(c.Useful)
}

func (c *Counters) decode(r *wire.Reader) {
	fields := c.fields()
	for _, field := range fields[:framedFields] {
		*field = r.Int()
	}
	c.Useless, c.Useful = r.Uint(), r.Uint()
}
