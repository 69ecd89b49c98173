package home

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
)

var (
	seeds   = flag.Int("seeds", 10_000, "how many schedules to run")
	oneSeed = flag.Int("seed", -1, "run this schedule alone, and print it")
)

const (
	lostAfter  = 8 * time.Second
	stateLimit = 1000
	// Faults come for this long. The home must then settle.
	faultSpan, settleSpan = 40 * time.Second, 5 * time.Minute
)

// declared is an environment for scripts that declare all that they use.
type declared struct{ plan.Environment }

func (declared) Source(string) (spec.Source, bool)           { return spec.Source{}, false }
func (declared) Sink(string) (spec.Sink, bool)               { return spec.Sink{}, false }
func (declared) Describe(s spec.Source) (spec.Source, error) { return s, nil }

func compile(t *testing.T, options, sql string) *plan.Query {
	t.Helper()
	script, err := plan.Compile("", `CREATE SOURCE t (k TEXT, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (connector = 'generator', nodes = 'role=pop');
		CREATE QUERY q WITH (`+options+`) AS `+sql, declared{})
	if err != nil {
		t.Fatal(err)
	}
	q := script.Queries[0]
	for i := range q.Inputs {
		q.Inputs[i].Source.Endless = true
	}
	return q
}

const counts = "SELECT k, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1 minute') GROUP BY window_start, k"

func simulatedQueries(t *testing.T) []*plan.Query {
	return []*plan.Query{
		compile(t, "weight = 1", counts),
		compile(t, "within = 'zone=eu'", counts),
		compile(t, "recovery = 'standby'", counts),
		compile(t, "recovery = 'standby', within = 'zone=eu'", "SELECT x.k FROM t x JOIN t y ON x.k = y.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '1 minute'"),
		compile(t, "weight = 1", "SELECT k FROM t"),
	}
}

// world is one home, its disk and its overlay, in virtual time. Everything that happens follows from the seed.
type world struct {
	*rand.Rand
	query  query
	now    time.Time
	events []event // latest first
	faulty bool
	trace  *strings.Builder // nil unless it is wanted
	seen   map[string]int   // how often each case has come up
	fault  string           // the first promise that was broken

	members   []Member
	downSince map[string]time.Time
	disk      protocol.StoredLayout
	sink      sinkState

	*process
	tickets   uint64
	proposals map[string]protocol.Task // by reason, the task as it was when its host was asked
}

// process is what a crash of the home forgets.
type process struct {
	machine *machine
	storing bool
	watched []string
	waiting map[uint64]message // by ticket
	// told and silences are what the machine has been told.
	told     view
	silences map[string]time.Duration
}

type event struct {
	at time.Time
	do func()
}

func (w *world) after(delay time.Duration, do func()) {
	e := event{w.now.Add(delay), do}
	i, _ := slices.BinarySearchFunc(w.events, e, func(a, b event) int { return b.at.Compare(a.at) })
	w.events = slices.Insert(w.events, i, e)
}

// soon runs something in the home's process, unless that crashes first.
func (w *world) soon(do func()) {
	p := w.process
	w.after(w.upTo(300*time.Millisecond), func() {
		if w.process == p {
			do()
		}
	})
}

func (w *world) upTo(most time.Duration) time.Duration { return time.Duration(w.Int64N(int64(most))) }
func (w *world) unlucky(chance float64) bool           { return w.faulty && w.Float64() < chance }
func pick[T any](w *world, from []T) T                 { return from[w.IntN(len(from))] }

// send delays, loses and repeats a message. It may reach the home after a restart.
func (w *world) send(in message) {
	for lost := w.unlucky(0.1); !lost; lost = !w.unlucky(0.2) {
		delay := w.upTo(time.Second)
		if w.unlucky(0.3) {
			delay = w.upTo(20 * time.Second)
		}
		w.after(delay, func() { w.step(in) })
	}
}

