// Package schedule shares a node's CPU and links among queries by weight, and lends out what one leaves unused.
package schedule

// Weights outside this range are clamped, which keeps virtual time precise.
const (
	minWeight = 1e-6
	maxWeight = 1e9
)

// turnsPerEra bounds how far virtual time runs, in units of the latest turn, before it starts again from zero.
const turnsPerEra = 1 << 44

// Fair orders the flows that want one resource, by start-time fair queueing: of those that are ready, serve the one
// with the least Start. It is not safe for concurrent use.
type Fair struct {
	// Slack is how much service the heaviest flow may save up, so that a short pause does not cost it its share.
	// Lighter flows save in proportion, so their savings never hold it up.
	Slack    float64
	heaviest float64 // of the flows that have lately asked
	now      float64
	era      int
}

// Flow is one user of a Fair. A weight that is not positive counts as 1.
type Flow struct {
	Weight float64
	finish float64
	era    int // one more than its Fair's, so that a new flow belongs to none
}

func (f *Flow) weight() float64 {
	if f.Weight > 0 {
		return min(max(f.Weight, minWeight), maxWeight)
	}
	return 1
}

// Start is the virtual time of a flow's next turn.
func (q *Fair) Start(f *Flow) float64 {
	q.heaviest = max(q.heaviest, f.weight())
	earliest := q.now - q.Slack/q.heaviest
	if f.era != q.era+1 {
		return earliest
	}
	return max(f.finish, earliest)
}

// Serve gives a flow its turn, and charges it.
func (q *Fair) Serve(f *Flow, cost float64) {
	turn := cost / f.weight()
	if turn > 0 && q.now > turn*turnsPerEra {
		q.now, q.era = 0, q.era+1
	}
	start := q.Start(f)
	q.now = max(q.now, start)
	f.finish, f.era = start+turn, q.era+1
	if cost > 0 {
		q.heaviest += (f.weight() - q.heaviest) * min(cost/q.Slack, 1)
	}
}

// Correct adds to the cost of a flow's last turn. The amount may be negative.
func (f *Flow) Correct(cost float64) { f.finish += cost / f.weight() }
