// Package place chooses a node for each free operator of a query, so that the network usage, the sum
// over streams of rate × round trip, is low. It follows Pietzuch et al., Network-Aware Operator
// Placement for Stream-Processing Systems (ICDE 2006), then improves on it with a few measurements.
//
// Running nodes and the simulator call the same code. It does no I/O and reads no clock: measurements,
// time and randomness are arguments, and the same arguments give the same answer.
package place

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weirstream/weir/internal/optimise/latency"
)

// Algorithm is a way to choose hosts. The zero value means Probed.
type Algorithm string

// The algorithms. All respect pins, labels, capacity, thin links and the delay limit.
// Only Probed and Optimal measure, so only they notice a pair that cannot talk.
const (
	Probed     Algorithm = "probed"     // shortlist in the cost space, then measure
	Relaxation Algorithm = "relaxation" // the node nearest to where springs come to rest
	Optimal    Algorithm = "optimal"    // exact search over all nodes
	Producer   Algorithm = "producer"   // the node of a random producer
	Consumer   Algorithm = "consumer"   // the consumer's node
	Random     Algorithm = "random"     // any node
)

// Algorithms lists every algorithm.
func Algorithms() []Algorithm {
	return []Algorithm{Optimal, Probed, Relaxation, Producer, Consumer, Random}
}

// ErrNoPlacement is wrapped by the error for a valid query that fits nowhere.
var ErrNoPlacement = errors.New("no placement")

// Pair is two different nodes, in no particular order.
type Pair struct{ A, B string }

// Unreachable, like any negative round trip, says that a pair cannot talk.
const Unreachable time.Duration = -1

// Probe measures pairs all at once, and returns their round trips in the same order.
// Pairs left off the end count as unreachable.
type Probe func(pairs []Pair) []time.Duration

// Placer holds what decisions are made from.
type Placer struct {
	Overlay   *Overlay
	Algorithm Algorithm
	// Probe is called once on a small or young overlay, and a few times otherwise; more only while no
	// host that it has measured will do. Without it, coordinates stand in for measurements.
	Probe Probe
	// Bandwidth, if set, gives the bytes a second that a link is known to be limited to.
	Bandwidth func(from, to string) (limit float64, known bool)
	// Matrix, if set, is read by Optimal in place of probing every pair.
	Matrix *latency.Matrix
	// Seed drives Producer and Random.
	Seed uint64

	// answers lets the decisions that follow from one never measure a pair twice.
	answers map[link]float64
}

// Placement is a host for every operator, and what that costs. Figures are measured where the pairs
// were probed, and otherwise estimated.
type Placement struct {
	// Hosts and Reasons are by operator. A reason is a short phrase for people.
	Hosts, Reasons map[string]string
	// Usage is the sum of rate × round trip, in bytes.
	Usage float64
	// Cost is Usage plus the charge for the hosts' load. It is what the search lowers.
	Cost float64
	// Delay is the longest path, counting half of each round trip.
	Delay time.Duration
	// Probes counts the pairs measured.
	Probes int
}

// Place chooses the hosts. Among equals, Probed and Optimal prefer an operator's current host, then
// its consumer's node, then the first name.
func (p Placer) Place(q Query) (Placement, error) {
	d, err := p.begin(q)
	if err != nil {
		return Placement{}, err
	}
	hosts, err := d.choose()
	if err != nil {
		return Placement{}, err
	}
	return d.report(hosts), nil
}

// Measure returns the round trip of each stream where the operators run now, with at most one call of Probe.
// It fails with ErrNoPlacement if their hosts break a constraint.
func (p Placer) Measure(q Query) (rtts []time.Duration, err error) {
	d, err := p.begin(q)
	if err != nil {
		return nil, err
	}
	d.survey.wantStreams(d.edges, d.current)
	d.survey.flush()
	if broken := d.violation(d.current, d.rtt); broken != "" {
		return nil, fmt.Errorf("%w: %s", ErrNoPlacement, broken)
	}
	for _, e := range d.edges {
		rtts = append(rtts, duration(d.rtt(d.current[e.from], d.current[e.to])))
	}
	return rtts, nil
}

func (d *decision) choose() (hosts []int, err error) {
	switch d.Algorithm {
	case Probed:
		hosts = d.probed()
	case Optimal:
		if hosts, err = d.optimal(); err != nil {
			return nil, err
		}
	default:
		hosts = d.unmeasured()
	}
	if hosts == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoPlacement, d.obstacle())
	}
	return hosts, nil
}

func (d *decision) report(hosts []int) Placement {
	p := Placement{
		Hosts:   make(map[string]string, len(hosts)),
		Reasons: make(map[string]string, len(hosts)),
		Usage:   d.usage(hosts, d.rtt) / 1000,
		Cost:    d.cost(hosts, d.rtt) / 1000,
		Delay:   duration(d.delay(hosts, d.rtt)),
		Probes:  len(d.answers),
	}
	for op, host := range hosts {
		name := d.Operators[op].Name
		p.Hosts[name], p.Reasons[name] = d.Overlay.name(host), d.reason(op, hosts)
	}
	return p
}

func duration(millis float64) time.Duration {
	return time.Duration(math.Round(millis * float64(time.Millisecond)))
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
