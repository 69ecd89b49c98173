package link

import "time"

const (
	minSegment    = 1400
	maxSegment    = 64 << 10
	segmentTime   = 40 * time.Millisecond // what a segment should take to send
	minWindow     = 2 * minSegment
	firstWindow   = 8 << 10
	maxWindow     = 4 << 20
	maxFlight     = 8192 // packets
	youngWindow   = 256 << 10
	baseLife      = 125 // times its slack: a window measures its base again when nothing has confirmed it for this long
	thinAfter     = 700 * time.Millisecond
	leastPatience = time.Second
)

// window bounds the bytes in flight on a path that keeps order, so that the path is full and its queue is short.
//
// The queue is a packet's round trip less the base round trip. While packets see less than half the target, the window
// stays up to twice what was in flight, which finds new room in a few round trips. When all packets of a round trip see
// more than the target, it is cut to delivery rate x (base + 3/4 target). One late acknowledgement so changes nothing.
type window struct {
	slack time.Duration // the target is this plus a quarter of the base
	noise time.Duration // plus the delay that a busy machine adds, which is no queue
	size  int

	flight   []sentPacket
	inFlight int
	sent     uint64    // the last number used
	movedAt  time.Time // the last acknowledgement, or the start of the flight

	base, rtt     time.Duration
	baseAt        time.Time
	dippedAt      time.Time
	undipped      int    // the size to go back to
	draining      bool   // nothing is sent until the path is empty, so that the next packet measures the base
	baseProbe     uint64 // that packet
	pastSlowStart bool   // it has met the path's limit

	round    round
	idleAt   time.Time     // when the path last had nothing to carry
	fullAt   time.Time     // the end of the last round in which the path was the limit
	cuts     int           // rounds in a row that cut the window
	pressure time.Duration // grows while the path is full, and fades while it is not
	pressed  time.Time     // the end of the last round

	// ceiling is more bytes a second than the path carries, going by the last packet that met a queue.
	ceiling  float64
	queuedAt time.Time
}

type sentPacket struct {
	number      uint64
	size, ahead int
	at          time.Time
}

// round lasts until a packet sent after its start is acknowledged, or for much longer than that should take.
type round struct {
	firstAt   time.Time // of its first acknowledgement
	last      uint64
	least     time.Duration
	peak      int
	delivered int
}

func newWindow(slack time.Duration) window { return window{slack: slack, size: firstWindow} }

func (w *window) target() time.Duration { return w.slack + w.base/4 + w.noise }

func (w *window) hasRoom() bool {
	return w.inFlight == 0 || w.inFlight < w.size && !w.draining && len(w.flight) < maxFlight
}

func (w *window) backedUp() bool { return w.inFlight > 0 && w.rtt-w.base > w.target() }

// restart cuts at once what would take several long round trips to.
func (w *window) restart() { w.size = minWindow }

// strain is about how long the path has been the limit.
func (w *window) strain(now time.Time) time.Duration {
	return w.pressure - now.Sub(w.pressed)/4
}

func (w *window) segment() int {
	if w.base == 0 || w.draining {
		return minSegment // its time to send will count in the base
	}
	return min(max(int(float64(w.size)*float64(segmentTime)/float64(w.base+w.target())), minSegment), maxSegment)
}

// patience is how long silence is normal.
func (w *window) patience() time.Duration {
	return max(leastPatience, min(3*w.rtt, 3*w.base+5*time.Second))
}

// silent reports that what is in flight has gone unanswered for too long.
func (w *window) silent(now time.Time, patience time.Duration) bool {
	return w.inFlight > 0 && now.Sub(w.movedAt) > patience
}

// send records a packet, and returns its number.
func (w *window) send(now time.Time, size int) uint64 {
	if w.inFlight == 0 {
		if w.movedAt = now; w.draining {
			w.draining, w.baseProbe = false, w.sent+1
		} else {
			w.idleAt = now
		}
		w.pressure, w.pressed = max(w.pressure-now.Sub(w.pressed)/4, 0), now
	}
	w.sent++
	if len(w.flight) < 2*maxFlight { // probes ignore the window, and a cut may last for days
		w.flight = append(w.flight, sentPacket{w.sent, size, w.inFlight, now})
		w.inFlight += size
	}
	return w.sent
}

