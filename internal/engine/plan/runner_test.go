package plan_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/wire"
)

// runner runs a query as an overlay would, with every free choice made at random: which source goes next, how rows
// are batched, where they are combined, when the root advances, and when it is lost and rebuilt.
type runner struct {
	t     *testing.T
	query *plan.Query
	rng   *rand.Rand
	// calm turns off combiners, snapshots and rebuilds.
	calm bool
	// admit gives the share of a chunk that is admitted. It is nil for all.
	admit func() float64
	// missed, if set, is told to each root.
	missed int64

	sites     []*site
	hub       *operator.Combiner
	root      *operator.Root
	watermark int64
	// log has the parts that have reached the root. The first of them are in the snapshot, if there is one.
	log      []operator.Part
	snapshot []byte
	hold     int64

	lines []string
	tally operator.Tally
	// early is how many rows came before the end of input, and peak is the root's greatest size.
	early, peak int
}

// site is one source on one node.
type site struct {
	input      plan.Input
	node       string
	rows       []row
	read       int
	edge       *operator.Edge
	combiner   *operator.Combiner
	seen, sent int64 // watermarks
}

func newRunner(t *testing.T, w world, q *plan.Query, seed uint64) *runner {
	r := &runner{
		t: t, query: q, rng: rand.New(rand.NewPCG(seed, 1)),
		watermark: batch.MinTime, hold: batch.MinTime, missed: batch.MinTime,
	}
	remote := w.lend(reloaded(t, q))
	for i, input := range q.Inputs {
		nodes := w[input.Source.Options["path"]].nodes
		for _, node := range slices.Sorted(maps.Keys(nodes)) {
			r.sites = append(r.sites, &site{
				input: input, node: node, rows: nodes[node], edge: remote.NewEdge(i, node, seed),
				seen: batch.MinTime, sent: batch.MinTime,
			})
		}
	}
	return r
}

// reloaded returns the query as another node would have it.
func reloaded(t *testing.T, q *plan.Query) *plan.Query {
	text, err := json.Marshal(q.Definition())
	var definition plan.Definition
	if err == nil {
		err = json.Unmarshal(text, &definition)
	}
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := plan.Load(definition)
	if err != nil {
		t.Fatal(err)
	}
	if loaded.Fingerprint() != q.Fingerprint() {
		t.Fatalf("the query changed on being loaded: %s", definition.Select)
	}
	return loaded
}

func (r *runner) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *runner) sometimes(oneIn int) bool { return !r.calm && r.rng.IntN(oneIn) == 0 }

func (r *runner) newRoot() *operator.Root {
	root := r.query.NewRoot()
	root.Missed(r.missed)
	return root
}

func (r *runner) run() *runner {
	r.root = r.newRoot()
	for _, s := range r.sites {
		if r.sometimes(2) {
			s.combiner = r.query.NewCombiner()
		}
	}
	if r.query.Tree && r.sometimes(2) {
		r.hub = r.query.NewCombiner()
	}
	most := 1 + r.rng.IntN(30)
	for open := slices.Clone(r.sites); len(open) > 0; {
		s := open[r.rng.IntN(len(open))]
		r.push(s, min(1+r.rng.IntN(most), len(s.rows)-s.read))
		if s.read == len(s.rows) {
			s.seen, open = batch.MaxTime, slices.DeleteFunc(open, func(other *site) bool { return other == s })
		} else if r.sometimes(3) {
			continue
		}
		r.send(s)
		if len(open) == 0 || !r.sometimes(4) {
			r.advance()
		}
		r.upset()
	}
	if limit := int(r.query.Limit); limit >= 0 {
		r.lines = r.lines[:min(limit, len(r.lines))]
	}
	return r
}

func (r *runner) push(s *site, n int) {
	source := s.input.Source
	chunk := &batch.Chunk{Rows: batchOf(source.Columns, s.rows[s.read:s.read+n]), Origin: s.node}
	for _, values := range s.rows[s.read : s.read+n] {
		s.read++
		chunk.Lines = append(chunk.Lines, int64(s.read))
		if source.Watermark != nil {
			chunk.Watermarks = append(chunk.Watermarks, s.seen)
			if t, ok := values[source.Columns.Index(source.Watermark.Column)].(int64); ok {
				s.seen = max(s.seen, t-int64(source.Watermark.Allowance))
			}
		}
	}
	for i, needed := range s.input.Needed {
		if !needed {
			chunk.Rows.Columns[i].Truncate(0)
		}
	}
	admit := 1.0
	if r.admit != nil {
		admit = r.admit()
	}
	tally, err := s.edge.Push(chunk, admit)
	r.check(err)
	r.count(tally)
	for i := range chunk.Rows.Columns { // as a reader that takes its memory back
		clear(chunk.Rows.Columns[i].Ints)
		clear(chunk.Rows.Columns[i].Floats)
		clear(chunk.Rows.Columns[i].Bytes)
	}
}

