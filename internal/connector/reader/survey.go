package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weirstream/weir/internal/engine/format"
)

// Surveyor finds the columns of inputs by reading them as a query will: in blocks, on all cores.
type Surveyor struct {
	*Settings
	queue *queue
	Found format.Survey
}

// newSurveyor takes settings that have a format and no columns. Close its queue after use.
func newSurveyor(s *Settings) *Surveyor {
	unpaced := *s
	unpaced.Rate = 0
	q := newQueue(&unpaced, nil, new(Buffers), nil)
	q.newBlock = func() *Block { return &Block{decoder: s.Format.NewSurveyor()} }
	return &Surveyor{Settings: s, queue: q}
}

// Read surveys content to its end, or as far as it has been written.
func (v *Surveyor) Read(ctx context.Context, name string, content io.ReaderAt) error {
	var t Splitter
	var end error
	for l, now := NewPartition(name), time.Now(); !v.Found.Overflowed; {
		for end == nil && v.queue.hasRoom() {
			b := v.queue.spare()
			var ok bool
			if ok, end = t.Next(v.Settings, content, b, Unlimited, now); ok {
				b.Partition = l
				v.queue.push(b)
			}
		}
		b, err := v.queue.take(ctx)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		} else if b == nil {
			break
		}
		if chunk := b.finish(); len(chunk.Rejects) > 0 && v.Found.Fault == "" {
			v.Found.Fault = fmt.Sprintf("%s: no line reads as %s; line %d: %s", name, v.Format.Name(), chunk.Rejects[0].Line, chunk.Rejects[0].Reason)
		}
		v.add(name, b.outcome.Survey)
	}
	if end != nil && !AtEnd(end) {
		return end
	}
	if _, retried := content.(asItIs); t.layout == nil && errors.Is(end, ErrNotYet) && !retried {
		// Its only line may have no end.
		return v.Read(ctx, name, asItIs{content})
	}
	if t.layout == nil {
		// A header with no rows still has names.
		b := v.queue.spare()
		if layout, _, err := begin(v.Settings, content, b); err == nil {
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
	if errors.Is(err, ErrNotYet) {
		err = io.EOF
	}
	return n, err
}

func (v *Surveyor) add(name string, found *format.Survey) {
	if found == nil {
		return
	}
	if found.Note != "" && name != v.Name {
		found.Note = name + ": " + found.Note
	}
	for i := range found.Findings {
		if doubt := &found.Findings[i].Doubt; *doubt != "" {
			*doubt = name + ": " + *doubt
		}
	}
	v.Found.Merge(found)
}
