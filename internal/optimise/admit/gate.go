package admit

import (
	"cmp"
	"math"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
)

const (
	// planStep is how far the rate in use moves towards the optimiser's at each measurement, which evens out its search.
	planStep = 0.25
	// A stream that is admitted whole claims this many times its rate, to ride out bursts. So does one that
	// nearly is, or lately was: until prices have risen from zero, the plan cuts all streams alike.
	wholeRoom, nearlyWhole, latelyWhole = 2, 0.95, 0.75
	wholeKept                           = 2500 * time.Millisecond
	// clearTime is how soon a sampled stream's queue must clear, whatever the optimiser now gives it.
	clearTime = 1.3 // seconds
	// planTrusted is how long the optimiser runs before its plan is used, and planKept how long after a shortage.
	planTrusted = 1500 * time.Millisecond
	planKept    = 3 * time.Second
	// While less than this part of a plan fits, it cuts all streams alike, and their own weights share better.
	leastRoom = 0.8
	// A link that carries nothing for this long has paused, or is cut. Neither is overload, and the spool takes the rows.
	pausedAfter = 250 * time.Millisecond
	cutAfter    = 2 * time.Second
	// Nor is a source that falls behind while it works, or waits for its turn, for less of its time than this: its disk has paused.
	leastBusy = 0.05
)

// Gate is one source's admission.
type Gate struct {
	controller *Controller
	query      string
	sheds      bool
	share

	seen                        Observation
	taken                       float64 // bytes. It dips as messages are sent, since their lengths count as unacknowledged too
	flowingFrom, disturbedAt    time.Time
	movedAt                     time.Time // when its consumer was last replaced
	unrelayedAt                 time.Time // when it last did not spill
	history                     history
	bytesPerRow, decode, handle ratio
	work, out, back             ratio // for each row handed to a helper
	reading                     reading
	measuredAt                  time.Time
	planned                     float64 // rows a second
	cost                        float64 // of one more row, when that last moved
	shortAt, wholeAt, unheldAt  time.Time

	route     *route  // while it is in the optimiser
	fits      float64 // rows a second by the plan, whether or not that rate is in use
	admitted  float64 // rows a second
	throttle  throttle
	pause     pause
	flow      outflow
	shortfall Shortfall
	fraction  float64
	rowCost   float64 // seconds of this node's CPU
	state     State
}

// NewGate puts a source of a query under control, until the gate is closed. If it sheds, rows that do not fit are dropped.
// Otherwise they wait.
func (c *Controller) NewGate(query string, sheds bool) *Gate {
	return &Gate{controller: c, query: query, sheds: sheds, throttle: throttle{fraction: 1}, fraction: 1, state: State{Share: 1}}
}

// Fraction is the probability with which to admit rows now.
func (g *Gate) Fraction() float64 { return g.fraction }

// Most is how many rows to take at a time, or 0 for no limit. Work is paid for after it is done, so a large piece on a
// small budget would stop every query on the node for seconds.
func (g *Gate) Most(cores float64) int {
	const piece, fewest, unknown, plenty = 0.08, 16, 128, 8192 // seconds of the budget, and rows
	switch {
	case cores == 0 || g.rowCost > 0 && g.rowCost*plenty < piece*cores:
		return 0
	case g.rowCost == 0:
		return unknown
	}
	return max(int(piece*cores/g.rowCost), fewest)
}

// State says how the source is being admitted.
func (g *Gate) State() State { return g.state }

// Close ends control of the source. Its state stays as it was.
func (g *Gate) Close() {
	if g.route != nil {
		g.route.heardAt = time.Time{}
	}
}

// Pace is how soon the source is to be observed again, or 0 if not before it has rows, frames or a consumer that are new.
func (g *Gate) Pace() time.Duration {
	if len(g.history) == 0 || g.route != nil || g.throttle.active || g.pause.active() || len(g.seen.Helpers) > 0 {
		return Interval
	}
	last, earlier := g.history.last(), g.history.ago(historySpan)
	waits := last.behind > 0 || queuedBytes(last) > 0 && (g.seen.Link.open() || last.queued != earlier.queued)
	switch {
	case !waits && last.read == earlier.read:
		return 0
	case waits && g.seen.Link.open() || g.sheds:
		return Interval
	}
	return calmInterval
}

// Observe takes a measurement of the source, and runs both layers for it. Cores is the node's budget, or 0.
func (g *Gate) Observe(now time.Time, o Observation, cores float64) {
	if g.Pace() == 0 {
		g.history.fill(now.Add(-Interval))
		g.unheldAt, g.unrelayedAt = now, now
	}
	if o.Link.Peer == g.controller.self {
		o.Link.Paths = []string{o.Link.Peer}
	}
	g.measure(now, o)
	g.decide(now, cores > 0)
}

