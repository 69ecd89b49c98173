package home

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/merge"
)

// reviewRig has a merge on near, whose sources are as far from it as slow says, and 30 ms from next.
type reviewRig struct {
	reviewer *Reviewer
	placer   place.Placer
	slow     time.Duration
	probes   int
	reports  int
	settling bool
	now      time.Time
}

func newReviewRig(t *testing.T) *reviewRig {
	overlay, err := place.NewOverlay([]place.Node{{Name: "a"}, {Name: "b"}, {Name: "near"}, {Name: "next"}, {Name: "hq"}})
	if err != nil {
		t.Fatal(err)
	}
	r := &reviewRig{reviewer: new(Reviewer), slow: 10 * time.Millisecond, now: time.Unix(1e9, 0)}
	r.placer = place.Placer{Overlay: overlay, Probe: func(pairs []place.Pair) (rtts []time.Duration) {
		for _, pair := range pairs {
			rtt := 200 * time.Millisecond
			if source := min(pair.A, pair.B); source == "a" || source == "b" {
				rtt = map[string]time.Duration{"near": r.slow, "next": 30 * time.Millisecond, "hq": rtt, "b": rtt}[max(pair.A, pair.B)]
			}
			rtts = append(rtts, rtt)
		}
		r.probes += len(pairs)
		return rtts
	}}
	return r
}

// review goes on for a while at the given rate of each stream, and returns the first move proposed.
func (r *reviewRig) review(length time.Duration, rate float64) string {
	layout := &protocol.Layout{Tasks: []protocol.Task{
		{ID: "a", Node: "a"}, {ID: "b", Node: "b"}, {ID: "merge", Node: "near", Inputs: []string{"a", "b"}}, {ID: "sink", Node: "hq", Inputs: []string{"merge"}},
	}}
	flow := task.Flow{Rate: rate}
	report := merge.Report{Sent: flow, Received: map[string]task.Flow{"a": flow, "b": flow}}
	for end := r.now.Add(length); r.now.Before(end); r.now = r.now.Add(reviewInterval) {
		if !r.reviewer.Due(report, stateLimit, r.now) {
			continue
		}
		r.reports++
		request := ReviewRequest{Task: "merge", Allowed: []string{"a", "b", "near", "next", "hq"}, Settling: r.settling}
		if proposal := r.reviewer.Propose(r.placer, layout, report, request, r.now); proposal.Hosts != nil {
			return proposal.Hosts["merge"]
		}
	}
	return ""
}

func TestAHostProposesAMoveOnlyForAChangeThatLasts(t *testing.T) {
	r := newReviewRig(t)
	steady := r.review(time.Minute, 1000)
	r.slow = 300 * time.Millisecond
	spike := r.review(6*time.Second, 1000)
	r.slow = 10 * time.Millisecond
	calm := r.review(time.Minute, 1000)
	r.slow = 300 * time.Millisecond
	if lasting := r.review(16*time.Second, 1000); steady+spike+calm != "" || lasting != "next" {
		t.Errorf("it proposed %q, %q, %q and %q", steady, spike, calm, lasting)
	}
}

func TestOnlyAFirstPlacementGivesWayToASmallGain(t *testing.T) {
	for settling, want := range map[bool]string{true: "next", false: ""} {
		r := newReviewRig(t)
		r.slow, r.settling = 40*time.Millisecond, settling // next is 7% better
		if got := r.review(settleFor, 1000); got != want {
			t.Errorf("with settling %v, it proposed %q", settling, got)
		}
	}
}

func TestAQueryThatSendsLittleIsMeasuredSeldom(t *testing.T) {
	const rate = 20
	r := newReviewRig(t)
	r.review(time.Hour, rate)
	if spent, sent := (r.probes+r.reports*reportProbes)*probeBytes, 3*rate*3600; r.probes == 0 || spent > sent/2 {
		t.Errorf("probes took %d bytes, for %d of data", spent, sent)
	}
}

func TestAQuietTaskIsNeverReportedAndALargeOneSoon(t *testing.T) {
	r := newReviewRig(t)
	if r.review(time.Hour, 1); r.reports+r.probes > 0 {
		t.Errorf("it sent %d reports and %d probes", r.reports, r.probes)
	}
	r.review(reviewInterval, 20)
	for state, want := range map[int]bool{0: false, stateLimit: true} {
		r.now = r.now.Add(reviewInterval)
		if got := r.reviewer.Due(merge.Report{State: state, Sent: task.Flow{Rate: 20}}, stateLimit, r.now); got != want {
			t.Errorf("with a state of %d, that it is due is %v", state, got)
		}
	}
}
