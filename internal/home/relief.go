package home

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/place"
)

// reliefRoom is how many times its present CPU a starved task must be able to get on another node.
const reliefRoom = 1.5

// constrain tells the placer what a shortage rules out. It says what the current hosts are short of, if anything.
func (s Shortage) constrain(placer *place.Placer, q *place.Query) (cause string) {
	hosts, inUse := map[string]string{}, map[[2]string]float64{}
	for i := range q.Operators {
		operator := &q.Operators[i]
		if hosts[operator.Name] = operator.Pin + operator.Current; operator.Pin == "" && slices.Contains(s.Starved, operator.Name) {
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
	placer.Bandwidth = func(from, to string) (float64, bool) {
		limit, known := s.limit(from, to)
		if !limit.Binding {
			// It has widened, if it now carries more.
			limit.Rate = max(limit.Rate, inUse[[2]string{from, to}])
		}
		return limit.Rate, known
	}
	for _, stream := range q.Streams {
		from, to := hosts[stream.From], hosts[stream.To]
		if limit, known := placer.Bandwidth(from, to); known && from != to && inUse[[2]string{from, to}] > limit {
			cause = fmt.Sprintf("the link from %s to %s was too thin", from, to)
		}
	}
	return cause
}

// limit returns what is known of a link. Where two links from a node were thin, its own line is likely to be the cause,
// and no third is tried.
func (s Shortage) limit(from, to string) (Limit, bool) {
	known := slices.DeleteFunc(slices.Clone(s.Limits), func(l Limit) bool { return l.From != from })
	// What binds now outranks what is remembered: a thin uplink may at first have been taken for a thin link.
	if i := slices.IndexFunc(known, func(l Limit) bool { return l.Binding && l.To == "" }); i >= 0 {
		return known[i], true
	}
	for _, wanted := range []string{to, ""} {
		if i := slices.IndexFunc(known, func(l Limit) bool { return l.To == wanted }); i >= 0 {
			return known[i], true
		}
	}
	var line Limit
	for _, l := range known {
		line.Rate = max(line.Rate, l.Rate)
	}
	return line, len(known) > 1
}

// reliefPolicy moves a task off a short resource at the second review, or once the shortage has lasted as long as sending
// its state would.
func reliefPolicy(state int, rate float64) place.Policy {
	policy := place.DefaultPolicy()
	policy.Dwell = reviewInterval/2 + time.Duration(min(float64(state)/rate, policy.Payback.Seconds())*float64(time.Second))
	return policy
}
