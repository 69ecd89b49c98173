// Package admit decides, on a running node, how much of each source to admit and how its resources are shared.
//
// It has two layers. The local one, a throttle for each sampled source, admits what the source's CPU and link are
// seen to drain, and so keeps it fresh. It needs no messages and no estimate of any capacity. The other runs the
// optimiser of package flow with the nodes on each short stream's way, and turns its plan into the weights of the CPU
// and link schedulers. Those lend out what is unused, so a wrong estimate moves shares but leaves nothing idle.
//
// A stream is one source task's rows, as far as the task that takes them. It joins the optimiser when it falls
// behind, and leaves when nothing on its way has a price. Other nodes learn of it from its messages, and forget it
// when they stop.
package admit

import (
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
)

const (
	topic    = "flow"
	tick     = 50 * time.Millisecond // of the optimiser
	interval = 2 * tick              // between measurements
)

// Messenger is what a controller needs of the mesh. Delivery is best effort.
type Messenger interface {
	Handle(topic string, handle func(from string, payload []byte))
	Notify(to, topic string, payload []byte)
}

// Config describes a node.
type Config struct {
	Self  string
	Links *link.Hub
	CPU   *schedule.CPU
	Mesh  Messenger // may be nil on a node that is alone
}

// Source describes a source task.
type Source struct {
	Query string // the query's id
	// Sheds is set if rows that do not fit are dropped. Otherwise they wait.
	Sheds bool
	CPU   *schedule.Share
	// Observe is called ten times a second, on the controller's goroutine.
	Observe func() Observation
}

// Observation is how a source task stands. Counts are totals since it started.
type Observation struct {
	Weight float64 // its part of its query's
	Linear bool    // the utility; otherwise proportional

	Read, Behind int64         // rows read, and rows that are there to be read
	Admitted     float64       // rows read that were not shed
	Framed       float64       // those of them that are in frames
	Pending      float64       // those that soon will be
	Produced     int64         // bytes of frames
	Waiting      int64         // bytes of frames not yet given to Conn
	Decoding     time.Duration // the part of its CPU time that shedding does not save

	Helpers   []*link.Conn  // to the nodes that do some of its work now
	Handed    float64       // rows admitted that helpers have worked on
	Borrowed  time.Duration // the CPU time that this took them
	Out, Back int64         // the bytes that it took to each helper, and back

	Conn     *link.Conn // to its consumer, or nil
	Consumer string     // that task's id
	Layout   uint64     // the version that names it
}

// Worker describes a task that takes sources' frames.
type Worker struct {
	Query, Task string
	CPU         *schedule.Share
	Received    func() int64 // bytes so far
}

// State says how a source is being admitted.
type State struct {
	// Share is the rate admitted over the rate offered.
	Share float64 `json:"share"`
	// Bottleneck names the resource that holds it back, if one does.
	Bottleneck string `json:"bottleneck,omitempty"`
	// Lag is how long a row offered now will take to reach the next task.
	Lag time.Duration `json:"lag,omitempty"`
	// Offered is the bytes a second that it would send if nothing held it back.
	Offered float64 `json:"offered,omitempty"`
}

// Controller runs admission on one node. It is safe for concurrent use.
type Controller struct {
	config  Config
	stop    chan struct{}
	wake    chan struct{}
	stopped sync.WaitGroup

	mu      sync.Mutex
	gates   []*Gate
	workers map[uint32]*worker
	planner *planner
}

// Start starts a controller. It does nothing until it has a source, or hears of one.
func Start(config Config) *Controller {
	c := &Controller{
		config: config, stop: make(chan struct{}), wake: make(chan struct{}, 1),
		workers: map[uint32]*worker{}, planner: newPlanner(config.Self, time.Now()),
	}
	if config.Mesh != nil {
		config.Mesh.Handle(topic, c.receive)
	}
	c.stopped.Go(c.run)
	return c
}

// Close stops the controller.
func (c *Controller) Close() {
	close(c.stop)
	c.stopped.Wait()
}

// AddSource puts a source under control, until its gate is closed.
func (c *Controller) AddSource(s Source) *Gate {
	g := &Gate{controller: c, source: s, throttle: throttle{fraction: 1}, fraction: 1, state: State{Share: 1}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gates = append(c.gates, g)
	c.rouse()
	return g
}

// AddWorker makes a task's CPU part of the cost of the streams that it takes, until remove is called.
func (c *Controller) AddWorker(w Worker) (remove func()) {
	return c.addWorker(workerKey(w.Query, w.Task), w)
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

func (c *Controller) rouse() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Controller) run() {
	timer := time.NewTimer(interval)
	defer timer.Stop()
	var measuredAt time.Time
	for {
		select {
		case <-timer.C:
		case <-c.stop:
			return
		}
		if now := time.Now(); now.Sub(measuredAt) >= interval {
			c.measure(now)
			measuredAt = now
		}
		c.mu.Lock()
		c.planner.tick(time.Now())
		planning, watching := len(c.planner.routes) > 0, len(c.gates) > 0
		c.send()
		switch {
		case planning:
			timer.Reset(tick)
		case watching:
			timer.Reset(interval)
		default:
			select {
			case <-c.wake:
			case <-c.stop:
			}
			timer.Reset(tick)
		}
	}
}

// send releases the lock, and sends what the planner has queued.
func (c *Controller) send() {
	letters := c.planner.takeLetters()
	c.mu.Unlock()
	for to, payload := range letters {
		if c.config.Mesh != nil {
			c.config.Mesh.Notify(to, topic, payload)
		}
	}
}

func (c *Controller) receive(from string, payload []byte) {
	c.mu.Lock()
	c.planner.receive(time.Now(), from, payload)
	c.rouse()
	c.send()
}

// measure runs one turn of both layers.
func (c *Controller) measure(now time.Time) {
	c.mu.Lock()
	gates := slices.Clone(c.gates)
	c.mu.Unlock()
	for _, g := range gates {
		g.observe(now) // this calls into tasks, so it holds no lock
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p, cores := c.planner, c.config.CPU.Cores()
	planned := len(p.routes) > 0
	for _, g := range c.gates {
		g.decide(now, p, cores > 0)
	}
	if !planned && len(p.routes) == 0 {
		return
	}
	for _, w := range c.workers {
		w.observe(now)
	}
	p.update(now, c.workers, c.config.Links.Load(), cores, cores*c.config.CPU.Load())
	c.config.Links.Weigh(p.linkWeights())
	weights := p.cpuWeights(c.workers, cores)
	for _, g := range c.gates {
		g.source.CPU.Override(weights[g.source.CPU])
	}
	for _, w := range c.workers {
		w.CPU.Override(weights[w.CPU])
	}
}
