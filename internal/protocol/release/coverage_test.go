package release

import (
	"maps"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/protocol"
)

func TestCoverageLeavesOutANodeThatLacksRows(t *testing.T) {
	for _, c := range []struct {
		watermark int64
		want      map[int64]float64
	}{
		{15, map[int64]float64{15: 0.5}},
		{30, map[int64]float64{20: 0.5, 30: 1}},
	} {
		now := time.Unix(0, 0)
		r := NewRoot(now, []protocol.Task{{ID: "a", Node: "a", Kind: protocol.KindSource}, {ID: "b", Node: "b", Kind: protocol.KindSource}}, protocol.NothingReleased(), nil, false)
		whole, lacking := protocol.NewFrame(protocol.DataFrame), protocol.NewFrame(protocol.DataFrame)
		whole.Watermark, lacking.Watermark, lacking.Uncovered = 30, c.watermark, 20
		r.Step(now, Arrived{Input: 0, Frame: &whole})
		r.Step(now, Arrived{Input: 1, Frame: &lacking})
		got := map[int64]float64{}
		for _, action := range r.Step(now, Tick{MaxWait: time.Second}) {
			if a, advances := action.(Advance); advances {
				got[a.To] = a.Coverage
			}
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("with b at %d the coverage is %v, want %v", c.watermark, got, c.want)
		}
	}
}
