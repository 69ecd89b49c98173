package task

import (
	"reflect"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

var (
	errandColumns = batch.Schema{{Name: "unread", Type: batch.Text}, {Name: "v", Type: batch.BigInt}}
	errandNeeds   = []bool{false, true}
)

func exampleErrand() errand {
	rows := batch.New(errandColumns)
	rows.Len, rows.Columns[1].Ints = 2, []int64{9007199254740993, -1}
	return errand{admit: 0.25, chunk: &batch.Chunk{
		Rows: rows, Origin: "a.log", Watermarks: []int64{batch.MinTime, 5}, Lines: []int64{1, 3},
		Rejects: []batch.Reject{{Line: 2, Reason: "not JSON", Text: "{"}},
	}}
}

func TestErrandCarriesAllThatAnEdgeReads(t *testing.T) {
	want := exampleErrand()
	got, err := decodeErrand(want.encode(errandNeeds), errandColumns, errandNeeds)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got.chunk, err)
	}
	if _, err := decodeErrand(want.encode(errandNeeds), errandColumns, []bool{true, false}); err == nil {
		t.Error("a column of the wrong type was accepted")
	}
}

func FuzzErrand(f *testing.F) {
	f.Add(exampleErrand().encode(errandNeeds))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := decodeErrand(data, errandColumns, errandNeeds)
		if err == nil && e.chunk.Rows.Columns[1].Len() != e.chunk.Rows.Len {
			t.Errorf("%d values for %d rows", e.chunk.Rows.Columns[1].Len(), e.chunk.Rows.Len)
		}
	})
}
