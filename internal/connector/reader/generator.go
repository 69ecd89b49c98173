package reader

import (
	"hash/fnv"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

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

func readGenerator(r *spec.OptionReader) *generator {
	whole := func(key string, fallback float64) int64 {
		n := r.Positive(key, fallback)
		if n > 1e15 || n != float64(int64(n)) {
			r.Fail(key, key+" must be a whole number, up to 1e15")
		}
		return int64(n)
	}
	return &generator{count: whole("message_count", 0), cardinality: whole("cardinality", 100), seed: r.Text("seed", "")}
}

func (s *settings) settleGenerator() {
	if len(s.columns) == 0 {
		s.columns = batch.Schema{{Name: "counter", Type: batch.BigInt}, {Name: "time", Type: batch.Timestamp}}
	}
	if s.endless && s.rate == 0 {
		s.rate = 10
	}
}

// generatorInput makes each row from its number alone, so a restart changes none.
type generatorInput struct {
	*shared
	lane      *lane
	key       uint64
	origin    int64
	cut, done int64
}

func openGenerator(node string, s *shared, saved *wire.Reader, now time.Time) *generatorInput {
	hash := fnv.New64a()
	hash.Write([]byte(node + "\x00" + s.generator.seed))
	in := &generatorInput{shared: s, lane: newLane("generator"), key: hash.Sum64(), origin: generatorEpoch}
	if s.endless {
		in.origin = now.UnixNano()
	}
	if saved != nil {
		in.lane, in.origin, in.done = loadLane(saved), saved.Int(), saved.Int()
		in.cut = in.done
	}
	return in
}

func (in *generatorInput) read(b *block, most int, _ time.Time) (bool, error) {
	start, end := in.cut, in.cut+int64(min(most, generatedRows))
	if !in.endless {
		if end = min(end, in.generator.count); end <= start {
			return false, io.EOF
		}
	}
	in.cut = end
	b.lane, b.origin = in.lane, in.lane.name
	b.generate = func(rows *batch.Batch) { in.fill(rows, start, end) }
	b.advance = func(int64) int64 { in.done = end; return 0 }
	if !in.ready() {
		return true, io.EOF
	}
	return true, nil
}

func (in *generatorInput) fill(rows *batch.Batch, start, end int64) {
	apart := float64(time.Millisecond)
	if in.rate > 0 {
		apart = float64(time.Second) / in.rate
	}
	var source rand.PCG
	random := rand.New(&source)
	for number := start; number < end; number++ {
		source.Seed(in.key, uint64(number)*0x9e3779b97f4a7c15)
		for i, field := range in.columns {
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
				column.Bytes = strconv.AppendInt(column.Bytes, random.Int64N(in.generator.cardinality), 10)
				column.EndValue()
			default:
				column.AppendInt(random.Int64N(in.generator.cardinality))
			}
		}
	}
	rows.Len = int(end - start)
}

func (in *generatorInput) ready() bool                 { return in.endless || in.cut < in.generator.count }
func (in *generatorInput) due(now time.Time) time.Time { return now }
func (in *generatorInput) least() (int64, bool)        { return in.lane.watermark, true }
func (in *generatorInput) committed(*wire.Reader)      {}
func (in *generatorInput) close()                      {}

func (in *generatorInput) condition() Condition {
	if in.endless {
		return Condition{BacklogRows: unlimited}
	}
	return Condition{BacklogRows: max(0, in.generator.count-in.cut)}
}

func (in *generatorInput) save(w *wire.Writer) {
	in.lane.save(w)
	w.Int(in.origin)
	w.Int(in.done)
}
