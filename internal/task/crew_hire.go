package task

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/admit"
)

const (
	maxHelpers = 4
	// A source without helpers looks this often at whether it needs some, and one with helpers at whether it still does.
	hireEvery    = 300 * time.Millisecond
	dismissEvery = 3 * time.Second
	// hireAgain is how long a neighbour that was tried is left alone.
	hireAgain = 15 * time.Second
	// worthHanding is how many times the cost of decoding an edge must cost. Handing a row over costs about as much again.
	worthHanding = 1.5
)

// hiring is what a crew knows of whether helpers pay.
type hiring struct {
	reviewedAt time.Time
	tried      map[string]time.Time
	// These count from the last review.
	work     time.Duration // of the edge, wherever it ran
	decoding time.Duration // the total at the last review
	waited   time.Duration
}

// review hires helpers for a source that waits for its node's CPU, and lets them go when their work would fit here.
func (c *crew) review(ctx context.Context, now time.Time) error {
	c.greet(now)
	span := now.Sub(c.reviewedAt)
	if c.config.Neighbours == nil || span < hireEvery || len(c.helpers) > 0 && span < dismissEvery {
		return nil
	}
	seen, cores, waited := c.observe(), c.host.CPU.Cores(), c.cpu.Waited()
	work, decoding, starved := c.work, seen.Decoding-c.decoding, waited-c.waited > span/3
	c.reviewedAt, c.work, c.decoding, c.waited = now, 0, seen.Decoding, waited
	fits := cores == 0 || work.Seconds()/span.Seconds() < 0.7*cores*(1-c.host.CPU.Load())+decoding.Seconds()/span.Seconds()/2
	switch {
	case len(c.helpers) > 0 && fits:
		if err := c.settle(ctx); err != nil {
			return err
		}
		c.dismissAll("the source can do its own work")
	case len(c.helpers) > 0 && !starved && seen.Behind > 0, starved && work.Seconds() > worthHanding*decoding.Seconds():
		if load := c.host.Links.Load(); seen.Waiting < runAhead/4 && (load.Budget == 0 || load.Total < 0.7*load.Budget) {
			c.hire(ctx, now, load.Full)
		}
	}
	return nil
}

func (c *crew) hire(ctx context.Context, now time.Time, full map[string]bool) {
	c.mu.Lock()
	hello := Hello{Signed: c.signed, Task: c.config.ID, Help: true}
	c.mu.Unlock()
	greeting, err := json.Marshal(hello)
	if err != nil || hello.Signed.Home == "" {
		return
	}
	if c.tried == nil {
		c.tried = map[string]time.Time{}
	}
	for _, node := range c.config.Neighbours() {
		hired := slices.ContainsFunc(c.helpers, func(h *helper) bool { return h.conn.Peer() == node })
		if hired || full[node] || now.Sub(c.tried[node]) < hireAgain || len(c.helpers) == maxHelpers {
			continue
		}
		options := c.query.linkOptions(c.weight() / c.query.Tuning().Weight)
		options.MayRelay = func(string) bool { return false } // raw rows are not worth two hops
		h := &helper{conn: c.host.Links.Dial(node, options), hiredAt: now}
		_ = h.conn.Send(ctx, c.host.Pack(greeting)) // a failure shows when it is to answer
		c.helpers, c.tried[node] = append(c.helpers, h), now
	}
}

// greet notes which new helpers have answered, without waiting.
func (c *crew) greet(now time.Time) {
	for i := len(c.helpers) - 1; i >= 0; i-- {
		h := c.helpers[i]
		if h.ready {
			continue
		}
		expired, cancel := context.WithCancel(context.Background())
		cancel()
		if _, err := h.conn.Receive(expired); err == nil {
			h.ready, c.reviewedAt, c.work = true, now, 0
			c.publishHelpers()
		} else if !errors.Is(err, context.Canceled) || now.Sub(h.hiredAt) > errandPatience {
			c.dismiss(h, "it did not agree to help: "+err.Error())
		}
	}
}

func (c *crew) publishHelpers() {
	var nodes []string
	for _, h := range c.helpers {
		if h.ready {
			nodes = append(nodes, h.conn.Peer())
		}
	}
	c.progress.update(func(p *sourceProgress) { p.helpers = nodes })
	c.intake.update(func(seen *admit.Observation) { seen.Helped = len(nodes) > 0 })
}
