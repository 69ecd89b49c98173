package source

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

const heldRecord store.Kind = 1

// holding lets a query of LATE(source) give the rows that miss another query's max_wait. That one sends only partial
// aggregates, so this one keeps its timely rows on the site's disk until it hears whether their window went out
// without them.
type holding struct {
	log   *store.Log
	late  func(t, watermark int64) bool
	index []protocol.HeldRows
	fresh *batch.Batch
	// columns are those that are kept, and clock the place of the event time among them.
	columns []int
	clock   int
}

// finality starts holding rows once some query has a deadline, and reports false if none has.
func (r *reading) finality() (v Finality, wanted bool, err error) {
	if r.config.Finality == nil {
		return v, false, nil
	}
	if v, wanted = r.config.Finality(); r.held == nil && (wanted || r.next.Held.Last > 0) {
		err = r.openHolding()
	}
	return v, wanted, err
}

func (r *reading) openHolding() (err error) {
	input := r.query.Inputs[r.config.Input]
	h := &holding{late: r.query.LateRule(r.config.Input)}
	for i, needed := range input.Needed {
		if i == input.Source.Schema().Index(input.Source.Watermark.Column) {
			h.clock = len(h.columns)
		}
		if needed {
			h.columns = append(h.columns, i)
		}
	}
	if h.log, err = r.host.Store.Log(r.config.LogName + "/held"); err != nil {
		return err
	}
	r.held = h
	return h.log.Each(heldRecord, r.next.Held.Dropped.Seq+1, func(entry store.Entry) error {
		if entry.Seq > r.next.Held.Last {
			return h.log.Delete(heldRecord, entry.Seq) // no checkpoint names it, so its rows will be read again
		}
		data := wire.Reader{Data: entry.Data}
		h.index = append(h.index, protocol.HeldRows{Seq: entry.Seq, Least: protocol.ReadTime(&data), Most: protocol.ReadTime(&data)})
		return nil
	})
}

// hold keeps the rows of a chunk that are not late already.
func (r *reading) hold(chunk *batch.Chunk) error {
	_, wanted, err := r.finality()
	if err != nil || !wanted || chunk.Rows.Len == 0 {
		return err
	}
	h, rows := r.held, &batch.Batch{Len: chunk.Rows.Len}
	for _, i := range h.columns {
		rows.Columns = append(rows.Columns, chunk.Rows.Columns[i])
	}
	var timely []int32
	for row, t := range rows.Columns[h.clock].Ints {
		if !rows.Columns[h.clock].IsNull(row) && !h.late(t, chunk.Watermarks[row]) {
			timely = append(timely, int32(row))
		}
	}
	if rows = rows.Take(timely); h.fresh != nil {
		h.fresh.Append(rows)
	} else if rows.Len > 0 {
		h.fresh = rows
	}
	if h.fresh != nil && h.fresh.Size() >= task.FrameBytes {
		return r.storeHeld()
	}
	return nil
}

// storeHeld must come before the commit that names its record.
func (r *reading) storeHeld() error {
	h := r.held
	if h == nil || h.fresh == nil {
		return nil
	}
	times := h.fresh.Columns[h.clock].Ints
	record := protocol.HeldRows{Least: slices.Min(times), Most: slices.Max(times)}
	var w wire.Writer
	protocol.WriteTime(&w, record.Least)
	protocol.WriteTime(&w, record.Most)
	w.Bytes(r.host.PackParts([]operator.Part{{Rows: h.fresh}}))
	var err error
	if record.Seq, err = h.log.Append(store.Record{Kind: heldRecord, Data: w.Data}); err == nil {
		h.index, h.fresh, r.next.Held.Last = append(h.index, record), nil, record.Seq
	}
	return err
}

