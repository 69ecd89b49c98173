package connector

import (
	"context"
	"errors"
	"io"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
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

	tally   tally
	written int // bytes of its delivery
}

func (s *streamSink) Write(_ context.Context, d Delivery) error {
	if len(s.header) > 0 {
		n, err := s.out.Write(s.header)
		if s.header = s.header[n:]; err != nil {
			return err
		}
	}
	if s.tally.begin(d) {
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
				s.report(d, passed+wholeRows(s.encoder, rows, len(s.buffer)-len(text)+n))
				return err
			}
		}
		passed += int64(rows.Len)
		s.report(d, passed)
	}
	return nil
}

func (s *streamSink) report(d Delivery, written int64) {
	s.tally.reach(written)
	s.tally.Repeated = min(s.tally.Taken, s.tally.earlier)
	s.tally.report(d)
}

func (s *streamSink) Close() error {
	if s.owned == nil {
		return nil
	}
	return s.owned.Close()
}
