package admit

import (
	"slices"
	"time"
)

const (
	// LongestPause is the time after which a source stops looking for remedies, and sheds.
	LongestPause = 5 * time.Second
	// Relays have this time and these round trips to show that they are enough, since every row waits for that.
	relayTime, relayTrips = time.Second, 10
	relaysTried           = 2 * time.Second
	// refusalKept is how long after it last shed a source goes on without pausing again.
	refusalKept = 10 * time.Second
)

// pause keeps a source from shedding until the other ways out have been tried. It reads nothing meanwhile: the rows that
// come can then still be sampled, so a refusal adds no lag unless it takes longer than the queue does.
type pause struct {
	since   time.Time // zero unless the source is waiting now
	before  outflow
	refused bool
	trial   *trial
	// The throttle rests until the pause has left the measurements.
	restUntil time.Time
}

func (p *pause) active() bool { return !p.since.IsZero() }

// runsDry reports that the queue may have run out during the pause, from which the optimiser would learn that there is room.
func (p *pause) runsDry(now time.Time) bool {
	return p.active() && now.Sub(p.since).Seconds() > linkTarget
}

// MustPause reports whether the source would be shedding, but has yet to try the remedies.
func (g *Gate) MustPause() bool { return !g.pause.refused && rounded(g.throttle.fraction) < 1 }

// Pause stops the throttle until Resume. It returns for how long relays are worth trying, which may be 0. A stream that has
// been using them has had its trial, and another would only push it onto links that other sites need.
func (g *Gate) Pause(now time.Time, s Shortfall) time.Duration {
	g.pause.since, g.pause.before = now, g.flow
	if s.Bottleneck.Resource != OneLink || !g.flow.link.open() || g.flow.relayedFor > relaysTried {
		return 0
	}
	g.pause.trial = &trial{last: g.flow}
	return relayTime + relayTrips*g.flow.link.RoundTrip
}

// Try begins the trial of a remedy that has just been applied.
func (g *Gate) Try(now time.Time) { g.pause.trial = &trial{changedAt: now, last: g.pause.before} }

// Verdict reports whether the latest trial has found its remedy enough, once it is over.
func (g *Gate) Verdict() (enough, over bool) {
	t := g.pause.trial
	return t != nil && t.enough, t == nil || t.over
}

// Resume ends a pause. Unless it was relieved, the source starts to shed.
func (g *Gate) Resume(now time.Time, relieved bool) {
	if cut := !g.flow.flowing && !g.throttle.byCPU; relieved || cut {
		g.throttle, g.pause = throttle{fraction: 1}, pause{restUntil: now.Add(drainSpan)}
		return
	}
	// The rows that have waited are read at once, and must not make a longer queue than the throttle aims at.
	paused := now.Sub(g.pause.since)
	g.throttle.fraction, g.throttle.shedAt = max(g.throttle.fraction*min(linkTarget/paused.Seconds(), 1), leastFraction), now
	g.pause, g.fraction = pause{refused: true, restUntil: now.Add(min(paused, 2*Interval))}, rounded(g.throttle.fraction)
}

// spills reports whether relays carry its frames. Without a direct link they always do, which counts only if there is no choice of them.
func (l Link) spills() bool {
	return len(l.Relays) > 0 && (len(l.Paths) == 1 || l.Spilling && slices.Contains(l.Paths, l.Peer))
}

// steer runs the throttle of a sampled source, or the trial that holds it.
func (g *Gate) steer(now time.Time, planned float64) {
	p := &g.pause
	if !p.active() && !now.Before(p.restUntil) {
		r := g.reading
		r.cpu += g.unusedHelp()
		g.throttle.step(now, r, planned)
	}
	g.flow = g.outflow(now)
	if t := p.trial; t != nil && !t.over {
		t.enough, t.over = t.judge(now, g.flow)
	}
	if now.Sub(g.throttle.shedAt) > refusalKept {
		p.refused = false
	}
	g.fraction = 1
	if p.refused {
		g.fraction = rounded(g.throttle.fraction)
	}
}
