package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	second = int64(time.Second)
	epoch  = 1767225600 * second // the start of 2026
)

// A row has an int64, a float64, a string or nil for each column.
type row = []any

// dataset is a source, and the rows that each node reads from it, in order.
type dataset struct {
	source spec.Source
	nodes  map[string][]row
}

// world is an Environment of datasets. A file is one whose name is its path.
type world map[string]*dataset

func (w world) Source(name string) (spec.Source, bool) {
	if d, ok := w[name]; ok {
		return d.source, true
	}
	return spec.Source{}, false
}

func (w world) Sink(name string) (spec.Sink, bool) { return spec.Sink{Name: name}, name == "out" }
func (w world) CheckSink(sink spec.Sink) error     { return sink.Options.Reader().Done() }

func (w world) Names() []string {
	names := []string{"out"}
	for name := range w {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (w world) Describe(s spec.Source) (spec.Source, error) {
	options := s.Options.Reader()
	options.Text("connector", "")
	s.Endless = options.Bool("follow", false)
	d, ok := w[options.Text("path", "")]
	if err := options.Done(); err != nil {
		return s, err
	}
	if !ok {
		return s, errors.New("no such file")
	}
	if len(s.Columns) == 0 {
		s.Columns = d.source.Columns
	}
	return s, nil
}

func (w world) ReadTable(s spec.Source) (*batch.Batch, error) {
	return batchOf(s.Columns, w[s.Options["path"]].nodes["a"]), nil
}

func (w world) add(name, columns string, allowance time.Duration) *dataset {
	source := spec.Source{Name: name, Options: spec.Options{"path": name}}
	for column := range strings.SplitSeq(columns, ", ") {
		name, typeName, _ := strings.Cut(column, " ")
		field := batch.Field{Name: name, Type: batch.Boolean}
		for field.Type.String() != typeName {
			field.Type++
		}
		source.Columns = append(source.Columns, field)
	}
	if allowance >= 0 {
		source.Watermark = &spec.Watermark{Column: "ts", Allowance: allowance}
	}
	w[name] = &dataset{source, map[string][]row{}}
	return w[name]
}

// endless makes the sources with watermarks endless.
func (w world) endless() world {
	for _, d := range w {
		d.source.Endless = d.source.Watermark != nil
	}
	return w
}

// auctions returns an auction site's events on three nodes. Each is up to disorder out of place, and 3 seconds are
// allowed for. Times are whole multiples of grain, so that they can tie with each other and with windows' edges.
func auctions(seed uint64, bids int, grain, disorder time.Duration) world {
	rng, w := rand.New(rand.NewPCG(seed, 0)), world{}
	node := func() string { return string(rune('a' + rng.IntN(3))) }
	at := func(i, of int) int64 {
		t := int64(i)*120*second/int64(of) - rng.Int64N(int64(disorder))
		return epoch + t - t%int64(grain)
	}
	maybe := func(v any) any {
		if rng.IntN(10) == 0 {
			return nil
		}
		return v
	}
	bid := w.add("bid", "auction BIGINT, bidder BIGINT, price BIGINT, fee DOUBLE, url TEXT, tags JSON, ts TIMESTAMP", 3*time.Second)
	for i := range bids {
		n := node()
		url := fmt.Sprintf("https://%s.example/item/%d", []string{"web", "app", "café"}[rng.IntN(3)], rng.IntN(30))
		tags := []string{`[]`, `[1]`, `[1,2]`, `[3,null,2]`}[rng.IntN(4)]
		bid.nodes[n] = append(bid.nodes[n], row{
			maybe(rng.Int64N(12)), rng.Int64N(8), rng.Int64N(1000), maybe(float64(rng.IntN(640)) / 64), url, maybe(tags), at(i, bids),
		})
	}
	auction := w.add("auction", "id BIGINT, seller BIGINT, category TEXT, ts TIMESTAMP", 3*time.Second)
	for i := range 20 {
		n := node()
		auction.nodes[n] = append(auction.nodes[n], row{maybe(int64(i % 14)), rng.Int64N(8), string(rune('x' + rng.IntN(3))), at(i, 20)})
	}
	w.add("people.csv", "id BIGINT, name TEXT, cap BIGINT", -1).nodes["a"] = []row{
		{int64(0), "ann", int64(500)}, {int64(1), "bo", int64(100)}, {int64(1), "bea", int64(900)}, {int64(2), nil, nil},
		{nil, "nobody", int64(5)}, {int64(5), "eve", int64(990)}, {int64(77), "far", int64(1)},
	}
	w.add("plain", "auction BIGINT, bidder BIGINT, price BIGINT, fee DOUBLE, url TEXT, tags JSON, ts TIMESTAMP", -1).nodes = bid.nodes
	return w
}

func batchOf(schema batch.Schema, rows []row) *batch.Batch {
	b := batch.New(schema)
	b.Len = len(rows)
	for _, r := range rows {
		for i, value := range r {
			switch c := &b.Columns[i]; value := value.(type) {
			case int64:
				c.AppendInt(value)
			case float64:
				c.AppendFloat(value)
			case string:
				c.AppendString(value)
			default:
				c.AppendNull()
			}
		}
	}
	return b
}

// clock writes a time as seconds since the epoch of these tests.
func clock(t int64) string { return "@" + strconv.FormatFloat(float64(t-epoch)/1e9, 'f', -1, 64) }

func number(v float64) string { return strconv.FormatFloat(v, 'g', 10, 64) }

// linesOf writes each row as a line of text.
func linesOf(b *batch.Batch) []string {
	lines := make([]string, b.Len)
	for r := range lines {
		cells := make([]string, len(b.Columns))
		for i := range b.Columns {
			switch c := &b.Columns[i]; {
			case c.IsNull(r):
				cells[i] = "NULL"
			case c.Type.IsBytes():
				cells[i] = string(c.At(r))
			case c.Type == batch.Double:
				cells[i] = number(c.Floats[r])
			case c.Type == batch.HugeInt:
				cells[i] = string(c.Wides[r].AppendDigits(nil))
			case c.Type == batch.Timestamp:
				cells[i] = clock(c.Ints[r])
			case c.Type == batch.Boolean:
				cells[i] = strconv.FormatBool(c.Ints[r] == 1)
			default:
				cells[i] = strconv.FormatInt(c.Ints[r], 10)
			}
		}
		lines[r] = strings.Join(cells, " | ")
	}
	return lines
}

func compile(t testing.TB, w world, text string) *plan.Query {
	t.Helper()
	script, err := plan.Compile("", text, w)
	if err != nil {
		t.Fatal(err)
	}
	return w.lend(script.Queries[len(script.Queries)-1])
}

// lend gives a query the rows of its lookup tables, as a node does.
func (w world) lend(q *plan.Query) *plan.Query {
	tables := q.RootTables()
	for i := range q.Inputs {
		tables = append(tables, q.EdgeTables(i)...)
	}
	for _, t := range tables {
		for _, stored := range q.Definition().Tables {
			if rows, _ := w.ReadTable(stored.Source); stored.Hash == t.Hash {
				t.Use(t.Index(rows))
			}
		}
	}
	return q
}

func sameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s: %d rows, want %d; from row %d\n got %q\nwant %q",
				what, len(got), len(want), i, got[i:min(i+4, len(got))], want[i:min(i+4, len(want))])
		}
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
