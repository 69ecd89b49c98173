// Package latency holds the round trips between named nodes, and reads them from CSV.
package latency

import (
	"math"
	"slices"
	"time"
)

// Matrix is a symmetric table of round trips. It never changes, so goroutines may share it.
type Matrix struct {
	names  []string
	index  map[string]int
	millis []float64
}

// New builds a matrix over distinct names. It calls millis once for each pair i < j;
// +Inf marks a pair that cannot talk.
func New(names []string, millis func(i, j int) float64) *Matrix {
	n := len(names)
	m := &Matrix{names: slices.Clone(names), index: make(map[string]int, n), millis: make([]float64, n*n)}
	for i, name := range names {
		m.index[name] = i
		for j := i + 1; j < n; j++ {
			rtt := millis(i, j)
			m.millis[i*n+j], m.millis[j*n+i] = rtt, rtt
		}
	}
	return m
}

// Names lists the nodes in the order of their columns.
func (m *Matrix) Names() []string { return slices.Clone(m.names) }

// Len is the number of nodes.
func (m *Matrix) Len() int { return len(m.names) }

// Index finds a node's position in Names.
func (m *Matrix) Index(name string) (int, bool) {
	i, ok := m.index[name]
	return i, ok
}

// Millis is the round trip between the nodes at two positions, or +Inf if they cannot talk.
func (m *Matrix) Millis(i, j int) float64 { return m.millis[i*len(m.names)+j] }

// RTT is the round trip between two nodes. It reports false if either is unknown or they cannot talk.
func (m *Matrix) RTT(a, b string) (time.Duration, bool) {
	i, knownA := m.index[a]
	j, knownB := m.index[b]
	if !knownA || !knownB || math.IsInf(m.Millis(i, j), 1) {
		return 0, false
	}
	return time.Duration(math.Round(m.Millis(i, j) * float64(time.Millisecond))), true
}