// dropHeld removes the records that the last commit has settled. Beyond the quota, the next commit gives up the oldest.
func (r *reading) dropHeld() error {
	h, p := r.held, &r.next.Held
	if h == nil {
		return nil
	}
	n := 0
	for n < len(h.index) && (h.index[n].Seq <= p.Dropped.Seq || h.late(h.index[n].Most, p.Settled(h.index[n].Seq))) {
		n++
	}
	if n > 0 {
		if err := h.log.Trim(heldRecord, h.index[n-1].Seq+1); err != nil {
			return err
		}
		h.index = h.index[n:]
	}
	if h.log.Size() > r.config.Quota() {
		for _, old := range h.index[:len(h.index)/8] {
			if p.Dropped.Seq == 0 {
				p.Dropped = old
			}
			p.Dropped = protocol.HeldRows{Seq: old.Seq, Least: min(p.Dropped.Least, old.Least), Most: max(p.Dropped.Most, old.Most)}
		}
	}
	return nil
}

// missed reports whether, between two watermarks, a result went out without rows that have times in a range.
func (h *holding) missed(v Finality, least, most, from, to int64) bool {
	return slices.ContainsFunc(v.Missed, func(span [2]int64) bool {
		low, high := max(span[0], from), min(span[1], to)
		return low < high && h.late(least, high) && !h.late(most, low)
	})
}

// giveMissed passes held rows to the edge as late ones, until a commit is due. It reports whether there may be more.
func (r *reading) giveMissed(ctx context.Context) (more bool, err error) {
	v, wanted, err := r.finality()
	h, p := r.held, &r.next.Held
	if err != nil || h == nil || p.Last == 0 {
		return false, err
	}
	if !wanted {
		v, p.Passed = Finality{Watermark: batch.MaxTime}, 0 // nothing can be missed any more
	}
	if p.Through == 0 {
		p.Watermark = batch.MinTime
	}
	if p.Passed == 0 {
		if v.Watermark == p.Watermark && p.Through == p.Last {
			return false, nil
		}
		p.Target = v.Watermark
	}
	if v.Watermark < p.Target || v.Watermark < p.Watermark {
		return false, nil // after a restart, until the finality has been heard again
	}
	for _, record := range h.index {
		from := p.Settled(record.Seq)
		if from >= p.Target || record.Seq <= p.Dropped.Seq || !h.missed(v, record.Least, record.Most, from, p.Target) {
			continue
		}
		err := r.giveRecord(ctx, record.Seq, func(t int64) bool { return h.missed(v, t, t, from, p.Target) })
		p.Passed, r.dirty = record.Seq, true
		return true, err
	}
	if d := p.Dropped; d.Seq > 0 && h.missed(v, d.Least, d.Most, p.Watermark, p.Target) {
		r.lose(time.Now(), -1, "rows that missed max_wait were not all kept for LATE(): raise --spool")
		r.dirty = true
	}
	if p.Through, p.Passed, p.Watermark = p.Last, 0, p.Target; !wanted {
		h.fresh, h.index, r.held, *p, r.dirty = nil, nil, nil, protocol.HeldPosition{}, true
		return false, r.host.Store.Remove(r.config.LogName + "/held")
	}
	return false, nil
}

func (r *reading) giveRecord(ctx context.Context, seq uint64, wanted func(t int64) bool) error {
	h := r.held
	entry, found, err := h.log.Next(heldRecord, seq)
	if err != nil {
		return err
	} else if !found || entry.Seq != seq {
		r.lose(time.Now(), -1, "rows that were kept for LATE() are damaged")
		return nil
	}
	data := wire.Reader{Data: entry.Data}
	_, _ = protocol.ReadTime(&data), protocol.ReadTime(&data)
	parts, err := r.host.UnpackParts(data.Bytes())
	if err != nil {
		return err
	}
	var missed []int32
	for row, t := range parts[0].Rows.Columns[h.clock].Ints {
		if wanted(t) {
			missed = append(missed, int32(row))
		}
	}
	kept, rows := parts[0].Rows.Take(missed), batch.New(r.query.Inputs[r.config.Input].Source.Schema())
	for i, column := range h.columns {
		rows.Columns[column] = kept.Columns[i]
	}
	rows.Len = kept.Len
	tally, err := r.push(ctx, &batch.Chunk{Rows: rows, Watermarks: slices.Repeat([]int64{batch.MaxTime}, rows.Len)}, 1)
	r.next.Counters.Count(tally)
	return err
}
