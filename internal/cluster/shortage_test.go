package cluster_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/cluster"
	"github.com/weirstream/weir/internal/emulate"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
)

// The join sits with the larger of its inputs, on site1, until that leaves the smaller one short.
func TestATaskMovesOffAShortResource(t *testing.T) {
	t.Parallel()
	const script = `
		CREATE SOURCE few (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'generator', rate = 1500, cardinality = 1000000, nodes = 'name=site0');
		CREATE SOURCE many (k BIGINT, x DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'generator', rate = 3000, cardinality = 1000000, nodes = 'name=site1');
		CREATE SINK out WITH (connector = 'file', path = 'out.csv', format = 'csv', node = 'hq');
		CREATE QUERY pairs INTO out WITH (overload = 'sample') AS
		SELECT a.x + b.x AS x FROM few a JOIN many b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 second';`
	w := newWorld(t, rand.New(rand.NewPCG(1, 1)), 2, 0)
	var err error
	if w.Cluster, err = cluster.Start(w.config); err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if _, err := w.Apply(context.Background(), node.Script{Text: script}, node.ApplyOptions{}); err != nil {
		t.Fatal(err)
	}
	w.awaitRows("pairs")
	if err := w.First().Move(context.Background(), node.MoveRequest{Query: "pairs", Task: "join-1", Node: "site1", Unpin: true}); err != nil {
		t.Fatal(err)
	}
	w.event(emulate.Event{Node: "site0", Uplink: 8000})
	w.await("the join to move to site0, and all rows to be admitted", func(d status.Document) bool {
		q, _ := d.Query("pairs")
		return q.Admitted == 1 && q.Bottleneck == "" && slices.ContainsFunc(q.Moves, func(m status.Move) bool {
			return m.To == "site0" && strings.Contains(m.Reason, "too thin")
		})
	})
}
