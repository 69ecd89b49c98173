package admit

import (
	"cmp"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
)

// A source is held back if under this share of its rows has been getting through, and has had to wait, for this long.
// One look alone may catch a link that has just come back.
const heldBelow, heldFor = 0.9, time.Second

// Resource is a kind of thing that a source can be short of.
type Resource uint8

// The resources. A source is short of its consumer when that task does not take what has reached its node.
const (
	CPU Resource = iota + 1
	Uplink
	OneLink
	Consumer
)

// Bottleneck is what holds a source back. The zero value is nothing.
type Bottleneck struct {
	Resource Resource `json:"resource"`
	Node     string   `json:"node"`
	// Name is for display.
	Name string `json:"name,omitempty"`
}

func (b Bottleneck) String() string {
	if b.Resource == 0 {
		return ""
	}
	return b.Name + " on " + b.Node
}

// Shortfall is by how much a source's rows do not fit.
type Shortfall struct {
	// Share is the part of them that does.
	Share float64 `json:"share"`
	// Offered is the bytes a second that they would make, and Delivered those that its consumer takes.
	Offered    float64    `json:"offered,omitempty"`
	Delivered  float64    `json:"delivered"`
	Bottleneck Bottleneck `json:"bottleneck"`
	// Layout is the version under which this was measured.
	Layout uint64 `json:"layout,omitempty"`
	// OwnCPU says that the rows wait to be read, rather than to be sent.
	OwnCPU bool `json:"own_cpu,omitempty"`
	// Lasting says that the source is held back, and not only on course to be.
	Lasting bool `json:"lasting,omitempty"`
}

// Wanted is the bytes a second that the source would send. The share is a poor guide: it swings with each burst.
func (s Shortfall) Wanted() float64 {
	if s.Offered > 0 || s.Share == 0 {
		return s.Offered
	}
	return s.Delivered / s.Share
}

// Shortfall reports whether the source is held back, or is on course to shed. Spent says that none of the node's uplink
// goes unused: the optimiser would tell that from a thin link too, but later.
func (g *Gate) Shortfall(spent bool) (Shortfall, bool) {
	s := g.shortfall
	if spent && s.Bottleneck.Resource == OneLink && s.Bottleneck.Node == g.controller.self {
		s.Bottleneck = Bottleneck{Uplink, s.Bottleneck.Node, flow.Uplink}
	}
	return s, s.Bottleneck.Resource != 0
}

func (g *Gate) assess(now time.Time, plan flow.Admission) {
	held := g.state.Bottleneck.Resource != 0 && g.state.Share < heldBelow && g.state.Lag >= evidence
	if !held {
		g.unheldAt = now
	}
	lasting, s := now.Sub(g.unheldAt) >= heldFor, Shortfall{Layout: g.seen.Layout}
	if g.sheds {
		s = g.expectedShortfall(plan)
	}
	if s.Bottleneck.Resource == 0 && lasting {
		s.Share, s.Bottleneck = g.state.Share, g.state.Bottleneck
		s.Offered, s.Delivered = g.reading.offered*g.reading.bytesPerRow, g.reading.meanDrain
	}
	s.Lasting = lasting
	g.shortfall = s
}

// expectedShortfall asks for less evidence than the throttle does, so that the first source that a flood reaches brings
// the others to light.
func (g *Gate) expectedShortfall(plan flow.Admission) Shortfall {
	f, shedding := g.flow, g.throttle.fraction < 1
	s := Shortfall{Offered: f.comes, Layout: g.seen.Layout}
	switch {
	case shedding && g.throttle.byCPU:
		s.Share, s.Delivered, s.Bottleneck, s.OwnCPU = g.throttle.fraction, f.drain, g.ownCPU(), true
		return s
	case !f.flowing:
		return Shortfall{Layout: s.Layout} // what is known is of the consumer before
	case g.pause.active() && f.queue <= leastQueue:
		return g.shortfall // the pause has let the queue run out, which changes nothing
	}
	// What drained before the queue formed says nothing of what fits.
	drains := g.history.rate(deliveredBytes, min(max(f.queuedFor.Truncate(evidence/2), evidence/2), 2*drainSpan))
	filling := f.smooth && f.queuedFor >= evidence/2 && f.linkDelay() >= evidence.Seconds() && f.comes > drains
	if !shedding && !filling {
		return Shortfall{Layout: s.Layout}
	}
	if drains == 0 { // it is in the middle of a long frame
		drains = min(g.seen.Link.Rate, f.comes/2)
	}
	s.Share, s.Delivered, s.Bottleneck = drains/max(f.comes, 1), drains, cmp.Or(plannedBottleneck(plan), g.queueBottleneck())
	return s
}

func (g *Gate) describe(plan flow.Admission, queued, starved bool) State {
	r, planned := g.reading, plannedBottleneck(plan)
	state := State{Share: g.fraction, Lag: r.behindFor + r.queuedFor + g.seen.Link.RoundTrip/2}
	if r.queuedFor >= historySpan-Interval && r.flowing && r.drain > 0 || r.behindFor >= historySpan-Interval && r.read > 0 {
		state.Lag = max(state.Lag, time.Duration(min(r.linkDelay()+r.readDelay(), 1e9)*float64(time.Second)))
	}
	slowReader := r.behindFor >= time.Second
	if !g.sheds && r.offered > 0 && (queued || slowReader) {
		state.Share = min(g.passing()/r.offered, 1)
	}
	switch {
	case state.Share == 1 && state.Lag < time.Second:
	case planned.Resource != 0:
		state.Bottleneck = planned
	case !g.seen.Link.open():
	case g.throttle.active && !g.throttle.byCPU || queued && !starved:
		state.Bottleneck = g.queueBottleneck()
	case starved || slowReader || g.throttle.active:
		state.Bottleneck = g.ownCPU()
	}
	return state
}

func (g *Gate) ownCPU() Bottleneck { return Bottleneck{CPU, g.controller.self, flow.CPU} }

func plannedBottleneck(plan flow.Admission) Bottleneck {
	b := Bottleneck{OneLink, plan.Bottleneck.Node, plan.Bottleneck.Name}
	switch {
	case !plan.Limited || b.Name == "" || b.Name == flow.Silent:
		return Bottleneck{}
	case b.Name == flow.CPU:
		b.Resource = CPU
	case b.Name == flow.Uplink:
		b.Resource = Uplink
	}
	return b
}

// queueBottleneck names what the source's frames are waiting for.
func (g *Gate) queueBottleneck() Bottleneck {
	l := g.seen.Link
	if l.Unread > l.Unacked {
		return Bottleneck{Consumer, l.Peer, cmp.Or(g.seen.Consumer, "the consumer")}
	}
	return Bottleneck{OneLink, g.controller.self, flow.Link(l.Peer)}
}
