package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// exposition is one scrape's metrics, by name.
type exposition map[string]prometheus.Collector

// add adds to a sample. Labels alternate between name and value. A metric whose name ends in _total is a counter.
func (e exposition) add(name, help string, value float64, labels ...string) {
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names, values = append(names, pair[0]), append(values, strings.ToValidUTF8(pair[1], "\ufffd"))
	}
	if e[name] == nil && strings.HasSuffix(name, "_total") {
		e[name] = prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, names)
	} else if e[name] == nil {
		e[name] = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, names)
	}
	switch vector := e[name].(type) {
	case *prometheus.CounterVec:
		vector.WithLabelValues(values...).Add(max(0, value)) // it panics below zero
	case *prometheus.GaugeVec:
		vector.WithLabelValues(values...).Add(value)
	}
}
