package place

import (
	"fmt"
	"maps"
	"math"
	"time"
)

// Policy says when a better placement is worth moving to.
type Policy struct {
	// MinGain is the share of the cost that a move must save.
	MinGain float64
	// MinSaving is how much it must shorten the moved streams on average. It keeps jitter on a
	// local network, which is large as a share, from moving anything.
	MinSaving time.Duration
	// Dwell is how long the gain must last.
	Dwell time.Duration
	// Evidence is what the gains of successive offers must add up to, so that when offers come
	// seldom, a small gain must be seen more often than a large one.
	Evidence float64
	// Payback is how soon the saving must make up for sending the state.
	Payback time.Duration
}

// DefaultPolicy suits a node that reviews its queries every second or two.
func DefaultPolicy() Policy {
	return Policy{MinGain: 0.10, MinSaving: time.Millisecond, Dwell: 10 * time.Second, Evidence: 0.5, Payback: 10 * time.Minute}
}

// Offer compares staying with moving.
type Offer struct {
	// Hosts is where the operators would be.
	Hosts map[string]string
	// Stay and Move are costs as in Placement. Stay is +Inf if the current hosts break a constraint.
	Stay, Move float64
	// Rate sums the streams of the operators that would move.
	Rate float64
	// Transfer sums, over those operators, bytes of state × the seconds of round trip to the new host.
	Transfer float64
}

// Watch is the memory between decisions: the hosts that look better, since when, and their gains summed.
// Start with the zero value.
type Watch struct {
	Hosts    map[string]string
	Since    time.Time
	Evidence float64
}

// Verdict is whether to move now, and why or why not.
type Verdict struct {
	Move bool
	// Hosts is where to, when Move is set.
	Hosts  map[string]string
	Reason string
}

// Decide says whether to take an offer, and returns the Watch for the next call. The same hosts must
// be worth moving to in every offer for the whole dwell time, so a passing spike moves nothing.
func (p Policy) Decide(now time.Time, watch Watch, offer Offer) (Verdict, Watch) {
	saving := offer.Stay - offer.Move
	gain, reason := saving/offer.Stay, fmt.Sprintf("usage down %.0f%%", 100*saving/offer.Stay)
	if math.IsInf(saving, 1) {
		gain, reason = 1, "the current hosts no longer suit"
	}
	switch {
	case !(saving > 0):
		return Verdict{Reason: "no better host"}, Watch{}
	case gain < p.MinGain || saving < offer.Rate*p.MinSaving.Seconds():
		return Verdict{Reason: "the gain is too small"}, Watch{}
	case saving*p.Payback.Seconds() < offer.Transfer:
		return Verdict{Reason: fmt.Sprintf("moving the state would not pay back within %v", p.Payback)}, Watch{}
	}
	if watch.Hosts == nil || !maps.Equal(watch.Hosts, offer.Hosts) || now.Before(watch.Since) {
		watch = Watch{Hosts: offer.Hosts, Since: now}
	}
	if watch.Evidence += gain; watch.Evidence < p.Evidence || now.Sub(watch.Since) < p.Dwell {
		return Verdict{Reason: "waiting to see whether the gain lasts"}, watch
	}
	return Verdict{Move: true, Hosts: offer.Hosts, Reason: reason}, Watch{}
}

// Review measures a running query, whose free operators have Current set, and decides whether to move
// them. stateBytes gives the size of each operator's state. While the watched hosts keep their gain it
// measures only those; otherwise it searches again.
func (p Placer) Review(q Query, stateBytes map[string]int64, policy Policy, now time.Time, watch Watch) (Verdict, Watch, error) {
	d, err := p.begin(q)
	if err != nil {
		return Verdict{}, Watch{}, err
	}
	if watch.Hosts != nil {
		if offer, valid := d.offer(d.resolve(watch.Hosts), stateBytes); valid {
			if verdict, next := policy.Decide(now, watch, offer); verdict.Move || next.Hosts != nil {
				return verdict, next, nil
			}
		}
	}
	hosts, err := d.choose()
	if err != nil {
		return Verdict{}, Watch{}, err
	}
	offer, valid := d.offer(hosts, stateBytes)
	if !valid {
		return Verdict{Reason: "no better host"}, Watch{}, nil
	}
	verdict, next := policy.Decide(now, Watch{}, offer)
	return verdict, next, nil
}

// offer measures the current hosts against others, and reports whether those meet the constraints.
func (d *decision) offer(hosts []int, stateBytes map[string]int64) (Offer, bool) {
	d.survey.wantStreams(d.edges, d.current)
	d.survey.wantStreams(d.edges, hosts)
	d.survey.flush()
	if d.violation(hosts, d.rtt) != "" {
		return Offer{}, false
	}
	offer := Offer{Hosts: map[string]string{}, Stay: math.Inf(1), Move: d.cost(hosts, d.rtt) / 1000}
	broken := d.violation(d.current, d.rtt) != ""
	if !broken {
		offer.Stay = d.cost(d.current, d.rtt) / 1000
	}
	for _, op := range d.free {
		name := d.Operators[op].Name
		offer.Hosts[name] = d.Overlay.name(hosts[op])
		if hosts[op] != d.current[op] && !broken {
			offer.Rate += d.traffic(op)
			// State that cannot go straight to the new host is rebuilt from upstream, at much the same cost.
			rtt := d.rtt(d.current[op], hosts[op])
			if math.IsInf(rtt, 1) {
				rtt = d.Overlay.estimate(d.current[op], hosts[op])
			}
			offer.Transfer += float64(stateBytes[name]) * rtt / 1000
		}
	}
	return offer, true
}
