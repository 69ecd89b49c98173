// Package admission runs package admit on a node. It measures the tasks and links, carries the optimiser's messages, and
// gives its weights to the schedulers. It has one goroutine, which sleeps while no source has work and no stream is short.
package admission

import (
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/wake"
)

const topic = "flow"

// Messenger is what a controller needs of the overlay. Delivery is best effort.
type Messenger interface {
	Handle(topic string, handle func(from string, payload []byte))
	Notify(to, topic string, payload []byte)
}

// Config describes a node.
type Config struct {
	Self      string
	Links     *link.Endpoint
	CPU       *schedule.CPU
	Transport Messenger // may be nil on a node that is alone
}

// Worker describes a task that takes sources' frames.
type Worker struct {
	Query, Task string
	CPU         *schedule.Share
	Received    func() int64 // bytes so far
}

type worker struct {
	Worker
	core admit.Worker
}

// Controller runs admission on one node. It is safe for concurrent use.
type Controller struct {
	config  Config
	stop    chan struct{}
	wake    wake.Signal
	stopped sync.WaitGroup

	mu      sync.Mutex
	core    *admit.Controller
	gates   []*Gate
	workers map[uint32]*worker
}

// Start starts a controller.
func Start(config Config) *Controller {
	c := &Controller{
		config: config, stop: make(chan struct{}), wake: wake.NewSignal(),
		core: admit.New(config.Self, time.Now()), workers: map[uint32]*worker{},
	}
	if config.Transport != nil {
		config.Transport.Handle(topic, c.receive)
	}
	c.stopped.Go(c.run)
	return c
}

// Close stops the controller.
func (c *Controller) Close() {
	close(c.stop)
	c.stopped.Wait()
}

// AddWorker makes a task's CPU part of the cost of the streams that it takes, until remove is called.
func (c *Controller) AddWorker(w Worker) (remove func()) {
	return c.addWorker(admit.WorkerKey(w.Query, w.Task), w)
}

// AddHelper makes the work that this node does for the source at the other end of conn a part of that source's stream,
// until remove is called. Rows counts those that it has admitted so far.
func (c *Controller) AddHelper(conn *link.Conn, cpu *schedule.Share, rows func() int64) (remove func()) {
	return c.addWorker(admit.HelperKey(conn.Peer(), conn.ID()), Worker{CPU: cpu, Received: rows})
}

func (c *Controller) addWorker(key uint32, w Worker) (remove func()) {
	added := &worker{Worker: w}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers[key] = added
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.workers[key] == added {
			delete(c.workers, key)
		}
	}
}

func (c *Controller) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var due, measuredAt time.Time // due is zero while it sleeps
	for {
		select {
		case <-c.stop:
			return
		case <-c.wake:
			if soon := time.Now().Add(admit.Interval); due.IsZero() || due.After(soon) {
				due = soon
				timer.Reset(admit.Interval)
			}
			continue
		case <-timer.C:
		}
		if now := time.Now(); now.Sub(measuredAt) >= admit.Interval {
			c.measure(now)
			measuredAt = now
		}
		due = time.Time{}
		if pace := c.tick(); pace > 0 {
			due = time.Now().Add(pace)
			timer.Reset(pace)
		}
	}
}

// tick steps the optimiser, and returns how soon there is more to do, or 0.
func (c *Controller) tick() (pace time.Duration) {
	c.mu.Lock()
	defer c.unlockAndSend()
	c.core.Tick(time.Now())
	if c.core.Planning() {
		return admit.Tick
	}
	for _, g := range c.gates {
		if own := max(g.core.Pace(), admit.Interval); g.awake.Load() && (pace == 0 || own < pace) {
			pace = own
		}
	}
	return pace
}

func (c *Controller) receive(from string, payload []byte) {
	c.mu.Lock()
	defer c.unlockAndSend()
	c.core.Receive(time.Now(), from, payload)
	c.wake.Fire()
}

func (c *Controller) unlockAndSend() {
	messages := c.core.TakeMessages()
	c.mu.Unlock()
	for to, payload := range messages {
		if c.config.Transport != nil {
			c.config.Transport.Notify(to, topic, payload)
		}
	}
}

// measure observes the sources that are due, and plans if any stream is short.
func (c *Controller) measure(now time.Time) {
	c.mu.Lock()
	due := slices.DeleteFunc(slices.Clone(c.gates), func(g *Gate) bool { return !g.awake.Load() || now.Sub(g.observedAt) < g.core.Pace() })
	c.mu.Unlock()
	for _, g := range due {
		g.observe(now)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.core.Planning() {
		c.plan(now)
	}
}

func (c *Controller) plan(now time.Time) {
	workers := make(map[uint32]*admit.Worker, len(c.workers))
	for key, w := range c.workers {
		w.core.Observe(now, w.CPU.Used(), w.Received())
		workers[key] = &w.core
	}
	links, cores := c.config.Links.Load(), c.config.CPU.Cores()
	load := admit.Load{Cores: cores, CoresUsed: cores * c.config.CPU.Load(), Uplink: links.Budget, Sending: links.Total, Full: links.Full}
	load.Flows = rekey(links.Flows, func(id link.FlowID) admit.FlowID { return admit.FlowID(id) })
	c.config.Links.Weigh(rekey(c.core.Plan(now, workers, load), func(id admit.FlowID) link.FlowID { return link.FlowID(id) }))
	for _, g := range c.gates {
		g.source.CPU.Override(g.core.CPUWeight())
	}
	for _, w := range c.workers {
		w.CPU.Override(w.core.CPUWeight())
	}
}

func rekey[From, To comparable](values map[From]float64, convert func(From) To) map[To]float64 {
	converted := make(map[To]float64, len(values))
	for key, value := range values {
		converted[convert(key)] = value
	}
	return converted
}