func newWorld(seed int, queries []*plan.Query, seen map[string]int) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(uint64(seed), 1)), now: time.Unix(1e9, 0), faulty: true, seen: seen,
		downSince: map[string]time.Time{}, proposals: map[string]protocol.Task{}, disk: protocol.StoredLayout{Layout: new(protocol.Layout)},
	}
	w.query = query{Query: pick(w, queries), id: "q", home: "hq", closed: w.IntN(8) == 0, stateLimit: stateLimit, lostAfter: lostAfter}
	w.members = []Member{{Name: "hq", ID: "hq", Alive: true, Labels: map[string]string{"zone": "eu"}}}
	for range 2 + w.IntN(4) {
		if n := w.join(); n.Labels["role"] == "pop" {
			w.query.initial = append(w.query.initial, SourceNode{Node: n.Name, NodeID: n.ID})
		}
	}
	return w
}

func (w *world) join() Member {
	name := string(rune('a' + len(w.members) - 1))
	n := Member{Name: name, ID: name, Alive: true, OutboundOnly: w.IntN(6) == 0, Labels: map[string]string{"zone": "eu"}}
	if w.IntN(3) > 0 {
		n.Labels["role"] = "pop"
	}
	w.members = append(w.members, n)
	return n
}

func (w *world) run() {
	w.restart()
	for range 4 + w.IntN(16) {
		w.after(w.upTo(faultSpan), w.disturb)
	}
	w.after(faultSpan, func() { w.faulty = false })
	for end := w.now.Add(faultSpan + settleSpan); w.fault == ""; {
		deadline, last := w.machine.Deadline(), len(w.events)-1
		switch {
		case w.now.After(end):
			w.broke("it has not settled")
		case !deadline.IsZero() && (last < 0 || deadline.Before(w.events[last].at)):
			w.now = deadline
			w.step(tick{})
		case last >= 0:
			e := w.events[last]
			w.now, w.events = e.at, w.events[:last]
			e.do()
		default:
			w.checkSettled()
			return
		}
	}
}

func (w *world) restart() {
	m, err := newMachine(w.query, w.disk, w.now)
	if err != nil {
		w.broke("%v", err)
	}
	w.process = &process{machine: m, waiting: map[uint64]message{}, silences: map[string]time.Duration{}}
	w.refresh()
}

func (w *world) refresh() {
	w.sink.version = w.disk.Layout.Version
	w.told = view{members: slices.Clone(w.members), sink: w.sink}
	w.step(w.told)
}

// disturb does one thing that can happen to a query.
func (w *world) disturb() {
	n, t := &w.members[w.IntN(len(w.members))], protocol.Task{ID: "none"}
	if free := freeTasks(w.disk.Layout); len(free) > 0 {
		t = pick(w, free)
	}
	if i := slices.IndexFunc(w.members, func(m Member) bool { return m.Name == t.Node }); i >= 0 && w.IntN(2) == 0 {
		n = &w.members[i] // faults matter most where the tasks are
	}
	switch kind := w.IntN(20); {
	case kind < 3 && n.Name != "hq":
		w.crash(n.Name)
	case kind < 4 && n.Name != "hq":
		n.Alive, n.Left = false, true
	case kind < 5 && n.Name != "hq" && !n.Left && w.downSince[n.Name].IsZero():
		n.ID += "'" // it was revoked, and another has its name
	case kind < 6:
		n.Edge = !n.Edge
	case kind < 7:
		n.Drained = !n.Drained
	case kind < 8 && n.Name != "hq":
		n.Labels = map[string]string{"role": n.Labels["role"], "zone": pick(w, []string{"eu", "us"})}
	case kind < 9:
		w.join()
	case kind < 11:
		w.seen["a crash of the home"]++
		w.restart()
	case kind < 13:
		w.tickets++
		w.request(w.tickets, pin{w.tickets, t.ID, pick(w, []string{pick(w, w.members).Name, pick(w, w.members).Name, ""})})
		return
	case kind < 14 && t.Node != "":
		w.sink.pressed, w.sink.snapshot = true, w.IntN(3) == 0
	case kind < 15 && t.Node != "" && w.IntN(2) == 0:
		w.sink.oversize = "too large"
	case kind < 17 && len(w.disk.Layout.Sources()) > 0:
		w.pause(pick(w, w.disk.Layout.Sources()))
		return
	default:
		w.send(reported{from: t.Node, report: LoadReport{Free: []merge.Report{{Task: t.ID, Epoch: t.Epoch, State: w.IntN(stateLimit * 6 / 10)}}}})
		return
	}
	w.soon(w.refresh)
}

