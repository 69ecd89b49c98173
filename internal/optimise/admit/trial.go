package admit

import "time"

// openingTrips is how many round trips a new path may take to reach its speed.
const openingTrips = 4

// outflow is how a source's frames are getting away.
type outflow struct {
	reading
	comes      float64 // bytes a second, if nothing is shed
	link       Link
	relayedFor time.Duration
}

func (g *Gate) outflow(now time.Time) outflow {
	r := g.reading
	f := outflow{reading: r, comes: r.offered * r.bytesPerRow, link: g.seen.Link, relayedFor: now.Sub(g.unrelayedAt)}
	if g.pause.active() { // some sources cannot tell what waits for them
		f.comes = g.flow.comes
	}
	return f
}

// trial finds out whether new paths are enough, by whether they drain the queue that is already there as fast as rows come.
type trial struct {
	changedAt    time.Time // when the last of them came into use, or zero
	longest      float64   // the queue since then
	last         outflow
	enough, over bool
}

func (t *trial) judge(now time.Time, f outflow) (enough, over bool) {
	l, was := f.link, t.last.link
	if l.LinkID != was.LinkID || len(l.Paths) > len(was.Paths) || len(l.Relays) > len(was.Relays) || l.Spare && t.changedAt.IsZero() {
		t.changedAt, t.longest = now, 0
	}
	t.last, t.longest = f, max(t.longest, f.queue)
	if t.changedAt.IsZero() {
		return false, !l.Seeking
	}
	atSpeed := now.Sub(t.changedAt) - evidence - openingTrips*l.RoundTrip
	// Frames from several paths are delivered in lumps, so one fast moment does not make up for the time before it.
	slow := f.flowing && t.longest-f.queue < nearlyWhole*f.comes*atSpeed.Seconds()
	if !slow && (f.queue <= leastQueue || atSpeed > 0 && f.flowing && f.drain >= f.comes) {
		return true, true
	}
	return false, slow && !l.Seeking
}
