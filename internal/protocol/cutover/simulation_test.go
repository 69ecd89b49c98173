package cutover_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/cutover"
	"github.com/weirstream/weir/internal/protocol/release"
)

var (
	seeds = flag.Uint64("seeds", 300, "how many schedules to run")
	seed  = flag.Uint64("seed", 0, "run only this schedule, and print it")
)

// The machine and the sink's own run as they are, with stand-ins for sites and roots. A site has one row at each event
// time, and each version has windows of its own size.
func TestEachRowIsInOneResultThroughChanges(t *testing.T) {
	first, last, seen := uint64(1), *seeds, map[string]int{}
	if *seed != 0 {
		first, last = *seed, *seed
	}
	for s := first; s <= last; s++ {
		w := &world{random: rand.New(rand.NewPCG(s, 0)), now: time.Unix(0, 0), seen: map[string]bool{}}
		if *seed != 0 {
			w.trace = t.Logf
		}
		if w.run(); w.fault != "" {
			t.Fatalf("%s\nreplay: go test ./internal/protocol/cutover -seed %d -v", w.fault, s)
		}
		for event := range w.seen {
			seen[event]++
		}
	}
	for _, event := range []string{"a crash", "a change during another", "a result held", "a site passed over", "a result while a site is offline"} {
		if seen[event] < int(last-first)/50 {
			t.Errorf("only %d schedules had %s", seen[event], event)
		}
	}
}

const patience = 10 * time.Second

type world struct {
	random *rand.Rand
	now    time.Time
	// With apart, each site has its own root. With deadline, the one root goes on without sites that are offline.
	apart, deadline bool
	sites           []*site
	versions        []*version
	// events are the calls and stores under way, each of which reports whether it is over.
	events []event
	// emitted is how far each root's results have come, over all versions.
	emitted map[string]int64
	trace   func(string, ...any)
	seen    map[string]bool
	fault   string
}

type event struct {
	home *version
	try  func() bool
}

type site struct {
	name    string
	offline bool
	// read is the event time of its next row. began and stopped have what that was for each version.
	read           int64
	began, stopped map[*version]int64
}

type version struct {
	number         int
	size           int64
	previous, next *version
	// These outlast a crash of its home.
	stored []byte
	layout *protocol.Layout

	sink    *release.Sink
	machine *cutover.Machine
	ready   bool
	roots   map[release.Link]*root
}

type root struct {
	task      protocol.Task
	watermark int64
	until     *int64
	// unit is what it has sent, and the sink has not committed.
	unit *protocol.Frame
}

func (w *world) note(event string) {
	if w.seen[event] = true; w.trace != nil {
		w.trace("%s", event)
	}
}

func (w *world) require(holds bool, format string, args ...any) {
	if !holds && w.fault == "" {
		w.fault = fmt.Sprintf(format, args...)
	}
}

func pick[T any](w *world, items []T) T { return items[w.random.IntN(len(items))] }

func (w *world) run() {
	kind := w.random.IntN(3)
	w.apart, w.deadline, w.emitted = kind == 1, kind == 2, map[string]int64{}
	w.change()
	for _, name := range []string{"a", "b", "c"} {
		w.sites = append(w.sites, &site{name: name, began: map[*version]int64{w.versions[0]: 0}, stopped: map[*version]int64{}})
	}
	for range 600 {
		switch n := w.random.IntN(200); {
		case n < 2 && len(w.versions) < 4:
			w.change()
		case n < 6:
			w.note("a crash")
			w.restart(pick(w, w.versions))
		case n < 10:
			s := pick(w, w.sites)
			s.offline = !s.offline && w.random.IntN(2) == 0
		default:
			w.step()
		}
	}
	// Where results wait for no site, one that stays offline must not hold up the others' change.
	for _, s := range w.sites {
		s.offline = s == w.sites[0] && (w.apart || w.deadline)
	}
	latest, last := w.versions[len(w.versions)-1], w.sites[2].name
	w.settle("the latest version to emit", func() bool {
		c := latest.sink.State().Earlier.Of(last)
		return c.Reached && w.emitted[w.rootOf(last)] > max(c.At, 0)
	})
	w.sites[0].offline = false
	w.settle("the earlier versions to finish", func() bool {
		return !slices.ContainsFunc(w.versions[1:], func(v *version) bool {
			return !v.sink.State().Earlier.Done || slices.ContainsFunc(w.sites, func(s *site) bool { return !has(s.stopped, v.previous) })
		})
	})
	if earlier := latest.sink.State().Earlier; w.deadline && earlier != nil {
		want := int64(len(w.sites) * (len(w.versions) - 1))
		w.require(earlier.Late == want, "%d remainders were counted, want %d", earlier.Late, want)
	}
}

