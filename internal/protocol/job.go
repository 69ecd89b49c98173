package protocol

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/wire"
)

// JobVersion is the first byte of a job, and of its outcome.
const JobVersion = 1

// Job is a parsed chunk that a source hands to a helper.
type Job struct {
	Chunk *batch.Chunk
	Admit float64
}

// Encode leaves out the columns that the query does not read.
func (e Job) Encode(needed []bool) []byte {
	c := e.Chunk
	w := wire.Writer{Data: make([]byte, 0, c.Rows.Size()+1024)}
	w.Byte(JobVersion)
	w.Float(e.Admit)
	w.Text(c.Origin)
	rows := batch.Batch{Len: c.Rows.Len}
	for i := 0; i < len(needed) && rows.Len > 0; i++ {
		if needed[i] {
			rows.Columns = append(rows.Columns, c.Rows.Columns[i])
		}
	}
	rows.Encode(&w)
	for _, values := range [][]int64{c.Watermarks, c.Lines} {
		(&batch.Batch{Len: len(values), Columns: []batch.Column{{Type: batch.BigInt, Ints: values}}}).Encode(&w)
	}
	w.Count(len(c.Rejects))
	for _, reject := range c.Rejects {
		w.Int(reject.Line)
		w.Text(reject.Reason)
		w.Text(reject.Text)
		w.Text(reject.Origin)
	}
	return w.Data
}

func DecodeJob(data []byte, columns batch.Schema, needed []bool) (Job, error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != JobVersion {
		return Job{}, fmt.Errorf("job version %d is not known to this release", version)
	}
	e := Job{Admit: r.Float(), Chunk: &batch.Chunk{Origin: r.Text(), Rows: batch.New(columns)}}
	c := e.Chunk
	sent, err := batch.Decode(&r)
	if err != nil {
		return Job{}, err
	}
	c.Rows.Len = sent.Len
	for i := 0; i < len(needed) && sent.Len > 0; i++ {
		if !needed[i] {
			continue
		}
		if len(sent.Columns) == 0 || sent.Columns[0].Type != columns[i].Type {
			return Job{}, wire.ErrCorrupt
		}
		c.Rows.Columns[i], sent.Columns = sent.Columns[0], sent.Columns[1:]
	}
	for _, values := range []*[]int64{&c.Watermarks, &c.Lines} {
		list, err := batch.Decode(&r)
		if err != nil || !list.Fits(batch.Schema{{Type: batch.BigInt}}) || list.Len != 0 && list.Len != sent.Len {
			return Job{}, wire.ErrCorrupt
		}
		*values = list.Columns[0].Ints
	}
	for range r.Count() {
		c.Rejects = append(c.Rejects, batch.Reject{Line: r.Int(), Reason: r.Text(), Text: r.Text(), Origin: r.Text()})
	}
	if !(e.Admit >= 0 && e.Admit <= 1) || sent.Len > maxJobRows {
		r.Fail()
	}
	return e, r.Err()
}

// maxJobRows bounds a job with no columns, whose size says nothing of its length.
const maxJobRows = 1 << 24

// JobResult is a helper's answer to a job.
type JobResult struct {
	Tally operator.Tally
	Cost  time.Duration
	// Body is the packed parts.
	Body []byte
}

// Encode returns the result as a link carries it.
func (j JobResult) Encode() []byte {
	w := wire.Writer{Data: []byte{JobVersion}}
	for _, count := range []int64{j.Tally.Late, j.Tally.Errors, j.Tally.Shed, int64(j.Cost)} {
		w.Uint(uint64(count))
	}
	w.Count(len(j.Tally.Problems))
	for _, problem := range j.Tally.Problems {
		w.Text(problem)
	}
	w.Bytes(j.Body)
	return w.Data
}

// DecodeJobResult undoes Encode.
func DecodeJobResult(data []byte) (j JobResult, err error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != JobVersion {
		return j, fmt.Errorf("job version %d is not known to this release", version)
	}
	j.Tally, j.Cost = operator.Tally{Late: int64(r.Uint()), Errors: int64(r.Uint()), Shed: int64(r.Uint())}, time.Duration(r.Uint())
	for range r.Count() {
		j.Tally.Problems = AddNotes(j.Tally.Problems, r.Text())
	}
	j.Body = r.Bytes()
	if min(j.Tally.Late, j.Tally.Errors, j.Tally.Shed, int64(j.Cost)) < 0 {
		r.Fail()
	}
	return j, r.Err()
}
