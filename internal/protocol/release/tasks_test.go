package release_test

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
)

// site drives a source's machine.
type site struct {
	*world
	node, id string
	rows     []byte

	// These are on its disk. The checkpoint counts the rows that have been read.
	log        []entry
	next       uint64
	checkpoint *protocol.Checkpoint
	receipt    protocol.Receipt

	machine  *release.Source
	cursors  []*cursor
	lastLink release.Link
	// newest is the layout that it must obey.
	newest *protocol.Layout
}

type entry struct {
	seq   uint64
	frame protocol.Frame
}

type cursor struct {
	*conn
	link       release.Link
	from, sent uint64
	pressed    bool
}

func (s *site) boot() {
	for _, c := range s.cursors {
		c.closeProducer()
	}
	if s.checkpoint == nil {
		s.checkpoint, s.receipt = new(protocol.FirstCheckpoint(batch.MinTime)), protocol.NoReceipt()
	}
	s.machine, s.cursors, s.newest = release.NewSource(s.id, s.checkpoint.Dropped, s.receipt), nil, new(protocol.Layout)
	s.measure()
	for _, e := range s.log {
		s.spooled(e)
	}
}

func (s *site) spooled(e entry) {
	s.tell(release.Spooled{Frames: []protocol.EncodedFrame{{Frame: e.frame}}, Bytes: int64(1 + e.frame.Rows), Next: e.seq + 1})
}

func (s *site) measure() {
	room := release.Room{Quota: s.quota}
	for _, e := range s.log {
		room.Used += int64(1 + e.frame.Rows)
	}
	s.tell(room)
}

func (s *site) tell(m release.Message) {
	cursorOf := func(link release.Link) int {
		return slices.IndexFunc(s.cursors, func(c *cursor) bool { return c.link == link })
	}
	for _, action := range s.step(s.id, s.machine, m) {
		switch a := action.(type) {
		case release.Serve:
			s.cursors[cursorOf(a.Link)].from = a.From
		case release.HangUp:
			i := cursorOf(a.Link)
			s.cursors[i].closeProducer()
			s.cursors, s.seen["fenced consumer"] = slices.Delete(s.cursors, i, i+1), true
		case release.Press:
			s.cursors[cursorOf(a.Link)].pressed = true
		case release.Remember:
			s.receipt = a.Receipt
		case release.Trim:
			s.log = slices.DeleteFunc(s.log, func(e entry) bool { return e.seq < a.Before })
			defer s.measure()
		}
	}
}

func (s *site) accept(conn *conn) {
	s.lastLink++
	c := &cursor{conn: conn, link: s.lastLink, sent: conn.hello.After}
	s.cursors = append(s.cursors, c)
	conn.producer = &producerEnd{
		release: func(r protocol.Release) { s.tell(release.Released{Link: c.link, Release: r}) },
		lost: func() {
			s.tell(release.Lost{Link: c.link})
			s.cursors = slices.DeleteFunc(s.cursors, func(other *cursor) bool { return other == c })
		},
	}
	if conn.hello.Layout.Version > s.newest.Version {
		s.newest = conn.hello.Layout
	}
	s.tell(release.Dialled{Link: c.link, Peer: conn.from, Hello: conn.hello})
	conn.send(protocol.Greeting(s.machine.Receipt()))
}

func (s *site) turn() {
	if s.machine.Full() {
		s.seen["full"] = true
	} else {
		s.commit()
	}
	for _, c := range s.cursors {
		s.serve(c)
	}
}

// commit reads some rows. With none, it announces only a watermark that is awaited.
func (s *site) commit() {
	next, f := s.checkpoint, protocol.NewFrame(protocol.DataFrame)
	watermark := s.now.UnixNano()
	for _, row := range s.rows[next.Counters.Read:] {
		if s.times[row] > watermark || f.Rows == 3 {
			watermark = min(watermark, s.times[row])
			break
		}
		f.Body, f.Rows, f.Horizon = append(f.Body, row), f.Rows+1, s.due(row)
	}
	watermark -= watermark % window
	if f.Rows == 0 && (s.stateless || watermark < s.machine.Awaited(next.Announced)) {
		return
	}
	if f.Rows > 0 && s.unbounded {
		f.Horizon = batch.MaxTime
	}
	next.Counters.Read, next.Dropped = next.Counters.Read+int64(f.Rows), s.machine.Dropped()
	frames := []protocol.Frame{f}
	release.Stamp(s.now, next, frames, watermark)
	s.next++
	s.log = append(s.log, entry{s.next, frames[0]})
	s.measure()
	s.spooled(s.log[len(s.log)-1])
}