func has[K comparable, V any](all map[K]V, key K) bool {
	_, found := all[key]
	return found
}

func (w *world) rootOf(site string) string {
	if w.apart {
		return site
	}
	return protocol.AllSites
}

func (w *world) settle(what string, settled func() bool) {
	for steps := 0; !settled() && w.fault == ""; steps++ {
		w.step()
		w.require(steps < 50_000, "gave up waiting for %s", what)
	}
}

func (w *world) change() {
	v := &version{number: len(w.versions), size: pick(w, []int64{2, 3, 4}), layout: new(protocol.Layout), stored: []byte("{}")}
	w.versions = append(w.versions, v)
	w.restart(v)
	if v.number > 0 {
		v.previous = w.versions[v.number-1]
		if !v.previous.sink.State().Earlier.Of(protocol.AllSites).Reached {
			w.note("a change during another")
		}
		w.store(v, release.Follow{})
		v.previous.next = v
		w.restart(v.previous)
	}
}

// restart leaves a home with only what it has stored.
func (w *world) restart(v *version) {
	var state protocol.SinkState
	w.require(json.Unmarshal(v.stored, &state) == nil, "the state cannot be read")
	v.sink, v.roots, v.ready = release.NewSink(state, v.layout, -1), map[release.Link]*root{}, false
	w.events = slices.DeleteFunc(w.events, func(e event) bool { return e.home == v })
	w.perform(v, v.sink.Step(w.now, release.Start{}))
	if v.next == nil {
		return
	}
	both := v.size * v.next.size
	rule := cutover.Rule{Apart: w.apart, At: func(missed, watermark int64) int64 { return (max(missed+1, watermark, 0) + both - 1) / both * both }}
	if w.deadline {
		rule.Patience = patience
	}
	v.machine = cutover.New(rule)
}

func (w *world) store(v *version, m release.Message) {
	if w.trace != nil {
		w.trace("version %d stores %T %+v", v.number, m, m)
	}
	change := v.sink.Step(w.now, m)[0].(release.Store)
	if change.State != nil {
		v.stored, _ = json.Marshal(change.State)
	}
	if change.Layout != nil {
		v.layout = change.Layout
	}
	w.perform(v, v.sink.Step(w.now, release.Stored{}))
}

func (w *world) perform(v *version, actions []release.Action) {
	for _, action := range actions {
		switch a := action.(type) {
		case release.Dial:
			v.roots[a.Link] = &root{task: a.Task, watermark: max(0, a.From.Watermark), until: v.sink.State().Until(a.Task.Site())}
		case release.HangUp:
			delete(v.roots, a.Link)
		}
	}
}

func (w *world) step() {
	w.now = w.now.Add(100 * time.Millisecond)
	switch v, n := pick(w, w.versions), w.random.IntN(10); {
	case n < 2:
		pick(w, w.sites).read++
	case n < 4 && len(w.events) > 0:
		i := w.random.IntN(len(w.events))
		if w.events[i].try() {
			w.events = slices.Delete(w.events, i, i+1)
		}
	case v.layout.Version == 0:
		w.store(v, release.Arrange{Layout: w.layOut()})
	case n < 5 && v.next != nil:
		w.decide(v, cutover.View{
			Sites: []string{"a", "b", "c"}, Own: v.sink.Handover(false, w.deadline), Earlier: v.sink.State().Earlier,
			Ready: v.ready, Finished: v.sink.Complete(true),
		})
	case n < 6 && v.previous != nil:
		v.previous.ready = true
		if news := v.previous.sink.Handover(false, w.deadline); !v.sink.State().Earlier.With(news).Equal(*v.sink.State().Earlier) {
			w.later(v, func() bool { w.store(v, release.Follow{News: news}); return true })
		}
	case len(v.roots) > 0:
		w.runRoot(v, pick(w, slices.Sorted(maps.Keys(v.roots))))
	}
}

func (w *world) later(v *version, try func() bool) { w.events = append(w.events, event{v, try}) }

