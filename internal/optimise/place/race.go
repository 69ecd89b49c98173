package place

import (
	"cmp"
	"math"
	"slices"
)

const (
	// raceRounds trades time, a wide-area round trip each, for better aim. More gain next to nothing.
	raceRounds = 5
	// negligibleGain, as a share of the query's cost, is not worth a probe.
	negligibleGain = 1e-7
	// manyHoles is the share of pairs unable to talk above which a placement not yet measured will likely fail.
	manyHoles = 0.15
)

// race spends the budget over a few rounds. Each round measures the placement that now looks best, then
// the least certain streams of the challengers most likely to beat it. A host that starts badly is thus
// dropped after a probe or two, and many more hosts are tried than could be measured in full.
func (d *decision) race(budget int) {
	s := d.survey
	s.wantStreams(d.edges, d.current)
	for round := range raceRounds {
		leader, stranded := d.lead()
		if leader == nil {
			break
		}
		last := round == raceRounds-1
		if stranded && last && len(s.millis)+len(d.edges) <= budget {
			s.wantStreams(d.edges, d.atConsumers())
		}
		if len(s.millis)+len(d.edges) <= budget || round == 0 {
			s.wantStreams(d.edges, leader)
		}
		allowance := budget
		if !last {
			allowance = len(s.millis) + (budget-len(s.millis))/(raceRounds-round)
		}
		for _, c := range d.challengers(leader, stranded) {
			links := c.unknown
			if !last && (!stranded || len(links) > 2) {
				links = links[:min(len(links), max(1, c.streams/raceRounds))]
			}
			if len(s.millis)+len(links) > allowance {
				continue
			}
			for _, l := range links {
				s.want(l.ends())
			}
		}
		if len(s.pending) == 0 {
			break
		}
		s.flush()
	}
	s.flush()
}

// lead returns the placement to beat, and whether holes have so far spoilt every one that was measured.
func (d *decision) lead() (leader []int, stranded bool) {
	if d.survey.holes > 0 {
		proven := d.solve(d.survey.measured)
		if proven != nil && d.survey.holeChance() > manyHoles {
			return proven, false
		}
		stranded = proven == nil
	}
	return d.solve(d.survey.expected), stranded
}

// atConsumers runs each free operator with its consumer. However far that is, it is the node
// that producers behind firewalls most likely reach.
func (d *decision) atConsumers() []int {
	hosts := slices.Clone(d.pins)
	for _, op := range d.free {
		if consumers := d.ends(op, true); len(consumers) > 0 && d.eligible(op, consumers[0]) {
			hosts[op] = consumers[0]
		}
	}
	return hosts
}

// challenger is the leader with an operator, or a group that shares a node, moved to another host.
type challenger struct {
	unknown []doubt // its unmeasured pairs, least certain first
	streams int
	promise float64 // the gain to expect for each probe
}

type doubt struct {
	link
	cost float64
}

// challengers lists the moves that might beat the leader, most promising first. When stranded, a move
// that merely works is taken to gain the whole cost, so the hosts nearest to being proved come first.
func (d *decision) challengers(leader []int, stranded bool) []challenger {
	var all []challenger
	whole, talks := d.cost(leader, d.survey.expected), 1-d.survey.holeChance()
	floor := negligibleGain * whole
	hosts := slices.Clone(leader)
	for _, group := range d.groups(leader) {
		lead, _, _ := d.appraise(group, leader)
		if stranded {
			lead += whole
		}
		for _, option := range d.candidates[group[0]] {
			if option.node == leader[group[0]] {
				continue
			}
			for _, op := range group {
				hosts[op] = option.node
			}
			cost, spread, c := d.appraise(group, hosts)
			if len(c.unknown) == 0 || math.IsInf(cost, 1) || !d.mayFit(group, hosts) {
				continue
			}
			if c.promise = expectedGain(lead-cost, spread); c.promise > floor {
				probes := float64(len(c.unknown))
				c.promise *= math.Pow(talks, probes) / probes
				all = append(all, c)
			}
		}
		copy(hosts, leader)
	}
	slices.SortFunc(all, func(a, b challenger) int { return cmp.Compare(b.promise, a.promise) })
	return all
}

// groups lists each free operator alone, and each connected set of them that shares a node.
func (d *decision) groups(hosts []int) [][]int {
	var groups [][]int
	grouped := make([]bool, len(hosts))
	for _, op := range d.free {
		groups = append(groups, []int{op})
		if grouped[op] {
			continue
		}
		group := []int{op}
		grouped[op] = true
		for i := 0; i < len(group); i++ {
			for _, e := range d.touches[group[i]] {
				if next := e.other(group[i]); d.pins[next] == none && !grouped[next] && hosts[next] == hosts[op] {
					group, grouped[next] = append(group, next), true
				}
			}
		}
		if len(group) > 1 {
			groups = append(groups, group)
		}
	}
	return groups
}

// appraise returns the expected cost of a group's hosts and streams, and its standard deviation.
func (d *decision) appraise(group, hosts []int) (cost, spread float64, c challenger) {
	c.unknown = make([]doubt, 0, len(d.touches[group[0]]))
	for _, op := range group {
		cost += d.traffic(op) * d.loadMillis(hosts[op])
		for _, e := range d.touches[op] {
			a, b := hosts[e.from], hosts[e.to]
			rtt := d.survey.expected(a, b)
			cost += weigh(e.rate, rtt)
			c.streams++
			if _, known := d.survey.lookup(a, b); !known {
				risk := e.rate * d.survey.uncertainty(a, b, rtt)
				spread += risk * risk
				c.unknown = append(c.unknown, doubt{linkOf(a, b), risk})
			}
		}
	}
	slices.SortStableFunc(c.unknown, func(a, b doubt) int { return cmp.Compare(b.cost, a.cost) })
	return cost, math.Sqrt(spread), c
}

// mayFit checks a group's constraints, hoping for the best of every pair not yet measured.
func (d *decision) mayFit(group, hosts []int) bool {
	hopeful := func(a, b int) float64 {
		if rtt, known := d.survey.lookup(a, b); known {
			return rtt
		}
		return d.survey.expected(a, b) / delaySlack
	}
	return !slices.ContainsFunc(group, func(op int) bool { return !d.eligible(op, hosts[op]) || !d.fits(op, hosts, hopeful) })
}

// expectedGain is the mean of the positive part of a logistic variable, whose tails are heavy like those of real errors.
func expectedGain(mean, deviation float64) float64 {
	scale := deviation * math.Sqrt(3) / math.Pi
	if mean >= 30*scale {
		return mean
	}
	return scale * math.Log1p(math.Exp(mean/scale))
}