func (s *site) serve(c *cursor) {
	for _, e := range s.log {
		f := e.frame
		if e.seq < c.from || f.Seq <= c.sent {
			continue
		}
		if s.oneIn(8) {
			break
		}
		if !s.newest.Feeds(s.id, c.conn.from) {
			s.fail("%s sends to %s, which layout %d does not name", s.id, c.conn.from, s.newest.Version)
		}
		f.Previous = s.machine.Previous(c.link, f.Previous)
		if consumer, _ := c.hello.Layout.Find(c.hello.Consumer); consumer.Shares > 1 {
			f.Body = slices.DeleteFunc(slices.Clone(f.Body), func(row byte) bool { return int(row)%consumer.Shares != consumer.Share })
		}
		c.send(f)
		c.sent = f.Seq
		s.tell(release.Sent{Link: c.link, Seq: f.Seq})
	}
	if c.pressed {
		c.pressed = false
		c.send(protocol.NewFrame(protocol.PressureFrame))
	}
}

// holdsRows passes over the first frame, which may have been the last when it was released.
func (s *site) holdsRows() bool {
	return len(s.log) > 1 && slices.ContainsFunc(s.log[1:], func(e entry) bool { return e.frame.Rows > 0 })
}

// merge drives a root's or a combiner's machine.
type merge struct {
	*conn
	self    protocol.Task
	root    bool
	machine release.Merge
	inputs  []*input
	// It takes a turn only if it has been woken, or at wakeAt.
	woken, stopped bool
	wakeAt         time.Time

	operators
	results []byte
	drained []protocol.Frame
}

// operators is what a snapshot holds.
type operators struct {
	Watermark int64
	Open      []byte
	Closed    byte
}

type input struct {
	task   protocol.Task
	conn   *conn
	latest protocol.Release
}

func newMerge(c *conn) *merge {
	layout := c.hello.Layout
	m := &merge{conn: c, root: layout.IsRoot(c.hello.Task), woken: true, operators: operators{Watermark: batch.MinTime}}
	m.self, _ = layout.Find(c.hello.Task)
	var head *protocol.SnapshotHead
	if len(c.hello.Snapshot) > 0 {
		var state []byte
		head, state, _ = protocol.DecodeSnapshot(c.hello.Snapshot)
		m.operators, m.seen["restored"] = operators{Watermark: head.Watermark, Closed: state[0], Open: slices.Clone(state[1:])}, true
	}
	producers := layout.Producers(m.self.ID)
	if m.root {
		m.machine = release.NewRoot(m.now, producers, c.hello.Release, head, m.unbounded)
	} else {
		m.machine = release.NewCombiner(producers, c.hello.Release)
	}
	for _, t := range producers {
		m.inputs = append(m.inputs, &input{task: t, latest: protocol.NothingReleased()})
	}
	c.producer = &producerEnd{release: func(r protocol.Release) { m.tell(release.Released{Release: r}) }, lost: m.stop}
	c.producer.release(c.hello.Release)
	for i := range m.inputs {
		m.pull(i)
	}
	m.turn()
	return m
}

func (m *merge) pull(i int) {
	in, end := m.inputs[i], new(consumerEnd)
	end.frame = func(f protocol.Frame) {
		late := func(from, to int64) (rows int64) {
			for _, row := range f.Body {
				if from < m.due(row) && m.due(row) <= to {
					rows++
				}
			}
			return rows
		}
		for _, row := range f.Body {
			if !m.root || m.due(row) > m.Watermark {
				m.Open = append(m.Open, row)
			}
		}
		end.paused = true
		m.tell(release.Arrived{Input: i, Frame: &f, Size: len(f.Body), Late: late})
		if m.oneIn(2) {
			m.turn()
		}
	}
	end.lost = m.stop
	if in.task.Kind == protocol.KindSource {
		end.lost = func() { m.pull(i) }
	}
	hello := protocol.Hello{Layout: m.hello.Layout, Task: in.task.ID, Consumer: m.self.ID, After: m.machine.After(i), Release: in.latest}
	in.conn = m.dial(m.self.Node, in.task.Node, hello, end)
}

func (m *merge) stop() {
	m.stopped = true
	m.closeProducer()
	for _, in := range m.inputs {
		in.conn.closeConsumer()
	}
}

