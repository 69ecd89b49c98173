package flow

import (
	"context"
	"slices"

	"github.com/weirstream/weir/internal/optimise/flow/network"
	"github.com/weirstream/weir/internal/optimise/flow/solve"
)

// The optimum is auto's proved bound, run until it is this close or for this many rounds.
// It is never below the true optimum, so no score is overstated.
const (
	optimumGap    = 5e-4
	optimumRounds = 5000
)

// instance is a network, and what is known of its optimum.
type instance struct {
	graph *network.Graph
	best  *solve.Result
}

func newInstance(ctx context.Context, n *network.Network) *instance {
	g, err := network.Compile(n)
	if err != nil {
		panic(err) // it was generated
	}
	return &instance{g, solve.Solve(ctx, g, solve.Defaults(solve.Auto), optimumRounds, optimumGap)}
}

func (s *Settings) instances(ctx context.Context, family network.Family, count int) []*instance {
	return inParallel(count, func(i int) *instance { return newInstance(ctx, family.Generate(s.Seed*1000+uint64(i))) })
}

func (in *instance) gap() float64 { return in.best.Gap(in.best.Bound) }

func (in *instance) score(utility float64) float64 {
	optimum := solve.Allocation{Utility: in.best.Bound, Scale: in.best.Scale + in.best.Bound - in.best.Utility}
	return optimum.Score(utility)
}

// moment is a point in a run.
type moment struct {
	rounds, messages, hops int
	score                  float64
}

// history is a run's scores, in order.
type history []moment

// follow runs on for at most the given rounds, or until the score reaches enough or ctx ends.
func (in *instance) follow(ctx context.Context, run *solve.Run, rounds int, enough float64) (h history) {
	start := moment{messages: run.Messages, hops: run.Hops}
	for done := 1; done <= rounds; done++ {
		if run.Round(); done%run.Stride != 0 && done < rounds {
			continue
		}
		h = append(h, moment{done, run.Messages - start.messages, run.Hops - start.hops, in.score(run.Allocation().Utility)})
		if h.final() >= enough || ctx.Err() != nil {
			break
		}
	}
	return h
}

// unreachable is a score that does not end a run early.
const unreachable = 2

// coldStarts runs an algorithm from nothing on each instance.
func coldStarts(ctx context.Context, instances []*instance, o solve.Options, rounds int, enough float64) []history {
	return inParallel(len(instances), func(i int) history {
		o := o
		o.Faults.Seed += uint64(i)
		return instances[i].follow(ctx, solve.Start(instances[i].graph, o), rounds, enough)
	})
}

func (h history) final() float64 { return h[len(h)-1].score }

// first is when the score first reaches a goal.
func (h history) first(goal float64) moment {
	for _, m := range h {
		if m.score >= goal {
			return m
		}
	}
	return moment{never, never, never, 0}
}

// held is the round from which the score stays at a goal.
func (h history) held(goal float64) int {
	round := never
	for i := len(h) - 1; i >= 0 && h[i].score >= goal; i-- {
		round = h[i].rounds
	}
	return round
}

// Goal is how long the seeds took to reach a share of the optimum.
type Goal struct {
	Rounds   Spread `json:"rounds"`   // until first reached
	Messages Spread `json:"messages"` // likewise
	Held     Spread `json:"held"`     // rounds until it is never left again
}

// Convergence is how an algorithm did over the seeds.
type Convergence struct {
	Name        string  `json:"name"`
	Limit       int     `json:"round_limit"`
	To95        Goal    `json:"to_95"`
	To99        Goal    `json:"to_99"`
	FinalMedian float64 `json:"final_median"`
	FinalWorst  float64 `json:"final_worst"`

	histories []history
}

func summarise(name string, limit int, histories []history) Convergence {
	goal := func(share float64) Goal {
		return Goal{
			Rounds:   spread(each(histories, func(h history) int { return h.first(share).rounds })),
			Messages: spread(each(histories, func(h history) int { return h.first(share).messages })),
			Held:     spread(each(histories, func(h history) int { return h.held(share) })),
		}
	}
	finals := each(histories, history.final)
	return Convergence{
		Name: name, Limit: limit, To95: goal(0.95), To99: goal(0.99),
		FinalMedian: median(finals), FinalWorst: min(slices.Min(finals), 1), histories: histories,
	}
}
