package release_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
)

var (
	seeds = flag.Uint64("seeds", 10_000, "how many schedules to run")
	seed  = flag.Uint64("seed", 0, "run only this schedule, and print it")
)

func TestEachRowIsWrittenOnceAndSpoolsDrain(t *testing.T) {
	if *seed != 0 {
		w := newWorld(*seed, new(strings.Builder))
		err := w.run()
		t.Log(w.trace)
		if err != nil {
			t.Fatal(err)
		}
		return
	}
	seen := map[string]int{}
	for s := uint64(1); s <= *seeds; s++ {
		w := newWorld(s, nil)
		if err := w.run(); err != nil {
			t.Fatalf("%v\nreplay: go test ./internal/protocol/release -run WrittenOnce -seed %d", err, s)
		}
		for event := range w.seen {
			seen[event]++
		}
	}
	t.Log(seen)
	for _, event := range []string{"fenced unit", "fenced consumer", "restored", "took over", "split", "combined", "full", "late", "written again", "lost home", "lost home, with a snapshot", "repeated"} {
		if seen[event] < int(*seeds/200) {
			t.Errorf("only %d schedules had %q", seen[event], event)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for s := uint64(1); s <= 30; s++ {
		var first, second strings.Builder
		_, _ = newWorld(s, &first).run(), newWorld(s, &second).run()
		if first.Len() == 0 || first.String() != second.String() {
			t.Fatalf("seed %d ran in two ways", s)
		}
	}
}

// Rows are read, and faults happen, for faultSpan. Results must then be whole before sources announce a watermark unasked.
const (
	window    = int64(3 * time.Second)
	faultSpan = 20 * time.Second
	wholeBy   = 59 * time.Second
	drainedBy = 5 * time.Minute
)

// world is one query on a few nodes. The machines are the product's; the operators, disks and network are stand-ins.
type world struct {
	rng        *rand.Rand
	start, now time.Time
	trace      *strings.Builder
	seen       map[string]bool
	err        error

	// The query passes rows on, or gathers them in windows. An unbounded one gives each the count of all in earlier windows.
	stateless, unbounded bool
	maxWait              time.Duration
	quota                int64
	// times has the event time of each row. A row is its place here, as one byte.
	times []int64

	sites  []*site
	merges []*merge
	home   *home
	conns  []*conn
	thaws  map[string]time.Time
}

var hosts = []string{"hq", "x", "y", "site0"}

func newWorld(seed uint64, trace *strings.Builder) *world {
	start := time.Unix(600, 0)
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), start: start, now: start, trace: trace, seen: map[string]bool{}, thaws: map[string]time.Time{}}
	switch w.rng.IntN(6) {
	case 0:
		w.stateless = true
	case 1:
		w.unbounded = true
	case 2:
		w.maxWait = 2 * time.Second
	}
	w.quota = pick(w, []int64{12, 1000})
	for i := range 1 + w.rng.IntN(3) {
		s := &site{world: w, node: fmt.Sprint("site", i), id: fmt.Sprint("source", i)}
		gap := pick(w, []time.Duration{2 * time.Second, faultSpan})
		for t := w.within(gap); t < faultSpan && len(w.times) < 255; t += w.within(gap) {
			s.rows, w.times = append(s.rows, byte(len(w.times))), append(w.times, start.Add(t).UnixNano())
		}
		s.boot()
		w.sites = append(w.sites, s)
	}
	w.home = newHome(w)
	return w
}

func pick[T any](w *world, from []T) T { return from[w.rng.IntN(len(from))] }

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) within(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

func (w *world) faulty() bool { return w.now.Sub(w.start) < faultSpan }

func (w *world) awake(node string) bool { return !w.faulty() || !w.now.Before(w.thaws[node]) }

// due is the watermark that closes a row's window.
func (w *world) due(row byte) int64 { return w.times[row] - w.times[row]%window + window }

func (w *world) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("at %s: %s", w.now.Sub(w.start), fmt.Sprintf(format, args...))
	}
}

type machine interface {
	Step(time.Time, release.Message) []release.Action
}

func (w *world) step(who string, on machine, m release.Message) []release.Action {
	actions := on.Step(w.now, m)
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%s %s %s ->", w.now.Sub(w.start), who, describe(m))
		for _, a := range actions {
			fmt.Fprint(w.trace, " ", describe(a))
		}
		fmt.Fprintln(w.trace)
	}
	return actions
}

func describe(v any) string {
	if a, ok := v.(release.Arrived); ok {
		v = []any{a.Input, a.Frame}
	}
	encoded, _ := json.Marshal(v)
	return fmt.Sprintf("%T%s", v, encoded)
}

func (w *world) run() error {
	for w.err == nil && w.faulty() {
		w.round(400 * time.Millisecond)
		if w.oneIn(4) {
			w.fault()
		}
	}
	for w.err == nil && !w.home.whole() {
		if w.round(400 * time.Millisecond); w.now.Sub(w.start) > wholeBy {
			w.fail("%d of %d rows were written", len(w.home.target), len(w.times))
		}
	}
	for w.err == nil && slices.ContainsFunc(w.sites, (*site).holdsRows) {
		if w.round(2 * time.Second); w.now.Sub(w.start) > drainedBy {
			w.fail("a spool has not drained")
		}
	}
	w.home.check()
	return w.err
}

