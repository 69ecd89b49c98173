package sink

import (
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

func TestASinkPassesOverOnlyTheRowsThatItHas(t *testing.T) {
	host := &task.Host{Packer: wire.NewPacker()}
	parts := func(values ...int64) []operator.Part {
		return []operator.Part{{Rows: &batch.Batch{Len: len(values), Columns: []batch.Column{{Type: batch.BigInt, Ints: values}}}}}
	}
	// The sink has the rows 1 to 4, and the source has gone back to just after the first.
	for name, c := range map[string]struct {
		origin uint64
		frames [][]int64
		want   []int64
		own    protocol.Counters
	}{
		"the same frames":      {7, [][]int64{{2, 3}, {4}, {5}}, []int64{5}, protocol.Counters{}},
		"cut otherwise":        {7, [][]int64{{2}, {3, 4, 5}, {6}}, []int64{5, 6}, protocol.Counters{}},
		"other input":          {7, [][]int64{{12, 13, 14, 15}}, []int64{12, 13, 14, 15}, protocol.Counters{Gaps: 1}},
		"another way to count": {8, [][]int64{{2, 3, 4, 5}}, []int64{2, 3, 4, 5}, protocol.Counters{Rereads: 1}},
	} {
		in := &input{sink: &Task{host: host}, had: protocol.Numbering{Origin: 7, Rows: 4, Last: task.HashLastRow(parts(4))}}
		numbering := protocol.Numbering{Origin: c.origin, Rows: 1}
		frames := []protocol.Frame{{Kind: protocol.RewoundFrame, Numbering: numbering}}
		for _, values := range c.frames {
			f := host.FramesOf(parts(values...))[0]
			numbering.Rows += uint64(len(values))
			f.Numbering = numbering
			frames = append(frames, f)
		}
		var got []int64
		var own protocol.Counters
		for _, f := range frames {
			if err := in.passOver(&f); err != nil {
				t.Fatal(err)
			}
			if own = own.Plus(f.Own); f.Rows > 0 {
				kept, err := host.UnpackParts(f.Body)
				if err != nil {
					t.Fatal(err)
				}
				got = append(got, kept[0].Rows.Columns[0].Ints...)
			}
		}
		if !slices.Equal(got, c.want) || own != c.own || in.had != numbering {
			t.Errorf("%s: it took %v, counted %+v, and stands at %+v", name, got, own, in.had)
		}
	}
}
