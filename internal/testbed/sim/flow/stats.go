package flow

import (
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// never is the time to a goal that was not reached.
const never = math.MaxInt

// Spread sums up the seeds' times to a goal. A figure is nil where the goal was not reached.
type Spread struct {
	Median  *int `json:"median"`
	Worst   *int `json:"worst"`
	Reached int  `json:"reached"` // seeds
}

func spread(times []int) Spread {
	slices.Sort(times)
	var s Spread
	if s.Reached = slices.Index(times, never); s.Reached < 0 {
		s.Reached, s.Worst = len(times), &times[len(times)-1]
	}
	if middle := len(times) / 2; middle < s.Reached {
		s.Median = &times[middle]
	}
	return s
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func each[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

// inParallel runs trials 0 to n-1 on all cores, and returns their results in order.
func inParallel[R any](n int, trial func(i int) R) []R {
	results := make([]R, n)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		group.Go(func() error {
			results[i] = trial(i)
			return nil
		})
	}
	_ = group.Wait()
	return results
}
