package plan_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/wire"
)

// withTally lends a query the operator tally, which numbers each key's rows, and starts again after one that is marked as last.
func withTally(q *plan.Query) *plan.Query {
	tally := func(state []byte, row json.RawMessage, emit func(json.RawMessage)) ([]byte, error) {
		emit(fmt.Appendf(nil, `{"n":%d}`, len(state)+1))
		if strings.Contains(string(row), `"last":true`) {
			return nil, nil
		}
		return append(state, 0), nil
	}
	q.Attach(operator.Outside{Operators: map[string]extension.Operator{"tally": tally}})
	return q
}

func storedBytes(t *testing.T, line string) []byte {
	t.Helper()
	_, text, _ := strings.Cut(line, " ")
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func restored(t *testing.T, q *plan.Query, snapshot []byte) *operator.Root {
	t.Helper()
	root := q.NewRoot()
	if err := root.Restore(snapshot); err != nil {
		t.Fatalf("%s: %v", q.Definition().Select, err)
	}
	return root
}

// The first release wrote the file, so it is never written again. For each kind of operator it has a snapshot at 70 s,
// the parts that led to it, and the results that were still to come.
func TestStoredStateStillGivesItsResults(t *testing.T) {
	w := auctions(1, 45, time.Second, time.Second)
	for _, c := range readGolden(t, "testdata/state-v1.txt") {
		q, want := withTally(compile(t, w, c.script)), c.want[2:]
		root := restored(t, q, storedBytes(t, c.want[0]))
		again := restored(t, q, root.Snapshot())
		sameLines(t, c.script, advance(t, root, batch.MaxTime, 1), want)
		sameLines(t, c.script, advance(t, again, batch.MaxTime, 1), want)

		if shared, _ := q.Producer(); q.CanBecomeProducer() {
			restored(t, shared, storedBytes(t, c.want[0]))
			restored(t, shared, again.Snapshot())
		}

		replayed := q.NewRoot()
		for port, parts := 0, (wire.Reader{Data: storedBytes(t, c.want[1])}); len(parts.Data) > 0; port++ {
			rows, err := batch.Decode(&parts)
			if err != nil {
				t.Fatal(err)
			}
			pushAll(t, replayed, []operator.Part{{Port: port, Rows: rows}})
		}
		advance(t, replayed, epoch+70*second, 1)
		sameLines(t, c.script, advance(t, replayed, batch.MaxTime, 1), want)
	}
}

func TestKeysWithNoStateAreForgotten(t *testing.T) {
	w := world{}
	d := w.add("t", "k BIGINT, last BOOLEAN, ts TIMESTAMP", 0)
	add := func(key, last, seconds int64) {
		d.nodes["a"] = append(d.nodes["a"], row{key, last, epoch + seconds*second})
	}
	for key := range int64(1000) {
		add(key, 0, 1)
		add(key, min(key%500, 1), 2)
	}
	add(7, 0, 3)
	add(500, 0, 3)
	q := withTally(compile(t, w, "SELECT k, n FROM OPERATOR(t, 'tally', ts, k) (n BIGINT)"))
	root := pushAll(t, q.NewRoot(), partsOf(t, w, q))
	advance(t, root, epoch+3*second, 1)
	if size := root.Size(); size > 1000 {
		t.Errorf("two keys and two rows take %d bytes", size)
	}
	sameLines(t, "the rest", advance(t, root, batch.MaxTime, 1), []string{"7 | 1", "500 | 3"})
}

// A grouping that does not show its count keeps an idle one, and is otherwise the same stage as one that does.
func TestAnIdleCountDoesNotStandInForOneThatIsRead(t *testing.T) {
	const hidden, shown = "SELECT avg(k) FROM t", "SELECT avg(k) + count(*) FROM t"
	for _, text := range []string{hidden + " UNION ALL " + shown, shown + " UNION ALL " + hidden} {
		sameLines(t, text, sorted(results(t, timeline(1, 2, 3), text).lines), []string{"1", "4"})
	}
}
