package weir

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	faultOverlay = `
defaults: {rtt: 10ms}
nodes: [{name: hq}, {name: site0, labels: {role: site}}, {name: site1, labels: {role: site}}, {name: spare0}, {name: spare1}]`
	faultScript = `
		CREATE SOURCE t (id BIGINT, k BIGINT, time TIMESTAMP, WATERMARK FOR time AS time) WITH (connector = 'go', name = 'events', nodes = 'role=site');
		CREATE QUERY chained AS SELECT id, digest FROM OPERATOR(t, 'chain', time, k) (digest TEXT);
		CREATE QUERY summed AS SELECT k, total(id) AS total FROM TUMBLE(t, time, INTERVAL '400 seconds') GROUP BY window_start, k`
	faultRows, faultKeys = 4000, 7
)

func decimal(text []byte) int { n, _ := strconv.Atoi(string(text)); return n }

// chain gives a digest that changes if any of a key's rows is lost, repeated or out of order.
func chain(digest []byte, id int) []byte {
	hash := fnv.New32a()
	fmt.Fprintf(hash, "%s %d", digest, id)
	return fmt.Appendf(nil, "%x", hash.Sum32())
}

// faultWorld has two sites, which take turns to give a row each second of event time. Only the spares have the operator.
type faultWorld struct {
	*cluster.Cluster
	t *testing.T
	// released is how many rows the sites may give, and processed counts the calls of the operator.
	released, processed atomic.Int64

	mu   sync.Mutex
	rows map[string][]string
}

func (w *faultWorld) extensions(name string) Extensions {
	total := Aggregate{
		Returns: "BIGINT",
		Add: func(state []byte, args []json.RawMessage) ([]byte, error) {
			return fmt.Append(nil, decimal(state)+decimal(args[0])), nil
		},
		Merge: func(a, b []byte) ([]byte, error) { return fmt.Append(nil, decimal(a)+decimal(b)), nil },
		Final: func(state []byte) (json.RawMessage, error) { return state, nil },
	}
	switch {
	case strings.HasPrefix(name, "site"):
		return Extensions{Sources: map[string]Source{"events": w.events}, Aggregates: map[string]Aggregate{"total": total}}
	case strings.HasPrefix(name, "spare"):
		return Extensions{Operators: map[string]Operator{"chain": {Process: w.process}}, Aggregates: map[string]Aggregate{"total": total}}
	}
	return Extensions{}
}

func (w *faultWorld) events(ctx context.Context, in Input) error {
	for id := max(decimal(in.Position), decimal([]byte(in.Node[len("site"):]))); id < faultRows; id += 2 {
		for int64(id) >= w.released.Load() && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		row := fmt.Appendf(nil, `{"id":%d,"k":%d,"time":%q}`, id, id%faultKeys, time.Unix(int64(id), 0).UTC().Format(time.RFC3339))
		if err := in.Emit(row, fmt.Append(nil, id+2)); err != nil {
			return err
		}
	}
	return nil
}

func (w *faultWorld) process(state []byte, row json.RawMessage, emit func(json.RawMessage)) ([]byte, error) {
	w.processed.Add(1)
	var event struct{ ID int }
	err := json.Unmarshal(row, &event)
	state = chain(state, event.ID)
	emit(fmt.Appendf(nil, `{"digest":%q}`, state))
	return state, err
}

func newFaultWorld(t *testing.T) *faultWorld {
	w := &faultWorld{t: t, rows: map[string][]string{}}
	overlay, err := emulate.ParseOverlay("overlay", []byte(faultOverlay), nil)
	w.check(err)
	w.Cluster, err = cluster.Start(cluster.Config{
		Overlay: overlay,
		Adjust: func(config *node.Config) {
			config.Extensions, err = w.extensions(config.Name).set()
			config.LostAfter = 2 * time.Second
			w.check(err)
		},
		Print: func(query string, schema batch.Schema) func(*batch.Batch) error {
			encoder := format.NewEncoder("csv", schema)
			return func(rows *batch.Batch) error {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.rows[query] = append(w.rows[query], strings.Fields(string(encoder.Append(nil, rows)))...)
				return nil
			}
		},
	})
	w.check(err)
	t.Cleanup(w.Close)
	return w
}

func (w *faultWorld) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *faultWorld) await(what string, holds func(chained, summed status.Query) bool) {
	w.t.Helper()
	for deadline := time.Now().Add(4 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		document := w.Status()
		chained, _ := document.Query("chained")
		summed, _ := document.Query("summed")
		if holds(chained, summed) {
			return
		}
		if chained.Error+summed.Error != "" || time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s: %+v", what, document.Queries)
		}
	}
}

// release lets more rows in, and waits for their results. The last two wait for later rows.
func (w *faultWorld) release(rows int64) {
	w.t.Helper()
	w.released.Store(rows)
	w.await(fmt.Sprint(rows, " rows"), func(chained, _ status.Query) bool { return chained.Rows.Emitted >= rows-2 })
}

func (w *faultWorld) move(query, to string) error {
	return w.First().Move(w.t.Context(), node.MoveRequest{Query: query, Task: "merge-1", Node: to})
}

func TestMovesAndCrashesChangeNoAnswerOfRegisteredCode(t *testing.T) {
	// On a simulated clock, a busy machine makes no node seem lost. Pebble's pools must not keep that clock's channels.
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, moveAndCrash)
}

func moveAndCrash(t *testing.T) {
	w := newFaultWorld(t)
	_, err := w.Apply(t.Context(), apply.Script{Text: faultScript}, apply.Options{OneRun: true})
	w.check(err)
	w.release(900)
	if err := w.move("chained", "site0"); err == nil || !strings.Contains(err.Error(), "it has no operator chain") {
		t.Fatalf("a move to a node without the operator gave %v", err)
	}
	for _, to := range []string{"spare1", "spare0"} {
		w.check(w.move("chained", to))
		w.check(w.move("summed", to))
	}
	w.release(1900)

	// A snapshot is due after five seconds, and goes to the home before any later result.
	time.Sleep(5100 * time.Millisecond)
	w.release(2000)
	before := w.processed.Load()
	w.release(2100)
	w.check(w.Event(emulate.Event{Node: "spare0", State: emulate.Down}))
	w.release(3000)
	if calls := w.processed.Load() - before; calls >= 2900 {
		t.Errorf("the operator was called %d times for 1,000 rows: its state was not restored from a snapshot", calls)
	}

	w.released.Store(3500)
	for _, name := range []string{"site1", "hq"} {
		w.check(w.Event(emulate.Event{Node: name, State: emulate.Down}))
		w.check(w.Event(emulate.Event{Node: name, State: emulate.Up}))
	}
	w.released.Store(faultRows)
	w.await("the end", func(chained, summed status.Query) bool {
		return chained.State == status.Finished && summed.State == status.Finished
	})
	w.Close()
	for query, want := range faultAnswers() {
		if got := w.rows[query]; !slices.Equal(got, want) {
			t.Errorf("%s has %d rows that are not the %d wanted", query, len(got), len(want))
		}
	}
}

func faultAnswers() map[string][]string {
	answers := map[string][]string{}
	var digests [faultKeys][]byte
	var totals [faultKeys]int
	for id := range faultRows {
		k := id % faultKeys
		digests[k], totals[k] = chain(digests[k], id), totals[k]+id
		answers["chained"] = append(answers["chained"], fmt.Sprintf("%d,%s", id, digests[k]))
		if id%400 == 399 {
			for k, total := range totals {
				answers["summed"] = append(answers["summed"], fmt.Sprintf("%d,%d", k, total))
			}
			clear(totals[:])
		}
	}
	return answers
}
