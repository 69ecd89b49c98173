package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/admit"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
)

const (
	// errandPatience is the least time that an outcome may take before the errand is done here.
	errandPatience = 3 * time.Second
	// crewCommit is the least time between commits while there are helpers, since each waits for all errands.
	crewCommit = 400 * time.Millisecond
)

// crew runs a source's edge: here, and on neighbours while this node is short of CPU. Outcomes are kept in the order of
// the input, and are committed here with the read positions. So no answer depends on who helped, or on a helper's fate.
// It belongs to the source's reading goroutine.
type crew struct {
	*Source
	helpers []*helper
	roster  admit.Roster
	replies chan reply
	out     []*pending // in the order of the input
	parts   []operator.Part
	size    int // of parts, and of those in out
	tally   operator.Tally
	hiring
}

type helper struct {
	admit.Hand
	conn    *link.Conn
	stop    context.CancelFunc // ends the goroutine that listens to it
	hiredAt time.Time
	ready   bool
	slowest time.Duration // of its outcomes
}

// reply is a helper's next message, or why there is none.
type reply struct {
	from    *helper
	message []byte
	err     error
}

// pending is an errand whose outcome has yet to be kept.
type pending struct {
	to       *helper // until it answers, or is dismissed
	packed   []byte  // until it is done
	admitted float64 // rows
	sentAt   time.Time
	outcome
}

// push takes a chunk, and returns what has been counted since the last call.
func (c *crew) push(ctx context.Context, chunk *batch.Chunk, admit float64) (operator.Tally, error) {
	err := c.review(ctx, time.Now())
	if err == nil && chunk.Rows.Len+len(chunk.Rejects) > 0 {
		err = c.deal(ctx, errand{chunk, admit})
	}
	return c.takeTally(), err
}

// deal waits until some node has room for an errand, and gives it to that one.
func (c *crew) deal(ctx context.Context, e errand) error {
	for {
		var hands []*admit.Hand
		for _, h := range c.helpers {
			if h.ready {
				hands = append(hands, &h.Hand)
			}
		}
		if len(hands) == 0 {
			return c.runHere(ctx, e)
		}
		hand, dealt := c.roster.Deal(hands, c.gate.Parts(), max(e.chunk.Rows.Len, 1))
		if i := slices.IndexFunc(c.helpers, func(h *helper) bool { return &h.Hand == hand }); i >= 0 {
			return c.send(ctx, c.helpers[i], e)
		}
		if dealt || len(c.out) == 0 {
			return c.runHere(ctx, e)
		}
		if err := c.await(ctx); err != nil {
			return err
		}
	}
}

// runHere leaves the rows in the edge, unless earlier ones are still out.
func (c *crew) runHere(ctx context.Context, e errand) (err error) {
	var o outcome
	if stopped := c.cpu.Spend(ctx, func() time.Duration {
		if len(c.out) > 0 {
			o, err = e.run(c.config.Edge)
		} else {
			o.cost = schedule.Measure(func() { o.tally, err = c.config.Edge.Push(e.chunk, e.admit) })
		}
		return o.cost
	}); stopped != nil {
		return stopped
	}
	if c.size += sizeOf(o.parts); len(c.out) > 0 {
		c.out = append(c.out, &pending{outcome: o})
	} else {
		c.keep(o)
	}
	return err
}

func (c *crew) send(ctx context.Context, to *helper, e errand) error {
	sent := &pending{to: to, admitted: e.admit * float64(e.chunk.Rows.Len)}
	// Like decoding, this costs the same however much is shed.
	if err := c.decode(ctx, func() {
		earlier := c.config.Edge.Flush()
		c.parts, c.size = append(c.parts, earlier...), c.size+sizeOf(earlier)
		sent.packed = c.host.Pack(e.encode(c.query.Inputs[c.config.Input].Needed))
	}); err != nil {
		return err
	}
	sent.sentAt, c.out = time.Now(), append(c.out, sent)
	patient, cancel := context.WithTimeout(ctx, to.patience())
	defer cancel()
	if to.conn.Send(patient, sent.packed) != nil {
		c.dismiss(to, "it did not take an errand in time")
	}
	return ctx.Err()
}

func (h *helper) patience() time.Duration { return errandPatience + 2*h.slowest }

// await waits for any helper to answer, or gives up on the one that has the oldest errand.
func (c *crew) await(ctx context.Context) error {
	if oldest := c.out[0].to; oldest != nil {
		patience := time.NewTimer(oldest.patience())
		defer patience.Stop()
		select {
		case r := <-c.replies:
			if err := c.hear(ctx, r); err != nil {
				return err
			}
		case <-patience.C:
			c.dismiss(oldest, "it did not answer in time")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.collect(ctx)
}

// collect takes the replies that have come, and keeps the outcomes whose turn it is. It does dismissed helpers' errands.
func (c *crew) collect(ctx context.Context) (err error) {
	for waiting := len(c.helpers) > 0; waiting && err == nil; {
		select {
		case r := <-c.replies:
			err = c.hear(ctx, r)
		default:
			waiting = false
		}
	}
	for err == nil && len(c.out) > 0 && c.out[0].to == nil {
		first := c.out[0]
		if c.out[0], c.out = nil, c.out[1:]; first.packed != nil {
			input := c.query.Inputs[c.config.Input]
			if stopped := c.cpu.Run(ctx, func() {
				first.outcome, err = c.host.runErrand(first.packed, input.Source.Columns, input.Needed, c.config.Edge)
			}); stopped != nil {
				return stopped
			}
			c.size += sizeOf(first.parts)
		}
		c.keep(first.outcome)
	}
	return err
}

// hear takes a reply. The first says that the helper is ready, and the others answer its errands in order.
func (c *crew) hear(ctx context.Context, r reply) error {
	h, err := r.from, r.err
	switch i := slices.IndexFunc(c.out, func(p *pending) bool { return p.to == h }); {
	case err != nil || !slices.Contains(c.helpers, h):
	case !h.ready:
		c.welcome(h)
	case i < 0:
		err = errors.New("it answered no errand")
	default:
		p := c.out[i]
		h.slowest = min(max(h.slowest, time.Since(p.sentAt)), 5*errandPatience)
		if stopped := c.decode(ctx, func() { p.outcome, err = c.host.decodeOutcome(r.message) }); stopped != nil {
			return stopped
		}
		if err == nil {
			c.intake.update(func(o *admit.Observation) {
				o.Handed, o.Borrowed = o.Handed+p.admitted, o.Borrowed+p.cost
				o.Out, o.Back = o.Out+int64(len(p.packed)), o.Back+int64(len(r.message))
			})
			p.to, p.packed, h.Holds, c.size, c.borrowed = nil, nil, h.Holds-1, c.size+sizeOf(p.parts), c.borrowed+p.cost
		}
	}
	if err != nil {
		c.dismiss(h, err.Error())
	}
	return nil
}

func (c *crew) keep(o outcome) {
	c.parts, c.work = append(c.parts, o.parts...), c.work+o.cost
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
		if err := c.await(ctx); err != nil {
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
