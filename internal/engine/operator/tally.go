package operator

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/xslices"
)

const maxProblems = 5

// Tally counts rows that were dropped.
type Tally struct {
	Late, Errors, Shed int64
	// Problems has the first few late and failed rows, as "origin:line: reason" where the row's place is known.
	Problems []string
}

// A dropReason is a reason for which a row was dropped.
type dropReason uint8

const (
	late dropReason = iota + 1
	failed
	shed
)

// pass is the context in which steps run: one chunk at an edge, or nothing but a tally in a root.
type pass struct {
	Tally
	chunk *batch.Chunk
	// dropped has an entry for each row of the chunk, so that one dropped by several branches is counted once.
	dropped []dropReason
	salt    uint64
}

// flow is rows on their way through steps.
type flow struct {
	*batch.Batch
	// origins has each row's place in the chunk. It is nil if they came from anything else.
	origins []int32
}

func (f flow) originsOf(rows []int32) []int32 {
	if f.origins == nil {
		return nil
	}
	return xslices.Gather(f.origins, rows)
}

// take returns the needed columns of the chosen rows, which are in order and not repeated.
func (f flow) take(rows []int32, needed []bool) flow {
	if len(rows) == f.Len {
		return flow{only(f.Batch, needed), f.origins}
	}
	return flow{only(f.Batch, needed).Take(rows), f.originsOf(rows)}
}

// drop counts a row as dropped, and reports whether the caller should describe it.
func (p *pass) drop(f flow, row int, why dropReason) bool {
	if f.origins != nil {
		if p.dropped == nil {
			p.dropped = make([]dropReason, p.chunk.Rows.Len)
		}
		if p.dropped[f.origins[row]] != 0 {
			return false
		}
		p.dropped[f.origins[row]] = why
	}
	switch why {
	case late:
		p.Late++
	case failed:
		p.Errors++
	case shed:
		p.Shed++
	}
	return len(p.Problems) < maxProblems
}

func (p *pass) describe(f flow, row int, reason string) {
	switch {
	case f.origins == nil:
	case len(p.chunk.Lines) > 0:
		reason = fmt.Sprintf("%s:%d: %s", p.chunk.Origin, p.chunk.Lines[f.origins[row]], reason)
	default:
		reason = p.chunk.Origin + ": " + reason
	}
	p.Problems = append(p.Problems, reason)
}

func (p *pass) fail(f flow, row int, reason string) {
	if p.drop(f, row, failed) {
		p.describe(f, row, reason)
	}
}

// failAll counts the rows for which an expression failed.
func (p *pass) failAll(f flow, failures *expr.Failures) {
	if failures.Count() == 0 {
		return
	}
	described := failures.First()
	for _, failure := range described {
		p.fail(f, failure.Row, failure.Reason)
	}
	for row := described[len(described)-1].Row + 1; row < f.Len; row++ {
		if failures.Failed(row) {
			p.drop(f, row, failed)
		}
	}
}
