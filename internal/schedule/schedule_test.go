package schedule

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type load struct {
	weight      float64
	cost, pause time.Duration
}

// coresUsed runs loads for 15 seconds of virtual time, in which sleeping stands for computing.
func coresUsed(t *testing.T, cores float64, loads ...load) (used []float64) {
	synctest.Test(t, func(t *testing.T) {
		cpu := NewCPU(cores)
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		used = make([]float64, len(loads))
		var workers sync.WaitGroup
		for i, l := range loads {
			workers.Go(func() {
				share := cpu.Share(l.weight)
				defer share.Close()
				for share.Spend(ctx, func() time.Duration { time.Sleep(l.cost); return l.cost }) == nil {
					time.Sleep(l.pause)
				}
				used[i] = share.Used().Seconds() / 15
			})
		}
		workers.Wait()
	})
	return used
}

func TestCPUIsSharedByWeightAndLentOut(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		cores float64
		loads []load
		want  []float64
	}{
		"weights, whatever a run costs": {0.4, []load{{1, 20 * ms, 0}, {2, ms, 0}, {5, 5 * ms, 0}}, []float64{0.05, 0.1, 0.25}},
		"a heavy share that needs less": {0.5, []load{{1, 2 * ms, 0}, {100, 10 * ms, 990 * ms}}, []float64{0.49, 0.01}},
		"short pauses cost nothing":     {0.2, []load{{1, 2 * ms, 0}, {3, 2 * ms, 7 * ms}}, []float64{0.05, 0.15}},
		"more than one core":            {1.5, []load{{1, ms, 0}, {1, ms, 0}, {1, ms, 0}}, []float64{0.5, 0.5, 0.5}},
		"no budget":                     {0, []load{{1, 10 * ms, 0}, {9, 10 * ms, 0}}, []float64{1, 1}},
	} {
		for i, got := range coresUsed(t, c.cores, c.loads...) {
			if math.Abs(got/c.want[i]-1) > 0.05 {
				t.Errorf("%s: share %d used %.3f cores, want %.3f", name, i, got, c.want[i])
			}
		}
	}
}

func TestCancelledWorkDoesNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cpu := NewCPU(0.001)
		cpu.budget.Spend(time.Now(), 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := cpu.Share(1).Run(ctx, func() { t.Error("it ran") }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAWaitCountsWhileItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cpu := NewCPU(0.001)
		cpu.budget.Spend(time.Now(), 1)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		share := cpu.Share(1)
		go func() { _ = share.Run(ctx, func() {}) }()
		for _, want := range []time.Duration{time.Second, 2 * time.Second, 2 * time.Second} {
			if time.Sleep(time.Second); share.Waited() != want {
				t.Errorf("it has waited %v, want %v", share.Waited(), want)
			}
		}
	})
}

func TestFairStaysPreciseAfterALightFlowRanAlone(t *testing.T) {
	var q Fair
	light := &Flow{Weight: minWeight}
	for range 10 {
		q.Serve(light, 1e12)
	}
	a, b, turns := &Flow{Weight: 1e6}, &Flow{Weight: 3e6}, 0
	for range 400 {
		if q.Start(a) <= q.Start(b) {
			q.Serve(a, 1000)
			turns++
		} else {
			q.Serve(b, 1000)
		}
	}
	if turns < 99 || turns > 101 {
		t.Errorf("a quarter of the weight got %d of 400 turns", turns)
	}
}

func BenchmarkRunWithNoBudget(b *testing.B) {
	share := NewCPU(0).Share(1)
	for b.Loop() {
		_ = share.Run(b.Context(), func() {})
	}
}
