package connector

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Sink is where a query's rows go. One goroutine uses it at a time.
type Sink interface {
	// Mark says where the next delivery will start. The caller commits it with the rows, and then calls Write.
	Mark() ([]byte, error)
	// Write returns once the rows are durable. After an error or a crash it is called again with the same delivery,
	// and completes it, with no repeats where the target allows.
	Write(ctx context.Context, d Delivery) error
	Close() error
}

// RowCounter is a sink on the node's own disk, which may be restored from a copy together with the node's folder.
type RowCounter interface {
	// RowsFrom returns how many rows it has from a mark on, or in all if there is no mark. It is 0 if they are not to be found.
	RowsFrom(mark []byte) int64
}

// Delivery is a run of rows that was committed as one.
type Delivery struct {
	// ID is the same on every try, and differs from that of any other delivery.
	ID   string
	Mark []byte
	// Again says that some or all of it may have been written.
	Again bool
	// Batches can be ranged more than once.
	Batches iter.Seq2[*batch.Batch, error]
	// Report, if set, is called from within Write as the delivery gets on. Once Write returns nil all rows are taken,
	// so a sink that takes them all at once, and never twice, need not call it.
	Report func(Progress)
	// Before is the last report from before the sink was opened, if no try can have followed it. Without it, any row
	// of a delivery that comes Again to a new sink may have been written.
	Before *Progress
}

// Progress counts the rows of one delivery, over all tries at it. No count falls.
type Progress struct {
	// Taken is how many the target is known to have.
	Taken int64 `json:"taken,omitempty"`
	// Repeated is how many it may have got more than once.
	Repeated int64 `json:"repeated,omitempty"`
	// Sent says that it has none but the first so many.
	Sent int64 `json:"sent,omitempty"`
}

// Tally is a sink's account of its latest delivery.
type Tally struct {
	Progress
	delivery string
	// Earlier is how many of the first rows the target may have got before the sink was opened.
	Earlier int64
}

// Begin starts a try, and reports whether it is this sink's first at the delivery.
func (t *Tally) Begin(d Delivery) bool {
	if d.Again && d.ID == t.delivery {
		return false
	}
	*t = Tally{delivery: d.ID}
	if d.Before != nil {
		t.Earlier = d.Before.Sent
	} else if d.Again {
		t.Earlier = math.MaxInt64
	}
	return true
}

// Report passes the counts on, joined with those from before the sink was opened.
func (t *Tally) Report(d Delivery) {
	if d.Report == nil {
		return
	}
	p := t.Progress
	p.Sent = max(p.Sent, t.Earlier)
	if d.Before != nil {
		p.Taken, p.Repeated = max(p.Taken, d.Before.Taken), min(p.Repeated+d.Before.Repeated, p.Sent)
	}
	d.Report(p)
}

// Reach notes that the target has the first n rows.
func (t *Tally) Reach(n int64) { t.Taken, t.Sent = max(t.Taken, n), max(t.Sent, n) }

// Target is a sink's options, checked.
type Target interface {
	Open(host *Host, schema batch.Schema) (Sink, error)
}

// NoColumn is the fault of an option that names no column of the query.
func NoColumn(key, name string, schema batch.Schema) error {
	return &spec.OptionError{Key: key, Message: fmt.Sprintf("%s: the query has no column %s%s", key, name, spec.Hint(name, schema.Names()))}
}

// TextWriter writes deliveries as text, and reports how many rows have been written whole.
type TextWriter struct {
	Tally
	format.Encoder
	// Repeats says that the Earlier rows are written again.
	Repeats bool
	buffer  []byte
}

// WriteRows gives the text of each batch to write, which returns how many bytes at its end a fault has kept out.
func (w *TextWriter) WriteRows(d Delivery, write func(text []byte) (left int, err error)) error {
	written := int64(0)
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		w.buffer = w.Append(w.buffer[:0], rows)
		left, err := write(w.buffer)
		written += int64(rows.Len)
		for i := rows.Len; left > 0 && i > 0; i-- {
			left -= len(w.Append(w.buffer[:0], rows.Slice(i-1, i)))
			written--
		}
		w.Reach(written)
		if w.Repeats {
			w.Repeated = max(w.Repeated, min(written, w.Earlier))
		}
		w.Report(d)
		if err != nil {
			return err
		}
	}
	return nil
}

// Unmarked is part of a sink whose target has no positions.
type Unmarked struct{}

func (Unmarked) Mark() ([]byte, error) { return nil, nil }

// ValueText writes a value that is not NULL as a label or a key. An interval is in seconds.
func ValueText(c *batch.Column, i int) string {
	switch {
	case c.Type == batch.Double:
		return strconv.FormatFloat(c.Floats[i], 'g', -1, 64)
	case c.Type == batch.Interval:
		return strconv.FormatFloat(time.Duration(c.Ints[i]).Seconds(), 'g', -1, 64)
	case c.Type.IsBytes():
		return string(c.At(i))
	}
	return string(format.AppendValue(nil, c, i))
}
