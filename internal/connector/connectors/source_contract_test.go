package connectors_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectors"
	ct "github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
)

// origin is what a source reads from.
type origin struct {
	options []string
	// send sends one line. An origin that does not keep its lines needs a source that is connected.
	send func(line string)
	// keeps says that it takes lines while the node is down, and once that it can be read by only one process, from its start.
	keeps, once bool
	// down is nil for an origin that cannot fail. With atStart, it fails only for a source that has yet to open.
	down    func(bool)
	atStart bool
	// hang is nil unless a server can stop answering.
	hang func(bool)
	// awaitGone, unless nil, waits until the server has seen the source go.
	awaitGone func()
}

// reading is one run of the contract.
type reading struct {
	*ct.Node
	origin
}

func (r *reading) open(cursor string, more ...string) *ct.Query {
	return r.OpenAs(cursor, ct.Events(0, slices.Concat(r.options, more)...))
}

func (r *reading) sendRows(values ...string) {
	for _, v := range values {
		r.send(ct.Event(v, time.Now()))
	}
}

// wantWindowsWait checks that a query's watermark stays before a time.
func wantWindowsWait(q *ct.Query, at time.Time) {
	q.Helper()
	if q.For(300 * time.Millisecond); q.Watermark > at.UnixNano() {
		q.Fatalf("the watermark went %s into the outage", time.Duration(q.Watermark-at.UnixNano()))
	}
}

func awaitQuiet(q *ct.Query) {
	q.Helper()
	at := time.Now().UnixNano()
	q.Until("the watermark to move by itself", func() bool { return q.Watermark > at })
}

func awaitFault(q *ct.Query) {
	q.Helper()
	q.Until("the fault to be shown and warned of", func() bool {
		c := q.Condition()
		return (c.State == reader.Disconnected || c.State == reader.Unreadable) && c.Detail != "" && len(q.Said) > 0
	})
}

// sourceContract is what every endless source does.
func sourceContract() map[string]func(*reading) {
	return map[string]func(*reading){
		"it resumes from a checkpoint": func(r *reading) {
			q := r.open("q").Connected()
			r.sendRows("a", "b")
			q.Await(2)
			q.Saved = q.Checkpoint()
			q.Committed(q.Saved)
			r.sendRows("uncommitted")
			q.Await(3)
			q.Close()
			want := "a b uncommitted uncommitted"
			if !r.once {
				r.Halt()
				r.Boot()
			}
			if r.awaitGone != nil {
				r.awaitGone()
			}
			if r.keeps {
				r.sendRows("meanwhile")
				want += " meanwhile"
			}
			q.Watermark = batch.MinTime
			q.Resume()
			q.Connected()
			r.sendRows("last")
			q.AwaitValue("last")
			q.WantValues(want + " last")
			if r.keeps && len(q.Losses) > 0 {
				r.Errorf("it reports a loss: %q", q.Said)
			}
		},
		"start says where it begins": func(r *reading) {
			if r.once {
				r.Skip("it has no past to pass over")
			}
			first := r.open("first").Connected()
			r.sendRows("old")
			first.Await(1)
			source, err := connectors.CheckSource(first.Source, reader.Defaults{})
			r.Must(err)
			source.Options["start"] = "latest"
			skipped := false
			probe, err := r.Readers.Open("probe", source, reader.Start{Skipped: func() { skipped = true }})
			r.Must(err)
			if probe.Close(); !skipped {
				r.Error("it does not say that it has passed over rows")
			}
			latest := r.open("latest", "start", "latest").Connected()
			latest.Until("a new row", func() bool { r.sendRows("new"); return len(latest.For(50*time.Millisecond).Values) > 0 })
			earliest := r.open("earliest")
			earliest.Await(2)
			if latest.Values[0] != "new" || earliest.Values[0] != "old" {
				r.Errorf("from the latest it reads %q, and from the earliest %q", latest.Values, earliest.Values)
			}
		},
		"a bad row costs no other": func(r *reading) {
			q := r.open("q").Connected()
			r.sendRows("a")
			r.send("{broken\n")
			r.sendRows("b")
			q.Await(2)
			if q.WantValues("a b"); len(q.Rejects) != 1 || !strings.Contains(q.Rejects[0].Text, "{broken") {
				r.Errorf("it rejects %+v", q.Rejects)
			}
		},
		"when quiet it reaches the awaited watermark": func(r *reading) {
			q, awaited := r.open("q", "idle_timeout", "50ms"), batch.MaxTime
			q.Close()
			q.Start.Awaited = func() int64 { return awaited }
			q.Resume()
			q.Connected()
			r.sendRows("a")
			q.Await(1)
			awaited = time.Now().Add(300 * time.Millisecond).UnixNano()
			ctx, cancel := context.WithTimeout(r.Context(), ct.Generous)
			defer cancel()
			for q.Watermark < awaited && q.Step(ctx) {
			}
			q.WantWatermark(time.Unix(0, awaited), time.Now())
			q.Until("the state to be quiet", func() bool { return q.Condition().State == reader.Quiet })
		},
		"a fault shows, holds windows back, and passes": func(r *reading) {
			if r.down == nil {
				r.Skip("it cannot fail and recover")
			}
			r.down(true)
			q := r.open("q", "idle_timeout", "50ms")
			awaitFault(q)
			wantWindowsWait(q, time.Now())
			r.down(false)
			awaitQuiet(q)
			if !r.atStart {
				q.Said = nil
				r.down(true)
				awaitFault(q)
				wantWindowsWait(q, time.Now())
				r.down(false)
				awaitQuiet(q)
			}
			r.sendRows("a")
			q.AwaitValue("a")
		},
		"it is quiet only while its server answers": func(r *reading) {
			if r.hang == nil {
				r.Skip("it has no server that could hang")
			}
			q := r.open("q", "idle_timeout", "50ms")
			awaitQuiet(q)
			r.hang(true)
			at := time.Now()
			r.send(ct.Event("queued", at))
			wantWindowsWait(q, at)
			r.hang(false)
			q.Await(1)
			if q.Want("queued"); q.Marks[0] > at.UnixNano() {
				r.Error("the row is late")
			}
			awaitQuiet(q)
		},
	}
}

func TestSourceContract(t *testing.T) {
	names, _ := connectors.Names()
	for _, name := range names {
		// Nothing can be sent to these two, which make their own rows.
		if origins()[name] == nil && name != "generator" && name != "overlay" {
			t.Errorf("the source %s has no origin to be tested against", name)
		}
	}
	for name, start := range origins() {
		for promise, test := range sourceContract() {
			t.Run(name+"/"+promise, func(t *testing.T) {
				t.Parallel()
				node := ct.NewNode(t)
				test(&reading{node, start(node)})
			})
		}
	}
}
