package place

import "time"

// notebook lets several decisions about one query share their measurements.
type notebook struct {
	probe          Probe
	rtts           map[Pair]time.Duration
	probes, rounds int
}

// withNotebook returns a placer that never measures a pair twice.
func (p Placer) withNotebook() (Placer, *notebook) {
	n := &notebook{probe: p.Probe, rtts: map[Pair]time.Duration{}}
	if p.Probe != nil {
		p.Probe = n.measure
	}
	return p, n
}

func (n *notebook) measure(pairs []Pair) []time.Duration {
	var unknown []Pair
	for _, pair := range pairs {
		if _, known := n.rtts[pair]; !known {
			unknown = append(unknown, pair)
		}
	}
	if len(unknown) > 0 {
		n.probes += len(unknown)
		n.rounds++
		answers := n.probe(unknown)
		for i, pair := range unknown {
			n.rtts[pair] = Unreachable
			if i < len(answers) {
				n.rtts[pair] = answers[i]
			}
		}
	}
	rtts := make([]time.Duration, len(pairs))
	for i, pair := range pairs {
		rtts[i] = n.rtts[pair]
	}
	return rtts
}

// lookup returns a measurement. Surveys always ask for a pair with its names in order.
func (n *notebook) lookup(a, b string) (rtt time.Duration, known bool) {
	rtt, known = n.rtts[Pair{min(a, b), max(a, b)}]
	return rtt, known
}

// stamp credits a placement with all the measuring that led to it.
func (n *notebook) stamp(p *Placement) { p.Probes, p.Rounds = n.probes, n.rounds }
