package protocol

import (
	"reflect"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

func fullFrame() Frame {
	return Frame{
		Seq: 1 << 50, Previous: 7, Watermark: -3e9, Horizon: batch.MaxTime, Missed: batch.MinTime, Uncovered: 6e9, Hold: 12345, Rows: 9,
		Counters: Counters{Read: 1, Rejected: 2, Errors: 3, Late: 4, Shed: 5, Lost: 6, Gaps: 7, RawBytes: 8, Useless: 1, Useful: 2},
		Own:      Counters{Late: 1}, Notes: []string{"a", "b"}, Ended: true, More: true,
		Body: []byte("body"), Snapshot: []byte("state"), Through: map[string]uint64{"source-a": 3},
	}
}

func TestAFrameSurvivesEncoding(t *testing.T) {
	want := fullFrame()
	if got, err := DecodeFrame(want.Encode()); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func FuzzDecodeFrame(f *testing.F) {
	seed := fullFrame()
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := DecodeFrame(data)
		if err != nil {
			return
		}
		if again, err := DecodeFrame(decoded.Encode()); err != nil || again.Seq != decoded.Seq || again.Counters != decoded.Counters {
			t.Fatalf("%+v came back as %+v, %v", decoded, again, err)
		}
	})
}
