package source

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

const (
	// jobPatience is the least time that an outcome may take before the job is done here.
	jobPatience = 3 * time.Second
	// helpedCommit is the least time between commits while there are helpers, since each waits for all jobs.
	helpedCommit = 400 * time.Millisecond
)

// helperPool runs a source's edge: here, and on neighbours while this node is short of CPU. Outcomes are kept in the order of
// the input, and are committed here with the read positions. So no answer depends on who helped, or on a helper's fate.
// It belongs to the source's reading goroutine.
type helperPool struct {
	*Task
	helpers   []*helper
	balancer  admit.Balancer
	replies   chan reply
	out       []*pending // in the order of the input
	parts     []operator.Part
	bytes     int // of parts, and of those in out
	tally     operator.Tally
	demand    *demand
	listeners sync.WaitGroup
}

type helper struct {
	admit.Helper
	conn    *link.Conn
	stop    context.CancelFunc // ends the goroutine that listens to it
	addedAt time.Time
	ready   bool
	slowest time.Duration // of its outcomes
}

// reply is a helper's next message, or why there is none.
type reply struct {
	from    *helper
	message []byte
	err     error
}

// pending is a job whose outcome has yet to be kept.
type pending struct {
	to       *helper // until it answers, or is dropped
	packed   []byte  // until it is done
	admitted float64 // rows
	sentAt   time.Time
	outcome
}

// deal waits until some node has room for a job, and gives it to that one.
func (c *helperPool) deal(ctx context.Context, e protocol.Job) error {
	for {
		var ready []*admit.Helper
		for _, h := range c.helpers {
			if h.ready {
				ready = append(ready, &h.Helper)
			}
		}
		if len(ready) == 0 {
			return c.runHere(ctx, e)
		}
		chosen, dealt := c.balancer.Deal(ready, c.gate.Parts(), max(e.Chunk.Rows.Len, 1))
		if i := slices.IndexFunc(c.helpers, func(h *helper) bool { return &h.Helper == chosen }); i >= 0 {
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
func (c *helperPool) runHere(ctx context.Context, e protocol.Job) (err error) {
	var o outcome
	if len(c.out) == 0 {
		o, err = c.pushHere(ctx, e)
		c.keep(o)
		return err
	}
	stopped := c.cpu.Spend(ctx, func() time.Duration {
		o, err = operate(c.config.Edge, e)
		return o.Cost
	})
	c.bytes += task.SizeOf(o.parts)
	c.out = append(c.out, &pending{outcome: o})
	return cmp.Or(stopped, err)
}

func (c *helperPool) send(ctx context.Context, to *helper, e protocol.Job) error {
	sent := &pending{to: to, admitted: e.Admit * float64(e.Chunk.Rows.Len)}
	// Like decoding, this costs the same however much is shed.
	if err := c.decode(ctx, func() {
		earlier := c.config.Edge.Flush()
		c.parts, c.bytes = append(c.parts, earlier...), c.bytes+task.SizeOf(earlier)
		sent.packed = c.host.Pack(e.Encode(c.query.Inputs[c.config.Input].Needed))
	}); err != nil {
		return err
	}
	sent.sentAt, c.out = time.Now(), append(c.out, sent)
	patient, cancel := context.WithTimeout(ctx, to.patience())
	defer cancel()
	if to.conn.Send(patient, sent.packed) != nil {
		c.drop(to, "it did not take a job in time")
	}
	return ctx.Err()
}

func (h *helper) patience() time.Duration { return jobPatience + 2*h.slowest }

// await waits for any helper to answer, or gives up on the one that has the oldest job.
func (c *helperPool) await(ctx context.Context) error {
	if oldest := c.out[0].to; oldest != nil {
		patience := time.NewTimer(oldest.patience())
		defer patience.Stop()
		select {
		case r := <-c.replies:
			if err := c.hear(ctx, r); err != nil {
				return err
			}
		case <-patience.C:
			c.drop(oldest, "it did not answer in time")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.collect(ctx)
}

// collect takes the replies that have come, and keeps the outcomes whose turn it is. It does dropped helpers' jobs.
func (c *helperPool) collect(ctx context.Context) (err error) {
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
				first.outcome, err = runJob(c.host, first.packed, input.Source.Schema(), input.Needed, c.config.Edge)
			}); stopped != nil {
				return stopped
			}
			c.bytes += task.SizeOf(first.parts)
		}
		c.keep(first.outcome)
	}
	return err
}

// hear takes a reply. The first says that the helper is ready, and the others answer its jobs in order.
func (c *helperPool) hear(ctx context.Context, r reply) error {
	h, err := r.from, r.err
	switch i := slices.IndexFunc(c.out, func(p *pending) bool { return p.to == h }); {
	case err != nil || !slices.Contains(c.helpers, h):
	case !h.ready:
		c.welcome(h)
	case i < 0:
		err = errors.New("it answered no job")
	default:
		p := c.out[i]
		h.slowest = min(max(h.slowest, time.Since(p.sentAt)), 5*jobPatience)
		if stopped := c.decode(ctx, func() { p.outcome, err = decodeOutcome(c.host, r.message) }); stopped != nil {
			return stopped
		}
		if err == nil {
			c.intake.Update(func(o *admission.Observation) {
				o.Handed, o.Borrowed = o.Handed+p.admitted, o.Borrowed+p.Cost
				o.Out, o.Back = o.Out+int64(len(p.packed)), o.Back+int64(len(r.message))
			})
			p.to, p.packed, h.Holds, c.bytes, c.demand.borrowed = nil, nil, h.Holds-1, c.bytes+task.SizeOf(p.parts), c.demand.borrowed+p.Cost
		}
	}
	if err != nil {
		c.drop(h, err.Error())
	}
	return nil
}

func (c *helperPool) keep(o outcome) {
	c.parts, c.demand.work = append(c.parts, o.parts...), c.demand.work+o.Cost
	c.tally = protocol.AddTallies(c.tally, o.Tally)
}

// takeTally returns what has been counted since the last call.
func (c *helperPool) takeTally() (tally operator.Tally) {
	tally, c.tally = c.tally, tally
	return tally
}

// settle waits for every job that is out.
func (c *helperPool) settle(ctx context.Context) error {
	for len(c.out) > 0 {
		if err := c.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// size is about the bytes that it holds for the next commit. The pool may be nil.
func (c *helperPool) size() int {
	if c == nil {
		return 0
	}
	return c.bytes + len(c.out)
}
