package admit

import (
	"cmp"
	"strings"

	"github.com/weirstream/weir/internal/optimise/flow"
)

// Shortfall is by how much a sampled source's rows do not fit.
type Shortfall struct {
	// Share is the part of them that does.
	Share float64
	// Offered is the bytes a second that they would make, and Delivered those that its consumer takes.
	Offered, Delivered float64
	Bottleneck         string
	// Layout is the version under which this was measured.
	Layout uint64
	// OwnCPU says that the rows wait to be read, rather than to be sent.
	OwnCPU bool
}

func (s Shortfall) onLink() bool { return strings.HasPrefix(s.Bottleneck, flow.Link("")) }

// Shortfall reports whether the source sheds, or is on course to.
func (g *Gate) Shortfall() (Shortfall, bool) {
	config := g.controller.config
	g.controller.mu.Lock()
	s := g.shortfall
	g.controller.mu.Unlock()
	// The optimiser would tell a spent budget from a thin link too, but later.
	if s.onLink() && strings.HasSuffix(s.Bottleneck, " on "+config.Self) && config.Links.Load().Spent {
		s.Bottleneck = flow.Uplink + " on " + config.Self
	}
	return s, s.Bottleneck != ""
}

// fallsShort asks for less evidence than the throttle does, so that one source's appeal brings to light the others that a
// flood has reached.
func (g *Gate) fallsShort(plan flow.Admission) Shortfall {
	f, shedding := g.flow, g.throttle.fraction < 1
	s := Shortfall{Offered: f.comes, Layout: g.seen.Layout}
	switch {
	case shedding && g.throttle.byCPU:
		s.Share, s.Delivered, s.Bottleneck, s.OwnCPU = g.throttle.fraction, f.drain, flow.CPU+" on "+g.controller.config.Self, true
		return s
	case !f.flowing:
		return Shortfall{Layout: s.Layout} // what is known is of the consumer before
	case g.appeal.held() && f.queue <= leastQueue:
		return g.shortfall // the hold has let the queue run out, which changes nothing
	}
	// What drained before the queue formed says nothing of what fits.
	drains := g.history.rate(deliveredBytes, min(max(f.queuedFor, evidence), 2*drainSpan))
	filling := f.smooth && f.queuedFor >= evidence/2 && f.linkDelay() >= evidence.Seconds() && f.comes > drains
	if !shedding && !filling {
		return Shortfall{Layout: s.Layout}
	}
	if drains == 0 { // it is in the middle of a long frame
		drains = min(g.conn.Rate, f.comes/2)
	}
	s.Share, s.Delivered, s.Bottleneck = drains/max(f.comes, 1), drains, cmp.Or(plannedBottleneck(plan), g.queueBottleneck())
	return s
}
