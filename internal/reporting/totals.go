package reporting

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/source"
)

// examplesPerTask is how many of a source's latest bad rows its task shows.
const examplesPerTask = 5

// queryTotals is a query's status while it is being added up. One that runs on each node has several homes.
type queryTotals struct {
	status.Query
	Assembler
	record            *deploy.Query
	counters          protocol.Counters
	emitted, queued   int64
	lag               time.Duration
	sources, covered  int
	offered, admitted float64
	leastAdmitted     float64 // by the source that names the bottleneck
	watermark         int64
	// A stop keeps a home from delivering any results. Warnings are the other reasons.
	stops, warnings []string
	faults          []string
	examples        [][]string // by source
	sinkNotes       []string
}

func (a Assembler) query(record *deploy.Query) status.Query {
	t := queryTotals{Assembler: a, record: record, watermark: batch.MaxTime, Query: status.Query{
		Name: record.Name, Home: record.Home, Term: record.Term, WaitingFor: []string{}, Tasks: []status.Task{}, Moves: []status.Move{}, Admitted: 1, Coverage: 1,
	}}
	homes := record.Homes()
	for _, name := range slices.Sorted(maps.Keys(a.Reports)) {
		if record.Local() && a.part(name, record.ID).Home != nil && !slices.Contains(homes, name) {
			homes = append(homes, name)
		}
		t.addTraffic(name)
	}
	if record.Local() {
		homes = slices.DeleteFunc(homes, a.hasLeft)
		for _, final := range a.Revoked[record.ID] {
			t.counters, t.emitted = t.counters.Plus(final.Counters), t.emitted+final.Emitted
		}
	}
	var states []string
	delivering := false
	for _, home := range homes {
		stops := len(t.stops)
		states = append(states, t.addHome(home))
		delivering = delivering || len(t.stops) == stops
	}
	if len(homes) == 0 {
		t.stops = append(t.stops, noSource)
	}
	// The first of these that any home is in speaks for them all.
	t.State = status.Starting
	for _, state := range []string{status.Finished, status.Running, status.Starting, status.Waiting, status.Failed} {
		if slices.Contains(states, state) {
			t.State = state
		}
	}
	if t.Health, t.Reasons = status.OK, firstOfEach(t.stops, t.warnings); !delivering {
		t.Health = status.Failing
	} else if len(t.Reasons) > 0 {
		t.Health = status.Warning
	}
	return t.finish()
}

func (a Assembler) hasLeft(node string) bool {
	m, _ := a.member(node)
	return m.State == membership.Left
}

const noSource = "no node matches its source"

func (t *queryTotals) finish() status.Query {
	if t.State == status.Finished {
		t.lag, t.queued = 0, 0
	}
	t.Rows, t.LagMS = rowsOf(t.counters), t.lag.Milliseconds()
	t.Rows.Emitted, t.Rows.Queued = t.emitted, t.queued
	if t.offered > 0 {
		t.Admitted = t.admitted / t.offered
	}
	if t.sources > 0 {
		t.Coverage = float64(t.covered) / float64(t.sources)
	}
	if t.watermark != batch.MaxTime && t.watermark != batch.MinTime {
		t.Watermark = time.Unix(0, t.watermark).UTC()
	}
	slices.Sort(t.WaitingFor)
	t.WaitingFor = slices.Compact(t.WaitingFor)
	// A noisy node must not hide the others' bad rows.
	var examples []string
	for _, notes := range t.examples {
		examples = append(examples, latest(notes, max(1, (maxListed-len(t.faults))/len(t.examples)))...)
	}
	t.Problems = firstOfEach(t.faults, examples, t.sinkNotes)
	return t.Query
}

func latest(notes []string, n int) []string { return notes[max(0, len(notes)-n):] }

func rowsOf(c protocol.Counters) status.Rows {
	rows := status.Rows{Read: c.Read, Rejected: c.Rejected, Errors: c.Errors, Late: c.Late, Shed: c.Shed}
	if c.Gaps == 0 {
		rows.Lost = &c.Lost
	}
	if c.Rereads == 0 {
		rows.Repeated = &c.Repeated
	}
	return rows
}

