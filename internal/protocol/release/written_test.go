package release_test

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
)

// A new home would otherwise pass over windows that neither version has written.
func TestNoReceiptCoversResultsThatAnEarlierVersionStillOwes(t *testing.T) {
	layout := &protocol.Layout{Version: 1, Tasks: []protocol.Task{
		{ID: "root", Kind: protocol.KindMerge}, {ID: protocol.SinkID, Kind: protocol.KindSink, Inputs: []string{"root"}},
	}}
	for reached, want := range map[bool]int64{false: batch.MinTime, true: 20} {
		state := protocol.SinkState{
			Cuts:    map[string]protocol.Cut{"root": {Watermark: 20, Hold: batch.MinTime}},
			Earlier: &protocol.Handover{Sites: map[string]protocol.CutOver{protocol.AllSites: {At: 20, Chosen: true, Reached: reached}}},
		}
		dial := release.NewSink(state, layout, -1).Step(time.Time{}, release.Start{})[0].(release.Dial)
		if got := dial.Release.Written.Watermark; got != want {
			t.Errorf("with the cut-over reached: %t, the receipt is up to %d", reached, got)
		}
	}
}