func (g *Gate) measure(now time.Time, o Observation) {
	l, before := o.Link, g.seen.Link
	replaced := l.LinkID != before.LinkID
	stalled := l.Stalled - 2*l.RoundTrip
	if l.Outbid {
		stalled = 0
	}
	if stalled > pausedAfter || len(l.Paths) > len(before.Paths) && before.Sent > 0 {
		g.disturbedAt = now
	}
	if !l.open() || replaced || stalled > cutAfter {
		g.flowingFrom, before = now, l
	}
	if replaced && g.taken > 0 {
		g.movedAt = now
	}
	g.seen = o
	if !l.spills() || g.unrelayedAt.IsZero() {
		g.unrelayedAt = now
	}
	used := o.Used + o.Borrowed
	g.bytesPerRow.observe(now, float64(o.Produced), o.Framed)
	g.decode.observe(now, o.Decoding.Seconds(), float64(o.Read))
	g.handle.observe(now, (used - o.Decoding).Seconds(), o.Admitted)
	g.work.observe(now, o.Borrowed.Seconds(), o.Handed)
	g.out.observe(now, float64(o.Out), o.Handed)
	g.back.observe(now, float64(o.Back), o.Handed)
	s := sample{
		at: now, read: float64(o.Read), behind: float64(o.Behind), admitted: o.Admitted,
		queued:  float64(o.Waiting + l.Unacked + l.Unread),
		pending: o.Pending * g.bytesPerRow.value(), cpu: used.Seconds(), borrowed: o.Borrowed.Seconds(),
		waited: o.Waited.Seconds(),
	}
	g.taken += float64(l.taken() - before.taken())
	if len(g.history) > 0 {
		s.delivered = max(g.taken, g.history.last().delivered)
		s.queued = max(s.queued-(s.delivered-g.taken), 0)
	}
	g.history.add(s)
	peak := g.reading.peakDrain * math.Exp(-now.Sub(g.measuredAt).Seconds()/historySpan.Seconds())
	g.reading, g.measuredAt = g.read(now), now
	g.reading.peakDrain = max(g.reading.drain, peak)
}

func (g *Gate) read(now time.Time) reading {
	h, last, trip := g.history, g.history.last(), g.seen.Link.RoundTrip
	r := reading{
		offered:  max(h.rate(offeredRows, evidence), h.rate(offeredRows, 2*time.Second), 0),
		read:     h.rate(readRows, drainSpan),
		admitted: h.rate(admittedRows, 2*time.Second),
		behind:   last.behind, behindFor: h.age(offeredRows, last.read), behindGrows: h.rate(behindRows, evidence) > 0,

		flowing:     now.Sub(g.flowingFrom) >= evidence+2*trip,
		drain:       max(h.rate(deliveredBytes, min(drainSpan+trip, now.Sub(g.flowingFrom))), 0),
		meanDrain:   max(h.rate(deliveredBytes, min(2*drainSpan+trip, now.Sub(g.flowingFrom))), 0),
		latestDrain: h.rate(deliveredBytes, evidence),
		queueGrows:  h.rate(queuedBytes, evidence) > 0,
		queuedFor:   h.age(func(s sample) float64 { return s.delivered + s.queued }, last.delivered),
		bytesPerRow: g.bytesPerRow.value(),

		cpu: h.rate(cpuSeconds, drainSpan), waiting: h.rate(waitedSeconds, drainSpan),
		decode: g.decode.value(), handle: g.handle.value(),
		seasoned: now.Sub(g.flowingFrom) >= historySpan,
	}
	if r.behindFor >= evidence && r.cpu+r.waiting < leastBusy && len(g.seen.Helpers) == 0 && !g.pause.active() {
		g.disturbedAt = now
	}
	r.smooth = h.smooth(drainSpan) && now.Sub(g.disturbedAt) > drainSpan && now.Sub(g.movedAt) > drainSpan+openingTrips*trip
	if r.offered > 0 && r.offered < 1.2*h.rate(offeredRows, 2*time.Second) {
		r.offered = h.rate(offeredRows, 2*time.Second) // the longer span is steadier, unless a burst has begun
	}
	r.queue = max(queuedBytes(last)-r.drain*trip.Seconds(), 0)
	r.backedUp = h.age(queuedBytes, max(r.drain, r.latestDrain)*(trip+evidence).Seconds()) >= evidence
	if r.queuedFor < historySpan-Interval {
		r.queuedFor = max(r.queuedFor-trip, 0)
	}
	return r
}

