package home

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
)

// Measuring must not cost more than it can save, so a query that sends little is measured seldom.
const (
	// probeBytes is about what it takes to have one pair measured.
	probeBytes = 200
	// reportProbes is about what a report and its review take, counted in probes.
	reportProbes = 2
	// probeShare is the part of a query's own traffic that may go on checking its links, and again on routine searches.
	probeShare = 0.2
	// settlingShare takes its place while a first placement is on trial.
	settlingShare = 2
	// searchProbes is how many pairs a search measures for each task.
	searchProbes = 100
	// idleRate is the bytes a second under which a task is left alone.
	idleRate = 10
	// drift is the change in its links' round trips that sets off a search at once.
	drift = 0.08
)

// ReviewRequest asks a host to reconsider one of its tasks.
type ReviewRequest struct {
	Query string `json:"query"`
	Task  string `json:"task"`
	// Combiners are its inputs that may move with it. Moved one at a time, a combiner and its root would hold each other in place.
	Combiners []string `json:"combiners,omitempty"`
	Allowed   []string `json:"allowed"`
	// Settling says that the tasks are where guessed rates and first measurements put them, a short while ago.
	Settling bool `json:"settling,omitempty"`
	// Urgent says that a source is waiting for the answer, and will shed unless something moves.
	Urgent bool `json:"urgent,omitempty"`
	// Cores is what the task and its combiners use.
	Cores    map[string]float64 `json:"cores,omitempty"`
	Shortage Shortage           `json:"shortage"`
}

// Proposal is a host's answer. Hosts is empty if the tasks should stay.
type Proposal struct {
	Hosts  map[string]string `json:"hosts,omitempty"`
	Reason string            `json:"reason,omitempty"`
	// Relief says that the move is away from a shortage.
	Relief bool `json:"relief,omitempty"`
}

// Reviewer is a host's side of the reviews of one task. Its zero value is ready to use, and it is safe for concurrent use.
type Reviewer struct {
	// mu is held for the whole of a routine review, which may wait for probes. Nothing waits for it.
	mu                        sync.Mutex
	watch                     place.Watch
	checkedAt, searchedAt     time.Time
	reportedAt, settlingUntil time.Time
	// rtts is the round trips of the task's streams at the last search.
	rtts []time.Duration
}

// Due reports whether the home is to be sent the task's report now, which has it ask for a review. That is when the task's
// traffic has paid for one, while a better host is on trial, and while the task's state is large.
func (r *Reviewer) Due(report merge.Report, stateLimit int, now time.Time) bool {
	if !r.mu.TryLock() {
		return false
	}
	defer r.mu.Unlock()
	budget, since := probeShare*traffic(report), min(now.Sub(r.reportedAt), now.Sub(r.checkedAt))
	if now.Before(r.settlingUntil) {
		budget = settlingShare * traffic(report)
	}
	paid := since.Seconds()*budget >= float64((len(report.Received)+1+reportProbes)*probeBytes)
	if traffic(report) < idleRate || now.Sub(r.reportedAt) < reviewInterval || !paid && r.watch.Hosts == nil && !isLarge(report.State, stateLimit) {
		return false
	}
	r.reportedAt = now
	return true
}

// Propose places a task afresh from the rates that its host has measured, with its other neighbours where they are.
func (r *Reviewer) Propose(placer place.Placer, layout *protocol.Layout, report merge.Report, request ReviewRequest, now time.Time) Proposal {
	if request.Urgent {
		r = new(Reviewer) // it must not wait for a routine review
	}
	if !r.mu.TryLock() {
		return Proposal{}
	}
	defer r.mu.Unlock()
	r.settlingUntil = time.Time{}
	if request.Settling {
		r.settlingUntil = now.Add(settleFor)
	}
	t, _ := layout.Find(request.Task)
	q, total := neighbourhood(layout, report, request)
	short := request.Shortage.constrain(&placer, &q)
	policy, budget := place.DefaultPolicy(), probeShare*total
	if short != "" {
		policy = reliefPolicy(report.State, total, request.Urgent)
	} else if request.Settling {
		// A gain left just under the threshold would pass it one day by chance, so it is taken now.
		policy.MinGain, policy.Evidence, budget = policy.MinGain/2, policy.Evidence/2, settlingShare*total
	}
	switch {
	case !optimises(placer) || total < idleRate || request.Urgent && policy.Dwell > 0:
		return Proposal{}
	case short != "" && !avoidable(placer, q):
		r.watch = place.Watch{}
		return Proposal{}
	case !request.Urgent && r.watch.Hosts == nil && !r.worthSearching(placer, q, total, budget, now):
		return Proposal{}
	}
	verdict, watch, err := placer.Review(q, map[string]int64{t.ID: int64(report.State)}, policy, now, r.watch)
	r.watch = watch
	if err != nil || !verdict.Move {
		return Proposal{}
	}
	return Proposal{Hosts: verdict.Hosts, Reason: cmp.Or(short, verdict.Reason), Relief: short != ""}
}

