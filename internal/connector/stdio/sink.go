package stdio

import (
	"context"
	"errors"
	"io"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Target is standard output.
type Target struct{ connector.Encoding }

// ReadSink reads the options of the connector stdout.
func ReadSink(r *spec.OptionReader, sink spec.Sink) connector.Target {
	return Target{Encoding: connector.ReadEncoding(r, sink, "json")}
}

// Open returns a sink on the host's standard output.
func (t Target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	if host.Stdout == nil {
		return nil, errors.New("a node has no standard output: write to a file, or follow the query with weir tail")
	}
	encoder, err := t.Encoder(schema)
	if err != nil {
		return nil, err
	}
	return NewSink(host.Stdout, nil, encoder), nil
}

// NewSink returns a sink that writes to out. Closing it closes owned, unless that is nil.
func NewSink(out io.Writer, owned io.Closer, encoder format.Encoder) connector.Sink {
	return &streamSink{out: out, owned: owned, encoder: encoder, header: encoder.Header(nil)}
}

// streamSink writes to something that cannot be read back. It repeats nothing for as long as it stays open.
type streamSink struct {
	connector.Unmarked
	out     io.Writer
	owned   io.Closer // nil for standard output
	encoder format.Encoder
	header  []byte // what is still to be written of it
	buffer  []byte

	tally   connector.Tally
	written int // bytes of its delivery
}

func (s *streamSink) Write(_ context.Context, d connector.Delivery) error {
	if len(s.header) > 0 {
		n, err := s.out.Write(s.header)
		if s.header = s.header[n:]; err != nil {
			return err
		}
	}
	if s.tally.Begin(d) {
		s.written = 0
	}
	skip, passed := s.written, int64(0)
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		s.buffer = s.encoder.Append(s.buffer[:0], rows)
		text := s.buffer[min(skip, len(s.buffer)):]
		skip -= len(s.buffer) - len(text)
		if len(text) > 0 {
			n, err := s.out.Write(text)
			s.written += n
			if err != nil {
				s.report(d, passed+connector.WholeRows(s.encoder, rows, len(s.buffer)-len(text)+n))
				return err
			}
		}
		passed += int64(rows.Len)
		s.report(d, passed)
	}
	return nil
}

func (s *streamSink) report(d connector.Delivery, written int64) {
	s.tally.Reach(written)
	s.tally.Repeated = min(s.tally.Taken, s.tally.Earlier)
	s.tally.Report(d)
}

func (s *streamSink) Close() error {
	if s.owned == nil {
		return nil
	}
	return s.owned.Close()
}
