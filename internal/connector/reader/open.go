package reader

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// Open starts a reader, whose input openInput makes. That is given the input's saved position, or nil at first.
func Open(host *connector.Host, buffers *Buffers, s *Settings, start Start, openInput func(s *Base, saved *wire.Reader) (Input, error)) (*Reader, error) {
	r, err := newReader(host, buffers, s, start)
	if err != nil {
		return nil, err
	}
	r.busy.Lock()
	defer r.busy.Unlock()
	var position *wire.Reader
	if start.Checkpoint != nil {
		if position, err = r.restore(start.Checkpoint, time.Now()); err != nil {
			return nil, fmt.Errorf("resume %s: %w", s.Name, err)
		}
	}
	if r.Input, err = openInput(&r.Base, position); err != nil {
		r.closed = true
		return nil, err
	}
	if position != nil && position.Err() != nil {
		r.close()
		return nil, fmt.Errorf("resume %s: %w", s.Name, position.Err())
	}
	if (r.Skipped || s.Latest && s.Backlog && position == nil) && start.Skipped != nil {
		start.Skipped()
	}
	r.show()
	return r, nil
}

func newReader(host *connector.Host, buffers *Buffers, s *Settings, start Start) (*Reader, error) {
	if s.Format.Name() == "" || len(s.Columns) == 0 {
		return nil, fmt.Errorf("%s has no input yet from which to tell its format and columns: declare them", s.Name)
	}
	c := Clock{
		Column: -1, endless: s.Endless, idle: s.idle, maxFuture: s.maxFuture, node: host.Node,
		watermark: start.Watermark, awaited: batch.MinTime, Front: NewPartition(""),
	}
	needed, schema := slices.Clone(start.Needed), s.Fill(s.source).Schema()
	if needed != nil && len(needed) != len(schema) {
		return nil, fmt.Errorf("%s has %d columns, not %d", s.Name, len(schema), len(needed))
	}
	if mark := s.Watermark; mark != nil {
		c.Column, c.allowance = schema.Index(mark.Column), int64(max(0, mark.Allowance))
		if c.Column < 0 || schema[c.Column].Type != batch.Timestamp {
			return nil, fmt.Errorf("the watermark of %s is on %s, which is not a TIMESTAMP column", s.Name, mark.Column)
		}
		if needed != nil {
			needed[c.Column] = true
		}
	}
	deriver, needed, err := newDeriver(host, s, needed)
	if err != nil {
		return nil, err
	}
	return &Reader{
		Base:    Base{Settings: s, Clock: c, Needed: needed, host: host, Wake: wake.NewSignal()},
		queue:   newQueue(s, needed, buffers, start.Run).deriving(deriver),
		pace:    pace{rate: s.Rate},
		most:    start.Most,
		awaited: start.Awaited,
		leaving: start.Leaving,
		columns: columnWatch{seen: make([]bool, len(s.Columns)), done: s.detected},
		empty:   batch.New(schema),
	}, nil
}

// restore returns the input's position, or nil if the source now has another connector.
func (r *Reader) restore(checkpoint []byte, now time.Time) (*wire.Reader, error) {
	position, rest, err := r.openCheckpoint(checkpoint)
	if errors.Is(err, errOtherConnector) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.Clock.load(rest)
	r.pace.load(rest, now)
	if checkpoint[0] > 1 {
		r.Clock.loadDelay(rest)
	}
	r.columns.done = r.columns.done || !r.Endless // the rest of the input says nothing of the whole
	return position, rest.Err()
}