func (m *merge) turn() {
	if m.stopped || !m.woken && (m.wakeAt.IsZero() || m.now.Before(m.wakeAt)) {
		return
	}
	m.wakeAt = time.Time{}
	m.tell(release.Tick{MaxWait: m.maxWait, Size: len(m.Open)})
	advanced := release.Advanced{Size: len(m.Open), Deadline: batch.MaxTime, Hold: m.Watermark, Emitted: len(m.results) > 0, Frames: m.drained}
	for _, row := range m.Open {
		advanced.Deadline = min(advanced.Deadline, m.due(row))
	}
	if m.unbounded {
		advanced.Hold = batch.MinTime
	}
	m.tell(advanced)
	m.woken, m.drained = false, nil
}

func (m *merge) tell(message release.Message) {
	m.woken = true
	for _, action := range m.step(m.self.ID, m.machine, message) {
		switch a := action.(type) {
		case release.Advance:
			m.advance(a)
		case release.Send:
			m.emit(a)
		case release.Pass:
			in := m.inputs[a.Link]
			if in.latest = a.Release; in.conn != nil {
				in.conn.pass(a.Release)
			}
		case release.Proceed:
			if end := m.inputs[a.Input].conn.consumer; end != nil {
				end.paused = false
			}
		case release.Wake:
			m.wakeAt = a.At
		case release.Stop:
			m.stop()
		}
	}
}

func (m *merge) advance(a release.Advance) {
	slices.SortFunc(m.Open, func(a, b byte) int { return cmp.Compare(m.times[a], m.times[b]) })
	f := protocol.NewFrame(protocol.DataFrame)
	for ; len(m.Open) > 0 && m.due(m.Open[0]) <= a.To; m.Open = m.Open[1:] {
		row := m.Open[0]
		f.Body, f.Horizon = append(f.Body, row), m.due(row)
		if m.root && !a.Replay {
			m.results = append(m.results, row, m.Closed)
		}
		if m.unbounded {
			m.Closed++
		}
	}
	m.Watermark = a.To
	if !m.root {
		m.drained, m.seen["combined"] = []protocol.Frame{f}, true
	}
}

// emit sends a unit as a frame for each row, so that a link may break in the middle of it.
func (m *merge) emit(a release.Send) {
	if m.root && a.Frame.Kind == protocol.DataFrame {
		for result := range slices.Chunk(m.results, 2) {
			m.send(protocol.Frame{More: true, Rows: 1, Body: result})
		}
		m.results = nil
	}
	if a.Snapshot != nil {
		a.Frame.Snapshot, _ = protocol.EncodeSnapshot(a.Snapshot, append([]byte{m.Closed}, m.Open...))
	}
	m.send(a.Frame)
}

// home drives the sink's machine, and changes the layout at random.
type home struct {
	*world
	// These are on its disk, or in the target.
	state     protocol.SinkState
	layout    *protocol.Layout
	snapshots []snapshot
	target    []result
	plan      plan
	// replica is on another node. inherited is how many results were in the target when this home took over, and receipted has
	// the rows that a source then knew to be among them.
	replica   *replica
	inherited int
	receipted map[byte]bool

	machine  *release.Sink
	links    []*sinkLink
	arrivals []arrival
	written  bool
	unkept   bool
	pressed  bool
	// hellos has each connection that there has ever been.
	hellos []*conn
}

type replica struct {
	state     *protocol.SinkState
	layout    *protocol.Layout
	snapshots []snapshot
	plan      plan
}

type snapshot struct {
	input string
	data  []byte
}

// result is a row, and how many the root had closed before it.
type result struct{ row, before byte }

type plan struct {
	root, second, standby, combiner string // their nodes, if they exist
}

type sinkLink struct {
	*conn
	link release.Link
}

type arrival struct {
	release.Unit
	lost bool
}

func newHome(w *world) *home {
	h := &home{world: w, layout: new(protocol.Layout)}
	w.home = h
	h.boot()
	h.arrange(plan{root: pick(w, hosts)})
	return h
}

func (h *home) boot() {
	for _, l := range h.links {
		l.closeConsumer()
	}
	h.seen["written again"] = h.seen["written again"] || h.written && h.state.Pending != nil
	h.machine, h.links, h.arrivals, h.written = release.NewSink(h.state, h.layout, -1), nil, nil, false
	h.machine.KeepSnapshots()
	h.tell(release.Start{})
}

