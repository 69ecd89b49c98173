package weir

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
)

// outbox hands JSON lines from a query's goroutines to the caller's loop.
type outbox struct {
	lines chan []byte
	ctx   context.Context
}

func (o outbox) taker(schema batch.Schema) func(*batch.Batch) error {
	encoder := format.NewEncoder("json", schema)
	return func(rows *batch.Batch) error {
		select {
		case o.lines <- encoder.Append(nil, rows):
			return nil
		case <-o.ctx.Done():
			return o.ctx.Err()
		}
	}
}

// stream runs produce for as long as the caller's loop lasts. The loop's body runs on the caller's goroutine.
func stream(ctx context.Context, produce func(context.Context, outbox) error) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		running, stop := context.WithCancel(ctx)
		out, done := outbox{make(chan []byte), running}, make(chan struct{})
		var err error
		go func() {
			defer close(done)
			err = produce(running, out)
		}()
		defer func() { stop(); <-done }()
		for {
			select {
			case lines := <-out.lines:
				for line := range bytes.Lines(lines) {
					if !yield(slices.Clip(line[:len(line)-1]), nil) {
						return
					}
				}
			case <-done:
				if err != nil && ctx.Err() != nil {
					err = ctx.Err()
				}
				if err != nil {
					yield(nil, err)
				}
				return
			}
		}
	}
}

// queryOutput takes an ad-hoc query's results.
type queryOutput struct {
	outbox
	note func(string)
	take func(*batch.Batch) error
}

func (o *queryOutput) Columns(schema batch.Schema) error {
	o.take = o.taker(schema)
	return nil
}

func (o *queryOutput) Rows(rows *batch.Batch) error { return o.take(rows) }

func (o *queryOutput) Note(text string) error {
	o.note(text)
	return nil
}