// round gives most of what can act a turn, so that anything may be delayed.
func (w *world) round(longest time.Duration) {
	w.now = w.now.Add(w.within(longest))
	for _, s := range w.sites {
		if w.awake(s.node) && !w.oneIn(3) {
			s.turn()
		}
	}
	for _, c := range slices.Clone(w.conns) {
		if !w.oneIn(4) {
			c.carry()
		}
	}
	for _, m := range slices.Clone(w.merges) {
		if w.awake(m.self.Node) && !w.oneIn(4) {
			m.turn()
		}
	}
	if w.awake("hq") && !w.oneIn(3) {
		w.home.turn()
	}
	w.conns = slices.DeleteFunc(w.conns, func(c *conn) bool { return c.consumer == nil && c.producer == nil && c.accepted })
	w.merges = slices.DeleteFunc(w.merges, func(m *merge) bool { return m.stopped })
}

func (w *world) fault() {
	node := pick(w, append(hosts, pick(w, w.sites).node))
	switch w.rng.IntN(6) {
	case 0:
		w.crash(node)
	case 1:
		w.thaws[node] = w.now.Add(w.within(8 * time.Second))
	case 2:
		if len(w.conns) > 0 {
			pick(w, w.conns).cut()
		}
	case 3: // a hello comes again, long after its sender has gone
		if len(w.home.hellos) > 0 {
			old := pick(w, w.home.hellos)
			w.conns = append(w.conns, &conn{world: w, from: old.from, to: old.to, hello: old.hello})
		}
	default:
		if w.maxWait == 0 && w.oneIn(12) { // under max_wait, only the home has the account of late rows
			w.home.lose()
		} else if w.awake("hq") {
			w.home.rearrange()
		}
	}
}

// crash leaves a node only its disk.
func (w *world) crash(node string) {
	for _, m := range w.merges {
		if m.self.Node == node {
			m.stop()
		}
	}
	for _, s := range w.sites {
		if s.node == node {
			s.boot()
		}
	}
	if node == "hq" {
		w.home.boot()
	}
}

// conn delivers messages in order until it breaks. It then loses some, and each end finds out in its own time.
type conn struct {
	*world
	from, to string
	hello    protocol.Hello
	accepted bool
	broken   bool
	releases []protocol.Release
	frames   []protocol.Frame
	// An end is nil once it has hung up.
	consumer *consumerEnd
	producer *producerEnd
}

type consumerEnd struct {
	paused bool
	frame  func(protocol.Frame)
	lost   func()
}

type producerEnd struct {
	release func(protocol.Release)
	lost    func()
}

func (w *world) dial(from, to string, hello protocol.Hello, end *consumerEnd) *conn {
	c := &conn{world: w, from: from, to: to, hello: hello, consumer: end}
	w.conns, w.home.hellos = append(w.conns, c), append(w.home.hellos, c)
	return c
}

func (c *conn) cut() {
	c.broken = true
	c.frames, c.releases = c.frames[:c.rng.IntN(len(c.frames)+1)], c.releases[:c.rng.IntN(len(c.releases)+1)]
}

func (c *conn) send(f protocol.Frame) {
	if !c.broken {
		c.frames = append(c.frames, f)
	}
}

func (c *conn) pass(r protocol.Release) {
	for again := true; again && !c.broken; again = c.oneIn(8) {
		c.releases = append(c.releases, r)
	}
}

func (c *conn) closeConsumer() { c.consumer = nil; c.cut() }
func (c *conn) closeProducer() { c.producer = nil; c.cut() }

func (c *conn) carry() {
	notices := !c.faulty() || c.oneIn(4)
	if c.awake(c.to) {
		if !c.accepted {
			c.accepted = true
			c.accept()
		}
		for ; len(c.releases) > 0 && c.producer != nil; c.releases = c.releases[min(1, len(c.releases)):] {
			c.producer.release(c.releases[0])
		}
		if end := c.producer; end != nil && (c.broken || c.consumer == nil) && notices {
			c.producer = nil
			end.lost()
		}
	}
	if !c.awake(c.from) {
		return
	}
	for len(c.frames) > 0 && c.consumer != nil && !c.consumer.paused && !c.oneIn(8) {
		f := c.frames[0]
		c.frames = c.frames[1:]
		c.consumer.frame(f)
	}
	if end := c.consumer; end != nil && c.broken && len(c.frames) == 0 && !end.paused && notices {
		c.consumer = nil
		end.lost()
	}
}

func (c *conn) accept() {
	for _, s := range c.sites {
		if s.id == c.hello.Task {
			s.accept(c)
			return
		}
	}
	c.merges = append(c.merges, newMerge(c))
}