// crash stops a host, perhaps for good. The rest of the overlay finds that out later than a watcher does.
func (w *world) crash(node string) {
	if !w.downSince[node].IsZero() {
		return
	}
	since := w.now
	setAlive := func(alive bool) {
		n := &w.members[slices.IndexFunc(w.members, func(m Member) bool { return m.Name == node })]
		n.Alive = alive && !n.Left
		w.soon(w.refresh)
	}
	w.downSince[node] = since
	if slices.Contains(w.watched, node) {
		w.follow(node)
	}
	w.after(5*time.Second+w.upTo(20*time.Second), func() {
		if w.downSince[node].Equal(since) {
			setAlive(false)
		}
	})
	if w.IntN(3) > 0 {
		w.after(w.upTo(20*time.Second), func() {
			delete(w.downSince, node)
			setAlive(true)
			if w.silences[node] > 0 {
				w.step(silent{node, 0})
			}
		})
	}
}

// follow tells a watcher of a host's silence, just short of each limit and just past it.
func (w *world) follow(node string) {
	p, since := w.process, w.downSince[node]
	for _, span := range []time.Duration{suspectAfter, suspectAfter + time.Second/4, lostAfter, lostAfter + time.Second/4} {
		w.after(span, func() {
			if w.process == p && w.downSince[node].Equal(since) && slices.Contains(w.watched, node) && span > w.silences[node] {
				w.step(silent{node, span})
			}
		})
	}
}

func (w *world) pause(t protocol.Task) {
	shortfall := admit.Shortfall{Share: 0.5, Delivered: 1000, Bottleneck: admit.Bottleneck{Resource: admit.Uplink, Node: t.Node}, Layout: w.disk.Layout.Version}
	w.tickets++
	in := reported{ticket: w.tickets, from: t.Node, report: LoadReport{Paused: &source.Shortfall{Shortfall: shortfall, Task: t.ID}}}
	w.soon(func() {
		w.request(in.ticket, in)
		w.after(admit.LongestPause+1, func() {
			if w.waiting[in.ticket] != nil {
				w.broke("a paused source was not answered in time")
			}
		})
	})
}

func (w *world) request(ticket uint64, in message) {
	w.waiting[ticket] = in
	w.step(in)
}

func (w *world) step(in message) {
	if s, ok := in.(silent); ok {
		w.silences[s.node] = s.span
	}
	w.log("→", in)
	for _, a := range w.machine.Step(w.now, in) {
		w.log("  ←", a)
		switch a := a.(type) {
		case store:
			w.checkStore(a)
			w.store(a)
		case findHost:
			w.send(w.place(a))
		case askReview:
			w.review(a)
		case askReport:
			if w.downSince[a.node].IsZero() {
				w.send(reported{id: a.id, from: a.node})
			}
		case watch:
			w.watch(a.nodes)
		case answer:
			w.checkAnswer(a)
		case fail:
			w.checkFailure()
		}
	}
}

// store may fail before or after the layout is on the disk, and the home may crash before or after either.
func (w *world) store(a store) {
	w.storing = true
	w.soon(func() {
		var err error
		if w.unlucky(0.1) {
			err = errors.New("the disk is full")
		}
		if err == nil || w.IntN(2) == 0 {
			if !a.layout.Succeed(w.disk.Layout, nil) {
				a.layout = w.disk.Layout
			} else {
				w.sink.oversize = "" // the roots are rebuilt
			}
			w.disk = protocol.StoredLayout{Layout: a.layout, Memo: a.memo}
		}
		if w.unlucky(0.03) {
			w.restart()
			return
		}
		w.soon(func() {
			w.storing = false
			w.step(stored{a.id, w.disk, err})
			w.soon(w.refresh)
		})
	})
}