func (r *runner) count(tally operator.Tally) {
	r.tally.Late += tally.Late
	r.tally.Errors += tally.Errors
	r.tally.Shed += tally.Shed
	r.tally.Problems = append(r.tally.Problems, tally.Problems...)
}

func (r *runner) send(s *site) {
	s.sent = r.query.Round(s.seen)
	parts := s.edge.Flush()
	if s.combiner != nil && r.sometimes(5) { // as after a restart
		held := s.combiner.Peek()
		s.combiner, parts = r.query.NewCombiner(), append(held, parts...)
	}
	for _, part := range r.combine(r.hub, r.combine(s.combiner, parts, s.sent), batch.MinTime) {
		r.deliver(part)
	}
}

func (r *runner) combine(c *operator.Combiner, parts []operator.Part, watermark int64) []operator.Part {
	if c == nil {
		return parts
	}
	var passed []operator.Part
	for _, part := range parts {
		if c.Takes(part.Port) {
			r.check(c.Add(part))
		} else {
			passed = append(passed, part)
		}
	}
	deadline, drained := c.Deadline(), c.Drain(watermark)
	if watermark < batch.MaxTime && (deadline <= watermark) != (len(drained) > 0) {
		r.t.Fatalf("a combiner with deadline %d gave %d parts at %d", deadline, len(drained), watermark)
	}
	return append(passed, drained...)
}

func (r *runner) deliver(part operator.Part) {
	var w wire.Writer
	part.Rows.Encode(&w)
	var err error
	part.Rows, err = batch.Decode(&wire.Reader{Data: w.Data})
	r.check(err)
	if r.query.Kind == plan.Stateless {
		r.check(r.emit(part.Rows))
		return
	}
	r.check(r.root.Push(part))
	r.log, r.peak = append(r.log, part), max(r.peak, r.root.Size())
}

func (r *runner) emit(rows *batch.Batch) error {
	if !rows.Fits(r.query.Output) {
		r.t.Fatalf("a batch does not fit %v", r.query.Output)
	}
	r.lines = append(r.lines, linesOf(rows)...)
	return nil
}

func (r *runner) advance() {
	watermark := batch.MaxTime
	for _, s := range r.sites {
		watermark = min(watermark, s.sent)
	}
	for _, part := range r.combine(r.hub, nil, watermark) {
		r.deliver(part)
	}
	if r.watermark = watermark; watermark == batch.MaxTime {
		r.early = len(r.lines)
	}
	deadline, before := r.root.Deadline(), len(r.lines)
	r.check(r.root.Advance(watermark, 1, r.emit))
	if watermark < deadline && len(r.lines) > before {
		r.t.Fatalf("rows came at %d, before the deadline %d", watermark, deadline)
	}
	if next := r.root.Deadline(); next <= watermark && watermark < batch.MaxTime {
		r.t.Fatalf("the deadline %d has not moved past %d", next, watermark)
	}
	r.count(r.root.TakeTally())
	r.hold = max(r.hold, r.root.Hold())
}

// upset sometimes takes a snapshot, and sometimes replaces the root with one rebuilt from the least that it may have.
func (r *runner) upset() {
	if r.sometimes(25) {
		r.snapshot, r.log = r.root.Snapshot(), nil
	}
	if !r.sometimes(6) {
		return
	}
	r.root = r.newRoot()
	if r.snapshot != nil {
		r.check(r.root.Restore(r.snapshot))
	}
	r.log = slices.DeleteFunc(r.log, func(p operator.Part) bool { return p.Horizon <= r.hold && r.rng.IntN(2) == 0 })
	r.rng.Shuffle(len(r.log), func(i, j int) { r.log[i], r.log[j] = r.log[j], r.log[i] })
	for _, part := range r.log {
		r.check(r.root.Push(part))
	}
	r.check(r.root.Advance(r.watermark, 1, func(*batch.Batch) error { return nil }))
	r.root.TakeTally()
}

// results runs a query in one calm way.
func results(t *testing.T, w world, text string) *runner {
	t.Helper()
	r := newRunner(t, w, compile(t, w, text), 0)
	r.calm = true
	return r.run()
}
