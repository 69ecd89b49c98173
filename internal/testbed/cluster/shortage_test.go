package cluster_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// startPairs runs a sampled join on a host, with a small input from site0 and a larger one from site1.
func startPairs(t *testing.T, host string, drained ...string) *world {
	const script = `
		CREATE SOURCE few (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'generator', rate = 1500, cardinality = 1000000, nodes = 'name=site0');
		CREATE SOURCE many (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'generator', rate = 3000, cardinality = 1000000, nodes = 'name=site1');
		CREATE SINK out WITH (connector = 'file', path = 'out.csv', format = 'csv', node = 'hq');
		CREATE QUERY pairs INTO out WITH (overload = 'sample') AS
		SELECT a.x + b.x AS x FROM few a JOIN many b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 second';`
	return startOn(t, script, "join-1", host, drained...)
}

// startSums is like startPairs, with a merge that passes on about all that it is sent, in bursts.
func startSums(t *testing.T, host string, drained ...string) *world {
	const script = `
		CREATE SOURCE events (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'generator', rate = 2000, cardinality = 1000000, nodes = 'site=true');
		CREATE SINK out WITH (connector = 'file', path = 'out.csv', format = 'csv', node = 'hq');
		CREATE QUERY pairs INTO out WITH (overload = 'sample') AS
		SELECT window_end, k, sum(x) AS x FROM TUMBLE(events, ts, INTERVAL '1 second') GROUP BY window_start, window_end, k;`
	return startOn(t, script, "merge-1", host, drained...)
}

func startOn(t *testing.T, script, task, host string, drained ...string) *world {
	ctx, w := context.Background(), newWorld(t, rand.New(rand.NewPCG(1, 1)), 2, 1)
	var err error
	if w.Cluster, err = cluster.Start(w.config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	for _, name := range drained {
		if err := w.First().Drain(ctx, name); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := w.Apply(ctx, apply.Script{Text: script}, apply.Options{}); err != nil {
		t.Fatal(err)
	}
	w.awaitRows("pairs")
	if err := w.First().Move(ctx, node.MoveRequest{Query: "pairs", Task: task, Node: host, Unpin: true}); err != nil {
		t.Fatal(err)
	}
	return w
}

// awaitRelief waits for a move, and then until the query has been through two seconds' more rows and is fresh.
func (w *world) awaitRelief(to, reason string) status.Query {
	pairs := func(what string, holds func(status.Query) bool) status.Query {
		return w.await(what, func(d status.Document) bool { return holds(d.Queries[0]) }).Queries[0]
	}
	moved := pairs("the join to move to "+to, func(q status.Query) bool {
		return slices.ContainsFunc(q.Moves, func(m status.Move) bool { return m.To == to && strings.Contains(m.Reason, reason) })
	})
	return pairs("all rows to get through", func(q status.Query) bool {
		return q.Rows.Read > moved.Rows.Read+9000 && q.Admitted == 1 && q.Bottleneck == ""
	})
}

func TestATaskMovesOffAThinUplinkBeforeAnythingIsShed(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w := startPairs(t, "site1")
		w.event(emulate.Event{Node: "site0", Uplink: 8000})
		if q := w.awaitRelief("site0", "too thin"); q.Rows.Shed > 0 {
			t.Errorf("%d rows were shed", q.Rows.Shed)
		}
	})
}

func TestATaskMovesOffAShortCPUBeforeAnythingIsShed(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w := startPairs(t, "spare0", "site0", "site1")
		// What the join needs depends on the machine.
		time.Sleep(2 * time.Second)
		needed := w.Node("spare0").Report(true).Queries[0].Merges[0].Cores
		t.Logf("the join uses %g cores", needed)
		w.event(emulate.Event{Node: "spare0", CPU: needed / 10})
		if q := w.awaitRelief("hq", "short of CPU"); q.Rows.Shed > 0 {
			t.Errorf("%d rows were shed", q.Rows.Shed)
		}
	})
}

func TestRowsAreShedWhereNoMoveWouldHelp(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w := startPairs(t, "site1")
		w.event(emulate.Event{Node: "site1", Uplink: 16000})
		w.event(emulate.Event{Node: "site0", Uplink: 8000})
		q := w.await("rows to be shed", func(d status.Document) bool { return d.Queries[0].Rows.Shed > 0 }).Queries[0]
		if slices.ContainsFunc(q.Moves, func(m status.Move) bool { return strings.Contains(m.Reason, "too thin") }) {
			t.Errorf("it moved in vain: %+v", q.Moves)
		}
	})
}

func TestAMergeLeavesAnUplinkThatItsOutputFillsAndStaysAway(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w := startSums(t, "site0", "hq", "spare0")
		w.event(emulate.Event{Node: "site0", Uplink: 8000})
		pairs := func(what string, holds func(status.Query) bool) status.Query {
			return w.await(what, func(d status.Document) bool { return holds(d.Queries[0]) }).Queries[0]
		}
		left := pairs("the merge to leave", func(q status.Query) bool { return len(q.Moves) > 0 && q.Moves[len(q.Moves)-1].To == "site1" })
		q := pairs("eight seconds' more rows", func(q status.Query) bool { return q.Rows.Read > left.Rows.Read+32000 })
		if len(q.Moves) > len(left.Moves) {
			t.Errorf("it moved again: %+v", q.Moves)
		}
	})
}
