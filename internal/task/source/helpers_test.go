package source

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

func TestThePoolKeepsInputOrderWhoeverWorksAndFails(t *testing.T) {
	script, err := plan.Compile("", "CREATE SOURCE t (k BIGINT) WITH (path = 't'); SELECT k FROM t", declaredOnly{})
	must(t, err)
	q, accepted := &task.Query{Query: script.Queries[0]}, make(chan *link.Conn, 2)
	host := &task.Host{Packer: wire.NewPacker(), Links: link.NewEndpoint(link.Config{Self: "a", Accept: func(c *link.Conn) { accepted <- c }})}
	defer host.Links.Close()
	c := &helperPool{demand: new(demand), Task: &Task{
		host: host, query: q, config: Config{Edge: q.NewEdge(0, "", 0)}, log: slog.New(slog.DiscardHandler), cpu: schedule.NewCPU(0).Share(1),
	}}
	add := func(name string) (*helper, *link.Conn) {
		h := &helper{Helper: admit.Helper{Node: name}, conn: host.Links.Dial("a", link.Options{}), stop: func() {}, ready: true}
		c.helpers = append(c.helpers, h)
		return h, <-accepted
	}
	answer := func(h *helper, end *link.Conn) {
		packed, err := end.Receive(t.Context())
		must(t, err)
		o, err := runJob(host, packed, q.Inputs[0].Source.Columns, q.Inputs[0].Needed, q.NewEdge(0, "", 0))
		must(t, err)
		must(t, c.hear(t.Context(), reply{from: h, message: encodeOutcome(host, o)}))
		must(t, c.collect(t.Context()))
	}
	slow, slowEnd := add("slow")
	fast, fastEnd := add("fast")
	for key, to := range []*helper{nil, slow, fast, nil, slow, fast, nil} {
		e := protocol.Job{Admit: 1, Chunk: &batch.Chunk{Rows: &batch.Batch{Len: 1, Columns: []batch.Column{{Type: batch.BigInt, Ints: []int64{int64(key)}}}}}}
		if to == nil {
			must(t, c.runHere(t.Context(), e))
		} else {
			must(t, c.send(t.Context(), to, e))
		}
	}
	answer(fast, fastEnd)
	answer(fast, fastEnd)
	answer(slow, slowEnd)
	must(t, c.hear(t.Context(), reply{from: slow, message: []byte("damaged")}))
	must(t, c.settle(t.Context()))
	var keys []int64
	for _, part := range append(c.parts, c.config.Edge.Flush()...) {
		keys = append(keys, part.Rows.Columns[0].Ints...)
	}
	if want := []int64{0, 1, 2, 3, 4, 5, 6}; !slices.Equal(keys, want) || !slices.Equal(c.helpers, []*helper{fast}) {
		t.Errorf("rows came out as %v, and %d helpers are left", keys, len(c.helpers))
	}
}
