package place

import (
	"fmt"
	"slices"
)

// Choice is a possible host, with the query's usage in bytes if it were taken.
type Choice struct {
	Node  string
	Usage float64
}

// BestHosts ranks up to k hosts for one free operator, for a standby or a relay, with one call of Probe
// unless too few of the hosts measured will do. Every other operator stays at its pin or current host.
// To leave out the operator's own host, list it in Avoid.
func (p Placer) BestHosts(q Query, operator string, k int) ([]Choice, error) {
	q.Operators = slices.Clone(q.Operators)
	for i := range q.Operators {
		if op := &q.Operators[i]; op.Name != operator && op.Pin == "" {
			op.Pin = op.Current
		}
	}
	p.Algorithm = Probed
	d, err := p.begin(q)
	if err != nil {
		return nil, err
	}
	op, known := d.ids[operator]
	if !known || !slices.Equal(d.free, []int{op}) {
		return nil, fmt.Errorf("to rank hosts for %q, it must be a free operator, and every other must have a host", operator)
	}
	streams := max(1, len(d.touches[op]))
	width := max(2*k, probesPerOperator/streams)
	if d.Overlay.young {
		width = max(width, youngProbes/streams)
	}
	var ranked []candidate
	for _, width := range []int{width, max(width, widestShortlist)} {
		d.shortlist(d.medians(), width)
		d.wantEveryPair()
		d.survey.flush()
		if ranked = d.ranked(op, d.pins, d.survey.measured); len(ranked) >= k {
			break
		}
	}
	if len(ranked) == 0 {
		return nil, fmt.Errorf("%w: %s", ErrNoPlacement, d.obstacle())
	}
	var choices []Choice
	hosts := slices.Clone(d.pins)
	for _, c := range ranked[:max(0, min(k, len(ranked)))] {
		hosts[op] = c.node
		choices = append(choices, Choice{d.Overlay.name(c.node), d.usage(hosts, d.rtt) / 1000})
	}
	return choices, nil
}
