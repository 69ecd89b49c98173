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

// tally is a sink's account of its latest delivery.
type tally struct {
	Progress
	delivery string
	// earlier is how many of the first rows the target may have got before the sink was opened.
	earlier int64
}

// begin starts a try, and reports whether it is this sink's first at the delivery.
func (t *tally) begin(d Delivery) bool {
	if d.Again && d.ID == t.delivery {
		return false
	}
	*t = tally{delivery: d.ID}
	if d.Before != nil {
		t.earlier = d.Before.Sent
	} else if d.Again {
		t.earlier = math.MaxInt64
	}
	return true
}

// report passes the counts on, joined with those from before the sink was opened.
func (t *tally) report(d Delivery) {
	if d.Report == nil {
		return
	}
	p := t.Progress
	p.Sent = max(p.Sent, t.earlier)
	if d.Before != nil {
		p.Taken, p.Repeated = max(p.Taken, d.Before.Taken), min(p.Repeated+d.Before.Repeated, p.Sent)
	}
	d.Report(p)
}

// reach notes that the target has the first n rows.
func (t *tally) reach(n int64) { t.Taken, t.Sent = max(t.Taken, n), max(t.Sent, n) }

// target is a sink's options, checked.
type target interface {
	open(host *Host, schema batch.Schema) (Sink, error)
}

// CheckSink reports a fault in a sink's options, as a *spec.OptionError. It does no I/O.
func CheckSink(sink spec.Sink) error {
	_, err := readTarget(sink)
	return err
}

// OpenSink opens a sink for rows of a schema. It does not wait for the network.
func OpenSink(host *Host, sink spec.Sink, schema batch.Schema) (Sink, error) {
	t, err := readTarget(sink)
	if err != nil {
		return nil, err
	}
	return t.open(host, schema)
}

func readTarget(sink spec.Sink) (target, error) {
	r := sink.Options.Reader()
	var t target
	switch r.Choice("connector", "file", "file", "stdout", "webhook", "mqtt", "kafka", "nats", "prometheus", "go") {
	case "go":
		t = readRegisteredTarget(r)
	case "file":
		t = readFileTarget(r, sink)
	case "stdout":
		t = stdoutTarget{readEncoding(r, sink, "json")}
	case "webhook":
		t = readWebhook(r, sink)
	case "mqtt":
		t = readMQTTTarget(r, sink)
	case "kafka":
		t = readKafkaTarget(r, sink)
	case "nats":
		t = readNATSTarget(r, sink)
	case "prometheus":
		t = readPrometheus(r, sink)
	}
	return t, r.Done()
}

func noColumn(key, name string, schema batch.Schema) error {
	return &spec.OptionError{Key: key, Message: fmt.Sprintf("%s: the query has no column %s%s", key, name, spec.Hint(name, schema.Names()))}
}

// encoding is a sink's format.
type encoding struct {
	name    string
	options spec.Options
}

func readEncoding(r *spec.OptionReader, sink spec.Sink, fallback string) encoding {
	return encoding{name: format.ReadOutput(r, fallback), options: sink.Options}
}

func (e encoding) encoder(schema batch.Schema) (format.Encoder, error) {
	return format.NewEncoder(e.name, schema, e.options)
}

// wholeRows returns how many of the rows fit in the first size bytes of their text.
func wholeRows(encoder format.Encoder, rows *batch.Batch, size int) int64 {
	var text []byte
	for i := range rows.Len {
		text = encoder.Append(text[:0], rows.Slice(i, i+1))
		if size -= len(text); size < 0 {
			return int64(i)
		}
	}
	return int64(rows.Len)
}

// unmarked is part of a sink whose target has no positions.
type unmarked struct{}

func (unmarked) Mark() ([]byte, error) { return nil, nil }

// valueText writes a value that is not NULL as a label or a key. An interval is in seconds.
func valueText(c *batch.Column, i int) string {
	switch c.Type {
	case batch.Boolean:
		return strconv.FormatBool(c.Ints[i] != 0)
	case batch.BigInt:
		return strconv.FormatInt(c.Ints[i], 10)
	case batch.HugeInt:
		return string(c.Wides[i].AppendDigits(nil))
	case batch.Double:
		return strconv.FormatFloat(c.Floats[i], 'g', -1, 64)
	case batch.Timestamp:
		return time.Unix(0, c.Ints[i]).UTC().Format(time.RFC3339Nano)
	case batch.Interval:
		return strconv.FormatFloat(time.Duration(c.Ints[i]).Seconds(), 'g', -1, 64)
	default:
		return string(c.At(i))
	}
}
