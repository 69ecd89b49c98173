package source

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
)

const (
	maxHelpers = 4
	// A source without helpers looks this often at whether it needs some, and one with helpers at whether it still does.
	hireEvery    = 300 * time.Millisecond
	dismissEvery = 3 * time.Second
	// hireAgain is how long a neighbour that was tried is left alone.
	hireAgain = 15 * time.Second
	// newHelper is for how long a helper may not yet have shown what it can do.
	newHelper = time.Second
	// worthHanding is how many times the cost of decoding an edge must cost. Handing a row over costs about as much again.
	worthHanding = 1.5
)

// hiring is what a pool knows of whether helpers pay.
type hiring struct {
	reviewedAt time.Time
	tried      map[string]time.Time
	listeners  sync.WaitGroup
	// pays says that the edge cost enough to be handed over, at the last review.
	pays bool
	// These count from the last review.
	work     time.Duration // of the edge, wherever it ran
	borrowed time.Duration // the part of it that ran on helpers
	decoding time.Duration // the total at the last review
	waited   time.Duration
}

// review hires helpers for a source that waits for its node's CPU, and lets them go when their work would fit here.
func (c *helperPool) review(ctx context.Context, now time.Time) error {
	if err := c.collect(ctx); err != nil {
		return err
	}
	if i := slices.IndexFunc(c.helpers, func(h *helper) bool { return !h.ready && now.Sub(h.hiredAt) > jobPatience }); i >= 0 {
		c.dismiss(c.helpers[i], "it did not agree to help in time")
	}
	span := now.Sub(c.reviewedAt)
	if c.config.Neighbours == nil || span < hireEvery || len(c.helpers) > 0 && span < dismissEvery {
		return nil
	}
	seen, cores, waited := c.observe(), c.host.CPU.Cores(), c.cpu.Waited()
	work, decoding, starved := c.work, seen.Decoding-c.decoding, waited-c.waited > span/3
	fits := cores == 0 || c.borrowed.Seconds()/span.Seconds() < 0.7*cores*(1-c.host.CPU.Load())+decoding.Seconds()/span.Seconds()/2
	c.reviewedAt, c.work, c.borrowed, c.decoding, c.waited = now, 0, 0, seen.Decoding, waited
	c.pays = work.Seconds() > worthHanding*decoding.Seconds()
	switch {
	case len(c.helpers) > 0 && fits:
		if err := c.settle(ctx); err != nil {
			return err
		}
		c.dismissAll("the source can do its own work")
	case len(c.helpers) > 0 && !starved && seen.Behind > 0, starved && c.pays:
		c.hire(ctx, now)
	}
	return nil
}

// reinforce hires helpers without waiting for a review, and reports whether there are new ones.
func (c *helperPool) reinforce(ctx context.Context, now time.Time) bool {
	if c.pays && c.host.CPU.Cores() > 0 {
		c.hire(ctx, now)
	}
	return slices.ContainsFunc(c.helpers, func(h *helper) bool { return now.Sub(h.hiredAt) < newHelper })
}

func (c *helperPool) hire(ctx context.Context, now time.Time) {
	load := c.host.Links.Load()
	if c.journal.spool.backlog().bytes >= runAhead/4 || load.Budget > 0 && load.Total >= 0.7*load.Budget {
		return
	}
	c.mu.Lock()
	hello := protocol.Hello{Signed: c.signed, Task: c.config.ID, Help: true}
	c.mu.Unlock()
	greeting, err := json.Marshal(hello)
	if err != nil || hello.Signed.Home == "" {
		return
	}
	if c.tried == nil {
		c.tried, c.replies = map[string]time.Time{}, make(chan reply)
	}
	for _, node := range c.config.Neighbours() {
		hired := slices.ContainsFunc(c.helpers, func(h *helper) bool { return h.Node == node })
		if hired || load.Full[node] || now.Sub(c.tried[node]) < hireAgain || len(c.helpers) == maxHelpers {
			continue
		}
		options := c.query.LinkOptions(c.weight() / c.query.Tuning().Weight)
		options.MayRelay = func(string) bool { return false } // raw rows are not worth two hops
		listening, stop := context.WithCancel(ctx)
		h := &helper{Helper: admit.Helper{Node: node}, conn: c.host.Links.Dial(node, options), stop: stop, hiredAt: now}
		c.listeners.Go(func() { h.listen(listening, c.replies) })
		_ = h.conn.Send(ctx, c.host.Pack(greeting)) // a failure shows when it is to answer
		c.helpers, c.tried[node] = append(c.helpers, h), now
	}
}

// listen passes on a helper's messages until it is dismissed.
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
	h.ready, c.reviewedAt, c.work, c.borrowed = true, time.Now(), 0, 0
	c.publishHelpers()
}

// dismiss leaves a helper's jobs to be done here.
func (c *helperPool) dismiss(h *helper, reason string) {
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
	c.log.Debug("dismissed a helper", "helper", h.Node, "reason", reason)
	c.helpers = slices.DeleteFunc(c.helpers, func(other *helper) bool { return other == h })
	c.publishHelpers()
}

func (c *helperPool) dismissAll(reason string) {
	for len(c.helpers) > 0 {
		c.dismiss(c.helpers[0], reason)
	}
	c.listeners.Wait()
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
	c.intake.update(func(seen *admission.Observation) { seen.Helpers = conns })
}
