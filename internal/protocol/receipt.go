package protocol

import "github.com/weirstream/weir/internal/engine/batch"

// Receipt says how much of a query's results its target has. A source keeps the latest, and greets each consumer with it.
// So a home that is new, or was restored from a copy, learns from the sources where to go on.
type Receipt struct {
	// Term is that of the home which wrote the results. They are those due up to Watermark, and Rows in all.
	Term      int64 `json:"n,omitempty"`
	Watermark int64 `json:"w"`
	Rows      int64 `json:"r,omitempty"`
	// Own is what had been counted after the sources.
	Own Counters `json:"o,omitzero"`
	// A source adds the greatest hold that it has been given, and its last frame that was released by number.
	Hold    int64  `json:"-"`
	Through uint64 `json:"-"`
	// Final says that the query has ended at Watermark, as at a cut-over, though its sources may have read further.
	Final bool `json:"-"`
}

// NoReceipt says that nothing has been written.
func NoReceipt() Receipt { return Receipt{Watermark: batch.MinTime, Hold: batch.MinTime} }

// Join returns what holds by either receipt. The term is that of the one which has got further.
func (r Receipt) Join(other Receipt) Receipt {
	if other.Watermark > r.Watermark || other.Through > r.Through {
		r.Term = other.Term
	}
	r.Watermark, r.Rows, r.Own = max(r.Watermark, other.Watermark), max(r.Rows, other.Rows), r.Own.Max(other.Own)
	r.Hold, r.Through, r.Final = max(r.Hold, other.Hold), max(r.Through, other.Through), r.Final || other.Final
	return r
}

// codeWritten codes the part that a release has.
func (r *Receipt) codeWritten(c codec) {
	c.ints(&r.Term, &r.Rows)
	c.times(&r.Watermark)
	if c.has(r.Own != Counters{}) {
		r.Own.code(c)
	}
}

func (r *Receipt) code(c codec) {
	r.codeWritten(c)
	c.times(&r.Hold)
	c.uints(&r.Through)
	c.bools(&r.Final)
}

// Encode returns the receipt as a source stores it.
func (r Receipt) Encode() []byte { return encode(r.code) }

// Decode undoes Encode, on a receipt that is empty.
func (r *Receipt) Decode(data []byte) error { return decode(data, r.code) }
