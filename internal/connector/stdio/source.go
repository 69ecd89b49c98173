package stdio

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/wire"
)

// input reads standard input, or a named pipe.
type input struct {
	*reader.Base
	reader.Splitter
	pipe      *Pipe
	partition *reader.Partition
	more      bool
}

// Open returns one query's input.
func (p *Pipe) Open(s *reader.Base, saved *wire.Reader) reader.Input {
	in := &input{Base: s, pipe: p, partition: reader.NewPartition(p.Name)}
	if saved != nil {
		in.partition, in.Splitter = reader.LoadPartition(saved), reader.LoadSplitter(saved)
	}
	in.keep()
	p.change(func() {
		if p.grace == nil {
			p.grace = time.AfterFunc(pipeGrace, func() { p.change(func() { p.movesOn = true }) })
		}
	})
	return in
}

func (in *input) keep() { in.pipe.need(in.Wake, in.Cut.Offset-connector.TailSize) }

func (in *input) Read(b *reader.Block, most int, now time.Time) (bool, error) {
	ok, err := in.Next(in.Settings, in.pipe, b, most, now)
	b.Partition, b.Origin = in.partition, in.partition.Name
	in.keep()
	in.more = !errors.Is(err, reader.ErrNotYet)
	switch attentive := in.Clock.Attentive(now); {
	case errors.Is(err, reader.ErrNotYet):
		if !ok && attentive && !in.Holds() {
			in.Clock.Quiet(in.partition, now)
		}
		return ok, nil
	case err != nil && !errors.Is(err, io.EOF):
		return ok, fmt.Errorf("%s: %w", in.partition.Name, err)
	}
	return ok, err
}

func (in *input) Ready() bool { return in.more }
func (in *input) Due(now time.Time) time.Time {
	return in.DueBy(in.Clock.DueAttentive(in.partition, now))
}
func (in *input) Least() (int64, bool)   { return in.partition.Watermark, true }
func (in *input) Committed(*wire.Reader) {}
func (in *input) Close()                 { in.pipe.leave(in.Wake) }

func (in *input) Condition() reader.Condition {
	in.pipe.mu.Lock()
	defer in.pipe.mu.Unlock()
	return reader.Condition{BacklogBytes: max(0, in.pipe.end-in.Cut.Offset)}
}

func (in *input) Save(w *wire.Writer) {
	in.partition.Save(w)
	in.Splitter.Save(w)
}
