package operator

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Program replaces rows with what an outside program makes of them.
type Program struct {
	Name string
	Exchange
	// Times has the columns that are tied to the watermark, in the input and in the output. The tie holds only if the
	// program passes them on, so a row with times that no input row had is dropped.
	Times [2][]int
	// Carried is input columns that are the same for a whole batch. They follow the program's columns.
	Carried []int
	Width   int
	Outside *Outside
}

func (s Program) define(in meaning) meaning {
	out := s.Exchange.define(in.after("program %q times %q %d", s.Name, in.of(s.Times[0]...), s.Times[1]))
	out.columns = append(out.columns[len(in.columns):], in.of(s.Carried...)...)
	return out
}

func (s Program) text() string { return "pipe through the program " + s.Name }

func (s Program) prune([]bool) (Step, []bool) {
	return s, with(make([]bool, s.Width), slices.Concat(s.Sent, s.Carried)...)
}

func (s Program) apply(p *pass, in flow, next func(flow) error) error {
	if s.Outside.Pipe == nil {
		return fmt.Errorf("program %s: %w", s.Name, errMissing)
	}
	piped, err := s.Outside.Pipe(s.Name, s.encode(in.Batch))
	if err != nil {
		return fmt.Errorf("program %s: %w", s.Name, err)
	}
	for _, refusal := range piped.Refused {
		p.fail(in, refusal.Line, fmt.Sprintf("the program %s fails on this row: %s", s.Name, refusal.Reason))
	}
	if piped.Complaint != "" && len(p.Problems) < maxProblems {
		p.Problems = append(p.Problems, fmt.Sprintf("the program %s says: %s", s.Name, piped.Complaint))
	}
	made := batch.Chunk{Rows: batch.New(s.Gives)}
	newJSONDecoder(s.Gives).Decode(&made, &format.Layout{}, piped.Output, 0, time.Time{})
	for _, reject := range made.Rejects {
		p.fail(flow{}, 0, fmt.Sprintf("the program %s must write one JSON object a line, with the columns' types: %s", s.Name, reject.Reason))
	}
	rows := s.keepTimely(p, in.Batch, made.Rows)
	for _, column := range pick(in.Batch, s.Carried) {
		rows.Columns = append(rows.Columns, column.Take(make([]int32, rows.Len)))
	}
	return cut(rows, func(piece *batch.Batch) error { return next(flow{Batch: piece}) })
}

func (s Program) keepTimely(p *pass, in, out *batch.Batch) *batch.Batch {
	if len(s.Times[0]) == 0 || out.Len == 0 {
		return out
	}
	given := pick(in, s.Times[0])
	table := keys.NewTable(batch.Types(given))
	table.Add(nil, given, in.Len)
	table.Index()
	ids := table.Find(nil, pick(out, s.Times[1]), out.Len)
	if !slices.Contains(ids, -1) {
		return out
	}
	names := xslices.Gather(s.Gives.Names(), s.Times[1])
	reason := fmt.Sprintf("the program %s changed or left out %s, which the watermark follows: pass it on as it came, and give a new time another name",
		s.Name, strings.Join(names, " or "))
	var kept []int32
	for row, id := range ids {
		if id >= 0 {
			kept = append(kept, int32(row))
		} else {
			p.fail(flow{}, 0, reason)
		}
	}
	return out.Take(kept)
}
