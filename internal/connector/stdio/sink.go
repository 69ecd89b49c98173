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
type Target struct{ format.Output }

// ReadSink reads the options of the connector stdout.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	return Target{Output: format.ReadOutput(r, "json")}
}

// Open returns a sink on the host's standard output.
func (t Target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	if host.Stdout == nil {
		return nil, errors.New("a node has no standard output: write to a file, or follow the query with weir tail")
	}
	return NewSink(host.Stdout, nil, t.Encoder(schema)), nil
}

// NewSink returns a sink that writes to out. Closing it closes owned, unless that is nil.
func NewSink(out io.Writer, owned io.Closer, encoder format.Encoder) connector.Sink {
	return &streamSink{out: out, owned: owned, text: connector.TextWriter{Encoder: encoder, Repeats: true}, header: encoder.Header(nil)}
}

// streamSink writes to something that cannot be read back. It repeats nothing for as long as it stays open.
type streamSink struct {
	connector.Unmarked
	out     io.Writer
	owned   io.Closer // nil for standard output
	text    connector.TextWriter
	header  []byte // what is still to be written of it
	written int    // bytes of the latest delivery
}

func (s *streamSink) Write(_ context.Context, d connector.Delivery) error {
	if len(s.header) > 0 {
		n, err := s.out.Write(s.header)
		if s.header = s.header[n:]; err != nil {
			return err
		}
	}
	if s.text.Begin(d) {
		s.written = 0
	}
	skip := s.written
	return s.text.WriteRows(d, func(text []byte) (left int, err error) {
		skipped := min(skip, len(text))
		skip -= skipped
		if skipped == len(text) {
			return 0, nil
		}
		n, err := s.out.Write(text[skipped:])
		s.written += n
		return len(text) - skipped - n, err
	})
}

func (s *streamSink) Close() error {
	if s.owned == nil {
		return nil
	}
	return s.owned.Close()
}
