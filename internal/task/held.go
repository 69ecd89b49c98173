package task

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

const (
	heldRecord store.Kind = 1
	// verdictPoll is how often a source that holds rows looks for a verdict.
	verdictPoll = 500 * time.Millisecond
)

// holding lets a query of LATE(source) give the rows that miss another query's max_wait. That one sends only partial
// aggregates, so this one keeps its timely rows on the site's disk until it hears whether their window went out
// without them.
type holding struct {
	log   *store.Log
	late  func(t, watermark int64) bool
	index []heldRows
	fresh *batch.Batch
	// columns are those that are kept, and clock the place of the event time among them.
	columns []int
	clock   int
}

// heldRows is one record, and the range of its event times.
type heldRows struct {
	seq         uint64
	least, most int64
}

// heldPosition is the part of a checkpoint that says what has become of the held rows.
type heldPosition struct {
	last uint64
	// The records up to through are settled as far as watermark. A pass is under way that has settled those up to
	// passed as far as target.
	through, passed   uint64
	watermark, target int64
	// dropped is the range of the times of rows for which there was no room, if any.
	dropped heldRows
}

func (p *heldPosition) encode(w *wire.Writer) {
	if w.Uint(p.last); p.last == 0 {
		return
	}
	for _, seq := range []uint64{p.through, p.passed, p.dropped.seq} {
		w.Uint(seq)
	}
	for _, t := range []int64{p.watermark, p.target, p.dropped.least, p.dropped.most} {
		writeTime(w, t)
	}
}

func (p *heldPosition) decode(r *wire.Reader) {
	if p.last = r.Uint(); p.last > 0 {
		p.through, p.passed, p.dropped.seq = r.Uint(), r.Uint(), r.Uint()
		p.watermark, p.target, p.dropped.least, p.dropped.most = readTime(r), readTime(r), readTime(r), readTime(r)
	}
}

// settled returns the watermark up to which a record's missed rows have been given.
func (p *heldPosition) settled(seq uint64) int64 {
	switch {
	case seq <= p.passed:
		return p.target
	case seq <= p.through:
		return p.watermark
	}
	return batch.MinTime
}

// verdict starts holding rows once some query has a deadline, and reports false if none has.
func (r *reading) verdict() (v Verdict, wanted bool, err error) {
	if r.config.Verdict == nil {
		return v, false, nil
	}
	if v, wanted = r.config.Verdict(); r.held == nil && (wanted || r.next.held.last > 0) {
		err = r.openHolding()
	}
	return v, wanted, err
}

func (r *reading) openHolding() (err error) {
	input := r.query.Inputs[r.config.Input]
	h := &holding{late: r.query.LateRule(r.config.Input)}
	for i, needed := range input.Needed {
		if i == input.Source.Columns.Index(input.Source.Watermark.Column) {
			h.clock = len(h.columns)
		}
		if needed {
			h.columns = append(h.columns, i)
		}
	}
	if h.log, err = r.host.Store.Log(r.config.LogName + "/held"); err != nil {
		return err
	}
	for from := r.next.held.dropped.seq + 1; ; {
		entry, found, err := h.log.Next(heldRecord, from)
		if err != nil || !found {
			r.held = h
			return err
		}
		// One that no checkpoint names will be read again.
		if from = entry.Seq + 1; entry.Seq > r.next.held.last {
			if err := h.log.Delete(entry); err != nil {
				return err
			}
			continue
		}
		data := wire.Reader{Data: entry.Data}
		h.index = append(h.index, heldRows{entry.Seq, readTime(&data), readTime(&data)})
	}
}

