package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weirstream/weir/internal/engine/format"
)

// surveyor finds the columns of inputs by reading them as a query will: in blocks, on all cores.
type surveyor struct {
	*settings
	queue *queue
	found format.Survey
}

// newSurveyor takes settings that have a format and no columns. Close its queue after use.
func newSurveyor(s *settings) *surveyor {
	unpaced := *s
	unpaced.rate = 0
	q := newQueue(&unpaced, nil, nil)
	q.newBlock = func() *block { return &block{decoder: s.format.NewSurveyor()} }
	return &surveyor{settings: s, queue: q}
}

// read surveys content to its end, or as far as it has been written.
func (v *surveyor) read(ctx context.Context, name string, content io.ReaderAt) error {
	var t tape
	var end error
	for l, now := newLane(name), time.Now(); !v.found.Overflowed; {
		for end == nil && v.queue.hasRoom() {
			b := v.queue.spare()
			var ok bool
			if ok, end = t.next(v.settings, content, b, unlimited, now); ok {
				b.lane = l
				v.queue.push(b)
			}
		}
		b, err := v.queue.take(ctx)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		} else if b == nil {
			break
		}
		if chunk := b.finish(); len(chunk.Rejects) > 0 && v.found.Fault == "" {
			v.found.Fault = fmt.Sprintf("%s: no line reads as %s; line %d: %s", name, v.format.Name(), chunk.Rejects[0].Line, chunk.Rejects[0].Reason)
		}
		v.add(name, b.outcome.Survey)
	}
	if end != nil && !atEnd(end) {
		return end
	}
	if _, retried := content.(asItIs); t.layout == nil && errors.Is(end, errNotYet) && !retried {
		// Its only line may have no end.
		return v.read(ctx, name, asItIs{content})
	}
	if t.layout == nil {
		// A header with no rows still has names.
		b := v.queue.spare()
		if layout, _, err := begin(v.settings, content, b); err == nil {
			b.layout = layout
			b.decode()
			v.add(name, b.outcome.Survey)
		}
	}
	return nil
}

// asItIs is content that ends where it has been written to.
type asItIs struct{ io.ReaderAt }

func (a asItIs) ReadAt(p []byte, offset int64) (int, error) {
	n, err := a.ReaderAt.ReadAt(p, offset)
	if errors.Is(err, errNotYet) {
		err = io.EOF
	}
	return n, err
}

func (v *surveyor) add(name string, found *format.Survey) {
	if found == nil {
		return
	}
	if found.Note != "" && name != v.name {
		found.Note = name + ": " + found.Note
	}
	for i := range found.Findings {
		if doubt := &found.Findings[i].Doubt; *doubt != "" {
			*doubt = name + ": " + *doubt
		}
	}
	v.found.Merge(found)
}