// The other algorithms are yardsticks, so they place one merge and leave it there.
func optimises(placer place.Placer) bool {
	return placer.Algorithm == "" || placer.Algorithm == place.Probed
}

// worthSearching measures only the links in use, and reports whether they have changed or a routine search is due.
// budget is the bytes a second that measuring may take.
func (r *Reviewer) worthSearching(placer place.Placer, q place.Query, rate, budget float64, now time.Time) bool {
	affordable := func(probes int, since time.Time) bool {
		return now.Sub(since).Seconds()*budget >= float64(probes*probeBytes)
	}
	if !affordable(len(q.Streams), r.checkedAt) {
		return false
	}
	r.checkedAt = now
	rtts, err := placer.Measure(q)
	before, change := 0.0, 0.0
	for i := 0; i < len(rtts) && len(r.rtts) == len(rtts); i++ {
		before += q.Streams[i].Rate * r.rtts[i].Seconds()
		change += q.Streams[i].Rate * math.Abs((rtts[i] - r.rtts[i]).Seconds())
	}
	// A millisecond on a local network is a large share, and not worth a search.
	changed := change > max(drift*before, rate*time.Millisecond.Seconds()) || (err == nil) != (r.rtts != nil)
	free := slices.DeleteFunc(slices.Clone(q.Operators), func(o place.Operator) bool { return o.Pin != "" })
	if !changed && !affordable(len(free)*searchProbes, r.searchedAt) {
		return false
	}
	r.searchedAt, r.rtts = now, rtts
	return true
}

// neighbourhood describes a task and its streams for the placer, and returns their summed rate. A stream that is held back
// counts at the rate that it would have otherwise, and the output grows with it.
func neighbourhood(layout *protocol.Layout, report merge.Report, request ReviewRequest) (q place.Query, total float64) {
	t, _ := layout.Find(request.Task)
	free := func(t protocol.Task) place.Operator {
		return place.Operator{Name: t.ID, Current: t.Node, Allowed: request.Allowed, Demand: request.Cores[t.ID]}
	}
	add := func(other protocol.Task, from, to string, rate float64) {
		operator := place.Operator{Name: other.ID, Pin: other.Node}
		if slices.Contains(request.Combiners, other.ID) {
			operator = free(other)
		}
		rate = max(rate, request.Shortage.Wanted[from])
		q.Operators, q.Streams, total = append(q.Operators, operator), append(q.Streams, place.Stream{From: from, To: to, Rate: rate}), total+rate
	}
	q.Operators = append(q.Operators, free(t))
	for _, other := range layout.Tasks {
		if slices.Contains(other.Inputs, t.ID) && t.StandbyOf != "" {
			add(other, t.ID, other.ID, report.Sent.Rate)
		} else if slices.Contains(other.Inputs, t.ID) {
			add(other, t.ID, other.ID, request.Shortage.output(report))
		} else if rate := report.Received[other.ID].Rate; slices.Contains(t.Inputs, other.ID) {
			add(other, other.ID, t.ID, rate)
			// A combiner is there because its inputs share their keys, so each sends about what the combiner does.
			for i := 0; i < len(other.Inputs) && slices.Contains(request.Combiners, other.ID); i++ {
				source, _ := layout.Find(other.Inputs[i])
				add(source, source.ID, other.ID, rate)
			}
		}
	}
	return q, total
}
