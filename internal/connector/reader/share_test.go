package reader_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
)

// nextRows takes steps up to one with rows.
func nextRows(t *connectortest.Query) *batch.Batch {
	for {
		step, err := t.Next(t.Context())
		if t.Must(err); step.Chunk.Rows.Len > 0 {
			return step.Chunk.Rows
		}
	}
}

func TestReadersInStepShareEachBlock(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		source := connectortest.Events(0, "path", "a.jsonl", "follow", "true")
		source.Watermark = nil
		a, b := r.Open(source), r.Open(source)
		for i, s := range []*connectortest.Query{a, b} {
			s.Close()
			var err error
			s.Reader, err = r.Readers.Open("q", s.Source, reader.Start{Watermark: batch.MinTime, Needed: []bool{i == 0, i == 1}})
			r.Must(err)
		}
		for i := range int64(3) {
			r.Add("a.jsonl", strings.Repeat(connectortest.Event("v", connectortest.Second(i)), reader.LeastShared/10))
			if rows := nextRows(a); rows != nextRows(b) || string(rows.Columns[0].At(0)) != "v" || rows.Columns[1].Ints[0] != i*1e9 {
				r.Fatalf("block %d was not shared, or is wrong: %+v", i, rows)
			}
		}
		if held, _ := reader.Held(a.Reader); held > 0 {
			r.Errorf("%d blocks are still held", held)
		}
	})
}

func TestLaggingReaderReadsAloneAndFallsBackIntoStep(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", "")
		fast, slow := r.Open(connectortest.Followed("a.log")), r.Open(connectortest.Followed("a.log"))
		var all []string
		for i := range 2 * reader.ShareBlocks {
			all = append(all, fmt.Sprint(i, strings.Repeat("x", i%3*20_000)))
			r.Add("a.log", all[i]+"\n")
			fast.Await(i + 1)
		}
		blocks, size := reader.Held(fast.Reader)
		if size > reader.ShareBytes || blocks > reader.ShareBlocks {
			r.Errorf("%d bytes are held for the slow reader, in %d blocks", size, blocks)
		}
		slow.For(time.Second).Want(strings.Join(all, " "))
		if !slices.Equal(slow.Numbers, fast.Numbers) {
			r.Error("the lines are numbered differently")
		}
		r.Add("a.log", strings.Repeat("again\n", reader.LeastShared))
		if nextRows(fast) != nextRows(slow) {
			r.Error("they do not share again")
		}
	})
}

func TestBlockOfARewrittenFileIsNotShared(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", strings.Repeat("o", reader.LeastShared)+"\n")
		first, second := r.Open(connectortest.Followed("a.log")), r.Open(connectortest.Followed("a.log"))
		first.Await(1)
		r.Truncate("a.log")
		r.Add("a.log", strings.Repeat("n", reader.LeastShared)+"\n")
		second.Await(1)
		second.WantValues(strings.Repeat("n", reader.LeastShared))
	})
}

func TestConcurrentReadersGetTheSameRows(t *testing.T) {
	r := connectortest.NewFolder(t)
	text, shown := connectortest.Numbered(0, 60_000)
	r.Add("a.log", text[:len(text)/2])
	var readers sync.WaitGroup
	queries := []*connectortest.Query{r.Open(connectortest.Followed("a.log")), r.Open(connectortest.Followed("a.log")), r.Open(connectortest.Followed("a.log"))}
	for _, s := range queries {
		readers.Go(func() { s.Await(60_000) })
	}
	for piece := range slices.Chunk([]byte(text[len(text)/2:]), 10_007) {
		r.Add("a.log", string(piece))
	}
	readers.Wait()
	for _, s := range queries {
		if s.Want(shown); s.Numbers[59_999] != 60_000 {
			t.Errorf("the last line is %d", s.Numbers[59_999])
		}
	}
}
