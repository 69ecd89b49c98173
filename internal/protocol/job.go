package protocol

import (
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/wire"
)

// Job is a parsed chunk that a source hands to a helper.
type Job struct {
	Chunk *batch.Chunk
	Admit float64
}

// Encode leaves out the columns that the query does not read.
func (e Job) Encode(needed []bool) []byte {
	c := e.Chunk
	w := wire.Writer{Data: make([]byte, 0, c.Rows.Size()+1024)}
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
	codec{w: &w}.rejects(&c.Rejects)
	return w.Data
}

func (c codec) rejects(rejects *[]batch.Reject) {
	list(c, rejects, func(r *batch.Reject) {
		c.ints(&r.Line)
		c.texts(&r.Reason, &r.Text, &r.Origin)
	})
}

func DecodeJob(data []byte, columns batch.Schema, needed []bool) (Job, error) {
	r := wire.Reader{Data: data}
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
	codec{r: &r}.rejects(&c.Rejects)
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

func (j *JobResult) code(c codec) {
	c.ints(&j.Tally.Late, &j.Tally.Errors, &j.Tally.Shed, (*int64)(&j.Cost))
	c.notes(&j.Tally.Problems)
	c.bytes(&j.Body)
}

// Encode returns the result as a link carries it.
func (j *JobResult) Encode() []byte { return encode(j.code) }

// Decode undoes Encode, on a result that is empty.
func (j *JobResult) Decode(data []byte) error {
	err := decode(data, j.code)
	if min(j.Tally.Late, j.Tally.Errors, j.Tally.Shed, int64(j.Cost)) < 0 {
		return wire.ErrCorrupt
	}
	return err
}
