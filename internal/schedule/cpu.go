package schedule

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/wake"
)

// cpuBurst is how long unused budget is kept. It also absorbs timers that fire late.
const cpuBurst = 100 * time.Millisecond

// CPU holds a node's queries to a budget of cores. Work is charged the processor time of its thread, so work that
// blocks, or that shares the machine, neither pays for the wait nor holds anyone up.
type CPU struct {
	mu      sync.Mutex
	budget  Bucket // seconds of processor time
	fair    Fair
	waiting []*turn
	timer   *time.Timer
	used    Meter
	worked  wake.Signal
}

// Share is one task's claim on a CPU.
type Share struct {
	cpu              *CPU
	flow             Flow
	weight, override float64
	usual            time.Duration // what a run costs; charged in advance, so that runs cannot all start at once
	used             time.Duration
	waited           time.Duration
}

type turn struct {
	share   *Share
	asked   time.Time
	prepaid time.Duration
	granted chan struct{}
}

// NewCPU returns a gate with a budget of cores, or with none for 0.
func NewCPU(cores float64) *CPU {
	c := &CPU{worked: wake.NewSignal()}
	c.SetCores(cores)
	return c
}

// SetCores changes the budget.
func (c *CPU) SetCores(cores float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.budget.SetRate(now, max(cores, 0), cpuBurst)
	c.fair.Slack = cores * cpuBurst.Seconds()
	c.grant(now)
}

// Cores is the budget, or 0.
func (c *CPU) Cores() float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.budget.Rate()
}

// Capacity is the cores of the budget, or else of the machine.
func (c *CPU) Capacity() float64 { return cmp.Or(c.Cores(), float64(runtime.GOMAXPROCS(0))) }

// Load is the fraction of the capacity used in about the last second.
func (c *CPU) Load() float64 {
	cores := c.Capacity()
	c.mu.Lock()
	defer c.mu.Unlock()
	return min(c.used.Rate(time.Now())/cores, 1)
}

// Worked has a value for one receiver if work has been charged since it last took one.
func (c *CPU) Worked() <-chan struct{} { return c.worked }

// Share adds a claim with a weight.
func (c *CPU) Share(weight float64) *Share {
	return &Share{cpu: c, flow: Flow{Weight: weight}, weight: weight, usual: time.Millisecond}
}

// grant starts waiting work, fairest first, while the budget lasts.
func (c *CPU) grant(now time.Time) {
	for len(c.waiting) > 0 {
		if wait := c.budget.Wait(now); wait > 0 {
			c.wakeAfter(wait)
			return
		}
		next := 0
		for i, t := range c.waiting {
			if c.fair.Start(&t.share.flow) < c.fair.Start(&c.waiting[next].share.flow) {
				next = i
			}
		}
		t := c.dequeue(now, next)
		t.prepaid = t.share.usual
		c.fair.Serve(&t.share.flow, t.prepaid.Seconds())
		c.budget.Spend(now, t.prepaid.Seconds())
		close(t.granted)
	}
}

func (c *CPU) dequeue(now time.Time, i int) *turn {
	t := c.waiting[i]
	c.waiting = slices.Delete(c.waiting, i, i+1)
	t.share.waited += now.Sub(t.asked)
	return t
}

func (c *CPU) wakeAfter(wait time.Duration) {
	if c.timer != nil {
		c.timer.Reset(wait)
		return
	}
	c.timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.grant(time.Now())
	})
}

// Run waits for the share's turn, runs work on the caller's goroutine, and charges it. It is safe for concurrent use.
// It fails only if ctx ends first, and then work has not run.
func (s *Share) Run(ctx context.Context, work func()) error {
	return s.Spend(ctx, func() time.Duration { return Measure(work) })
}

// Spend is Run for work that says what it cost.
func (s *Share) Spend(ctx context.Context, work func() time.Duration) error {
	prepaid, err := s.await(ctx)
	if err == nil {
		s.settle(prepaid, work())
	}
	return err
}

// Measure runs work, and returns the processor time that it took.
func Measure(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	start := threadTime()
	work()
	return threadTime() - start
}

func (s *Share) await(ctx context.Context) (prepaid time.Duration, err error) {
	c := s.cpu
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil || c.budget.Rate() == 0 {
		return 0, err
	}
	t := &turn{share: s, asked: time.Now(), granted: make(chan struct{})}
	c.waiting = append(c.waiting, t)
	c.grant(t.asked)
	c.mu.Unlock()
	select {
	case <-t.granted:
	case <-ctx.Done():
	}
	c.mu.Lock()
	if i := slices.Index(c.waiting, t); i >= 0 {
		c.dequeue(time.Now(), i)
		return 0, ctx.Err()
	}
	return t.prepaid, nil
}

func (s *Share) settle(prepaid, cost time.Duration) {
	c := s.cpu
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	s.used += cost
	s.usual += (cost - s.usual) / 4
	c.used.Add(now, cost.Seconds())
	c.worked.Fire()
	if c.budget.Rate() > 0 {
		s.flow.Correct((cost - prepaid).Seconds())
		c.budget.Spend(now, (cost - prepaid).Seconds())
		c.grant(now)
	}
}

// SetWeight changes the share's weight.
func (s *Share) SetWeight(weight float64) {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	s.weight, s.flow.Weight = weight, cmp.Or(s.override, weight)
}

// Override sets a weight that stands in for the share's own, or with 0 removes it.
func (s *Share) Override(weight float64) {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	s.override, s.flow.Weight = weight, cmp.Or(weight, s.weight)
}

// Used is the processor time charged so far.
func (s *Share) Used() time.Duration {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	return s.used
}

// Waited is the time that its work has spent waiting for the budget, up to this moment.
func (s *Share) Waited() time.Duration {
	s.cpu.mu.Lock()
	defer s.cpu.mu.Unlock()
	waited := s.waited
	for _, t := range s.cpu.waiting {
		if t.share == s {
			waited += time.Since(t.asked)
		}
	}
	return waited
}

// Close ends the claim. Work of its that still waits starts at once, so that a task being stopped can finish.
func (s *Share) Close() {
	c := s.cpu
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = slices.DeleteFunc(c.waiting, func(t *turn) bool {
		if t.share == s {
			close(t.granted)
		}
		return t.share == s
	})
}
