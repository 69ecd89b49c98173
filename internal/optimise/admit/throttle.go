package admit

import (
	"math"
	"time"
)

const (
	// A throttle holds this much waiting, which is enough to keep the fair queues on the way fed.
	linkTarget = 0.7 // seconds
	readTarget = 0.3
	// It makes up a difference from the target in this time.
	correction = 0.8
	// While it has a plan, it lets the queue absorb the lumps in what drains: a difference of up to lump takes gentle.
	lump, gentle = 0.3, 2.5
	// It starts when the wait has been growing, is over leastDelay, and is on course to pass startDelay.
	leastDelay, startDelay, foresight = 0.8, 1.65, 0.5
	evidence                          = 400 * time.Millisecond
	// A wait that creeps up is stopped sooner, since framing and the journey add half a second to it: when a row has
	// waited for longestWait, or the optimiser has no room either.
	longestWait = time.Second
	// A flood, of this many times what drains, does not wait for its first row to grow old.
	flood = 2.5
	// It also starts when a wait of over staleDelay would take longer than catchUp to clear.
	staleDelay, catchUp = 3.0, 10.0

	drainSpan     = 800 * time.Millisecond
	leastFraction = 0.001
	leastDrain    = 0.15 // of what drains, what is still admitted while a long queue clears
	leastQueue    = 2000 // bytes
	calmTime      = time.Second
)

// reading is a source's measurements, as rates.
type reading struct {
	offered, read, admitted float64 // rows a second
	behind                  float64 // rows
	behindFor               time.Duration
	behindGrows             bool

	flowing     bool    // a consumer has been taking bytes for long enough to tell how fast
	drain       float64 // bytes a second
	peakDrain   float64 // of the last few seconds
	meanDrain   float64 // over more time
	latestDrain float64 // over less time: it is higher while a window is still opening
	queue       float64 // bytes waiting, beyond those that fill the path
	queuedFor   time.Duration
	backedUp    bool // for the time of evidence, the queue has held more than drains in that time
	queueGrows  bool
	bytesPerRow float64

	cpu            float64 // cores that it gets
	waiting        float64 // the part of the time that it waits for more
	decode, handle float64 // seconds for each row read, and for each row admitted

	refused  bool // the optimiser's plan has no room for all that is offered
	seasoned bool // it has been flowing for all of its history
	smooth   bool // the process, the source and the link have not paused, and no path is new
}

func (r reading) linkDelay() float64 { return r.queue / max(r.drain, 1) }
func (r reading) readDelay() float64 { return r.behind / max(r.read, 1) }

// overloaded reports whether work that waits, and comes and drains at the given rates, calls for shedding.
func (r reading) overloaded(waiting, comes, drains float64, age time.Duration, grows bool) bool {
	delay := waiting / max(drains, 1)
	soon := delay + foresight*(comes/max(drains, 1)-1)
	sure := soon > startDelay || age >= longestWait || r.refused
	if age >= evidence && delay > leastDelay && sure && grows && comes > drains && r.smooth {
		return true
	}
	return r.seasoned && age >= historySpan-Interval && delay > staleDelay && comes > 0 && waiting > catchUp*(drains-comes)
}

func (r reading) linkOverloaded() bool {
	// A few frames in the queue say little: what has drained may only be all that there was.
	telling := r.queue > 5*leastQueue || r.queue > leastQueue && r.queuedFor > 3*evidence
	comes, drains, age := r.offered*r.bytesPerRow, max(r.drain, r.latestDrain), r.queuedFor
	if r.backedUp && comes > flood*drains {
		age = max(age, evidence)
	}
	return r.flowing && telling && r.overloaded(r.queue, comes, drains, age, r.queueGrows)
}

// shrunk reports that the path has just lost much of what the plan counts on. The queue then takes that much longer,
// and must not grow while the plan catches up. Unless bytes have been waiting, a pause is only the gap between two frames.
func (r reading) shrunk(planned float64) bool {
	due := planned * r.bytesPerRow
	return r.queueGrows && r.queuedFor >= evidence && r.latestDrain < 0.7*min(due, r.meanDrain) && r.queue > 1.1*linkTarget*due
}

func (r reading) cpuOverloaded() bool {
	return r.handle > 0 && r.overloaded(r.behind, r.offered, r.read, r.behindFor, r.behindGrows)
}

// throttle is the local layer of one sampled source. It admits everything until it is sure that this does not fit.
type throttle struct {
	fraction float64
	active   bool
	byCPU    bool // rather than by the link
	shedAt   time.Time
}

// step takes a new reading, and the rows a second that the optimiser plans for the source, or 0.
func (t *throttle) step(now time.Time, r reading, planned float64) {
	r.refused = planned > 0 && planned < 0.95*r.offered
	if !t.active && !r.linkOverloaded() && !r.cpuOverloaded() {
		return
	}
	link, cpu := t.linkFraction(r, planned), t.cpuFraction(r, planned)
	next := min(link, cpu)
	if t.active && !r.shrunk(planned) {
		next = t.fraction + 0.4*(min(next, 1.5)-t.fraction) // frames and acknowledgements come in lumps
	}
	t.active, t.byCPU, t.fraction = true, cpu < link, min(max(next, leastFraction), 1)
	if t.fraction < 1 {
		t.shedAt = now
	} else if now.Sub(t.shedAt) > calmTime {
		t.active = false
	}
}

// relaxed is the fraction where little waits, and so what drains says nothing of what could.
func (t *throttle) relaxed() float64 { return t.fraction * math.Exp(3*Interval.Seconds()) }

func (t *throttle) linkFraction(r reading, planned float64) float64 {
	wanted, due := r.offered*r.bytesPerRow, planned*r.bytesPerRow
	if !r.flowing {
		return t.fraction
	}
	if wanted == 0 {
		return t.relaxed()
	}
	drain := r.drain
	if r.shrunk(planned) {
		drain = r.latestDrain
	} else if due > 0 {
		// The plan is steadier, while it is about right.
		drain = min(max(due, min(drain, r.meanDrain)/1.3), max(drain, r.meanDrain)*1.3)
	}
	target := max(linkTarget*drain, leastQueue)
	lack, small := target-r.queue, 0.0
	if due > 0 {
		small = min(max(lack, -lump*drain), lump*drain)
	}
	rate := max(drain+small/gentle+(lack-small)/correction, leastDrain*drain)
	switch {
	case due > 0 && r.queue > max(clearTime*due, leastQueue):
		// It is being let through faster than planned so that its queue clears, and must not take that for room.
		rate = min(rate, due)
	case due >= 0.98*wanted && r.peakDrain > 0.75*wanted:
		rate = max(rate, wanted) // the plan has room for all, and it has lately kept up: this is a hiccup
	case r.queue < max(target, linkTarget*due/4):
		rate = max(rate, due)
	}
	if r.queue < target/2 && due == 0 || r.queue < target/5 {
		return max(rate/wanted, t.relaxed())
	}
	return rate / wanted
}

func (t *throttle) cpuFraction(r reading, planned float64) float64 {
	target := readTarget * r.offered
	if r.handle == 0 || target == 0 || r.behind < target && !t.byCPU {
		return math.Inf(1)
	}
	needed := r.offered + (r.behind-target)/correction // rows a second
	// Below a tenth of the cost of decoding, shedding more would gain nothing.
	fraction := max(r.cpu/needed-r.decode, r.decode/10, leastDrain*(r.cpu/r.offered-r.decode)) / r.handle
	if r.behind < target/3 {
		return max(fraction, t.relaxed(), planned/r.offered)
	}
	return fraction
}