// hold keeps the rows of a chunk that are not late already.
func (r *reading) hold(chunk *batch.Chunk) error {
	_, wanted, err := r.verdict()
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
	if h.fresh != nil && h.fresh.Size() >= frameBytes {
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
	record := heldRows{least: slices.Min(times), most: slices.Max(times)}
	var w wire.Writer
	writeTime(&w, record.least)
	writeTime(&w, record.most)
	w.Bytes(r.host.packParts([]operator.Part{{Rows: h.fresh}}))
	var err error
	if record.seq, err = h.log.Append(store.Record{Kind: heldRecord, Data: w.Data}); err == nil {
		h.index, h.fresh, r.next.held.last = append(h.index, record), nil, record.seq
	}
	return err
}

// dropHeld removes the records that the last commit has settled. Beyond the quota, the next commit gives up the oldest.
func (r *reading) dropHeld() error {
	h, p := r.held, &r.next.held
	if h == nil {
		return nil
	}
	n := 0
	for n < len(h.index) && (h.index[n].seq <= p.dropped.seq || h.late(h.index[n].most, p.settled(h.index[n].seq))) {
		n++
	}
	if n > 0 {
		if err := h.log.Trim(heldRecord, h.index[n-1].seq+1); err != nil {
			return err
		}
		h.index = h.index[n:]
	}
	if h.log.Size() > r.config.Quota() {
		for _, old := range h.index[:len(h.index)/8] {
			if p.dropped.seq == 0 {
				p.dropped = old
			}
			p.dropped = heldRows{old.seq, min(p.dropped.least, old.least), max(p.dropped.most, old.most)}
		}
	}
	return nil
}

// missed reports whether, between two watermarks, a result went out without rows that have times in a range.
func (h *holding) missed(v Verdict, least, most, from, to int64) bool {
	return slices.ContainsFunc(v.Missed, func(span [2]int64) bool {
		low, high := max(span[0], from), min(span[1], to)
		return low < high && h.late(least, high) && !h.late(most, low)
	})
}

// giveMissed passes held rows to the edge as late ones, until a commit is due. It reports whether there may be more.
func (r *reading) giveMissed(ctx context.Context) (more bool, err error) {
	v, wanted, err := r.verdict()
	h, p := r.held, &r.next.held
	if err != nil || h == nil || p.last == 0 {
		return false, err
	}
	if !wanted {
		v, p.passed = Verdict{Watermark: batch.MaxTime}, 0 // nothing can be missed any more
	}
	if p.through == 0 {
		p.watermark = batch.MinTime
	}
	if p.passed == 0 {
		if v.Watermark == p.watermark && p.through == p.last {
			return false, nil
		}
		p.target = v.Watermark
	}
	if v.Watermark < p.target || v.Watermark < p.watermark {
		return false, nil // after a restart, until the verdict has been heard again
	}
	for _, record := range h.index {
		from := p.settled(record.seq)
		if from >= p.target || record.seq <= p.dropped.seq || !h.missed(v, record.least, record.most, from, p.target) {
			continue
		}
		err := r.giveRecord(ctx, record.seq, func(t int64) bool { return h.missed(v, t, t, from, p.target) })
		p.passed, r.dirty = record.seq, true
		return true, err
	}
	if d := p.dropped; d.seq > 0 && h.missed(v, d.least, d.most, p.watermark, p.target) {
		r.lose(time.Now(), -1, "rows that missed max_wait were not all kept for LATE(): raise --spool")
		r.dirty = true
	}
	if p.through, p.passed, p.watermark = p.last, 0, p.target; !wanted {
		h.fresh, h.index, r.held, *p, r.dirty = nil, nil, nil, heldPosition{}, true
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
	_, _ = readTime(&data), readTime(&data)
	parts, err := r.host.unpackParts(data.Bytes())
	if err != nil {
		return err
	}
	var missed []int32
	for row, t := range parts[0].Rows.Columns[h.clock].Ints {
		if wanted(t) {
			missed = append(missed, int32(row))
		}
	}
	kept, rows := parts[0].Rows.Take(missed), batch.New(r.query.Inputs[r.config.Input].Source.Columns)
	for i, column := range h.columns {
		rows.Columns[column] = kept.Columns[i]
	}
	rows.Len = kept.Len
	tally, err := r.crew.push(ctx, &batch.Chunk{Rows: rows, Watermarks: slices.Repeat([]int64{batch.MaxTime}, rows.Len)}, 1)
	r.next.counters.count(tally)
	return err
}
