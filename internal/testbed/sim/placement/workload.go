package placement

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
)

// The paper's query: four producers, one aggregator and one consumer. Rates are bytes a second.
const (
	producers    = 4
	producerRate = 2000
	consumerRate = 1000
	aggregator   = "aggregator"
	consumer     = "consumer"
)

// ErrUnsuitable is wrapped by the error for matrices that an experiment cannot run on.
var ErrUnsuitable = errors.New("unsuitable latency matrix")

// paperQuery has the aggregator first and the consumer second.
func paperQuery(consumerNode string, producerNodes []string) place.Query {
	q := place.Query{
		Operators: []place.Operator{{Name: aggregator}, {Name: consumer, Pin: consumerNode}},
		Streams:   []place.Stream{{From: aggregator, To: consumer, Rate: consumerRate}},
	}
	for i, node := range producerNodes {
		name := fmt.Sprint("producer", i)
		q.Operators = append(q.Operators, place.Operator{Name: name, Pin: node})
		q.Streams = append(q.Streams, place.Stream{From: name, To: aggregator, Rate: producerRate})
	}
	return q
}

// directDelay is the longest round trip from a producer straight to the consumer, in milliseconds.
func directDelay(m *latency.Matrix, q place.Query) (longest float64) {
	for _, producer := range q.Operators[2:] {
		longest = max(longest, millisBetween(m, producer.Pin, q.Operators[1].Pin))
	}
	return longest
}

// drawQueries picks five different nodes for each query, such that each producer can talk to the consumer.
func drawQueries(m *latency.Matrix, count int, random *rand.Rand) ([]place.Query, error) {
	names := m.Names()
	if len(names) <= producers {
		return nil, fmt.Errorf("%w: it has %d nodes, and a query needs %d", ErrUnsuitable, len(names), producers+1)
	}
	var queries []place.Query
	for tries := 0; len(queries) < count; tries++ {
		if tries > 1000*(1+len(queries)) {
			return nil, fmt.Errorf("%w: too few of its pairs have a round trip above zero", ErrUnsuitable)
		}
		var ends []string
		for len(ends) <= producers {
			if name := names[random.IntN(len(names))]; !slices.Contains(ends, name) {
				ends = append(ends, name)
			}
		}
		q := paperQuery(ends[0], ends[1:])
		if direct := directDelay(m, q); direct > 0 && !math.IsInf(direct, 1) {
			queries = append(queries, q)
		}
	}
	return queries, nil
}

func millisBetween(m *latency.Matrix, a, b string) float64 {
	i, _ := m.Index(a)
	j, _ := m.Index(b)
	return m.Millis(i, j)
}

// trueUsage scores hosts on the matrix itself, in bytes. It reports false if they use a pair that cannot talk.
func trueUsage(m *latency.Matrix, q place.Query, hosts map[string]string) (usage float64, usable bool) {
	for _, s := range q.Streams {
		millis := millisBetween(m, hosts[s.From], hosts[s.To])
		if math.IsInf(millis, 1) {
			return 0, false
		}
		usage += s.Rate * millis
	}
	return usage / 1000, true
}

// trueDelay is the longest path of the paper's query, as a round trip like directDelay.
func trueDelay(m *latency.Matrix, q place.Query, hosts map[string]string) (longest float64) {
	for _, producer := range q.Operators[2:] {
		longest = max(longest, millisBetween(m, producer.Pin, hosts[aggregator]))
	}
	return longest + millisBetween(m, hosts[aggregator], hosts[consumer])
}

// ratio is zero, not NaN, when there is nothing to compare, so that results can be written as JSON.
func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
