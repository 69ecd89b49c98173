package source

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
)

const (
	maxHelpers = 4
	// A source without helpers looks this often at whether it needs some, and one with helpers at whether it still does.
	addEvery  = 300 * time.Millisecond
	dropEvery = 3 * time.Second
	// tryAgain is how long a neighbour that was tried is left alone.
	tryAgain = 15 * time.Second
	// newHelper is for how long a helper may not yet have shown what it can do.
	newHelper = time.Second
	// worthHanding is how many times the cost of decoding an edge must cost. Handing a row over costs about as much again.
	worthHanding = 1.5
)

// demand is what a source knows of whether helpers pay.
type demand struct {
	reviewedAt time.Time
	tried      map[string]time.Time
	// pays says that the edge cost enough to be handed over, at the last review.
	pays bool
	// These count from the last review.
	work     time.Duration // of the edge, wherever it ran
	borrowed time.Duration // the part of it that ran on helpers
	decoding time.Duration // the total at the last review
	waited   time.Duration
}

// reviewHelpers adds helpers to a source that waits for its node's CPU, and lets them go when their work would fit here.
func (r *reading) reviewHelpers(ctx context.Context, now time.Time) error {
	if r.config.Neighbours == nil {
		return nil
	}
	helped := false
	if r.pool != nil {
		if err := r.pool.collect(ctx); err != nil {
			return err
		}
		r.pool.dropSilent(now)
		r.pool.dropDistrusted()
		helped = len(r.pool.helpers) > 0
	}
	d := &r.demand
	span := now.Sub(d.reviewedAt)
	if span < addEvery || helped && span < dropEvery {
		return nil
	}
	cores, waited, decoded := r.host.CPU.Cores(), r.cpu.Waited(), r.intake.Get().Decoding
	decoding, starved := decoded-d.decoding, waited-d.waited > span/3
	fits := cores == 0 || d.borrowed.Seconds()/span.Seconds() < 0.7*cores*(1-r.host.CPU.Load())+decoding.Seconds()/span.Seconds()/2
	*d = demand{reviewedAt: now, tried: d.tried, pays: d.work.Seconds() > worthHanding*decoding.Seconds(), decoding: decoded, waited: waited}
	switch {
	case helped && fits:
		if err := r.pool.settle(ctx); err != nil {
			return err
		}
		r.dropHelpers("the source can do its own work")
	case helped && !starved && r.observe().Behind > 0, starved && d.pays:
		r.addHelpers(ctx, now)
	}
	return nil
}

// reinforce adds helpers without waiting for a review, and reports whether there are new ones.
func (r *reading) reinforce(ctx context.Context, now time.Time) bool {
	if r.demand.pays && r.host.CPU.Cores() > 0 {
		r.addHelpers(ctx, now)
	}
	return r.pool != nil && slices.ContainsFunc(r.pool.helpers, func(h *helper) bool { return now.Sub(h.addedAt) < newHelper })
}

// addHelpers asks neighbours to help, and puts the pool in the rows' way if there is one to ask.
func (r *reading) addHelpers(ctx context.Context, now time.Time) {
	load := r.host.Links.Load()
	if r.spool.state().unsent.Bytes >= runAhead/4 || load.Budget > 0 && load.Total >= 0.7*load.Budget {
		return
	}
	r.mu.Lock()
	hello := protocol.Hello{Signed: r.signed, Task: r.config.ID, Help: true, Version: r.query.Version}
	r.mu.Unlock()
	if hello.Signed.Home == "" {
		return
	}
	if r.demand.tried == nil {
		r.demand.tried = map[string]time.Time{}
	}
	for _, node := range r.config.Neighbours() {
		if load.Full[node] || now.Sub(r.demand.tried[node]) < tryAgain {
			continue
		}
		if r.pool == nil {
			r.pool = &helperPool{Task: r.Task, demand: &r.demand, replies: make(chan reply)}
		}
		if r.pool.add(ctx, now, node, hello) {
			r.demand.tried[node] = now
		}
	}
}