// lose destroys the home. Its successor has only the replica, and every task starts again for it.
func (h *home) lose() {
	h.receipted, h.inherited = map[byte]bool{}, len(h.target)
	for _, s := range h.sites {
		for row := range byte(len(h.times)) {
			h.receipted[row] = h.receipted[row] || h.due(row) <= s.receipt.Watermark
		}
		for _, e := range s.log {
			for _, row := range e.frame.Body {
				h.receipted[row] = h.receipted[row] || h.stateless && e.frame.Seq <= s.receipt.Through
			}
		}
		s.boot()
	}
	for _, m := range h.merges {
		m.stop()
	}
	term, from := protocol.Term{Number: h.state.Term.Number + 1}, h.replica
	if h.seen["lost home"] = true; from == nil {
		from = &replica{state: new(protocol.SinkState), layout: new(protocol.Layout), plan: plan{root: "x"}}
	} else {
		h.seen["lost home, with a snapshot"] = true
	}
	h.state, h.layout, h.snapshots, h.hellos, h.conns = from.state.Clone(), from.layout, slices.Clone(from.snapshots), nil, nil
	h.state.Term, h.plan = term, from.plan
	h.boot()
	h.arrange(from.plan)
}

func (h *home) rearrange() {
	p, node := h.plan, pick(h.world, hosts)
	switch choice := h.rng.IntN(6); {
	case choice == 0 && p.second == "" && p.combiner == "" && node != p.root:
		p.standby = node
	case choice <= 2 && p.standby != "":
		p.root, p.standby = p.standby, ""
	case choice == 1 && p.second == "" && h.maxWait == 0 && !h.pressed:
		p.combiner = node
	case choice == 2 && p.combiner == "" && !h.unbounded && h.maxWait == 0 && h.oneIn(2):
		p.second = node
	default:
		p.root = node
	}
	h.arrange(p)
}

func (h *home) arrange(p plan) {
	layout := new(protocol.Layout)
	var upstream []string
	add := func(t protocol.Task) string {
		layout.Tasks = append(layout.Tasks, t)
		return t.ID
	}
	for _, s := range h.sites {
		upstream = append(upstream, add(protocol.Task{ID: s.id, Kind: protocol.KindSource, Node: s.node}))
	}
	if !h.stateless {
		if p.combiner != "" {
			n := min(2, len(upstream))
			upstream = append(slices.Clone(upstream[n:]), add(protocol.Task{ID: "combiner", Kind: protocol.KindMerge, Node: p.combiner, Inputs: upstream[:n]}))
		}
		root := protocol.Task{ID: "root", Kind: protocol.KindMerge, Node: p.root, Inputs: upstream}
		other := root
		if p.second != "" {
			root.Shares, other.Shares, other.Share, other.ID, other.Node = 2, 2, 1, "second", p.second
		} else if p.standby != "" {
			other.ID, other.Node, other.StandbyOf = "standby", p.standby, "root"
		}
		if upstream = []string{add(root)}; other.ID != root.ID {
			upstream = append(upstream, add(other))
		}
	}
	add(protocol.Task{ID: protocol.SinkID, Kind: protocol.KindSink, Node: "hq", Inputs: upstream})
	standby, _ := h.machine.LinkTo("standby")
	if h.store(release.Arrange{Layout: layout}) {
		root, _ := h.machine.LinkTo("root")
		h.plan = p
		h.seen["took over"] = h.seen["took over"] || standby != 0 && root == standby
		h.seen["split"] = h.seen["split"] || p.second != "" && !h.stateless
	}
}

func (h *home) store(m release.Message) bool {
	change, ok := h.step("sink", h.machine, m)[0].(release.Store)
	if !ok {
		return false
	}
	if change.State != nil {
		h.state = *change.State
	}
	h.layout = cmp.Or(change.Layout, h.layout)
	h.tell(release.Stored{})
	return true
}

func (h *home) linkOf(link release.Link) int {
	return slices.IndexFunc(h.links, func(l *sinkLink) bool { return l.link == link })
}

func (h *home) tell(m release.Message) {
	for _, action := range h.step("sink", h.machine, m) {
		switch a := action.(type) {
		case release.Dial:
			h.pull(a)
		case release.HangUp:
			i := h.linkOf(a.Link)
			h.links[i].closeConsumer()
			h.links = slices.Delete(h.links, i, i+1)
		case release.Pass:
			h.links[h.linkOf(a.Link)].pass(a.Release)
		case release.Keep:
			h.unkept = true
		case release.DropSnapshots:
			for i := range h.snapshots {
				if s := &h.snapshots[i]; s.input == a.Input && uint64(i+1) < a.Before {
					s.data = nil
				}
			}
		}
	}
}

