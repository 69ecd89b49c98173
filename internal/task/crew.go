package task

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/admit"
	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/link"
	"github.com/weirstream/weir/internal/operator"
	"github.com/weirstream/weir/internal/schedule"
)

const (
	// errandsEach is how many errands a helper holds at once, so that it has work while an outcome travels.
	errandsEach = 3
	// errandPatience is the least time that an outcome may take before the errand is done here.
	errandPatience = 3 * time.Second
	// crewCommit is the least time between commits while there are helpers, since each waits for all errands.
	crewCommit = 400 * time.Millisecond
)

// crew runs a source's edge: here, or on neighbours while this node is short of CPU. Outcomes come back in the order of
// the input, and are committed here with the read positions. So no answer depends on who helped, or on a helper's fate.
// It belongs to the source's reading goroutine.
type crew struct {
	*Source
	helpers []*helper
	out     []*sentErrand // in the order of the input
	parts   []operator.Part
	size    int // of parts
	tally   operator.Tally
	hiring
}

type helper struct {
	conn    *link.Conn
	hiredAt time.Time
	ready   bool
	holds   int
	slowest time.Duration // of its outcomes
}

type sentErrand struct {
	to     *helper
	packed []byte
	at     time.Time
}

// push takes a chunk, and returns what has been counted since the last call.
func (c *crew) push(ctx context.Context, chunk *batch.Chunk, admit float64) (operator.Tally, error) {
	if err := c.review(ctx, time.Now()); err != nil {
		return operator.Tally{}, err
	}
	if chunk.Rows.Len+len(chunk.Rejects) == 0 {
		return c.takeTally(), nil
	}
	to, err := c.freeHelper(ctx)
	switch {
	case err != nil:
	case to == nil:
		err = c.pushHere(ctx, chunk, admit)
	default:
		err = c.send(ctx, to, errand{chunk, admit})
	}
	return c.takeTally(), err
}

// freeHelper waits for a helper with room. It returns nil, with no errand out, if none is ready.
func (c *crew) freeHelper(ctx context.Context) (*helper, error) {
	for {
		var least *helper
		for _, h := range c.helpers {
			if h.ready && h.holds < errandsEach && (least == nil || h.holds < least.holds) {
				least = h
			}
		}
		if least != nil || len(c.out) == 0 {
			return least, nil
		}
		if err := c.settleFirst(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *crew) pushHere(ctx context.Context, chunk *batch.Chunk, admit float64) (err error) {
	var o outcome
	if stopped := c.cpu.Spend(ctx, func() time.Duration {
		o.cost = schedule.Measure(func() { o.tally, err = c.config.Edge.Push(chunk, admit) })
		return o.cost
	}); stopped != nil {
		return stopped
	}
	c.keep(o)
	return err
}

func (c *crew) send(ctx context.Context, to *helper, e errand) error {
	sent := &sentErrand{to: to}
	// Like decoding, this costs the same however much is shed.
	if err := c.decode(ctx, func() {
		c.keep(outcome{parts: c.config.Edge.Flush()})
		sent.packed = c.host.Pack(e.encode(c.query.Inputs[c.config.Input].Needed))
	}); err != nil {
		return err
	}
	sent.at, c.out, to.holds = time.Now(), append(c.out, sent), to.holds+1
	patient, cancel := context.WithTimeout(ctx, to.patience())
	defer cancel()
	if to.conn.Send(patient, sent.packed) != nil {
		c.dismiss(to, "it did not take an errand in time")
	}
	return ctx.Err()
}

func (h *helper) patience() time.Duration { return errandPatience + 2*h.slowest }

// settleFirst takes the oldest errand's outcome, or does the errand here if its helper fails.
func (c *crew) settleFirst(ctx context.Context) error {
	first := c.out[0]
	c.out[0], c.out = nil, c.out[1:]
	h := first.to
	h.holds--
	patient, cancel := context.WithTimeout(ctx, h.patience())
	defer cancel()
	var o outcome
	message, err := h.conn.Receive(patient)
	if err == nil {
		h.slowest = min(max(h.slowest, time.Since(first.at)), 5*errandPatience)
		if stopped := c.decode(ctx, func() { o, err = c.host.decodeOutcome(message) }); stopped != nil {
			return stopped
		}
	}
	if err == nil {
		c.intake.update(func(seen *admit.Observation) { seen.Borrowed += o.cost })
		c.keep(o)
		return nil
	}
	c.dismiss(h, err.Error())
	input := c.query.Inputs[c.config.Input]
	if stopped := c.cpu.Run(ctx, func() {
		o, err = c.host.runErrand(first.packed, input.Source.Columns, input.Needed, c.config.Edge)
	}); stopped != nil {
		return stopped
	}
	c.keep(o)
	return err
}

func (c *crew) keep(o outcome) {
	c.parts, c.size, c.work = append(c.parts, o.parts...), c.size+sizeOf(o.parts), c.work+o.cost
	c.tally.Late, c.tally.Errors, c.tally.Shed = c.tally.Late+o.tally.Late, c.tally.Errors+o.tally.Errors, c.tally.Shed+o.tally.Shed
	c.tally.Problems = addNotes(c.tally.Problems, o.tally.Problems...)
}

func (c *crew) takeTally() (tally operator.Tally) {
	tally, c.tally = c.tally, tally
	return tally
}

// settle waits for every errand that is out.
func (c *crew) settle(ctx context.Context) error {
	for len(c.out) > 0 {
		if err := c.settleFirst(ctx); err != nil {
			return err
		}
	}
	return nil
}

// flush returns all that the edge has made since the last flush. No errand may be out.
func (c *crew) flush() []operator.Part {
	parts := append(c.parts, c.config.Edge.Flush()...)
	c.parts, c.size = nil, 0
	return parts
}

// held is about the bytes that a commit would take.
func (c *crew) held() int { return c.size + len(c.out) + c.config.Edge.Size() }

func (c *crew) dismiss(h *helper, reason string) {
	if h.conn.Close(reason); slices.Contains(c.helpers, h) {
		c.log.Debug("dismissed a helper", "helper", h.conn.Peer(), "reason", reason)
		c.helpers = slices.DeleteFunc(c.helpers, func(other *helper) bool { return other == h })
		c.publishHelpers()
	}
}

func (c *crew) dismissAll(reason string) {
	for len(c.helpers) > 0 {
		c.dismiss(c.helpers[0], reason)
	}
}
