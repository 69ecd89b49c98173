package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
)

// stampOf is the time of the row that log writes for a second.
func stampOf(second int) string {
	return time.Unix(int64(1767225600+second), 0).UTC().Format(time.RFC3339)
}

func seconds(from, to int) (all []int) {
	for s := from; s < to; s++ {
		all = append(all, s)
	}
	return all
}

func (o *overlay) ask(sql string, q node.Question) (*collector, error) {
	var out collector
	q.Text = sql
	_, err := o.nodes["hq"].Ask(o.t.Context(), q, &out)
	return &out, err
}

func TestARangeLeavesOutTheWindowsThatItCuts(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", slices.Concat(seconds(0, 50), []int{60, 61}, seconds(70, 90))...)
	o.append("names.csv", []byte("s,name\n5,x\n15,y\n"))
	o.apply(patient + `CREATE SOURCE names WITH (path = 'names.csv', follow = false, nodes = 'name=hq');
		CREATE SOURCE untimed (s BIGINT) WITH (path = '{node}.jsonl', nodes = 'role=pop');
		CREATE SOURCE ticks WITH (connector = 'generator', nodes = 'role=pop');`)
	const each = "SELECT min(s) AS first, count(*) AS n FROM "
	for _, c := range []struct {
		since, until int
		sql          string
		want         []string
	}{
		{10, 30, counts, []string{window(10, 10), window(20, 10)}},
		{11, 39, counts, []string{window(20, 10)}},
		{11, 39, counts + " ORDER BY n DESC LIMIT 5", []string{window(20, 10)}},
		{11, 39, "SELECT min(first) AS first, sum(n) AS n FROM (" + counts + ")", []string{window(20, 10)}},
		{11, 39, each + "t", []string{window(11, 28)}},
		{10, 45, each + "HOP(t, ts, INTERVAL '10 seconds', INTERVAL '20 seconds') GROUP BY window_end", []string{window(10, 20), window(20, 20)}},
		{40, 80, each + "SESSION(t, ts, INTERVAL '3 seconds') GROUP BY window_start, window_end ORDER BY n", []string{window(60, 2)}},
		{3, 30, "SELECT min(w.s) AS first, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 seconds') w JOIN names ON w.s = names.s GROUP BY window_start", []string{window(15, 1)}},
	} {
		out, err := o.ask(c.sql, node.Question{Range: apply.Range{Since: stampOf(c.since), Until: stampOf(c.until)}})
		if err != nil || !slices.Equal(out.lines(), c.want) {
			t.Errorf("%s from %d to %d gave %q, %v", c.sql, c.since, c.until, out.lines(), err)
		}
	}
	for _, c := range [][3]string{
		{"SELECT count(*) FROM untimed", "1h", "untimed cannot be read by time, as it has no time column"},
		{"SELECT count(*) FROM ticks", "1h", "ticks cannot be read by time, as it keeps no past"},
		{"SELECT * FROM names", "1h", "none of its sources has a time column"},
		{copyAll, "10", "'10' is not a time"},
		{copyAll, "2200-01-01", "the range is empty"},
	} {
		_, err := o.ask(c[0], node.Question{Range: apply.Range{Since: c[1]}})
		o.refused(err, c[2])
	}
}

func TestAnAbsentNodeFailsAQueryOrIsLeftOut(t *testing.T) {
	o := newOverlay(t, "b")
	o.log("hq", 1, 2) // which cannot be slow to answer itself
	o.log("b", 3)
	o.apply(strings.Replace(patient, "role=pop", "*", 1))
	o.crash("b")
	q := node.Question{Range: apply.Range{Since: stampOf(0)}, Wait: "1s"}
	own := strings.NewReplacer("role=pop", "*", "SOURCE t", "SOURCE own").Replace(patient) + "SELECT sum(s) AS s FROM own"
	if _, err := o.ask(own, q); err == nil || !strings.Contains(err.Error(), "from b within 1s") {
		t.Errorf("with a source of its own, got %v", err)
	}
	if _, err := o.ask("SELECT sum(s) AS s FROM t", q); err == nil || !strings.Contains(err.Error(), "from b within 1s") {
		t.Errorf("got %v", err)
	}
	q.Partial = true
	for sql, want := range map[string][]string{"SELECT sum(s) AS s FROM t": copies(3), copyAll: copies(1, 2), own: copies(3)} {
		if out, err := o.ask(sql, q); err != nil || !slices.Equal(out.lines(), want) || !mentions(out.noted(), "partial: no answer from b") || mentions(out.noted(), "revoked") {
			t.Errorf("%s gave %q, %q, %v", sql, out.lines(), out.noted(), err)
		}
	}
}

func TestAQueryStartsInThePastAndGoesOn(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", seconds(0, 25)...)
	o.check(os.Rename(filepath.Join(o.files, "a.jsonl"), filepath.Join(o.files, "a.jsonl.1")))
	o.log("a", seconds(25, 35)...)
	script := source(", idle_timeout = '1h', start = '"+stampOf(5)+"'") + standing("q", "hq", "", counts)
	o.apply(script)
	o.expect("q.out", window(10, 10), window(20, 10))
	if since := o.query("hq", "q").Since; since.Format(time.RFC3339) != stampOf(5) {
		t.Errorf("status has it read from %s", since)
	}
	o.crash("a")
	o.log("a", seconds(35, 41)...)
	o.start("a")
	o.expect("q.out", window(10, 10), window(20, 10), window(30, 10))
}

func TestAStartAgoIsFixedOnce(t *testing.T) {
	o := newOverlay(t, "a")
	script := source(", start = '2h'") + standing("q", "hq", "", counts)
	o.apply(script)
	result, err := o.nodes["hq"].Apply(t.Context(), apply.Script{Text: script}, apply.Options{})
	if err != nil || slices.ContainsFunc(result.Changes, func(c apply.Change) bool { return c.Action != apply.Unchanged }) {
		t.Errorf("got %+v, %v", result, err)
	}
}
