package admit

import (
	"context"
	"slices"
	"time"
)

const (
	// longestHold is the time after which a source stops looking for remedies, and sheds.
	longestHold = 5 * time.Second
	// Relays have this time and these round trips to show that they are enough, since every row waits for that.
	relayTime, relayTrips = time.Second, 10
	relaysTried           = 2 * time.Second
	// refusalKept is how long after it last shed a source goes on without asking again.
	refusalKept = 10 * time.Second
)

// appeal keeps a source from shedding until the other ways out have been tried.
type appeal struct {
	heldAt  time.Time // zero unless the source is waiting now
	refused bool
	trial   *trial
	verdict chan bool
	// The throttle rests until the hold has left the measurements.
	restUntil time.Time
}

func (a *appeal) held() bool { return !a.heldAt.IsZero() }

// runsDry reports that the queue may have run out during the hold, from which the optimiser would learn that there is room.
func (a *appeal) runsDry(now time.Time) bool {
	return a.held() && now.Sub(a.heldAt).Seconds() > linkTarget
}

// MustAppeal reports whether the source would be shedding, but has yet to call Appeal.
func (g *Gate) MustAppeal() bool {
	g.controller.mu.Lock()
	defer g.controller.mu.Unlock()
	return !g.appeal.refused && rounded(g.throttle.fraction) < 1
}

// Appeal tries relays, and then calls relieve, which reports whether it has moved work off the short resource. If neither
// is enough, the source starts to shed. It must read nothing meanwhile: the rows that come can then still be sampled, so a
// refusal adds no lag unless it takes longer than the queue does.
func (g *Gate) Appeal(ctx context.Context, relieve func(context.Context, Shortfall) bool) {
	ctx, cancel := context.WithTimeout(ctx, longestHold)
	defer cancel()
	c, began := g.controller, time.Now()
	c.mu.Lock()
	g.appeal.heldAt = began
	before := g.flow
	c.mu.Unlock()
	relieved := g.tryRelays(ctx, before)
	for !relieved && ctx.Err() == nil {
		if shortfall, _ := g.Shortfall(); !relieve(ctx, shortfall) {
			break
		}
		relieved = g.await(ctx, trial{changedAt: time.Now(), last: before})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	g.resume(time.Now(), time.Since(began), relieved)
}

// tryRelays reports whether they are enough. A stream that has been using them has had its trial, and another would only
// push it onto links that other sites need.
func (g *Gate) tryRelays(ctx context.Context, before outflow) bool {
	shortfall, _ := g.Shortfall()
	if !shortfall.onLink() || before.conn == nil || before.relayedFor > relaysTried {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, relayTime+relayTrips*before.trip)
	defer cancel()
	before.conn.Widen()
	return g.await(ctx, trial{last: before})
}

// spills reports whether relays carry its frames. Without a direct link they always do, which counts only if there is no choice of them.
func (g *Gate) spills() bool {
	c := g.conn
	return len(c.Relays) > 0 && (len(c.Paths) == 1 || slices.Contains(c.Paths, g.seen.Conn.Peer()))
}

// await returns a trial's verdict.
func (g *Gate) await(ctx context.Context, t trial) (enough bool) {
	verdict := make(chan bool, 1)
	g.controller.mu.Lock()
	g.appeal.trial, g.appeal.verdict = &t, verdict
	g.controller.mu.Unlock()
	select {
	case enough = <-verdict:
	case <-ctx.Done():
	}
	return enough
}

func (g *Gate) resume(now time.Time, held time.Duration, relieved bool) {
	if cut := !g.flow.flowing && !g.throttle.byCPU; relieved || cut {
		g.throttle, g.appeal = throttle{fraction: 1}, appeal{restUntil: now.Add(drainSpan)}
		return
	}
	// The rows that have waited are read at once, and must not make a longer queue than the throttle aims at.
	g.throttle.fraction, g.throttle.shedAt = max(g.throttle.fraction*min(linkTarget/held.Seconds(), 1), leastFraction), now
	g.appeal, g.fraction = appeal{refused: true, restUntil: now.Add(min(held, 2*interval))}, rounded(g.throttle.fraction)
}

// steer runs the throttle of a sampled source, or the trial that holds it.
func (g *Gate) steer(now time.Time, planned float64) {
	a := &g.appeal
	if !a.held() && !now.Before(a.restUntil) {
		r := g.reading
		r.cpu += g.unusedHelp()
		g.throttle.step(now, r, planned)
	}
	if g.flow = g.outflow(now); a.trial != nil {
		if enough, over := a.trial.judge(now, g.flow); over {
			a.verdict <- enough
			a.trial = nil
		}
	}
	if now.Sub(g.throttle.shedAt) > refusalKept {
		a.refused = false
	}
	if g.fraction = 1; a.refused {
		g.fraction = rounded(g.throttle.fraction)
	}
}
