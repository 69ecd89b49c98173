package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

func (w *writing) storeAttempts(a protocol.Attempts) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return w.store.Replace(store.Record{Kind: protocol.AttemptsRecord, Data: data})
}

// noteProgress shows how much of the pending delivery the target has.
func (w *writing) noteProgress(p connector.Progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.taken = connector.Progress{Taken: max(w.taken.Taken, p.Taken), Repeated: max(w.taken.Repeated, p.Repeated), Sent: p.Sent}
	w.publish()
}

// deliver writes a commit's rows. If they come again, an earlier process may have written some.
func (w *writing) deliver(ctx context.Context, d *protocol.Delivery, number uint64, again bool) error {
	if d == nil {
		return nil
	}
	out := connector.Delivery{ID: cmp.Or(d.ID, deliveryID(w.host, w.query.ID, number)), Mark: d.Mark, Again: again, Batches: w.batches(d), Report: w.noteProgress}
	stored := again && w.attempts.Delivery == number && !w.attempts.Trying
	if stored {
		out.Before = new(connector.Progress(w.attempts.Progress))
	}
	err := w.insist(ctx, func() error {
		if stored {
			if err := w.storeAttempts(protocol.Attempts{Delivery: number, Progress: protocol.Progress(w.taken), Trying: true}); err != nil {
				return err
			}
		}
		err := w.out.Write(ctx, out)
		if out.Again = true; err != nil && !w.config.Impatient {
			stored = true
			return errors.Join(err, w.storeAttempts(protocol.Attempts{Delivery: number, Progress: protocol.Progress(w.taken)}))
		}
		return err
	})
	if err == nil {
		w.unsettled = d
		if !again {
			w.wrote += d.Rows
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.taken.Taken, w.taken.Sent = d.Rows, 0
		w.step(release.Delivered{})
	}
	return err
}

// inTarget returns how many of the query's rows the target had when the sink was opened. One that cannot tell is not on
// this node's disk, so it has not gone back with that, and has them all.
func (w *writing) inTarget() int64 {
	counter, counts := w.out.(connector.RowCounter)
	if !counts {
		return math.MaxInt64
	}
	return w.recovered.Marked + counter.RowsFrom(w.recovered.Mark) - w.wrote
}

// batches lets a target go over a delivery's rows several times. The observer sees them once.
func (w *writing) batches(d *protocol.Delivery) func(yield func(*batch.Batch, error) bool) {
	seen := int64(0)
	return func(yield func(*batch.Batch, error) bool) {
		passed := int64(0)
		err := w.eachBatch(d, func(rows *batch.Batch) bool {
			if passed += int64(rows.Len); passed > seen && w.config.Observe != nil && w.target.Version == w.query.Version {
				seen = passed
				w.config.Observe(rows)
			}
			return yield(rows, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

func deliveryID(h *task.Host, query string, number uint64) string {
	return fmt.Sprintf("%s-%s-%d", query, h.Node, number)
}

// fitCoverage adds or drops the column _coverage in rows that were committed before max_wait was set or unset.
func (w *writing) fitCoverage(rows *batch.Batch) {
	switch want := len(w.target.Columns); {
	case w.query.Options.MaxWait > 0 && len(rows.Columns) == want-1:
		rows.Columns = append(rows.Columns, batch.Column{Type: batch.Double, Floats: slices.Repeat([]float64{1}, rows.Len)})
	case w.query.Options.MaxWait == 0 && len(rows.Columns) == want+1:
		rows.Columns = rows.Columns[:want]
	}
}

// eachBatch decodes a delivery's rows until visit returns false.
func (w *writing) eachBatch(d *protocol.Delivery, visit func(*batch.Batch) bool) error {
	left := d.Rows
	visitBody := func(body []byte) error {
		parts, err := w.host.UnpackParts(body)
		for i := 0; i < len(parts) && left > 0; i++ {
			rows := parts[i].Rows
			if w.fitCoverage(rows); !rows.Fits(w.target.Columns) {
				return errors.New("a task sent rows that are not the query's")
			}
			if int64(rows.Len) > left {
				rows = rows.Slice(0, int(left))
			}
			if left -= int64(rows.Len); !visit(rows) {
				left = 0
			}
		}
		return err
	}
	for _, u := range d.Units {
		for from := u.First; from > 0 && from <= u.Last && left > 0; {
			log, err := w.inputLog(u.Input)
			if err != nil {
				return err
			}
			entry, found, err := log.Next(protocol.StagedRecord, from)
			if err == nil && !found {
				err = errors.New("staged rows are missing from the sink's log")
			}
			if err == nil {
				err = visitBody(entry.Data)
			}
			if err != nil {
				return err
			}
			from = entry.Seq + 1
		}
		for i := 0; i < len(u.Bodies) && left > 0; i++ {
			if err := visitBody(u.Bodies[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
