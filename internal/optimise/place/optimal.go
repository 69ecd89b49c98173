package place

import (
	"errors"
	"fmt"
)

// exactSteps bounds the exact search to some seconds.
const exactSteps = 1 << 30

func (d *decision) optimal() ([]int, error) {
	d.candidates = make([][]candidate, len(d.Operators))
	for _, op := range d.free {
		d.candidates[op] = d.price(op, d.everyHost(op))
	}
	if d.Matrix == nil {
		d.measureEveryPair()
	} else if err := d.readMatrix(); err != nil {
		return nil, err
	}
	s := solver{decision: d, rtt: d.rtt, rateWeight: 1, steps: exactSteps}
	hosts := s.run()
	if s.steps < 0 {
		return nil, errors.New("too many operators depend on each other for an exact search; use the probed algorithm")
	}
	return hosts, nil
}

func (d *decision) everyHost(op int) []int {
	var nodes []int
	for node := range d.Overlay.nodes {
		if d.eligible(op, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (d *decision) readMatrix() error {
	rows := make([]int, len(d.Overlay.nodes))
	for node := range rows {
		var known bool
		if rows[node], known = d.Matrix.Index(d.Overlay.name(node)); !known {
			return fmt.Errorf("node %q is not in the latency matrix", d.Overlay.name(node))
		}
	}
	d.rtt = func(a, b int) float64 { return d.Matrix.Millis(rows[a], rows[b]) }
	return nil
}
