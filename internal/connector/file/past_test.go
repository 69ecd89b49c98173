package file_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestARangeIsFoundWithoutReadingTheRest(t *testing.T) {
	const generation, allowance = 60_000, 500
	r, random := connectortest.NewFolder(t), rand.New(rand.NewPCG(1, 2))
	var times []int64
	for _, name := range []string{"a.log.3.gz", "a.log.2.zst", "a.log.1", "a.log"} {
		var text strings.Builder
		for range generation {
			at := int64(len(times)) - random.Int64N(allowance+1)
			text.WriteString(connectortest.Event(fmt.Sprint(len(times)), connectortest.Second(at)))
			times = append(times, at)
		}
		if strings.HasSuffix(name, ".gz") {
			r.Add(name, connectortest.Zipped(text.String()))
		} else if strings.HasSuffix(name, ".zst") {
			r.Add(name, zstdOf(text.String()))
		} else {
			r.Add(name, text.String())
		}
	}
	for _, c := range []struct{ since, until, mostRead int64 }{
		{1000, 2000, generation}, {119_000, 121_000, 2 * generation}, {179_900, 180_100, generation * 5 / 4}, {239_000, 250_000, generation / 4},
	} {
		source := connectortest.Events(allowance*time.Second, "path", "a.log", "follow", "true")
		source.Since, source.Until = connectortest.Second(c.since), connectortest.Second(c.until)
		var got []int64
		var read int64
		for q := r.Open(source); ; {
			step, err := q.Next(t.Context())
			if err != nil {
				break
			}
			got, read = append(got, step.Chunk.Rows.Columns[1].Ints...), read+step.Bytes/int64(len(connectortest.Event("100000", source.Since)))
		}
		var want []int64
		for _, at := range times {
			if c.since <= at && at < c.until {
				want = append(want, at*1e9)
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) || read > c.mostRead {
			t.Errorf("from %d to %d: got %d rows of %d, and read about %d", c.since, c.until, len(got), len(want), read)
		}
	}
}

func TestASeekLandsBetweenRecords(t *testing.T) {
	r := connectortest.NewFolder(t)
	var text strings.Builder
	text.WriteString("v,ts\n")
	for i := range int64(40_000) {
		fmt.Fprintf(&text, "\"%d,\nand\nmore\",%s\n", i, connectortest.Second(i).UTC().Format(time.RFC3339))
	}
	r.Add("a.csv", text.String())
	source := connectortest.Events(0, "path", "a.csv", "format", "csv", "follow", "true")
	source.Since = connectortest.Second(39_999)
	q := r.Open(source)
	q.Await(1)
	q.Stop()
	r.Add("a.csv", "next,1970-01-02T00:00:00Z\n")
	r.Compress("a.csv", "a.csv.1.gz")
	r.Add("a.csv", "v,ts\nlast,1970-01-02T00:00:01Z\n")
	q.Resume()
	q.Await(3)
	if q.Want("39999,\nand\nmore next last"); !strings.Contains(q.Origins[0], "from byte") {
		t.Errorf("it read all of %s", q.Origins[0])
	}
}

func TestARangeOfALogThatIsBeingWrittenAndCompressed(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		old := connectortest.Event("a", connectortest.Second(1))
		r.Add("a.log.1", old)
		r.Add("a.log.1.gz", connectortest.Zipped(old)[:20])
		r.Add("a.log", connectortest.Event("b", connectortest.Second(2))+`{"v":"ha`)
		for _, path := range []string{"a.log", "*.log"} {
			source := connectortest.Events(0, "path", path, "follow", "true")
			source.Until = connectortest.Second(10)
			q := r.Open(source).For(connectortest.Generous)
			slices.Sort(q.Values)
			q.Want("a b")
		}
		source := connectortest.Events(0, "path", "a.log*", "follow", "true")
		source.Until = connectortest.Second(10)
		r.Open(source).For(connectortest.Generous).Want("b a")
	})
}

func zstdOf(text string) string {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	return string(encoder.EncodeAll([]byte(text), nil))
}

func TestAQueryFromATimeReadsZstdGenerationsAndGoesOn(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		event := func(v string, at int64) string { return connectortest.Event(v, connectortest.Second(at)) }
		const skipped = "\x50\x2a\x4d\x18\x02\x00\x00\x00.."
		r.Add("a.log.1.zst", skipped+zstdOf(event("a", 1)+event("b", 2))+skipped+zstdOf(strings.Repeat("\n", 300_000)+event("c", 3)))
		r.Add("a.log", event("d", 4))
		source := connectortest.Events(0, "path", "a.log", "follow", "true")
		source.Since = connectortest.Second(2)
		q := r.Open(source).For(connectortest.Generous)
		q.Stop()
		r.Add("a.log", event("e", 5))
		r.Add("a.log.0.zst", zstdOf(r.Content("a.log")))
		r.Remove("a.log")
		r.Add("a.log", event("f", 6))
		q.Resume()
		q.For(connectortest.Generous).Want("b c d e f")
	})
}

func TestARangeIsNotAnsweredWithoutAGenerationThatMayHoldIt(t *testing.T) {
	r := connectortest.NewFolder(t)
	whole := zstdOf(connectortest.Event("a", connectortest.Second(1)))
	r.Add("a.log", connectortest.Event("b", connectortest.Second(1000)))
	for name, want := range map[string]string{"a.log.1.xz": "a.log.1.xz may hold rows", "a.log.1.zst": "damaged or cut short"} {
		r.Add(name, whole[:len(whole)-2])
		source := connectortest.Events(0, "path", "a.log", "follow", "true")
		source.Since, source.Until = connectortest.Second(1), connectortest.Second(9000)
		if err := readRange(t, r, source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s, it gave %v", name, err)
		}
		source.Since = connectortest.Second(5000)
		if err := readRange(t, r, source); err != nil && name == "a.log.1.xz" {
			t.Errorf("a later range gave %v", err)
		}
		r.Remove(name)
	}
}

func readRange(t *testing.T, r *connectortest.Node, source spec.Source) error {
	opened, err := r.Readers.Open("", source, reader.Start{Watermark: batch.MinTime})
	if err != nil {
		return err
	}
	defer opened.Close()
	for err == nil {
		_, err = opened.Next(t.Context())
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
