package protocol

import (
	"reflect"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

var (
	jobColumns = batch.Schema{{Name: "unread", Type: batch.Text}, {Name: "v", Type: batch.BigInt}}
	jobNeeds   = []bool{false, true}
)

func exampleJob() Job {
	rows := batch.New(jobColumns)
	rows.Len, rows.Columns[1].Ints = 2, []int64{9007199254740993, -1}
	return Job{Admit: 0.25, Chunk: &batch.Chunk{
		Rows: rows, Origin: "a.log", Watermarks: []int64{batch.MinTime, 5}, Lines: []int64{1, 3},
		Rejects: []batch.Reject{{Line: 2, Reason: "not JSON", Text: "{"}},
	}}
}

func TestJobCarriesAllThatAnEdgeReads(t *testing.T) {
	want := exampleJob()
	got, err := DecodeJob(want.Encode(jobNeeds), jobColumns, jobNeeds)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got.Chunk, err)
	}
	if _, err := DecodeJob(want.Encode(jobNeeds), jobColumns, []bool{true, false}); err == nil {
		t.Error("a column of the wrong type was accepted")
	}
}

func FuzzJob(f *testing.F) {
	f.Add(exampleJob().Encode(jobNeeds))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := DecodeJob(data, jobColumns, jobNeeds)
		if err == nil && e.Chunk.Rows.Columns[1].Len() != e.Chunk.Rows.Len {
			t.Errorf("%d values for %d rows", e.Chunk.Rows.Columns[1].Len(), e.Chunk.Rows.Len)
		}
	})
}