func (h *home) pull(d release.Dial) {
	hello := protocol.Hello{Layout: h.layout, Task: d.Task.ID, Consumer: protocol.SinkID, After: d.From.Seq, Release: d.Release}
	if d.From.Snapshot > 0 {
		if hello.Snapshot = h.snapshots[d.From.Snapshot-1].data; hello.Snapshot == nil {
			h.fail("the snapshot of %s is missing", d.Task.ID)
		}
	}
	var unit release.Unit
	frame := func(f protocol.Frame) {
		switch f.Kind {
		case protocol.GreetingFrame:
			h.tell(release.Greeted{Link: d.Link, Present: true})
			if f.Receipt == nil || f.Receipt.Through <= d.From.Seq {
				return
			}
		case protocol.PressureFrame:
			h.pressed = true
			return
		}
		unit.Bodies, unit.Rows = append(unit.Bodies, f.Body), unit.Rows+int64(f.Rows)
		if f.More {
			return
		}
		unit.Link, unit.Input, unit.End = d.Link, protocol.CutID(d.Task), f
		if len(f.Snapshot) > 0 {
			h.snapshots = append(h.snapshots, snapshot{unit.Input, f.Snapshot})
			unit.Snapshot = uint64(len(h.snapshots))
		}
		h.arrivals, unit = append(h.arrivals, arrival{Unit: unit}), release.Unit{}
	}
	lost := func() {
		h.tell(release.Greeted{Link: d.Link})
		h.arrivals = append(h.arrivals, arrival{Unit: release.Unit{Link: d.Link}, lost: true})
	}
	h.links = append(h.links, &sinkLink{h.dial("hq", d.Task.Node, hello, &consumerEnd{frame: frame, lost: lost}), d.Link})
}

// turn writes what was committed, and then commits what has come, so that a crash may fall between any two steps.
func (h *home) turn() {
	if p := h.plan; h.pressed && p.combiner != "" {
		p.combiner = ""
		h.arrange(p)
	}
	if d := h.state.Pending; d != nil && !h.written {
		h.write(d)
		h.written = true
		h.tell(release.Delivered{})
	}
	if h.unkept && h.oneIn(3) {
		h.replica, h.unkept = &replica{h.machine.Written(), h.layout, slices.Clone(h.snapshots), h.plan}, false
		h.tell(release.Kept{State: h.replica.state})
	}
	if h.oneIn(8) {
		return
	}
	arrivals := h.arrivals
	h.arrivals, h.written = nil, true
	var units []release.Unit
	for _, a := range arrivals {
		if !a.lost {
			units = append(units, a.Unit)
			h.seen["fenced unit"] = h.seen["fenced unit"] || h.linkOf(a.Link) < 0
		}
	}
	if len(units) > 0 {
		h.store(release.Gathered{Units: units, Mark: binary.AppendUvarint(nil, uint64(len(h.target)))})
		h.written = false
	}
	for _, a := range arrivals {
		if a.lost {
			h.tell(release.Lost{Link: a.Link})
		}
	}
}

// write does as a file's sink does: it goes back to the mark.
func (h *home) write(d *protocol.Delivery) {
	mark, _ := binary.Uvarint(d.Mark)
	h.target = h.target[:mark]
	width := 2
	if h.stateless {
		width = 1
	}
	for _, u := range d.Units {
		for r := range slices.Chunk(slices.Concat(u.Bodies...), width) {
			if h.receipted[r[0]] || slices.ContainsFunc(h.target[h.inherited:], func(earlier result) bool { return earlier.row == r[0] }) {
				h.fail("row %d was written twice", r[0])
			}
			h.target = append(h.target, result{r[0], r[width-1]})
		}
	}
}

func (h *home) own() protocol.Counters { return h.state.Own() }

// results leaves out those that a new home has repeated.
func (h *home) results() (distinct []result) {
	for _, r := range h.target {
		if !slices.Contains(distinct, r) {
			distinct = append(distinct, r)
		}
	}
	return distinct
}

func (h *home) whole() bool {
	return len(h.target)+int(h.own().Late) >= len(h.times) && len(h.results())+int(h.own().Late) >= len(h.times)
}

func (h *home) check() {
	own := h.own()
	if h.state.Term.Number > 0 {
		h.seen["repeated"] = len(h.results()) < len(h.target)
	}
	h.target = h.results()
	h.seen["late"] = own.Late > 0
	if len(h.target)+int(own.Late) != len(h.times) || own.Late > 0 && h.maxWait == 0 || own.Gaps > 0 {
		h.fail("of %d rows, %d were written and %d late, with %d gaps", len(h.times), len(h.target), own.Late, own.Gaps)
	}
	for i, r := range h.target {
		if h.unbounded && int(r.before) != i {
			h.fail("result %d counts %d rows before it", i, r.before)
		}
	}
	maps.DeleteFunc(h.seen, func(_ string, happened bool) bool { return !happened })
}