// forget gives up on what is in flight.
func (w *window) forget() { w.flight, w.inFlight = nil, 0 }

// acknowledge takes the news that a packet has arrived, and so that none before it is still on its way.
func (w *window) acknowledge(now time.Time, number uint64) {
	if number > w.sent {
		return
	}
	for len(w.flight) > 0 && w.flight[0].number <= number {
		p := w.flight[0]
		w.flight, w.inFlight, w.movedAt = w.flight[1:], w.inFlight-p.size, now
		w.round.delivered += p.size
		if p.number == number {
			w.sample(now, p)
		}
	}
}

func (w *window) sample(now time.Time, p sentPacket) {
	w.rtt = max(now.Sub(p.at), time.Microsecond)
	if queue := w.rtt - w.base; w.base > 0 && queue > w.target() {
		w.ceiling, w.queuedAt = float64(p.ahead+p.size)/queue.Seconds(), now
	}
	dipping := w.baseAt.Before(w.dippedAt)
	switch {
	case w.base == 0 || w.rtt < w.base || p.number == w.baseProbe:
		w.base, w.baseAt, w.draining, w.cuts = w.rtt, now, false, 0
	case w.rtt-w.base < w.target()/4 || dipping && w.rtt-w.base < w.target()/4+segmentTime:
		w.baseAt = now
	case now.Sub(w.baseAt) < max(baseLife*w.slack, 40*w.base) || dipping && now.Sub(w.dippedAt) < 3*w.rtt:
	case dipping || w.base < 4*segmentTime:
		w.draining = p.number > w.baseProbe
	default: // draining would idle a long path for too long, and a dip is enough to empty a real queue
		w.dippedAt, w.undipped, w.size = now, w.size, max(int(0.9*float64(w.size)*float64(w.base)/float64(w.rtt)), minWindow)
	}
	if dipping && w.baseAt.Equal(now) {
		w.size = max(w.size, w.undipped)
	}
	w.size = min(max(w.size, int(w.growth(now)*float64(p.ahead+p.size))), maxWindow)
	r := &w.round
	if r.least == 0 {
		r.least, r.firstAt, r.delivered = w.rtt, now, 0
	}
	r.least, r.peak = min(r.least, w.rtt), max(r.peak, p.ahead+p.size)
	if p.number > r.last || now.Sub(r.firstAt) > 2*(w.base+w.target()) {
		w.endRound(now)
	}
}

// growth is how many times the bytes in flight the latest round trip says that the path can take.
func (w *window) growth(now time.Time) float64 {
	switch queue := w.rtt - w.base; {
	case queue >= w.target()/2 || now.Sub(w.dippedAt) < 4*w.rtt:
		return 0
	case !w.pastSlowStart && w.size < youngWindow:
		return 4
	case queue < w.target()/8:
		return 2
	}
	return min(float64(w.base+w.target()*3/4)/float64(w.rtt), 2)
}

func (w *window) endRound(now time.Time) {
	r, length := w.round, max(now.Sub(w.pressed), time.Microsecond)
	w.round, w.pressed = round{last: w.sent}, now
	queue, filled := r.least-w.base, r.peak >= w.size/2
	if filled && queue >= w.target()/4 {
		w.fullAt = now
		w.pastSlowStart, w.pressure = true, min(w.pressure+min(length, thinAfter/2), 2*thinAfter)
	} else {
		w.pressure = max(w.pressure-length/4, 0)
	}
	switch {
	case queue <= w.target() || w.size == minWindow:
		w.cuts = 0
		return
	case filled:
		rate := float64(r.peak) / r.least.Seconds()
		if busy := now.Sub(r.firstAt); busy > 2*(w.base+w.target()) {
			rate = float64(r.delivered) / busy.Seconds() // the path has shrunk, and the flight was sent before it did
		}
		w.size = max(min(int(rate*(w.base+w.target()*3/4).Seconds()), w.size), w.size/4, minWindow)
	default:
		w.size = max(w.size/2, min(w.size, firstWindow))
	}
	// A queue that cuts do not shorten is no queue: the path itself has become longer.
	if w.cuts++; w.cuts == 3 {
		w.draining = true
	}
}