func (w *world) layOut() *protocol.Layout {
	l, shared := new(protocol.Layout), protocol.Task{ID: "root", Kind: protocol.KindMerge}
	sink := protocol.Task{ID: protocol.SinkID, Kind: protocol.KindSink}
	for _, s := range w.sites {
		l.Tasks, shared.Inputs = append(l.Tasks, protocol.Task{ID: s.name, Kind: protocol.KindSource, Node: s.name}), append(shared.Inputs, s.name)
		if own := (protocol.Task{ID: "root-" + s.name, Kind: protocol.KindMerge, Node: s.name, Inputs: []string{s.name}, Fixed: true}); w.apart {
			l.Tasks, sink.Inputs = append(l.Tasks, own), append(sink.Inputs, own.ID)
		}
	}
	if !w.apart {
		l.Tasks, sink.Inputs = append(l.Tasks, shared), []string{shared.ID}
	}
	l.Tasks = append(l.Tasks, sink)
	return l
}

func (w *world) decide(v *version, m cutover.Message) {
	named := func(name string) *site { return w.sites[name[0]-'a'] }
	for _, action := range v.machine.Step(w.now, m) {
		switch a := action.(type) {
		case cutover.End:
			w.later(v, func() bool { w.store(v, release.End(a)); return true })
		case cutover.Ask:
			w.later(v, func() bool { return w.ask(v, named(a.Site), a.CutOver) })
		case cutover.Stop:
			w.later(v, func() bool { return w.stop(v, named(a.Site)) })
		}
	}
}

func (w *world) ask(v *version, s *site, c protocol.CutOver) bool {
	if s.offline || !has(s.began, v) {
		return false
	}
	if !has(s.began, v.next) {
		if c.Chosen && s.read > c.At {
			return true
		}
		s.began[v.next] = s.read
	}
	w.later(v, func() bool { w.decide(v, cutover.Begun{Site: s.name, Missed: s.began[v.next] - 1}); return true })
	return true
}

func (w *world) stop(v *version, s *site) bool {
	if s.offline || !has(s.began, v) {
		return false
	}
	if !has(s.stopped, v) {
		s.stopped[v] = s.read
	}
	if !has(s.began, v.next) {
		w.require(w.deadline, "%s was stopped before it began version %d", s.name, v.number+1)
		w.note("a site passed over")
		s.began[v.next] = s.read
	}
	if w.deadline {
		w.later(v, func() bool {
			w.store(v, release.Counted{Site: s.name, Remainder: protocol.Remainder{Late: 1}})
			return true
		})
	}
	return true
}

// runRoot has a root send its next unit, or the sink commit the one that it has sent.
func (w *world) runRoot(v *version, link release.Link) {
	r := v.roots[link]
	if r.unit != nil {
		w.commit(v, link, r)
		return
	}
	watermark := batch.MaxTime
	for _, s := range w.sites {
		switch heard := !s.offline && has(s.began, v); {
		case !slices.Contains(r.task.Inputs, s.name), !heard && w.deadline:
		case !heard:
			return
		case has(s.stopped, v):
			watermark = min(watermark, s.stopped[v])
		default:
			watermark = min(watermark, s.read)
		}
	}
	if watermark == batch.MaxTime {
		return
	}
	watermark = max(r.watermark, watermark/v.size*v.size)
	if r.until != nil && watermark >= *r.until {
		r.unit = &protocol.Frame{Watermark: *r.until, Ended: true}
	} else if watermark > r.watermark {
		r.unit = &protocol.Frame{Watermark: watermark}
	}
}

func (w *world) commit(v *version, link release.Link, r *root) {
	if !v.sink.Cleared(r.task) {
		w.note("a result held")
		return
	}
	name, from, to := r.task.Site(), r.watermark, r.unit.Watermark
	w.require(from == w.emitted[name] && to >= from, "version %d emits %d to %d for %q, after %d", v.number, from, to, name, w.emitted[name])
	w.require(from == to || from%v.size == 0 && to%v.size == 0, "version %d cuts a window in %d to %d", v.number, from, to)
	for _, s := range w.sites {
		if s.offline && v.number > 0 && to > from && !has(s.began, v) {
			w.note("a result while a site is offline")
		}
		if slices.Contains(r.task.Inputs, s.name) && to > from && !w.deadline {
			w.require(s.began[v] <= from, "version %d emits from %d, and began at %s with %d", v.number, from, s.name, s.began[v])
		}
	}
	w.emitted[name], r.watermark = to, to
	unit := release.Unit{Link: link, End: *r.unit}
	unit.Input, r.unit = r.task.ID, nil
	if w.store(v, release.Gathered{Units: []release.Unit{unit}}); unit.End.Ended {
		delete(v.roots, link)
	}
}
