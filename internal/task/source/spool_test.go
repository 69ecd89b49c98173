package source

import (
	"testing"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

// sentSpool returns a spool that is far under its quota, with two frames that an open window still rests on.
func sentSpool(t *testing.T) (*store.Store, *spool) {
	logs, err := store.Open(store.Config{Dir: t.TempDir(), Throwaway: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(logs.Close)
	log, err := logs.Log("source")
	if err != nil {
		t.Fatal(err)
	}
	s := &spool{log: log, quota: func() int64 { return 1 << 30 }}
	for seq := range uint64(2) {
		s.index(bundleOf(seq+1, 100), 10, seq+2)
	}
	return logs, s
}

func TestASpoolThatCannotCommitAsksForASnapshotOnce(t *testing.T) {
	logs, s := sentSpool(t)
	c := s.attach(2, 0)
	if s.press(c) {
		t.Fatal("it asks while there is room")
	}
	logs.Close()
	if _, err := s.append(store.Record{Kind: protocol.BundleRecord}); err == nil {
		t.Fatal("a closed store took a commit")
	}
	if first, second := s.press(c), s.press(c); !first || second {
		t.Errorf("it asks %v, then %v", first, second)
	}
}

func TestOnlyTheConsumersThatLeadHoldTheSpool(t *testing.T) {
	_, s := sentSpool(t)
	behind, ahead := s.attach(0, 0), s.attach(2, 0)
	for _, step := range []struct {
		leader *cursor
		alone  bool
		want   int64
	}{{behind, true, 20}, {ahead, false, 20}, {ahead, true, 0}} {
		if s.lead(step.leader, step.alone); s.backlog().bytes != step.want {
			t.Errorf("%+v: the backlog is %d bytes", step, s.backlog().bytes)
		}
	}
}

func TestFramesReleasedUnderAReplayAreNoGap(t *testing.T) {
	_, s := sentSpool(t)
	for seq := uint64(3); seq <= 4; seq++ {
		s.index(bundleOf(seq, 200), 10, seq+1)
	}
	replaying, replaced := s.attach(1, 0), s.attach(4, 0)
	s.lead(replaced, true)
	if err := s.release(100, 0); err != nil {
		t.Fatal(err)
	}
	for seq, want := range map[uint64]int64{3: 0, 4: 1} {
		f := protocol.Frame{Seq: seq, Previous: seq - 1}
		if s.bridge(replaying, &f); task.Continuity(protocol.Task{}, 1, &f) != want {
			t.Errorf("frame %d after frame 1 has the notes %q", seq, f.Notes)
		}
	}
}

func bundleOf(seq uint64, horizon int64) protocol.Bundle {
	return protocol.Bundle{Frames: []protocol.EncodedFrame{{Frame: protocol.Frame{Seq: seq, Horizon: horizon}}}}
}
