package place

import (
	"math"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

const (
	// noiseMillis is the least that an estimate is taken to be off by.
	noiseMillis = 5
	// Routes to peers within about alikeMillis of each other tend to miss their estimates alike.
	alikeMillis = 30
)

// link is an unordered pair of nodes.
type link uint64

func linkOf(a, b int) link { return link(min(a, b))<<32 | link(max(a, b)) }

func (l link) ends() (a, b int) { return int(l >> 32), int(l & math.MaxUint32) }

// survey is what one decision has measured. It gathers pairs, so that they cost one call together.
type survey struct {
	Placer
	millis  map[link]float64 // NaN while pending
	pending []link
	// misses records how far each node's measurements were from their estimates.
	misses map[int][]miss
	// guesses holds the corrected estimates until the next measurement.
	guesses map[link]float64
	probes  int
	holes   int // pairs found unable to talk
}

type miss struct {
	peer   *costspace.Point
	millis float64
}

func newSurvey(p Placer) *survey {
	return &survey{Placer: p, millis: map[link]float64{}, misses: map[int][]miss{}, guesses: map[link]float64{}}
}

// asked reports whether a pair is measured or about to be.
func (s *survey) asked(a, b int) bool {
	_, asked := s.millis[linkOf(a, b)]
	return asked || a == b
}

func (s *survey) want(a, b int) {
	if a != none && b != none && !s.asked(a, b) {
		s.millis[linkOf(a, b)] = math.NaN()
		s.pending = append(s.pending, linkOf(a, b))
	}
}

func (s *survey) wantStreams(edges []edge, hosts []int) {
	for _, e := range edges {
		s.want(hosts[e.from], hosts[e.to])
	}
}

// flush measures the pending pairs.
func (s *survey) flush() {
	s.ask()
	for _, l := range s.pending {
		a, b := l.ends()
		switch estimate := s.Overlay.estimate(a, b); {
		case s.Probe == nil:
			s.millis[l] = estimate
		case math.IsInf(s.answers[l], 1):
			s.millis[l] = math.Inf(1)
			s.holes++
		default:
			s.millis[l] = s.answers[l]
			// One detoured route says little about a node's others, so a miss counts only so far.
			most := 2 * s.uncertainty(a, b, estimate)
			by := max(-most, min(most, s.millis[l]-estimate))
			s.misses[a] = append(s.misses[a], miss{&s.Overlay.at(b).Point, by})
			s.misses[b] = append(s.misses[b], miss{&s.Overlay.at(a).Point, by})
		}
	}
	s.probes, s.pending = s.probes+len(s.pending), s.pending[:0]
	clear(s.guesses)
}

// ask probes the pending pairs that no earlier decision has.
func (s *survey) ask() {
	links, pairs := make([]link, 0, len(s.pending)), make([]Pair, 0, len(s.pending))
	for _, l := range s.pending {
		if _, known := s.answers[l]; !known && s.Probe != nil {
			a, b := l.ends()
			links, pairs = append(links, l), append(pairs, Pair{s.Overlay.name(a), s.Overlay.name(b)})
			s.answers[l] = math.Inf(1)
		}
	}
	if len(pairs) == 0 {
		return
	}
	for i, rtt := range s.Probe(pairs) {
		if rtt >= 0 {
			s.answers[links[i]] = millis(rtt)
		}
	}
}

func (s *survey) lookup(a, b int) (rtt float64, known bool) {
	if a == b {
		return 0, true
	}
	rtt, known = s.millis[linkOf(a, b)]
	return rtt, known && !math.IsNaN(rtt)
}

// measured trusts measurements alone: any other pair cannot talk.
func (s *survey) measured(a, b int) float64 {
	if rtt, known := s.lookup(a, b); known {
		return rtt
	}
	return math.Inf(1)
}

// expected is the measurement, or else the estimate, corrected by how both nodes' other estimates missed.
func (s *survey) expected(a, b int) float64 {
	if rtt, known := s.lookup(a, b); known {
		return rtt
	}
	guess, known := s.guesses[linkOf(a, b)]
	if !known {
		estimate := s.Overlay.estimate(a, b)
		guess = max(estimate/2, estimate+s.bias(a, b)+s.bias(b, a))
		s.guesses[linkOf(a, b)] = guess
	}
	return guess
}

// bias averages a node's misses, favouring those towards the peer's neighbourhood, and shrinks them towards zero.
func (s *survey) bias(node, peer int) float64 {
	var sum, total float64
	at := &s.Overlay.at(peer).Point
	for _, m := range s.misses[node] {
		weight := alikeMillis * alikeMillis / (alikeMillis*alikeMillis + at.SquaredDistance(m.peer))
		sum += weight * m.millis
		total += weight
	}
	return sum / (total + 1)
}

// uncertainty is the typical error of an estimate.
func (s *survey) uncertainty(a, b int, estimate float64) float64 {
	confidence := (s.Overlay.at(a).Confidence + s.Overlay.at(b).Confidence) / 2
	return noiseMillis + 0.7*(1-confidence)*estimate
}

// holeChance is how likely a pair not yet measured is to be unable to talk.
func (s *survey) holeChance() float64 { return float64(s.holes) / float64(s.probes+1) }
