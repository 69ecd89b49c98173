package admit

import (
	"math"
	"slices"
	"strconv"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/schedule"
)

const (
	// piecesEach is how many pieces of work the average helper holds, so that it has some while an outcome travels.
	piecesEach = 3
	// A node whose part is smaller gets no rows: one piece would take it so long that the others ran dry.
	leastPart = 0.1
	// A source that waits for its own CPU for this part of its time is not held up by its helpers.
	mostlyWaiting = 0.5
)

// helper is a node that does some of a source's work, as the stream's header lists it.
type helper struct {
	node string
	conn uint32  // from the source
	part float64 // of the source's rows
}

// HelperKey names the work that a node does for the source at the other end of a link.
func HelperKey(source string, conn uint32) uint32 {
	return WorkerKey(source, strconv.FormatUint(uint64(conn), 16))
}

// helperOn returns the stream's helper on a node, if it has one there.
func (c *header) helperOn(node string) (helper, bool) {
	if i := slices.IndexFunc(c.helpers, func(h helper) bool { return h.node == node }); i >= 0 {
		return c.helpers[i], true
	}
	return helper{}, false
}

// keptPart is the part of a stream's rows that its source works on itself.
func (c *header) keptPart() float64 {
	kept := 1.0
	for _, h := range c.helpers {
		kept -= h.part
	}
	return max(kept, 0)
}

// setHelpers lists the nodes at the ends of conns, and moves their parts towards the optimiser's splits.
func (c *header) setHelpers(conns []LinkID, splits []flow.Split) {
	var helpers []helper
	for _, conn := range conns {
		h, known := c.helperOn(conn.Peer)
		if !known {
			h.part = 1 / float64(len(conns))
		}
		h.node, h.conn = conn.Peer, conn.Conn
		for _, split := range splits {
			if split.To == (flow.Place{Node: h.node, Stage: helpStage}) {
				h.part += planStep * (split.Fraction - h.part)
			}
		}
		helpers = append(helpers, h)
	}
	c.helpers = helpers
}

// Parts gives, by node, the part of the source's rows that each helper should work on. The rest are the source's own.
// It is nil until the optimiser has a plan.
func (g *Gate) Parts() map[string]float64 {
	if g.route == nil || g.fits == 0 {
		return nil
	}
	// Rows beyond the plan go to helpers: unlike them, the source cannot be passed over when it has too many.
	beyond := max(1-g.fits/max(g.admitted, 1), 0)
	parts, kept := map[string]float64{}, g.route.keptPart()
	for _, h := range g.route.helpers {
		parts[h.node] = h.part * (1 + beyond*kept/max(1-kept, leastPart))
	}
	return parts
}

// unusedHelp is the cores that helpers have for a source that waits for its own CPU. Sending them less would not shorten that wait.
func (g *Gate) unusedHelp() float64 {
	r := g.reading
	if g.route == nil || r.waiting < mostlyWaiting {
		return 0
	}
	return max(g.fits*(1-g.route.keptPart())*r.handle-g.history.rate(borrowedSeconds, drainSpan), 0)
}

// Helper is a node, and the pieces of work that it has yet to return.
type Helper struct {
	Node  string
	Holds int
	turns schedule.Flow
}

// Balancer deals a source's work out in given parts. A node that has its hands full is passed over, so one that does
// better than planned gets more. The zero value is ready to use.
type Balancer struct {
	fair schedule.Fair
	own  Helper
}

// Deal picks the helper for a piece of so many rows, or nil for the source itself. It reports false if all must wait.
// Without parts, helpers get equal ones.
func (r *Balancer) Deal(helpers []*Helper, parts map[string]float64, rows int) (to *Helper, dealt bool) {
	handed := 0.0
	for _, h := range helpers {
		part, planned := parts[h.Node]
		if !planned {
			part = 1 / float64(len(helpers))
		}
		h.turns.Weight, handed = part, handed+part
	}
	pieces := float64(piecesEach * len(helpers))
	if r.own.turns.Weight = 1 - handed; r.own.turns.Weight >= leastPart {
		// While the source pays for a piece of its own it deals nothing, so the others must hold that long's work too.
		to, pieces = &r.own, pieces+handed/r.own.turns.Weight
	}
	r.fair.Slack = float64(piecesEach * rows)
	for _, h := range helpers {
		// With room in proportion to its part, each takes about as long over what it holds.
		room := max(math.Round(pieces*h.turns.Weight/handed), 1)
		if h.turns.Weight >= leastPart && float64(h.Holds) < room && (to == nil || r.fair.Start(&h.turns) < r.fair.Start(&to.turns)) {
			to = h
		}
	}
	if to == nil {
		return nil, false
	}
	if r.fair.Serve(&to.turns, float64(rows)); to == &r.own {
		return nil, true
	}
	to.Holds++
	return to, true
}
