package node_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// hook is a webhook that appends what it is sent to NAME.out, unless it is stalled.
type hook struct {
	url     string
	mu      sync.Mutex
	stalled bool
}

func (o *overlay) stalledHook(name string) *hook {
	h := &hook{stalled: true}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if body, err := io.ReadAll(r.Body); err != nil || h.stalled {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			o.append(name+".out", body)
		}
	}))
	o.t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func (h *hook) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stalled = false
}

func (h *hook) standing(name, query string) string {
	return fmt.Sprintf("CREATE SINK %[1]s_out WITH (connector = 'webhook', endpoint = '%s', node = 'hq');\nCREATE QUERY %[1]s INTO %[1]s_out AS %[3]s;\n", name, h.url, query)
}

func (o *overlay) task(query, kind string) status.Task {
	tasks := o.query("hq", query).Tasks
	if i := slices.IndexFunc(tasks, func(t status.Task) bool { return t.Kind == kind }); i >= 0 {
		return tasks[i]
	}
	return status.Task{}
}

// awaitReading waits until a query has chosen where it starts, which matters if it reads only new rows.
func (o *overlay) awaitReading(query string) {
	o.t.Helper()
	o.await(query+" to start reading", func() bool {
		q := o.query("hq", query)
		return q.State == status.Running && !slices.ContainsFunc(q.Tasks, func(t status.Task) bool {
			return (t.Kind == "source" || t.Kind == "tap") && (t.Condition == "" || t.Condition == "unreachable")
		})
	})
}

func (o *overlay) restart(name string, adjust func(*node.Config)) {
	o.crash(name)
	if config := o.configs[name]; adjust != nil {
		adjust(&config)
		o.configs[name] = config
	}
	o.start(name)
}

// pushed returns a source at the site a, and a function that sends it lines.
func (o *overlay) pushed() (declaration string, send func([]byte)) {
	address := connectortest.FreeAddress(o.t)
	declaration = strings.Replace(patient, "connector = 'file', path = '{node}.jsonl'", "connector = 'http', address = '"+address+"'", 1)
	return declaration, func(lines []byte) {
		o.await("the source to take rows", func() bool {
			response, err := http.Post("http://"+address, "application/json", strings.NewReader(string(lines)))
			return err == nil && response.Body.Close() == nil && response.StatusCode < 300
		})
	}
}

var live = source(", idle_timeout = '1h', start = 'latest'")

// byPad gives a row for each of those that padded makes, in a window that is open across several of them.
const byPad = "SELECT pad, min(s) AS s FROM TUMBLE(t, ts, INTERVAL '10 seconds') GROUP BY window_start, pad"

func resultsByPad(lines []byte) (rows []string) {
	for line := range strings.FieldsSeq(string(lines)) {
		_, rest, _ := strings.Cut(line, `"s":`)
		s, pad, _ := strings.Cut(strings.TrimSuffix(rest, "}"), ",")
		rows = append(rows, fmt.Sprintf(`{%s,"s":%s}`, pad, s))
	}
	return rows
}

func TestAStalledQueryLeavesTheSharedWorkAndMissesNothing(t *testing.T) {
	for _, connector := range []string{"file", "http"} {
		t.Run(connector, func(t *testing.T) {
			o := newOverlay(t, "a")
			o.restart("hq", func(c *node.Config) { c.Spool = 60_000 })
			o.log("a")
			declaration, send := patient, func(lines []byte) { o.append("a.jsonl", lines) }
			if connector == "http" {
				declaration, send = o.pushed()
			}
			stalled := o.stalledHook("stalled")
			o.apply(declaration + standing("healthy", "hq", "", byPad) + stalled.standing("stalled", byPad+" HAVING min(s) >= 0"))
			o.awaitReading("healthy")

			// Each round closes a window that is larger than a share of the spool, and leaves the next one open.
			var want, open []string
			round := func() {
				second := len(want) / 40
				closed, next := padded(second+1, 200), padded(second+10, 200)
				if open == nil {
					closed = append(padded(second, 200), closed...)
				}
				send(append(closed, next...))
				want, open = slices.Concat(want, open, resultsByPad(closed)), resultsByPad(next)
				o.expect("healthy.out", want...)
			}
			for !strings.Contains(o.task("stalled", "share").Reason, "private copy") {
				if round(); len(want) > 20_000 {
					t.Fatal("the stalled query never filled its spool")
				}
			}
			round()
			o.restart("a", nil)
			round()
			o.await("the rows to be recorded as written", func() bool { return o.query("hq", "healthy").Rows.Emitted == int64(len(want)) })
			o.restart("hq", nil)
			round()

			stalled.resume()
			o.expect("stalled.out", want...)
			o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "stalled", Task: "merge-1", Node: "a"}))
			if o.task("healthy", "merge").Pinned || !o.task("stalled", "merge").Pinned {
				t.Error("the queries still share their merge")
			}
			// Its successor goes on with the same private copy.
			o.apply(stalled.standing("stalled", byPad+" HAVING min(s) > -1"))
			round()
			o.expect("stalled.out", want...)
			if lost := o.query("hq", "stalled").Rows.Lost; lost == nil || *lost != 0 {
				t.Errorf("it reports a loss: %v", o.query("hq", "stalled").Problems)
			}
		})
	}
}

