// Package generator makes up rows.
package generator

import (
	"hash/fnv"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

const (
	generatedRows = 4096
	// Finite input starts at a fixed time, 2026-01-01, so that it is the same at every run.
	generatorEpoch = 1767225600 * int64(time.Second)
)

// generator is the options of a source that makes up its rows.
type generator struct {
	count       int64 // 0 for endless
	cardinality int64
	seed        string
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	whole := func(key string, fallback float64) int64 {
		n := r.Positive(key, fallback)
		if n > 1e15 || n != float64(int64(n)) {
			r.Fail(key, key+" must be a whole number, up to 1e15")
		}
		return int64(n)
	}
	g := &generator{count: whole("message_count", 0), cardinality: whole("cardinality", 100), seed: r.Text("seed", "")}
	s.Endless, s.Open = g.count == 0, g.open
	s.ReadShared(r)
	if len(s.Columns) == 0 {
		s.Columns = batch.Schema{{Name: "counter", Type: batch.BigInt}, {Name: "time", Type: batch.Timestamp}}
	}
	if s.Endless && s.Rate == 0 {
		s.Rate = 10
	}
}

// input makes each row from its number alone, so a restart changes none.
type input struct {
	*reader.Base
	*generator
	partition *reader.Partition
	key       uint64
	origin    int64
	cut, done int64
}

func (g *generator) open(host *connector.Host, s *reader.Base, saved *wire.Reader) (reader.Input, error) {
	hash := fnv.New64a()
	hash.Write([]byte(host.Node + "\x00" + g.seed))
	in := &input{Base: s, generator: g, partition: reader.NewPartition("generator"), key: hash.Sum64(), origin: generatorEpoch}
	if s.Endless {
		in.origin = time.Now().UnixNano()
	}
	if saved != nil {
		in.partition, in.origin, in.done = reader.LoadPartition(saved), saved.Int(), saved.Int()
		in.cut = in.done
	}
	return in, nil
}

func (in *input) Read(b *reader.Block, most int, _ time.Time) (bool, error) {
	start, end := in.cut, in.cut+int64(min(most, generatedRows))
	if !in.Endless {
		if end = min(end, in.count); end <= start {
			return false, io.EOF
		}
	}
	in.cut = end
	b.Partition, b.Origin = in.partition, in.partition.Name
	b.Generate = func(rows *batch.Batch) { in.fill(rows, start, end) }
	b.Advance = func(int64) int64 { in.done = end; return 0 }
	if !in.Ready() {
		return true, io.EOF
	}
	return true, nil
}

func (in *input) fill(rows *batch.Batch, start, end int64) {
	apart := float64(time.Millisecond)
	if in.Rate > 0 {
		apart = float64(time.Second) / in.Rate
	}
	var source rand.PCG
	random := rand.New(&source)
	for number := start; number < end; number++ {
		source.Seed(in.key, uint64(number)*0x9e3779b97f4a7c15)
		for i, field := range in.Columns {
			switch column := &rows.Columns[i]; {
			case field.Type == batch.Timestamp:
				column.AppendInt(in.origin + int64(min(float64(number)*apart, 4e18)))
			case field.Type == batch.BigInt && strings.EqualFold(field.Name, "counter"):
				column.AppendInt(number)
			case field.Type == batch.Boolean:
				column.AppendInt(random.Int64N(2))
			case field.Type == batch.Double:
				column.AppendFloat(random.Float64())
			case field.Type.IsBytes():
				if field.Type == batch.Text {
					column.Bytes = append(append(column.Bytes, field.Name...), '-')
				}
				column.Bytes = strconv.AppendInt(column.Bytes, random.Int64N(in.cardinality), 10)
				column.EndValue()
			default:
				column.AppendInt(random.Int64N(in.cardinality))
			}
		}
	}
	rows.Len = int(end - start)
}

func (in *input) Ready() bool                 { return in.Endless || in.cut < in.count }
func (in *input) Due(now time.Time) time.Time { return now }
func (in *input) Least() (int64, bool)        { return in.partition.Watermark, true }
func (in *input) Committed(*wire.Reader)      {}
func (in *input) Close()                      {}

func (in *input) Condition() reader.Condition {
	if in.Endless {
		return reader.Condition{BacklogRows: reader.Unlimited}
	}
	return reader.Condition{BacklogRows: max(0, in.count-in.cut)}
}

func (in *input) Save(w *wire.Writer) {
	in.partition.Save(w)
	w.Int(in.origin)
	w.Int(in.done)
}
