package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	shortageLength = 15 * time.Second
	// lagSettles is how long after a shortage begins its lag counts as lasting.
	lagSettles = 5 * time.Second
)

const (
	reliefSources = `
CREATE SOURCE few (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
WITH (connector = 'generator', rate = 5000, cardinality = 100000, nodes = 'name=small');
CREATE SOURCE many (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
WITH (connector = 'generator', rate = 10000, cardinality = 100000, nodes = 'name=large');
CREATE SOURCE everywhere (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
WITH (connector = 'generator', rate = 4000, cardinality = 100000, nodes = 'role=site');
CREATE QUERY q WITH (overload = 'sample') AS `
	plainQuery = `SELECT ts, k, x FROM few;`
	heavyQuery = `SELECT ts FROM few WHERE length(regexp_replace(repeat(CAST(x AS TEXT), 20), '[0-4]+[5-9]', '', 'g')) >= 0;`
)

// joinWithin has more results the longer its interval is.
func joinWithin(seconds int) string {
	return fmt.Sprintf(`SELECT b.ts, a.x + b.x AS x FROM few a JOIN many b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '%d seconds';`, seconds)
}

// sumsOver sends in bursts, as its windows close. Nearly every row has a key of its own, so a merge passes on about as
// much as it is sent, unless few sums reach least.
func sumsOver(seconds int, least float64) string {
	return fmt.Sprintf(`SELECT window_end, k, sum(x) AS x FROM TUMBLE(everywhere, ts, INTERVAL '%d seconds')
		GROUP BY window_start, window_end, k HAVING sum(x) >= %v;`, seconds, least)
}

// shortage befalls a sampled query that has been running with room to spare, or a young one.
type shortage struct {
	name, query string
	events      []emulate.Event
	// host is where its join or merge starts, and drained the nodes that it may not move to.
	host    string
	drained []string
	young   bool
}

func shortages() []shortage {
	const thin = 20_000 // bytes a second, a third to a half of what small sends
	links := func(others ...string) (events []emulate.Event) {
		for _, other := range others {
			events = append(events, emulate.Event{Between: [2]string{"small", other}, Bandwidth: thin / 2})
		}
		return events
	}
	uplink := func(node string) []emulate.Event { return []emulate.Event{{Node: node, Uplink: thin}} }
	join, sums, allButSpares := joinWithin(1), sumsOver(1, 0), []string{"hq", "small", "large", "third"}
	return []shortage{
		{name: "rows: one link, from the start", query: plainQuery, events: links("hq"), young: true},
		{name: "rows: the source's CPU", query: heavyQuery, events: []emulate.Event{{Node: "small", CPU: 0.03}}},
		{name: "join: one link", query: join, events: links("large"), host: "large"},
		{name: "join: a source's uplink", query: join, events: uplink("small"), host: "large"},
		{name: "join: its CPU", query: join, events: []emulate.Event{{Node: "spare1", CPU: 0.003}}, host: "spare1", drained: allButSpares},
		{name: "join: its uplink", query: joinWithin(8), events: uplink("spare1"), host: "spare1", drained: allButSpares},
		{name: "join: both sources' uplinks", query: join, events: append(uplink("small"), emulate.Event{Node: "large", Uplink: 2 * thin}), host: "large"},
		{name: "join: all of a source's links", query: join, events: links("hq", "large", "third", "spare1", "spare2"), host: "large"},
		{name: "few sums: a source's uplink", query: sumsOver(1, 1.5), events: uplink("small"), host: "large"},
		{name: "all sums: one link", query: sums, events: links("hq"), host: "hq"},
		{name: "all sums: a source's uplink", query: sums, events: uplink("small"), host: "hq"},
		{name: "all sums: the merge's uplink", query: sums, events: uplink("small"), host: "small", drained: []string{"hq"}},
		{name: "long sums: a source's uplink", query: sumsOver(5, 0), events: uplink("small"), host: "hq"},
	}
}

// relief shows what is shed, and how late rows come, while work moves off a short resource.
func relief(ctx context.Context, rtt time.Duration, only string) error {
	for _, s := range shortages() {
		if !strings.Contains(s.name, only) {
			continue
		}
		if err := s.run(ctx, rtt); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func sixNodes(rtt time.Duration) string {
	nodes := "{name: hq}, {name: small, labels: {role: site}}, {name: large, labels: {role: site}}, {name: third, labels: {role: site}}, {name: spare1}, {name: spare2}"
	text := fmt.Sprintf("defaults: {rtt: %v}\nnodes: [%s]\nlinks:\n", rtt, nodes)
	for _, other := range []string{"hq", "small", "large", "third"} {
		text += fmt.Sprintf("  - {between: [spare2, %s], rtt: %v}\n", other, rtt*3/2)
	}
	return text
}

func (s shortage) run(ctx context.Context, rtt time.Duration) error {
	var lags lagMeter
	c, err := start(ctx, sixNodes(rtt), "", s.drained, reliefSources+s.query, lags.take)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := s.moveToHost(ctx, c); err != nil {
		return err
	}
	if !s.young {
		time.Sleep(2*warmUp + 30*rtt)
	}
	before := c.Status().Queries[0]
	began := time.Now()
	for _, event := range s.events {
		if err := c.Event(event); err != nil {
			return err
		}
	}
	time.Sleep(shortageLength)
	after := c.Status().Queries[0]
	var moves []string
	for _, move := range after.Moves[len(before.Moves):] {
		moves = append(moves, fmt.Sprintf("to %s at %.1f s", move.To, move.At.Sub(began).Seconds()))
	}
	fmt.Printf("%-31s shed %4.1f%% (%d rows); lag at worst %.1f s, and %.1f s from %v on; moves: [%s]\n", s.name,
		100*float64(after.Rows.Shed-before.Rows.Shed)/float64(after.Rows.Read-before.Rows.Read), after.Rows.Shed-before.Rows.Shed,
		lags.worst(began).Seconds(), lags.worst(began.Add(lagSettles)).Seconds(), lagSettles, strings.Join(moves, ", "))
	return ctx.Err()
}

func (s shortage) moveToHost(ctx context.Context, c *cluster.Cluster) error {
	if s.host == "" {
		return nil
	}
	for c.Status().Queries[0].Rows.Emitted == 0 && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	root := "join-1"
	if strings.Contains(s.query, "GROUP BY") {
		root = "merge-1"
	}
	return c.First().Move(ctx, node.MoveRequest{Query: "q", Task: root, Node: s.host, Unpin: true})
}

// lagMeter records when batches reach the sink, and when the oldest row of each was made.
type lagMeter struct {
	mu            sync.Mutex
	arrived, made []time.Time
}

func (m *lagMeter) take(_ string, rows *batch.Batch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if rows.Len > 0 {
		m.arrived, m.made = append(m.arrived, time.Now()), append(m.made, time.Unix(0, slices.Min(rows.Columns[0].Ints)))
	}
	return nil
}

// worst also counts the age of the last batch now, in case rows have stopped coming.
func (m *lagMeter) worst(since time.Time) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.made) == 0 {
		return time.Since(since)
	}
	worst := time.Since(m.made[len(m.made)-1])
	for i, at := range m.arrived {
		if at.After(since) {
			worst = max(worst, at.Sub(m.made[i]))
		}
	}
	return worst
}
