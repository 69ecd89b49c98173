package connector

import (
	"context"
	"iter"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format"
	"github.com/weirstream/weir/internal/spec"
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
}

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

// unmarked is part of a sink whose target has no positions.
type unmarked struct{}

func (unmarked) Mark() ([]byte, error) { return nil, nil }
