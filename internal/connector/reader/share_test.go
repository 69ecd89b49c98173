package reader

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// nextRows takes steps up to one with rows.
func (t *tap) nextRows() *batch.Batch {
	for {
		step, err := t.Next(t.Context())
		if t.must(err); step.Chunk.Rows.Len > 0 {
			return step.Chunk.Rows
		}
	}
}

func TestReadersInStepShareEachBlock(t *testing.T) {
	inBubble(t, func(r *rig) {
		source := events(0, "path", "a.jsonl", "follow", "true")
		source.Watermark = nil
		a, b := r.open(source), r.open(source)
		for i, s := range []*tap{a, b} {
			s.Close()
			var err error
			s.Reader, err = r.hub.Open("q", s.source, Start{Watermark: batch.MinTime, Needed: []bool{i == 0, i == 1}})
			r.must(err)
		}
		for i := range int64(3) {
			r.add("a.jsonl", event("v", second(i)))
			if rows := a.nextRows(); rows != b.nextRows() || string(rows.Columns[0].At(0)) != "v" || rows.Columns[1].Ints[0] != i*1e9 {
				r.Fatalf("block %d was not shared, or is wrong: %+v", i, rows)
			}
		}
		if held := len(a.input.(*fileInput).member.blocks); held > 0 {
			r.Errorf("%d blocks are still held", held)
		}
	})
}

func TestLaggingReaderReadsAloneAndFallsBackIntoStep(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.log", "")
		fast, slow := r.open(followed("a.log")), r.open(followed("a.log"))
		var all []string
		for i := range 2 * shareBlocks {
			all = append(all, fmt.Sprint(i, strings.Repeat("x", i%3*20_000)))
			r.add("a.log", all[i]+"\n")
			fast.await(i + 1)
		}
		size, blocks := 0, fast.input.(*fileInput).member.blocks
		for _, b := range blocks {
			size += len(b.data)
		}
		if size > shareBytes || len(blocks) > shareBlocks {
			r.Errorf("%d bytes are held for the slow reader, in %d blocks", size, len(blocks))
		}
		slow.run(time.Second).want(strings.Join(all, " "))
		if !slices.Equal(slow.numbers, fast.numbers) {
			r.Error("the lines are numbered differently")
		}
		r.add("a.log", "again\n")
		if fast.nextRows() != slow.nextRows() {
			r.Error("they do not share again")
		}
	})
}

func TestBlockOfARewrittenFileIsNotShared(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.log", "old\n")
		first, second := r.open(followed("a.log")), r.open(followed("a.log"))
		first.await(1)
		r.truncate("a.log")
		r.add("a.log", "new\n")
		second.await(1)
		second.wantValues("new")
	})
}

func TestConcurrentReadersGetTheSameRows(t *testing.T) {
	r := newRig(t)
	text, shown := numbered(0, 60_000)
	r.add("a.log", text[:len(text)/2])
	var readers sync.WaitGroup
	taps := []*tap{r.open(followed("a.log")), r.open(followed("a.log")), r.open(followed("a.log"))}
	for _, s := range taps {
		readers.Go(func() { s.await(60_000) })
	}
	for piece := range slices.Chunk([]byte(text[len(text)/2:]), 10_007) {
		r.add("a.log", string(piece))
	}
	readers.Wait()
	for _, s := range taps {
		if s.want(shown); s.numbers[59_999] != 60_000 {
			t.Errorf("the last line is %d", s.numbers[59_999])
		}
	}
}