// place chooses at random among the nodes that the request allows.
func (w *world) place(a findHost) placed {
	if w.unlucky(0.1) {
		return placed{id: a.id, err: errors.New("no host reaches all")}
	}
	allowed := a.graph.Operators[slices.IndexFunc(a.graph.Operators, func(o place.Operator) bool { return o.Name == a.task })].Allowed
	var tree place.MergeTree
	tree.Hosts = map[string]string{a.task: pick(w, allowed)}
	for _, s := range a.graph.Streams {
		if a.combiners && s.To == a.task && w.IntN(3) == 0 {
			tree.Hosts["for "+s.From] = pick(w, allowed)
			tree.Groups = append(tree.Groups, place.Group{Operator: "for " + s.From, Inputs: []string{s.From}})
		}
	}
	return placed{id: a.id, tree: tree}
}

func (w *world) review(a askReview) {
	var proposal Proposal
	if w.IntN(3) > 0 {
		proposal = Proposal{Hosts: map[string]string{}, Reason: fmt.Sprint("review ", len(w.proposals)), Relief: a.request.Urgent}
		w.proposals[proposal.Reason], _ = w.machine.layout.Find(a.request.Task)
		for _, id := range append([]string{a.request.Task}, a.request.Combiners...) {
			proposal.Hosts[id] = pick(w, a.request.Allowed)
		}
	}
	if w.downSince[a.node].IsZero() {
		w.send(reviewed{a.id, proposal})
	}
}

func (w *world) watch(nodes []string) {
	before := w.watched
	w.watched = nodes
	maps.DeleteFunc(w.silences, func(node string, _ time.Duration) bool { return !slices.Contains(nodes, node) })
	for _, node := range nodes {
		if !slices.Contains(before, node) && !w.downSince[node].IsZero() {
			w.follow(node)
		}
	}
}

func (w *world) log(direction string, value any) {
	if w.trace == nil {
		return
	}
	var text string
	switch v := value.(type) {
	case store:
		text = fmt.Sprintf("%d %s", v.id, v.memo)
	case stored:
		text = fmt.Sprintf("%d: version %d, %v", v.id, v.Layout.Version, v.err)
	case answer:
		text = fmt.Sprintf("%d: moved %v, %v", v.ticket, v.moved, v.err)
	case placed:
		text = fmt.Sprintf("%d: %v, %v", v.id, v.tree.Hosts, v.err)
	case findHost:
		text = fmt.Sprintf("%d for %s: %v", v.id, v.task, v.graph)
	case reported:
		text = fmt.Sprintf("%d from %s, ticket %d: %+v", v.id, v.from, v.ticket, v.report.Free)
	default:
		text = fmt.Sprintf("%+v", v)
	}
	fmt.Fprintf(w.trace, "%s %s %T %s\n", w.now.UTC().Format("04:05.000"), direction, value, text)
}

func (w *world) broke(format string, args ...any) {
	if w.fault == "" {
		w.fault = fmt.Sprintf(format, args...)
	}
}

func traced(seed int, queries []*plan.Query) *world {
	w := newWorld(seed, queries, map[string]int{})
	w.trace = new(strings.Builder)
	w.run()
	return w
}

func TestTheHomeKeepsItsPromisesUnderSeededSchedules(t *testing.T) {
	queries, seen := simulatedQueries(t), map[string]int{}
	if *oneSeed >= 0 {
		w := traced(*oneSeed, queries)
		if t.Log("\n", w.trace); w.fault != "" {
			t.Fatal(w.fault)
		}
		return
	}
	for seed := range *seeds {
		w := newWorld(seed, queries, seen)
		w.run()
		if w.fault != "" {
			t.Fatalf("%s\nreplay: go test ./internal/home -run SeededSchedules -seed %d", w.fault, seed)
		}
	}
	t.Log(seen)
	for _, wanted := range []string{
		"a crash of the home", "a lost host", "a takeover", "a move by hand", "a move after a review", "a move for a paused source",
		"a refused pin", "a split", "a failure", "a combiner", "a source that joined", "a source that was revoked",
	} {
		if seen[wanted] < *seeds/200 {
			t.Errorf("%s came up only %d times", wanted, seen[wanted])
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	queries := simulatedQueries(t)
	for seed := range 100 {
		if first, second := traced(seed, queries).trace.String(), traced(seed, queries).trace.String(); first != second || first == "" {
			t.Fatalf("seed %d ran in two ways", seed)
		}
	}
}
