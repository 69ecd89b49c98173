package protocol

import (
	"reflect"
	"testing"
)

func TestASinksStateKeepsEachPendingBodyOnce(t *testing.T) {
	want := SinkState{Cuts: map[string]Cut{"root": {Watermark: 7}}, Pending: &Delivery{Rows: 3, Units: []Unit{
		{Input: "a", Inline: 2, Bodies: [][]byte{{1}, {2}}},
		{Input: "b", Inline: 1, Bodies: [][]byte{{3}}},
	}}}
	data, err := want.Encode()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := DecodeSinkState(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got.Pending, err)
	}
}