// settleHelpers waits for the jobs that are out, and returns the parts that come before the edge's own. It takes the
// pool out of the rows' way once it has no helpers.
func (r *reading) settleHelpers(ctx context.Context) ([]operator.Part, error) {
	pool := r.pool
	if pool == nil {
		return nil, nil
	}
	if err := pool.settle(ctx); err != nil {
		return nil, err
	}
	tally, parts := pool.takeTally(), pool.parts
	r.next.Counters.Count(tally)
	r.describe(time.Now(), new(reader.Step), tally.Problems)
	pool.parts, pool.bytes = nil, 0
	if len(pool.helpers) == 0 {
		pool.listeners.Wait()
		r.pool = nil
	}
	return parts, nil
}

func (r *reading) dropHelpers(reason string) {
	if r.pool == nil {
		return
	}
	for len(r.pool.helpers) > 0 {
		r.pool.drop(r.pool.helpers[0], reason)
	}
	r.pool.listeners.Wait()
}

// add reports false if the node helps already, or there are enough.
func (c *helperPool) add(ctx context.Context, now time.Time, node string, hello protocol.Hello) bool {
	if len(c.helpers) == maxHelpers || slices.ContainsFunc(c.helpers, func(h *helper) bool { return h.Node == node }) {
		return false
	}
	options := c.query.LinkOptions(c.weight() / c.query.Tuning().Weight)
	options.MayRelay = func(string) bool { return false } // raw rows are not worth two hops
	listening, stop := context.WithCancel(ctx)
	h := &helper{Helper: admit.Helper{Node: node}, conn: c.host.Links.Dial(node, options), stop: stop, addedAt: now}
	c.listeners.Go(func() { h.listen(listening, c.replies) })
	_ = c.host.SendHello(ctx, h.conn, hello) // a failure shows when it is to answer
	c.helpers = append(c.helpers, h)
	return true
}

func (c *helperPool) dropSilent(now time.Time) {
	if i := slices.IndexFunc(c.helpers, func(h *helper) bool { return !h.ready && now.Sub(h.addedAt) > jobPatience }); i >= 0 {
		c.drop(c.helpers[i], "it did not agree to help in time")
	}
}

// listen passes on a helper's messages until it is dropped.
func (h *helper) listen(ctx context.Context, replies chan<- reply) {
	for r := (reply{from: h}); r.err == nil; {
		r.message, r.err = h.conn.Receive(ctx)
		select {
		case replies <- r:
		case <-ctx.Done():
			return
		}
	}
}

func (c *helperPool) welcome(h *helper) {
	h.ready = true
	c.demand.reviewedAt, c.demand.work, c.demand.borrowed = time.Now(), 0, 0
	c.publishHelpers()
}

// drop leaves a helper's jobs to be done here.
func (c *helperPool) drop(h *helper, reason string) {
	if !slices.Contains(c.helpers, h) {
		return
	}
	h.conn.Close(reason)
	h.stop()
	for _, p := range c.out {
		if p.to == h {
			p.to = nil
		}
	}
	c.log.Debug("dropped a helper", "helper", h.Node, "reason", reason)
	c.helpers = slices.DeleteFunc(c.helpers, func(other *helper) bool { return other == h })
	c.publishHelpers()
}

func (c *helperPool) publishHelpers() {
	var nodes []string
	var conns []*link.Conn
	for _, h := range c.helpers {
		if h.ready {
			nodes, conns = append(nodes, h.Node), append(conns, h.conn)
		}
	}
	c.progress.Update(func(p *sourceProgress) { p.helpers = nodes })
	c.intake.Update(func(seen *admission.Observation) { seen.Helpers = conns })
}

func (c *helperPool) dropDistrusted() {
	for _, h := range slices.Clone(c.helpers) {
		if c.config.Trusts != nil && !c.config.Trusts(h.conn.Peer()) {
			c.drop(h, "it is an edge node")
		}
	}
}