// decide runs the throttle, and keeps the optimiser up to date with the source.
func (g *Gate) decide(now time.Time, cpuBudget bool) {
	c, r := g.controller, g.reading
	queued, starved := r.queuedFor >= evidence, cpuBudget && r.waiting > 0.3
	var plan flow.Admission
	if g.route != nil {
		plan = c.admission(g.route)
	}
	if queued || starved || len(g.seen.Helpers) > 0 || g.throttle.active || plan.Cost > 0 && r.offered > 0 {
		g.shortAt = now
	}
	if g.route != nil && now.Sub(g.route.since) < planTrusted {
		plan = flow.Admission{}
	}
	g.fits, g.admitted = plan.Rate, r.admitted
	if plan.Room < leastRoom {
		plan.Rate = 0
	}
	if g.route != nil && (!near(plan.Rate, g.planned, 0.1) || !near(plan.Rate, g.passing(), 0.2)) {
		c.changedAt = now
	}
	if !near(plan.Cost, g.cost, 0.05) { // prices that are still on their way move the rates only later
		g.cost, c.changedAt = plan.Cost, now
	}
	if plan.Rate > 0 && g.planned > 0 {
		plan.Rate = g.planned + planStep*(plan.Rate-g.planned)
	}
	g.planned = plan.Rate
	if g.sheds {
		g.steer(now, plan.Rate)
	}
	g.state = g.describe(plan, queued, starved)
	g.assess(now, plan)
	g.rowCost = r.decode + g.fraction*r.handle
	if len(g.seen.Helpers) > 0 {
		kept := 1.0 / 8 // at least, since helpers may have small budgets too
		if g.route != nil && plan.Known {
			kept = max(kept, g.route.keptPart())
		}
		g.rowCost = max(r.decode, g.rowCost*kept)
	}

	wanted := r.flowing && now.Sub(g.shortAt) < planKept && len(g.seen.Link.Paths) > 0 && !g.pause.runsDry(now)
	if g.route != nil && (!wanted || g.route.conn != g.seen.Link.Conn) {
		c.remove(g.route)
		g.route = nil
	}
	if wanted {
		if g.route == nil {
			g.route = c.add(now, routeKey{c.self, g.seen.Link.Conn})
		}
		var splits []flow.Split
		if plan.Known {
			splits = c.node.Splits(g.route.name, readStage, nil)
		}
		g.route.setHelpers(g.seen.Helpers, splits)
		g.declare(now, plan)
	}
}

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*max(a, b) }

// passing is the rows a second that are getting through.
func (g *Gate) passing() float64 {
	if r := g.reading; r.flowing && r.queuedFor >= evidence && r.bytesPerRow > 0 {
		return g.history.rate(deliveredBytes, 2*drainSpan) / r.bytesPerRow
	}
	return g.reading.admitted
}

// offer is the rate that the optimiser may admit. Rows that wait count, up to a few times what passes.
func (g *Gate) offer() float64 {
	r := g.reading
	if g.sheds && r.offered > 0 {
		return r.offered
	}
	waiting, passing := r.behind, r.read
	if r.bytesPerRow > 0 {
		waiting, passing = waiting+r.queue/r.bytesPerRow, max(passing, r.peakDrain/r.bytesPerRow)
	}
	if waiting < r.offered*evidence.Seconds() {
		return r.offered
	}
	return r.offered + min(waiting/2, 4*passing+1)
}

func (g *Gate) declare(now time.Time, plan flow.Admission) {
	r, rt, o := g.reading, g.route, g.seen
	rt.heardAt, rt.consumer, rt.paths, rt.worker = now, o.Link.Peer, g.seen.Link.Paths, WorkerKey(g.query, o.Consumer)
	if plan.Known && plan.Fraction > nearlyWhole {
		g.wholeAt = now
	}
	searching := plan.Fraction > latelyWhole && now.Sub(g.wholeAt) < wholeKept
	rt.weight, rt.whole, rt.rate = o.Weight, !plan.Limited || searching, r.drain
	rt.heldBy = plan.Bottleneck.Node
	src := rt.source
	src.share, src.utility = &g.share, flow.Utility{Kind: flow.Proportional, Weight: o.Weight}
	if o.Linear {
		src.utility.Kind = flow.Linear
	}
	src.offered.follow(g.offer())
	src.bytesPerRow.follow(max(r.bytesPerRow, 1e-6))
	work := 0.0
	if len(o.Helpers) > 0 {
		work = min(cmp.Or(g.work.value(), r.handle), r.handle)
	}
	src.workPerRow.follow(work)
	src.outPerRow.follow(g.out.value())
	rt.backPerRow.follow(g.back.value())
	handle, used := r.handle-work, r.cpu-g.history.rate(borrowedSeconds, drainSpan)
	src.fixedCPU, src.usedCPU = 0, used
	if g.sheds {
		src.cpuPerRow.follow(handle)
		src.fixedCPU, src.usedCPU = r.decode*r.offered, max(used-r.decode*r.read, 0)
	} else {
		src.cpuPerRow.follow(handle + r.decode)
	}
	rows := plan.Rate
	if plan.Known && rt.whole {
		rows *= wholeRoom
	}
	rt.claim = rows * float64(src.bytesPerRow)
	if rows > 0 && g.sheds && r.queue < 2*staleDelay*r.peakDrain {
		rt.claim = max(rt.claim, min(r.queue/clearTime, max(r.peakDrain, 3*rt.claim)))
	}
	rt.rows = rows
}

// rounded keeps three decimals, since the fraction is written into every sampled row.
func rounded(fraction float64) float64 { return math.Round(fraction*1000) / 1000 }
