package home

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/task/merge"
)

const (
	// reliefRoom is how many times as much a task must be able to get elsewhere, if it cannot get all that it needs.
	reliefRoom = 1.5
	// A state is light up to this many bytes, or this long's worth of its task's traffic.
	lightState, lightTraffic = 8 << 20, time.Minute
)

// constrain tells the placer what a shortage rules out for the first operator and its combiners. It says what the current hosts are short of, if anything.
func (s Shortage) constrain(placer *place.Placer, q *place.Query) (cause string) {
	hosts, inUse := map[string]string{}, map[[2]string]float64{}
	for i := range q.Operators {
		operator := &q.Operators[i]
		hosts[operator.Name] = operator.Pin + operator.Current
		if operator.Pin == "" && slices.Contains(s.Starved, operator.Name) {
			operator.Demand, operator.Avoid = reliefRoom*operator.Demand, []string{operator.Current}
			cause = operator.Current + " was short of CPU"
		}
	}
	for _, stream := range q.Streams {
		inUse[[2]string{hosts[stream.From], hosts[stream.To]}] += stream.Rate
	}
	if len(s.Limits) == 0 {
		return cause
	}
	bandwidth := func(from, to string) (float64, bool) {
		limit, known := s.limit(from, to)
		if !limit.Binding {
			// It has widened, if it now carries more.
			limit.Rate = max(limit.Rate, inUse[[2]string{from, to}])
		}
		return limit.Rate, known
	}
	overload := 1.0 // of the link that takes the output
	for _, stream := range q.Streams {
		from, to := hosts[stream.From], hosts[stream.To]
		if limit, known := bandwidth(from, to); known && from != to && inUse[[2]string{from, to}] > limit {
			cause = fmt.Sprintf("the link from %s to %s was too thin", from, to)
			if stream.From == q.Operators[0].Name {
				overload = max(overload, inUse[[2]string{from, to}]/max(limit, idleRate))
			}
		}
	}
	// An output that does not fit holds back every source, so any hosts whose links are less overloaded do better.
	for allowed := 1.0; ; allowed *= reliefRoom {
		placer.Bandwidth = func(from, to string) (float64, bool) {
			limit, known := bandwidth(from, to)
			return allowed * limit, known
		}
		if allowed*reliefRoom*reliefRoom > overload || avoidable(*placer, *q) {
			return cause
		}
	}
}

// output is the bytes a second that a task would send if nothing were held back. Where links are limited, a guess that is
// too low would move it behind one, so until it has answered some input it is taken to pass on all.
func (s Shortage) output(report merge.Report) float64 {
	if len(s.Limits) == 0 {
		return report.Sent.Rate
	}
	input := 0.0
	for id, flow := range report.Received {
		input += max(flow.Rate, s.Wanted[id])
	}
	return max(report.Sent.Rate, cmp.Or(report.Yield, 1)*input)
}

// limit returns the least that is known to hold of a link.
func (s Shortage) limit(from, to string) (Limit, bool) {
	uplink, hasUplink := s.find(from, "")
	if uplink.Binding {
		return uplink, true // it may at first have been taken for a thin link
	}
	link, known := s.linkLimit(from, to)
	if !known {
		// A thin link is taken to be as thin the other way: a move that found out would stop the results for long.
		link, known = s.linkLimit(to, from)
		link.Binding = false
	}
	if !known || hasUplink && uplink.Rate < link.Rate {
		uplink.Binding = link.Binding
		return uplink, hasUplink
	}
	return link, true
}

// linkLimit takes two thin links from a node to mean that its own line is the cause, so that no third is tried.
func (s Shortage) linkLimit(from, to string) (Limit, bool) {
	if link, known := s.find(from, to); known {
		return link, true
	}
	var line Limit
	thin := 0
	for _, l := range s.Limits {
		if l.From == from && l.To != "" {
			line.Rate, thin = max(line.Rate, l.Rate), thin+1
		}
	}
	return line, thin > 1
}

func (s Shortage) find(from, to string) (Limit, bool) {
	if i := slices.IndexFunc(s.Limits, Limit{From: from, To: to}.sameLink); i >= 0 {
		return s.Limits[i], true
	}
	return Limit{}, false
}

// avoidable reports whether any hosts would do if all could talk. It measures nothing, since probes are slow on full links.
func avoidable(placer place.Placer, q place.Query) bool {
	placer.Probe = func(pairs []place.Pair) []time.Duration {
		return slices.Repeat([]time.Duration{time.Millisecond}, len(pairs))
	}
	_, err := placer.Place(q)
	return err == nil
}

// reliefPolicy moves a task off a short resource at the second review, or at once if that is urgent. Results stop while a
// state is rebuilt, so a heavy one first waits as long as sending the excess would take.
func reliefPolicy(state int, rate float64, urgent bool) place.Policy {
	policy := place.DefaultPolicy()
	excess := max(float64(state)-max(lightState, rate*lightTraffic.Seconds()), 0)
	policy.Dwell = time.Duration(min(excess/max(rate, idleRate), policy.Payback.Seconds()) * float64(time.Second))
	if !urgent {
		policy.Dwell += reviewInterval / 2
	}
	return policy
}
