package admit

import (
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
)

// openingTrips is how many round trips a new path may take to reach its speed.
const openingTrips = 4

// outflow is how a source's frames are getting away.
type outflow struct {
	reading
	comes         float64 // bytes a second, if nothing is shed
	conn          *link.Conn
	paths, relays int
	seeking       bool // more relays may yet answer
	spare         bool // one that has answered has room
	trip          time.Duration
	relayedFor    time.Duration
}

func (g *Gate) outflow(now time.Time) outflow {
	r := g.reading
	f := outflow{
		reading: r, comes: r.offered * r.bytesPerRow, relayedFor: now.Sub(g.unrelayedAt),
		conn: g.seen.Conn, paths: len(g.conn.Paths), relays: len(g.conn.Relays), seeking: g.conn.Seeking, spare: g.conn.Spare, trip: g.conn.RoundTrip,
	}
	if g.appeal.held() { // some sources cannot tell what waits for them
		f.comes = g.flow.comes
	}
	return f
}

// trial finds out whether new paths are enough, by whether they drain the queue that is already there as fast as rows come.
type trial struct {
	changedAt time.Time // when the last of them came into use, or zero
	longest   float64   // the queue since then
	last      outflow
}

func (t *trial) judge(now time.Time, f outflow) (enough, over bool) {
	if f.conn != t.last.conn || f.paths > t.last.paths || f.relays > t.last.relays || f.spare && t.changedAt.IsZero() {
		t.changedAt, t.longest = now, 0
	}
	if t.last, t.longest = f, max(t.longest, f.queue); t.changedAt.IsZero() {
		return false, !f.seeking
	}
	atSpeed := now.Sub(t.changedAt) - evidence - openingTrips*f.trip
	// Frames from several paths are delivered in lumps, so one fast moment does not make up for the time before it.
	slow := f.flowing && t.longest-f.queue < nearlyWhole*f.comes*atSpeed.Seconds()
	if !slow && (f.queue <= leastQueue || atSpeed > 0 && f.flowing && f.drain >= f.comes) {
		return true, true
	}
	return false, slow && !f.seeking
}
