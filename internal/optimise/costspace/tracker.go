package costspace

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	// maxSample is the longest round trip that is believed.
	maxSample = 10 * time.Second
	// maxPeers bounds the peers remembered. The one heard from longest ago makes room.
	maxPeers = 48
	// filterLength samples of a peer are kept, and their median used, so one outlier changes nothing.
	filterLength = 3
	// leastTolerance is a share of a round trip. See refit.
	leastTolerance = 0.05
	// pointStep and heightStep scale each move towards the best fit. If they sum to over 2, points oscillate.
	pointStep  = 1.6
	heightStep = 0.3
	// confidenceStep is the weight of the newest sample in the confidence.
	confidenceStep = 0.1
)

// Tracker learns one node's coordinate from its round trips. Where Vivaldi moves along the newest
// sample alone, it moves towards the best fit to all recent peers, which settles sooner and closer.
// It is safe for concurrent use.
type Tracker struct {
	mu     sync.Mutex
	random *rand.Rand
	own    Coordinate
	peers  []peer
	clock  uint64 // counts accepted samples
}

type peer struct {
	name    string
	at      Coordinate
	heard   uint64
	samples [filterLength]float64
	count   int
	millis  float64 // the filtered round trip
}

// NewTracker starts near the origin. The same seed and samples give the same coordinate; nodes need different seeds.
func NewTracker(seed uint64) *Tracker {
	t := &Tracker{random: rand.New(rand.NewPCG(seed, 0))}
	t.own.Point = t.randomDirection()
	return t
}

// Coordinate returns the current estimate. Its load is zero: set it with WithLoad.
func (t *Tracker) Coordinate() Coordinate {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.own
}

// Observe takes one measured round trip to a peer, with the coordinate that the peer reported.
// It ignores a round trip that is not positive or is over ten seconds, and an invalid coordinate.
func (t *Tracker) Observe(name string, theirs Coordinate, rtt time.Duration) {
	if rtt <= 0 || rtt > maxSample || theirs.Validate() != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clock++
	t.own.Samples = uint8(min(t.clock, math.MaxUint8))
	p := t.remember(name)
	p.at, p.heard = theirs, t.clock
	p.add(float64(rtt) / float64(time.Millisecond))

	// A millisecond of slack keeps the noise of a local network from counting as error.
	miss := math.Abs(t.own.Millis(&theirs)-p.millis) / (p.millis + 1)
	// An outlier must not shake the confidence, which is what keeps the next one from moving the node.
	miss = min(miss, 1, leastTolerance+5*(1-t.own.Confidence))
	t.own.Confidence += confidenceStep * (1 - miss - t.own.Confidence)
	t.refit()
}

// Forget drops what is known of a peer that has left.
func (t *Tracker) Forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.peers = slices.DeleteFunc(t.peers, func(p peer) bool { return p.name == name })
}

func (t *Tracker) remember(name string) *peer {
	slot := 0
	for i := range t.peers {
		if t.peers[i].name == name {
			return &t.peers[i]
		}
		if t.peers[i].heard < t.peers[slot].heard {
			slot = i
		}
	}
	if len(t.peers) < maxPeers {
		slot, t.peers = len(t.peers), append(t.peers, peer{})
	}
	t.peers[slot] = peer{name: name}
	return &t.peers[slot]
}

func (p *peer) add(millis float64) {
	p.samples[p.count%filterLength] = millis
	p.count++
	sorted := p.samples
	kept := sorted[:min(p.count, filterLength)]
	slices.Sort(kept)
	p.millis = kept[(len(kept)-1)/2]
}

// refit takes one step of reweighted least squares over the remembered peers. A residual pulls in
// proportion to its size up to twice the node's usual error, and no harder beyond that (Huber's loss).
// So a young coordinate moves freely, and a few detoured routes cannot drag a settled one away.
func (t *Tracker) refit() {
	tolerance := max(leastTolerance, 2*(1-t.own.Confidence))
	var pull Point
	var lift, total float64
	for i := range t.peers {
		p := &t.peers[i]
		distance := t.own.Point.Distance(&p.at.Point)
		residual := p.millis - distance - t.own.Height - p.at.Height
		weight := (0.1 + p.at.Confidence) / max(math.Abs(residual), tolerance*p.millis)
		total += weight
		lift += weight * residual
		if distance < 1e-9 {
			for d, x := range t.randomDirection() {
				pull[d] += weight * residual * x
			}
			continue
		}
		scale := weight * residual / distance
		for d := range pull {
			pull[d] += scale * (t.own.Point[d] - p.at.Point[d])
		}
	}
	// Few peers pull along few directions, where a long step would overshoot.
	step := min(pointStep, 0.25*float64(1+len(t.peers))) / total
	for d := range pull {
		t.own.Point[d] = max(-maxMillis, min(maxMillis, t.own.Point[d]+step*pull[d]))
	}
	t.own.Height = max(0, min(maxMillis, t.own.Height+heightStep*t.own.Confidence*lift/total))
}

func (t *Tracker) randomDirection() Point {
	var p Point
	for d := range p {
		p[d] = t.random.NormFloat64()
	}
	length := p.Distance(new(Point))
	for d := range p {
		p[d] /= length
	}
	return p
}
