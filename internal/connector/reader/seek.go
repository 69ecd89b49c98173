package reader

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/derived"
	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// StampSlack is how far the time by which a broker finds a message may be behind the time in its row.
const StampSlack = 5 * time.Minute

// ParseTime reads a timestamp, in UTC unless it has an offset, or a duration before now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ago, ok := parseAgo(strings.ToLower(text)); ok && !strings.HasSuffix(text, "M") { // which may mean months
		return now.Add(-ago).UTC(), nil
	}
	nanos, err := (&scalar.TimeReader{Now: now}).Read([]byte(text))
	// A short number is more likely a duration without its unit than a moment in 1970.
	if err != nil || len(text) < len("20060102") {
		return time.Time{}, fmt.Errorf("'%s' is not a time: write it like 2026-01-31T09:30:00Z, or as a duration ago, like 10m, 2h or 7d", text)
	}
	return time.Unix(0, nanos).UTC(), nil
}

// parseAgo reads now, or a duration such as 7d, -90m or "2 hours ago".
func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	if ago, err := spec.ParseDuration(text); err == nil || text == "now" {
		return ago, true
	}
	// 09:00:00 is more likely a time of day than nine hours.
	nanos, err := scalar.Interval([]byte(text))
	return time.Duration(nanos), err == nil && nanos >= 0 && !strings.Contains(text, ":")
}

// CheckByTime says why the source cannot be read from a time, if it cannot.
func (s *Settings) CheckByTime() error {
	switch {
	case !s.Seeks:
		return fmt.Errorf("%s cannot be read by time, as it keeps no past: only files, Kafka and JetStream can", s.Name)
	case s.byArrival:
		return fmt.Errorf("%s cannot be read by time, as its time rests on _received, which for the past is the time of reading: use a time that is in the rows", s.Name)
	case s.Watermark == nil:
		return errors.New(s.Name + " cannot be read by time, as it has no time column: declare it with one, as in CREATE SOURCE t (WATERMARK FOR ts AS ts - INTERVAL '5 seconds')")
	}
	return nil
}

// keepRange drops the rows of a judged chunk that are outside the source's range, and notes when a partition has passed it.
func (s *Base) keepRange(l *Partition, chunk *batch.Chunk) {
	if !s.Ranged() || chunk.Rows.Len == 0 {
		return
	}
	since, until := spec.Nanos(s.Since, batch.MinTime), spec.Nanos(s.Until, batch.MaxTime)
	times, kept := &chunk.Rows.Columns[s.Clock.Column], make([]int32, 0, chunk.Rows.Len)
	earliest := batch.MaxTime
	for i, t := range times.Ints {
		if !times.IsNull(i) {
			earliest = min(earliest, t)
		}
		// A live row with no time is passed on, to be counted as on any other source.
		if times.IsNull(i) && s.Endless || !times.IsNull(i) && since <= t && t < until {
			kept = append(kept, int32(i))
		}
	}
	l.Passed = l.Passed || earliest != batch.MaxTime && s.Beyond(time.Unix(0, earliest))
	if len(kept) < chunk.Rows.Len {
		chunk.Rows, chunk.Watermarks = chunk.Rows.Take(kept), xslices.Gather(chunk.Watermarks, kept)
		if len(chunk.Lines) > 0 {
			chunk.Lines = xslices.Gather(chunk.Lines, kept)
		}
	}
}

// SeekTime is such that a row before it, and all that came before that row, are before the source's range.
func (s *Base) SeekTime() time.Time { return s.Since.Add(-time.Duration(s.Clock.allowance)) }

// Beyond reports whether a row at a time, and all that come after it, are after the source's range.
func (s *Base) Beyond(at time.Time) bool {
	return !s.Until.IsZero() && at.Sub(s.Until) >= time.Duration(s.Clock.allowance)
}

// Seek moves a new splitter to shortly before the first row that can be in the source's range, by bisection. It returns
// the offset from which lines are then counted. A fault is left to show when the content is read.
func (t *Splitter) Seek(s *Base, content io.ReaderAt, size int64) (countedFrom int64) {
	b := s.sampler()
	layout, low, err := begin(s.Settings, content, b)
	// Directives can change the columns at any line, and a line of a document need not start a record.
	if err != nil || layout.Document || layout.Dialect != "" {
		return 0
	}
	for high := size; high-low > BlockSize; {
		middle := low + (high-low)/2&^1 // for UTF-16
		probe := Splitter{layout: layout, line: 1, Cut: Position{skipping: true}}
		if _, latest, ok := probe.sample(s, content, middle, b); ok && latest.Before(s.SeekTime()) {
			*t = Splitter{layout: layout, line: 1, Cut: probe.Cut, Done: probe.Cut}
			low = probe.Cut.Offset
		} else {
			high = middle
		}
	}
	return t.Cut.Offset
}

// FirstTimes returns the span of the first rows of some content, if it can tell.
func (s *Base) FirstTimes(content io.ReaderAt) (earliest, latest time.Time, ok bool) {
	return new(Splitter).sample(s, content, 0, s.sampler())
}

func (s *Base) sampler() *Block {
	needed := make([]bool, len(s.Fill(s.source).Schema()))
	needed[s.Clock.Column] = true
	deriver, needed, _ := newDeriver(s.host, s.Settings, needed) // the reader has made one already
	return &Block{decoder: s.Format.NewDecoder(s.Columns, needed), deriver: deriver, decoded: batch.Chunk{Rows: batch.New(s.Columns)}}
}

// sample cuts the block at an offset, and returns the span of its rows. It reports false if that says nothing of the content.
func (t *Splitter) sample(s *Base, content io.ReaderAt, offset int64, b *Block) (earliest, latest time.Time, ok bool) {
	if s.source.UsesHidden(spec.FileColumn) && slices.Contains(derived.TimeRestsOn(s.source), spec.FileColumn) {
		return earliest, latest, false // the content alone does not give the time
	}
	now := time.Now()
	t.Cut.Place, _ = connector.PlaceAt(content, offset) // Next finds the same fault
	for !ok || b.skipped {
		b.Work = Work{}
		if ok, _ = t.Next(s.Settings, content, b, Unlimited, time.Time{}); !ok {
			return earliest, latest, false
		}
	}
	b.readAt, b.cutAt = now, now
	b.decode()
	rows, least, most := b.rows, batch.MaxTime, batch.MinTime
	times := &rows.Columns[s.Clock.Column]
	for i, at := range times.Ints {
		if !times.IsNull(i) && (s.maxFuture < 0 || at <= plus(now.UnixNano(), s.maxFuture)) {
			least, most = min(least, at), max(most, at)
		}
	}
	return time.Unix(0, least), time.Unix(0, most), most != batch.MinTime && rows.Len > len(b.decoded.Rejects)
}