func TestALaterQuerySharesTheWorkOfOneThatRanAlone(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a")
	o.log("b")
	o.apply(live + standing("first", "hq", "", counts+" HAVING count(*) > 1"))
	o.awaitReading("first")
	var followed collector
	hq := o.nodes["hq"]
	o.background(func(ctx context.Context) { _ = hq.Tail(ctx, "first", 10, true, &followed) })
	o.log("a", 1, 11)
	o.log("b", 2, 12)
	o.expect("first.out", window(1, 2))
	o.await("the follower's row", func() bool { return len(followed.lines()) == 1 })
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "first", Task: "merge-1", Node: "b"}))

	// The merge's host hears of the change only after the home, and the second window is half full.
	o.crash("b")
	_, err := o.try(standing("late", "hq", "", counts), apply.Options{})
	o.check(err)
	o.start("b")
	o.awaitReading("late")
	o.log("a", 13, 21, 31)
	o.log("b", 32)
	o.expect("first.out", window(1, 2), window(11, 3))
	o.expect("late.out", window(11, 3), window(21, 1))
	o.await("the follower's next row", func() bool { return slices.Equal(followed.lines(), []string{window(1, 2), window(11, 3)}) })
	o.await("each row to be read once, and the counts to go on", func() bool {
		first, late := o.query("hq", "first").Rows, o.query("hq", "late").Rows
		return first.Read == 8 && late.Read == 8 && first.Emitted == 2
	})

	_, err = o.nodes["hq"].Remove("first")
	o.check(err)
	o.restart("hq", nil)
	o.log("a", 41)
	o.log("b", 42)
	o.expect("late.out", window(11, 3), window(21, 1), window(31, 2))
}

func TestAQueryThatIsStalledCanShareItsWorkAndKeepsItsUnwrittenRows(t *testing.T) {
	o := newOverlay(t)
	o.add("a", func(c *node.Config) { c.Spool = 400_000 })
	declaration, send := o.pushed()
	stalled := o.stalledHook("first")
	o.apply(declaration + stalled.standing("first", byPad))
	o.awaitReading("first")
	closed, open := padded(1, 10), padded(11, 10)
	send(slices.Concat(closed, open))
	o.await("the webhook's trouble to show", func() bool { return strings.Contains(fmt.Sprint(o.query("hq", "first").Problems), "503") })

	o.apply(standing("late", "hq", "", byPad+" HAVING min(s) > 0"))
	o.awaitReading("late")
	// This is more than the inbox holds, so it must keep nothing for the first query's former cursor.
	var want []string
	for second := 21; second < 100; second += 10 {
		want, open = append(want, resultsByPad(open)...), padded(second, 300)
		send(open)
	}
	o.expect("late.out", want...)
	stalled.resume()
	o.expect("first.out", append(want, resultsByPad(closed)...)...)
}

func TestAQueryWhoseSharedWorkIsRevokedGoesOnAloneWithItsOpenWindows(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", func(c *node.Config) { c.Labels = nil })
	for _, other := range []string{"hq", "b"} {
		o.net.Apply(emulate.Event{Between: [2]string{"a", other}, RTT: new(100 * time.Millisecond)})
	}
	o.log("a")
	o.apply(live + standing("owner", "b", "", counts))
	o.awaitReading("owner")
	// Whether sharing pays is a matter of measured round trips, which take a while to settle.
	o.await("the second query to share the first one's work", func() bool {
		_, err := o.nodes["hq"].Remove("q")
		o.check(err)
		o.apply(standing("q", "hq", "", counts))
		return o.task("q", "share").Node == "b"
	})
	o.awaitReading("q")
	o.log("a", 1, 11)
	o.expect("q.out", window(1, 1))

	// While the owner is only down, nothing is lost.
	o.crash("b")
	o.log("a", 12, 21)
	o.start("b")
	o.expect("q.out", window(1, 1), window(11, 2))

	// The third window is open, and goes on for the query whose home is elsewhere and for the one that gets another.
	o.awaitReceipt("a", "q", 2)
	o.expect("owner.out", window(1, 1), window(11, 2))
	o.crash("b")
	o.log("a", 22)
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.apply(standing("owner", "hq", "", counts))
	o.log("a", 23, 31, 32, 41)
	for _, file := range []string{"q.out", "owner.out"} {
		o.expect(file, window(1, 1), window(11, 2), window(21, 3), window(31, 2))
	}
	if q := o.query("hq", "q"); q.Rows.Lost != nil || !strings.Contains(fmt.Sprint(q.Problems), "b was revoked") {
		t.Errorf("the loss is not reported: %+v, %q", q.Rows, q.Problems)
	}
}
