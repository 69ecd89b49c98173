package operator

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Part is rows for one port. Those of a query with no state are its results.
type Part struct {
	Port int
	Rows *batch.Batch
	// Horizon is the latest watermark at which these rows can still matter.
	Horizon int64
}

// part makes a part of rows in the port's layout.
func (in *inlet) part(rows *batch.Batch) Part {
	p := Part{Port: in.port, Rows: in.parts.pack(rows), Horizon: batch.MinTime}
	if in.stage == nil {
		return p
	}
	for row := range rows.Len {
		t := in.clock.at(rows, row)
		if in.end != nil {
			t = in.end(rows, row)
		}
		p.Horizon = max(p.Horizon, t)
	}
	p.Horizon = Later(p.Horizon, in.reach())
	return p
}

// collect returns an emitter that appends parts for the port.
func (in *inlet) collect(parts *[]Part) emitter {
	return func(rows *batch.Batch) error {
		*parts = append(*parts, in.part(rows))
		return nil
	}
}

// open checks a part that may have come from anywhere, and returns its port and its rows in the port's layout.
func (g *Graph) open(p Part) (*inlet, *batch.Batch, error) {
	if p.Port < 0 || p.Port >= len(g.ports) || g.Stateless() {
		return nil, nil, fmt.Errorf("%w: the query has no port %d", wire.ErrCorrupt, p.Port)
	}
	in := g.ports[p.Port]
	rows, err := in.parts.unpack(p.Rows)
	if err != nil {
		return nil, nil, fmt.Errorf("a part for port %d: %w", p.Port, err)
	}
	return in, rows, nil
}

// collector gathers an edge's rows for one port.
type collector interface {
	// layout describes what it hands on.
	layout() layout
	add(rows *batch.Batch)
	// flush hands on all that it holds, in memory that it does not touch again. It returns the collector for the rows
	// that follow, or nil for a new one.
	flush(emit emitter) collector
	size() int
}

// Edge does a query's work at one source on one node.
type Edge struct {
	graph      *Graph
	feeds      []*feed
	reads      []bool
	collectors []collector // by port; nil until it is needed
	node       string
	salt       uint64
	draws      uint64
	sequence   []int32
}

// NewEdge returns an edge for an input with this many columns. The seed decides what sampling keeps. It must be the
// same for all edges of a query, so that the sides of a join keep the same keys.
func (g *Graph) NewEdge(input, width int, node string, seed uint64) *Edge {
	return &Edge{
		graph: g, feeds: g.feedsOf(input), reads: g.Reads(input, width), collectors: make([]collector, len(g.ports)), node: node,
		salt: keys.Mix(seed), draws: keys.Mix(keys.Mix(seed^xxhash.Sum64String(node)) + uint64(input)),
		sequence: []int32{},
	}
}

// Push takes in a chunk, of which a sampling query admits the given share. It keeps none of the chunk's memory.
func (e *Edge) Push(c *batch.Chunk, admit float64) (Tally, error) {
	if err := e.check(c); err != nil {
		return Tally{}, err
	}
	if len(e.sequence) < c.Rows.Len {
		e.sequence = keys.Sequence[int32](2 * c.Rows.Len)
	}
	p := &pass{chunk: c, salt: e.salt}
	for _, f := range e.feeds {
		if c.Rows.Len == 0 && f.scan.Kind != RejectedRows {
			continue
		}
		err := runSteps(p, f.steps, e.read(p, f, min(admit, 1)), func(rows *batch.Batch) error {
			if e.collectors[f.to.port] == nil {
				e.collectors[f.to.port] = f.to.newCollector()
			}
			e.collectors[f.to.port].add(only(rows, f.to.needed))
			return nil
		})
		if err != nil {
			return p.Tally, err
		}
	}
	e.draws += uint64(c.Rows.Len + len(c.Rejects))
	return p.Tally, nil
}

func (e *Edge) check(c *batch.Chunk) error {
	if c.Rows.Len == 0 {
		return nil
	}
	if len(c.Rows.Columns) != len(e.reads) {
		return fmt.Errorf("%s gave %d columns, but the query was planned for %d", c.Origin, len(c.Rows.Columns), len(e.reads))
	}
	if slices.ContainsFunc(e.feeds, func(f *feed) bool { return f.scan.Time >= 0 }) && len(c.Watermarks) != c.Rows.Len {
		return fmt.Errorf("%s gave %d watermarks for %d rows", c.Origin, len(c.Watermarks), c.Rows.Len)
	}
	for i, needed := range e.reads {
		if needed && c.Rows.Columns[i].Len() != c.Rows.Len {
			return fmt.Errorf("%s gave no values for column %d, which the query reads", c.Origin, i+1)
		}
	}
	return nil
}

// Flush returns all that has been taken in since the last Flush, and leaves the edge empty.
func (e *Edge) Flush() []Part {
	var parts []Part
	for port, c := range e.collectors {
		if c != nil {
			e.collectors[port] = c.flush(e.graph.ports[port].collect(&parts))
		}
	}
	return parts
}

// Merging reports whether what it holds shrinks by waiting, as partial aggregates do unless nearly every key is new.
func (e *Edge) Merging() bool {
	return !slices.ContainsFunc(e.collectors, func(c collector) bool {
		_, is := c.(*unmerged)
		return is
	})
}

// Size returns the bytes held.
func (e *Edge) Size() int {
	size := 0
	for _, c := range e.collectors {
		if c != nil {
			size += c.size()
		}
	}
	return size
}

// rowCollector passes rows on as they are.
type rowCollector struct {
	shape  layout
	pieces []*batch.Batch
	bytes  int
}

func (c *rowCollector) layout() layout { return c.shape }
func (c *rowCollector) size() int      { return c.bytes }

func (c *rowCollector) add(rows *batch.Batch) {
	last, size := len(c.pieces)-1, rows.Size()
	// Only short batches are joined, since a piece that grows is copied again.
	if last < 0 || rows.Len >= pieceRows/8 || c.pieces[last].Len+rows.Len > pieceRows || c.pieces[last].Size()+size > pieceBytes {
		c.pieces, last = append(c.pieces, batch.Empty(c.shape.types)), last+1
	}
	keys.Append(c.pieces[last], rows)
	c.bytes += max(size, 1)
}

func (c *rowCollector) flush(emit emitter) collector {
	for _, rows := range c.pieces {
		_ = cut(rows, emit)
	}
	return nil
}
