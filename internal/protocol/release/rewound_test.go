package release_test

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
)

// A restored site whose clock has gone back too makes frames under numbers that the sink has passed.
func TestAFrameThatASourceNeverMadeReleasesNone(t *testing.T) {
	s, previous := release.NewSource("source", 5, protocol.NoReceipt()), uint64(5)
	for i, seq := range []uint64{10, 20, 30} {
		frames := []protocol.EncodedFrame{{Frame: protocol.Frame{Seq: seq, Previous: previous}}}
		s.Step(time.Time{}, release.Spooled{Frames: frames, Next: uint64(i + 1)})
		previous = seq
	}
	for seq, made := range map[uint64]bool{0: true, 5: true, 10: true, 15: false, 30: true, 31: false} {
		if s.Made(seq) != made {
			t.Errorf("it says that it made %d: %t", seq, !made)
		}
	}
	layout := &protocol.Layout{Version: 1, Tasks: []protocol.Task{{ID: protocol.SinkID, Kind: protocol.KindSink, Node: "hq", Inputs: []string{"source"}}}}
	through := func(seq uint64) protocol.Release {
		r := protocol.NothingReleased()
		r.Through = map[string]uint64{"source": seq}
		return r
	}
	s.Step(time.Time{}, release.Dialled{Link: 1, Peer: "hq", Hello: protocol.Hello{Layout: layout, Consumer: protocol.SinkID, After: 10, Release: through(0)}})
	s.Step(time.Time{}, release.Sent{Link: 1, Seq: 30})
	for _, step := range []struct{ through, dropped uint64 }{{25, 5}, {99, 5}, {20, 20}} {
		if s.Step(time.Time{}, release.Released{Link: 1, Release: through(step.through)}); s.Dropped() != step.dropped {
			t.Errorf("a release through %d dropped up to %d", step.through, s.Dropped())
		}
	}
}
