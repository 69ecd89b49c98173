package connector

import (
	"context"
	"errors"
	"io"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format"
)

type stdoutTarget struct{ encoding }

func (t stdoutTarget) open(host *Host, schema batch.Schema) (Sink, error) {
	if host.Stdout == nil {
		return nil, errors.New("a node has no standard output: write to a file, or follow the query with weir tail")
	}
	encoder, err := t.encoder(schema)
	if err != nil {
		return nil, err
	}
	return &streamSink{out: host.Stdout, encoder: encoder, header: encoder.Header(nil)}, nil
}

// streamSink writes to something that cannot be read back. It repeats nothing for as long as it stays open.
type streamSink struct {
	unmarked
	out     io.Writer
	owned   io.Closer // nil for standard output
	encoder format.Encoder
	header  []byte // what is still to be written of it
	buffer  []byte

	delivery string
	written  int // bytes of that delivery
}

func (s *streamSink) Write(_ context.Context, d Delivery) error {
	if len(s.header) > 0 {
		n, err := s.out.Write(s.header)
		if s.header = s.header[n:]; err != nil {
			return err
		}
	}
	if !d.Again || d.ID != s.delivery {
		s.delivery, s.written = d.ID, 0
	}
	skip := s.written
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		s.buffer = s.encoder.Append(s.buffer[:0], rows)
		text := s.buffer[min(skip, len(s.buffer)):]
		if skip -= len(s.buffer) - len(text); len(text) == 0 {
			continue
		}
		n, err := s.out.Write(text)
		if s.written += n; err != nil {
			return err
		}
	}
	return nil
}

func (s *streamSink) Close() error {
	if s.owned == nil {
		return nil
	}
	return s.owned.Close()
}