func (t *queryTotals) addTraffic(node string) {
	relay := status.Task{ID: "relay-" + node, Kind: "relay", Node: node, Reason: "the direct link is down or too thin"}
	for _, traffic := range t.Reports[node].Traffic {
		if traffic.Query != t.Name {
			continue
		}
		if t.NetworkBytes += traffic.Bytes; traffic.Relayed {
			relay.Bytes, relay.RTTMS = relay.Bytes+traffic.Bytes, t.rtt(node, traffic.To)
		}
	}
	if relay.Bytes > 0 {
		t.Tasks = append(t.Tasks, relay)
	}
}

// homeTotals adds what runs under one home.
type homeTotals struct {
	*queryTotals
	home    string
	report  *HomeReport
	read    protocol.Counters
	waiting []string
	// graveEnd is where the next of the graver warnings goes, ahead of the rest.
	graveEnd int
	// unopened has the nodes that answer, and do not run their source.
	unopened []string
	// Of its feeders, some are spoiled: out of reach, blind, or with no row that counts. Others are quiet.
	feeders, spoiled, quiet int
	useless                 bool
}

// addHome returns the home's state.
func (t *queryTotals) addHome(home string) string {
	h := homeTotals{queryTotals: t, home: home, report: t.part(home, t.record.ID).Home}
	if h.report == nil {
		h.report = t.standIn(t.record, home)
	}
	sink := h.report.Sink
	h.addSinkFaults()
	warnings, queued := len(t.warnings), t.queued
	h.graveEnd = warnings
	for _, placed := range h.report.Tasks {
		h.addTask(placed)
	}
	// A home that is out of reach may have no source that has been heard.
	if h.feeders == 0 && !h.reachable(home) && !sink.Finished {
		t.sources++
	}
	// A quiet site beside one that sends only bad rows does not make up for it.
	if h.feeders > 0 && !sink.Finished && (h.spoiled == h.feeders || h.useless && h.spoiled+h.quiet == h.feeders) {
		t.stops, t.warnings = append(t.stops, t.warnings[warnings:]...), t.warnings[:warnings]
	} else if h.feeders == 0 && sink.Greeted > 0 && !sink.Finished {
		t.stops = append(t.stops, noSource)
	}
	found := sinkFindings(sink)
	if h.warn(home, found); useless(sink.Recent) && !sink.Finished {
		t.stops = append(t.stops, home+": "+found[0].text)
	}
	if !t.record.Local() {
		h.read = h.read.Plus(t.revokedTotal(t.record))
	}
	t.counters = t.counters.Plus(h.read.Max(sink.Counters)).Plus(sink.Own).Plus(protocol.Counters{Repeated: sink.Repeated})
	t.queued -= min(sink.Spooled, t.queued-queued)
	t.emitted, t.queued, t.lag = t.emitted+sink.Emitted, t.queued+sink.Queued, max(t.lag, sink.Lag)
	t.Weight, t.Moves, t.watermark = max(t.Weight, h.report.Weight), append(t.Moves, h.report.Moves...), min(t.watermark, sink.Watermark)
	t.sinkNotes, t.Within = append(t.sinkNotes, sink.Notes...), string(h.report.Within)
	if until := sink.Until; until != nil && *until != batch.MinTime && *until != batch.MaxTime {
		t.CutOver = time.Unix(0, *until).UTC()
	}
	state := h.state()
	if state == status.Starting {
		t.warnings = append(t.warnings, home+": the query is starting")
		return state
	}
	for _, node := range h.unopened {
		t.warnings = append(t.warnings, node+": its source has not started")
	}
	return state
}

// addSinkFaults notes what keeps the home itself from delivering.
func (h *homeTotals) addSinkFaults() {
	sink := h.report.Sink
	if sink.Failure != "" {
		h.Error = sink.Failure
		h.stops = append(h.stops, h.home+": the query has failed: "+sink.Failure)
	}
	if !h.reachable(h.home) && !sink.Finished {
		h.stops = append(h.stops, h.outage(h.home))
	}
	faults := []string{h.stall(h.home, h.record), h.report.Predecessor}
	if sink.Trouble != "" && sink.Failure == "" && h.reachable(h.home) {
		faults = append(faults, "the sink is failing: "+sink.Trouble)
	} else if sink.Stuck > stuckAfter && h.reachable(h.home) {
		faults = append(faults, fmt.Sprintf("the sink has taken no results for %s", sink.Stuck.Round(time.Second)))
	}
	for _, fault := range faults {
		if fault != "" {
			h.stops, h.faults = append(h.stops, h.home+": "+fault), append(h.faults, h.home+": "+fault)
		}
	}
}

