package release

import (
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// spooledSource returns a source that is far under its quota, with a commit of 10 bytes for each horizon.
func spooledSource(horizons ...int64) *Source {
	s := NewSource("source", 0, protocol.NoReceipt())
	s.Step(time.Time{}, Room{Quota: 1 << 30})
	for i, horizon := range horizons {
		f := protocol.Frame{Seq: uint64(i + 1), Previous: uint64(i), Horizon: horizon}
		s.Step(time.Time{}, Spooled{Frames: []protocol.EncodedFrame{{Frame: f}}, Bytes: 10, Next: f.Seq + 1})
	}
	return s
}

// dialledBy is the hello of a root that has the frames up to a number.
func dialledBy(link Link, node string, version, after uint64, shares int) Dialled {
	layout := &protocol.Layout{Version: version, Tasks: []protocol.Task{{ID: "root", Kind: protocol.KindMerge, Node: node, Inputs: []string{"source"}, Shares: shares}}}
	return Dialled{Link: link, Peer: node, Hello: protocol.Hello{Layout: layout, Consumer: "root", After: after, Release: protocol.NothingReleased()}}
}

func TestASpoolThatCannotCommitAsksForASnapshotOnce(t *testing.T) {
	s, blocked := spooledSource(100, 100), Room{Quota: 1 << 30, Blocked: true}
	if actions := s.Step(time.Time{}, dialledBy(1, "hq", 1, 2, 0)); slices.Contains(actions, Action(Press{1})) {
		t.Fatal("it asks while there is room")
	}
	if first, second := s.Step(time.Time{}, blocked), s.Step(time.Time{}, blocked); !slices.Equal(first, []Action{Press{1}}) || len(second) > 0 {
		t.Errorf("it does %v, then %v", first, second)
	}
}

func TestOnlyTheConsumersThatLeadHoldTheSpool(t *testing.T) {
	for shares, want := range map[int]int64{0: 0, 2: 20} {
		s := spooledSource(100, 100)
		s.Step(time.Time{}, dialledBy(1, "hq", 1, 0, shares))
		s.Step(time.Time{}, dialledBy(2, "hq", 1, 2, shares))
		if got := s.Unsent().Bytes; got != want {
			t.Errorf("with %d shares, %d bytes are unsent", shares, got)
		}
	}
}

func TestFramesReleasedUnderAReplayAreNoGap(t *testing.T) {
	s := spooledSource(100, 100, 200, 200)
	s.Step(time.Time{}, dialledBy(1, "hq", 1, 1, 0))
	s.Step(time.Time{}, dialledBy(2, "hq", 1, 4, 0))
	s.Step(time.Time{}, Released{Link: 2, Release: protocol.Release{Hold: 100}})
	if third, fourth := s.Previous(1, 2), s.Previous(1, 3); third != 1 || fourth != 3 {
		t.Errorf("after frame 1, frame 3 follows %d and frame 4 follows %d", third, fourth)
	}
}

func TestAQuietSourceAnnouncesWhatIsAwaitedOrOnceAMinute(t *testing.T) {
	const second = int64(time.Second)
	s := spooledSource()
	s.Step(time.Time{}, dialledBy(1, "hq", 1, 0, 0))
	for asked, want := range map[int64]int64{
		batch.MaxTime: 120 * second, 80 * second: 80 * second, 70 * second: 120 * second, protocol.EveryWatermark: 70*second + 1,
	} {
		s.Step(time.Time{}, Released{Link: 1, Release: protocol.Release{Hold: batch.MinTime, Awaited: asked}})
		if got := s.Awaited(70 * second); got != want {
			t.Errorf("asked for %d, it awaits %d", asked, got)
		}
	}
}
