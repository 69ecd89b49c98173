package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	mbit  = 125_000
	cores = 0.025
	// costly is true of every row, and takes far more CPU than reading it does.
	costly = "length(regexp_replace(repeat(payload, 4), '[a-m]+[0-9]', '', 'g')) >= 0"
)

// scenario is a run's network, queries and load.
type scenario struct {
	overlay string
	// drained nodes take no work from others. One must stay undrained.
	drained []string
	queries []query
	length  time.Duration
	load    shape
	// The west link halves at shrinkAt, and comes back at growAt, if these are set.
	shrinkAt, growAt time.Duration
}

// eightNodes is short of CPU and bandwidth. Its one undrained node is out of the reach of paris, which so has only its
// own CPU, and the optimum is known.
func eightNodes(length time.Duration, load shape) scenario {
	s := scenario{drained: []string{"hq", "west", "east", "paris", "lisbon", "dublin", "tokyo"}, queries: queries(), length: length, load: load}
	s.overlay = overlay(s.capacities(0))
	return s
}

// offered is a query's rows a second.
func (s scenario) offered(q query, at time.Duration) float64 {
	return q.peak * s.load[min(int(float64(len(s.load))*at.Seconds()/s.length.Seconds()), len(s.load)-1)]
}

// query copies one site's rows to hq.
type query struct {
	name, site, gateway string
	weight              float64
	peak                float64 // rows a second offered
	heavy               bool    // on CPU
}

func queries() []query {
	return []query{
		{name: "fraud", site: "paris", gateway: "west", weight: 5, peak: 1800, heavy: true},
		{name: "bots", site: "paris", gateway: "west", weight: 1, peak: 600, heavy: true},
		{name: "errors", site: "lisbon", gateway: "west", weight: 4, peak: 2400},
		{name: "clicks", site: "dublin", gateway: "west", weight: 1, peak: 900},
		{name: "orders", site: "tokyo", gateway: "east", weight: 8, peak: 1800},
		{name: "debug", site: "seoul", gateway: "east", weight: 1, peak: 900},
	}
}

// capacities are the resources that can be short, in cores and bytes a second. Nodes are told the first two.
func (s scenario) capacities(at time.Duration) map[string]float64 {
	c := map[string]float64{"cpu paris": cores, "uplink tokyo": 0.8 * mbit, "link west": 2.4 * mbit, "link east": 1.2 * mbit}
	if at >= s.shrinkAt && at < s.growAt {
		c["link west"] /= 2
	}
	return c
}

// overlay has five sites, which reach hq only through their gateways.
func overlay(c map[string]float64) string {
	text := fmt.Sprintf(`defaults: {rtt: 40ms}
nodes: [{name: hq}, {name: west}, {name: east}, {name: paris, cpu: %v}, {name: lisbon}, {name: dublin}, {name: tokyo, uplink: %vB/s}, {name: seoul}]
links:
  - {between: [paris, seoul], state: down}
  - {between: [west, hq], bandwidth: %vB/s}
  - {between: [east, hq], bandwidth: %vB/s}
`, c["cpu paris"], c["uplink tokyo"], c["link west"], c["link east"])
	for _, q := range queries() {
		other := map[string]string{"west": "east", "east": "west"}[q.gateway]
		text += fmt.Sprintf("  - {between: [%s, hq], state: down}\n  - {between: [%s, %s], state: down}\n", q.site, q.site, other)
	}
	return text
}

// policy is a way of running the same queries.
type policy struct {
	name     string
	weighted bool
	overload string
}

func (p policy) script(queries []query) string {
	var text strings.Builder
	for _, q := range queries {
		weight, filter := 1.0, ""
		if p.weighted {
			weight = q.weight
		}
		if q.heavy {
			filter = " WHERE " + costly
		}
		fmt.Fprintf(&text, `CREATE SOURCE %[1]s_in (written BIGINT, payload TEXT)
	WITH (connector = 'file', path = '%[1]s.jsonl', format = 'json', follow = true, nodes = 'name=%s');
CREATE QUERY %[1]s WITH (weight = %[3]v, overload = '%s') AS SELECT written, payload FROM %[1]s_in%[5]s;
`, q.name, q.site, weight, p.overload, filter)
	}
	return text.String()
}

// shape is the load over the run, as a fraction of its peak.
type shape []float64

// The minutes of a trace that are replayed, around its busiest.
const minutesBefore, minutesAfter = 240, 120

// readShape takes the peak from a CSV of requests a minute. With no path, it makes up a burst.
func readShape(path string) (shape, error) {
	var counts shape
	if path == "" {
		for minute := range minutesBefore + minutesAfter {
			counts = append(counts, 0.15+0.85*math.Exp(-math.Pow(float64(minute-minutesBefore)/80, 4)))
		}
		return counts, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, record := range records {
		if count, err := strconv.ParseFloat(record[len(record)-1], 64); err == nil {
			counts = append(counts, count)
		} else if i > 0 {
			return nil, fmt.Errorf("%s:%d: the last cell is not a count", path, i+1)
		}
	}
	if len(counts) == 0 || slices.Max(counts) <= 0 {
		return nil, fmt.Errorf("%s has no requests", path)
	}
	most := slices.Max(counts)
	peak := slices.Index(counts, most)
	counts = counts[max(peak-minutesBefore, 0):min(peak+minutesAfter, len(counts))]
	for i := range counts {
		counts[i] /= most
	}
	return counts, nil
}