// outage counts the time for which a node has been out of reach as lag, and describes it.
func (t *queryTotals) outage(node string) string {
	m, _ := t.member(node)
	t.lag = max(t.lag, m.Silence)
	if m.Mismatch != "" {
		return m.Mismatch
	}
	if m.Silence < time.Second {
		return node + " does not answer"
	}
	if m.LastContact.IsZero() { // it may have been down long before this node started
		return fmt.Sprintf("%s has been unreachable for at least %s", node, m.Silence.Round(time.Second))
	}
	return fmt.Sprintf("%s has been unreachable for %s", node, m.Silence.Round(time.Second))
}

func (h *homeTotals) warn(node string, found []finding) {
	for _, f := range found {
		h.warnings = append(h.warnings, node+": "+f.text)
	}
}

// holdUp notes a node that sends nothing. That stops all results, if they wait for every source without end.
func (h *homeTotals) holdUp(reason string) {
	if h.report.Gathers && !h.report.HasDeadline {
		h.stops = append(h.stops, reason)
	} else {
		h.warnings, h.graveEnd = slices.Insert(h.warnings, h.graveEnd, reason), h.graveEnd+1
	}
}

func (h *homeTotals) addTask(placed protocol.Task) {
	described, part := h.task(placed, h.report), h.part(placed.Node, h.record.ID)
	stall := h.stall(placed.Node, h.record)
	if stall != "" && placed.Kind != protocol.KindSink && !h.report.Sink.Finished {
		h.faults, h.waiting = append(h.faults, placed.Node+": "+stall), append(h.waiting, placed.Node)
		h.holdUp(placed.Node + ": " + stall)
	}
	if stale := placed.Node + ": " + part.Stale; part.Stale != "" && !slices.Contains(h.warnings, stale) {
		h.warnings = append(h.warnings, stale)
	}
	switch placed.Kind {
	case protocol.KindSource:
		h.addSource(&described, placed, part, stall != "")
	case protocol.KindSink:
		h.describeSink(&described)
	default:
		h.addMerge(&described, placed, part)
	}
	h.Tasks = append(h.Tasks, described)
}

func (h *homeTotals) describeSink(described *status.Task) {
	if h.record.Local() {
		described.ID += "-" + h.home
	}
	if h.part(h.home, h.record.ID).Home == nil {
		return
	}
	sink := h.report.Sink
	own := sink.Own.Plus(protocol.Counters{Repeated: sink.Repeated})
	for _, placed := range h.report.Tasks {
		own.Late -= sink.Misses[placed.ID].Late // they are shown at their source
	}
	if sink.Trouble != "" {
		described.Problems = []string{sink.Trouble}
	}
	described.Rows = new(rowsOf(own))
	described.Rows.Emitted, described.Rows.Queued = sink.Emitted, sink.Queued
}

func (h *homeTotals) addMerge(described *status.Task, placed protocol.Task, part QueryReport) {
	active := placed.StandbyOf == "" && !h.report.Sink.Finished
	if active && !placed.Fixed && !h.reachable(placed.Node) {
		h.stops = append(h.stops, h.outage(placed.Node))
	}
	for _, free := range part.Merges {
		if free.Task != placed.ID {
			continue
		}
		described.Bytes, described.BytesPerSecond, described.StateBytes = free.Sent.Bytes, free.Sent.Rate, int64(free.State)
		awaited := slices.DeleteFunc(slices.Clone(free.WaitingFor), func(node string) bool { return free.Waited <= stuckAfter && h.pauses(node) })
		if h.waiting = append(h.waiting, awaited...); !active || free.Stopped {
			continue
		}
		h.queued, h.lag = h.queued+free.Queued, max(h.lag, free.Waited)
		for _, node := range awaited {
			switch reason := "results are waiting for " + node; {
			case !h.reachable(node):
			case free.Waited > stuckAfter:
				h.holdUp(reason)
			default:
				h.warnings = append(h.warnings, reason)
			}
		}
	}
}

// pauses reports whether all is well with a node, except that it has no new rows. That is nothing to page for.
func (h *homeTotals) pauses(node string) bool {
	sources := h.part(node, h.record.ID).Sources
	return h.reachable(node) && len(sources) > 0 && !slices.ContainsFunc(sources, func(s source.Report) bool { return !s.Ended && !pausing(s) })
}

