package connectors_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	ct "github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/batch"
)

// target is what a sink writes to.
type target struct {
	options []string
	// held returns the column v of each row that has arrived so far.
	held func() []string
	// exact says that it gets no row twice, and unordered that it keeps no order.
	exact, unordered bool
	// down and hang are nil for a target that cannot refuse, or cannot keep a sink waiting.
	down, hang func(bool)
}

// writing is one run of the contract.
type writing struct {
	*ct.Node
	target
	sink connector.Sink
	// last is the latest report of the sink that is open.
	last connector.Progress
}

func sinkSchema() batch.Schema {
	return batch.Schema{{Name: "v", Type: batch.Text}, {Name: "n", Type: batch.BigInt}}
}

// restart opens the sink as after a crash.
func (w *writing) restart() {
	if w.sink != nil {
		w.sink.Close()
	}
	var err error
	w.sink, err = connectors.OpenSink(w.Host, ct.SinkOf(w.options...), sinkSchema())
	w.Must(err)
	w.last = connector.Progress{}
}

// commit makes a delivery, and checks each report of it.
func (w *writing) commit(id string, values []string) connector.Delivery {
	mark, err := w.sink.Mark()
	w.Must(err)
	w.last = connector.Progress{}
	report := func(p connector.Progress) {
		if p.Taken < w.last.Taken || p.Repeated < w.last.Repeated || p.Sent < w.last.Sent || p.Taken > min(p.Sent, int64(len(values))) {
			w.Errorf("of %d rows it reports %+v after %+v", len(values), p, w.last)
		}
		w.last = p
	}
	return connector.Delivery{ID: id, Mark: mark, Report: report, Batches: batchesOf(values, nil)}
}

// batchesOf yields values a hundred at a time, and then a fault unless that is nil.
func batchesOf(values []string, fault error) iter.Seq2[*batch.Batch, error] {
	return func(yield func(*batch.Batch, error) bool) {
		for some := range slices.Chunk(values, 100) {
			rows := batch.New(sinkSchema())
			for _, v := range some {
				rows.Columns[0].AppendString(v)
				rows.Columns[1].AppendInt(1)
				rows.Len++
			}
			if !yield(rows, nil) {
				return
			}
		}
		if fault != nil {
			yield(nil, fault)
		}
	}
}

// want checks that the target has each value, and no more repeats than were reported. It returns their reported number.
func (w *writing) want(values []string) int64 {
	w.Helper()
	report := w.last
	if report != (connector.Progress{}) && report.Taken != int64(len(values)) {
		w.Errorf("it reports %+v of %d rows", report, len(values))
	}
	// A last row shows when all before it have arrived.
	w.Must(w.sink.Write(w.Context(), w.commit("end", []string{"end"})))
	ct.Eventually(w.T, "the last row", func() bool { return slices.Contains(w.held(), "end") })
	var firsts []string
	seen, repeats := map[string]bool{"end": true}, int64(0)
	for _, v := range w.held() {
		if !seen[v] {
			firsts = append(firsts, v)
		} else if v != "end" {
			repeats++
		}
		seen[v] = true
	}
	if w.unordered {
		firsts, values = slices.Sorted(slices.Values(firsts)), slices.Sorted(slices.Values(values))
	}
	if !slices.Equal(firsts, values) {
		w.Errorf("the target has %d rows, want %d: %.300s", len(firsts), len(values), fmt.Sprintf("%q", firsts))
	}
	if repeats > report.Repeated || w.exact && repeats > 0 {
		w.Errorf("the target has %d repeats, and the sink reports %+v", repeats, report)
	}
	return report.Repeated
}

func (w *writing) wantOnce(values []string) {
	w.Helper()
	if repeated := w.want(values); repeated > 0 {
		w.Errorf("it reports %d repeats with no cause", repeated)
	}
}

func numbered(count int) []string {
	_, shown := ct.Numbered(0, count)
	return strings.Fields(shown)
}

// sinkContract is what every sink does.
func sinkContract() map[string]func(*writing) {
	few := numbered(5)
	return map[string]func(*writing){
		"hostile text stays text": func(w *writing) {
			values := []string{
				`"},{"v":"x`, "two\nlines", "cr\r\nPUB x 0\r\n", `back\slash\n`, "\"} 1\nevil{v=\"", "{node}", "%s%n", "$(id)", "=1+1",
				"<b>&amp;", "nul\x00tab\t", "é\u2028😀",
			}
			w.Must(w.sink.Write(w.Context(), w.commit("1", values)))
			w.wantOnce(values)
		},
		"a crash before a write": func(w *writing) {
			d := w.commit("1", few)
			w.restart()
			d.Again = true
			w.Must(w.sink.Write(w.Context(), d))
			w.want(few)
		},
		"a crash during a write": func(w *writing) {
			values, crash := numbered(1200), errors.New("crash")
			d := w.commit("1", values)
			torn := d
			torn.Batches = batchesOf(values[:1100], crash)
			if err := w.sink.Write(w.Context(), torn); !errors.Is(err, crash) {
				w.Fatalf("the write ends with %v", err)
			}
			ct.Eventually(w.T, "the rows reported as taken", func() bool { return int64(len(w.held())) >= max(1, w.last.Taken) })
			w.restart()
			d.Again = true
			w.Must(w.sink.Write(w.Context(), d))
			w.want(values)
		},
		"a crash after a write": func(w *writing) {
			d := w.commit("1", few)
			w.Must(w.sink.Write(w.Context(), d))
			w.restart()
			d.Again = true
			w.Must(w.sink.Write(w.Context(), d))
			w.want(few)
		},
		"a target that is down": func(w *writing) {
			if w.down == nil {
				w.Skip("this target cannot be down")
			}
			d := w.commit("1", few)
			w.down(true)
			for range 2 {
				if err := w.sink.Write(w.Context(), d); err == nil || w.last != (connector.Progress{}) {
					w.Fatalf("it reports %+v and the error %v", w.last, err)
				}
				d.Again = true
			}
			w.down(false)
			w.Must(w.sink.Write(w.Context(), d))
			w.wantOnce(few)
		},
		"a target that is slow": func(w *writing) {
			if w.hang == nil {
				w.Skip("this target keeps nobody waiting")
			}
			d, done := w.commit("1", few), make(chan error, 1)
			w.hang(true)
			go func() { done <- w.sink.Write(w.Context(), d) }()
			time.Sleep(300 * time.Millisecond)
			early := len(done) > 0
			w.hang(false)
			if err := <-done; err != nil || early {
				w.Fatalf("the write ends with %v; before the target answers: %t", err, early)
			}
			w.wantOnce(few)
		},
	}
}

func TestSinkContract(t *testing.T) {
	_, names := connectors.Names()
	for _, name := range names {
		if targets()[name] == nil {
			t.Errorf("the sink %s has no target to be tested against", name)
		}
	}
	for name, start := range targets() {
		for promise, test := range sinkContract() {
			t.Run(name+"/"+promise, func(t *testing.T) {
				t.Parallel()
				w := &writing{Node: ct.NewFolder(t)}
				w.target = start(w.Node)
				w.restart()
				defer func() { w.sink.Close() }()
				test(w)
			})
		}
	}
}