func (h *homeTotals) addSource(described *status.Task, placed protocol.Task, part QueryReport, stalled bool) {
	source, heard := part.source(placed.ID)
	miss := h.report.Sink.Misses[placed.ID]
	if _, revoked := h.Revoked[h.record.ID][placed.NodeID]; heard && !revoked {
		h.read = h.read.Plus(source.Counters)
	}
	if heard {
		h.describeSource(described, source, miss)
	}
	h.sources, h.feeders = h.sources+1, h.feeders+1
	if missed(miss, h.Now) {
		h.warnings = append(h.warnings, placed.Node+": results have gone out without its rows, as it missed max_wait")
	}
	reached, found := h.reachable(placed.Node), sourceFindings(source)
	if h.report.Sink.Finished {
		// A source that has not ended is read past a LIMIT, and nothing that it finds now is in the results.
		if !reached || !source.Ended {
			found = lastingFindings(source, h.Now)
		}
		if h.warn(placed.Node, slices.DeleteFunc(found, func(f finding) bool { return f.cause == "lag" })); !miss.Behind() {
			h.covered++
		}
		return
	}
	switch {
	case !reached:
		described.Condition = "unreachable"
		h.holdUp(h.outage(placed.Node))
		found = lastingFindings(source, h.Now)
	case described.Condition == "failing":
		h.holdUp(placed.Node + ": " + found[0].text)
	case !heard && !stalled:
		h.unopened = append(h.unopened, placed.Node)
	}
	if h.warn(placed.Node, found); h.report.Gathers && (!reached || described.Condition == "failing") {
		h.waiting = append(h.waiting, placed.Node)
	}
	if miss.Behind() {
		h.lag = max(h.lag, h.Now.Sub(miss.Since))
	}
	switch {
	case !reached || stalled || blind(source):
		h.spoiled++
		return
	case useless(source.Recent) && (!source.KeepsRejects || source.Recent.Rejected == 0):
		h.spoiled, h.useless = h.spoiled+1, true
	case source.Recent.Read == 0:
		h.quiet++
	}
	if heard && !miss.Behind() && h.reachable(h.home) {
		h.covered++
	}
}

func (h *homeTotals) describeSource(described *status.Task, source source.Report, miss protocol.Miss) {
	described.Bytes, described.BytesPerSecond = source.Sent.Bytes, source.Sent.Rate
	described.RawBytes, described.RawBytesPerSecond = source.Counters.RawBytes, source.Raw.Rate
	described.Condition, described.Problems = source.Condition.State, latest(source.Notes, examplesPerTask)
	described.Rows = new(rowsOf(source.Counters.Plus(protocol.Counters{Late: miss.Late})))
	if !h.report.Sink.Finished {
		described.Rows.Queued = source.Queued
	}
	if len(source.Helpers) > 0 {
		described.Reason += "; it is short of CPU, and hands rows to " + strings.Join(source.Helpers, ", ")
	}
	if described.Node != h.home {
		h.ShippedBytes += source.Shipped
	}
	if source.Bottleneck != "" && (h.Bottleneck == "" || source.Admitted < h.leastAdmitted) {
		h.Bottleneck, h.leastAdmitted = source.Bottleneck, source.Admitted
	}
	h.queued, h.lag = h.queued+described.Rows.Queued, max(h.lag, source.Lag, source.Age)
	h.offered, h.admitted = h.offered+source.Raw.Rate, h.admitted+source.Raw.Rate*source.Admitted
	if len(source.Notes) > 0 {
		h.examples = append(h.examples, source.Notes)
	}
	if source.Condition.Detail != "" {
		h.faults = append(h.faults, described.Node+": "+source.Condition.State+": "+source.Condition.Detail)
	}
}

func (h *homeTotals) state() string {
	sink := h.report.Sink
	switch {
	case sink.Failure != "":
		return status.Failed
	case sink.Finished:
		return status.Finished
	case !h.reachable(h.home):
		h.waiting = append(h.waiting, h.home)
	case sink.Trouble != "":
		return status.Waiting
	}
	if h.WaitingFor = append(h.WaitingFor, h.waiting...); len(h.waiting) > 0 {
		return status.Waiting
	}
	// A source that is offline does not keep a query from running. A merge that is not yet in place does.
	if sink.Greeted == 0 || slices.ContainsFunc(h.report.Tasks, func(placed protocol.Task) bool {
		return slices.Contains(sink.Absent, placed.ID) && (placed.Free() || h.reachable(placed.Node))
	}) {
		return status.Starting
	}
	return status.Running
}
