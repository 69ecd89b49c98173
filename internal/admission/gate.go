package admission

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/wake"
)

// Source describes a source task.
type Source struct {
	Query string // the query's id
	// Sheds is set if rows that do not fit are dropped. Otherwise they wait.
	Sheds bool
	CPU   *schedule.Share
	// Observe is called on the controller's goroutine, up to ten times a second while the gate is awake.
	Observe func() Observation
}

// Observation is how a source task stands.
type Observation struct {
	admit.Progress
	Conn    *link.Conn   // to its consumer, or nil
	Helpers []*link.Conn // to the nodes that do some of its work now
}

// Gate is one source's admission. It is safe for concurrent use.
type Gate struct {
	controller *Controller
	source     Source
	awake      atomic.Bool
	observed   wake.Signal

	// These are guarded by the controller's lock.
	core       *admit.Gate
	conn       *link.Conn
	observedAt time.Time
}

// AddSource puts a source under control, until its gate is closed.
func (c *Controller) AddSource(s Source) *Gate {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := &Gate{controller: c, source: s, observed: wake.NewSignal(), core: c.core.NewGate(s.Query, s.Sheds)}
	c.gates = append(c.gates, g)
	g.Wake()
	return g
}

// lock takes the controller's lock, and returns what releases it.
func (g *Gate) lock() (unlock func()) {
	g.controller.mu.Lock()
	return g.controller.mu.Unlock
}

// Close ends control of the source. Its state stays as it was.
func (g *Gate) Close() {
	defer g.lock()()
	g.controller.gates = slices.DeleteFunc(g.controller.gates, func(other *Gate) bool { return other == g })
	g.core.Close()
}

// Wake must be called after the source has read rows, made frames, or gained a consumer: an idle one is not observed.
func (g *Gate) Wake() {
	if !g.awake.Swap(true) {
		g.controller.wake.Fire()
	}
}

func (g *Gate) observe(now time.Time) {
	g.awake.Store(false) // before it looks, so that no call of Wake is lost
	seen, cpu := g.source.Observe(), g.source.CPU
	o := admit.Observation{Progress: seen.Progress, Used: cpu.Used(), Waited: cpu.Waited()}
	if seen.Conn != nil {
		s := seen.Conn.Stats()
		o.Link = admit.Link{
			LinkID: idOf(seen.Conn), Sent: s.Sent, Unacked: s.Unacked, Unread: s.Unread, Rate: s.Rate, Paths: s.Paths, Relays: s.Relays,
			Stalled: s.Stalled, RoundTrip: s.RoundTrip, Outbid: s.Outbid, Seeking: s.Seeking, Spare: s.Spare, Spilling: s.Spilling,
		}
	}
	for _, conn := range seen.Helpers {
		o.Helpers = append(o.Helpers, idOf(conn))
	}
	cores := g.controller.config.CPU.Cores()
	defer g.lock()()
	g.conn, g.observedAt = seen.Conn, now
	g.core.Observe(now, o, cores)
	if g.core.Pace() > 0 {
		g.awake.Store(true)
	}
	g.observed.Fire()
}

func idOf(conn *link.Conn) admit.LinkID { return admit.LinkID{Peer: conn.Peer(), Conn: conn.ID()} }

// Fraction is the probability with which to admit rows now.
func (g *Gate) Fraction() float64 {
	defer g.lock()()
	return g.core.Fraction()
}

// Most is how many rows to take at a time, or 0 for no limit.
func (g *Gate) Most() int {
	cores := g.controller.config.CPU.Cores()
	defer g.lock()()
	return g.core.Most(cores)
}

// Parts gives, by node, the part of the source's rows that each helper should work on, or nil if there is no plan yet.
func (g *Gate) Parts() map[string]float64 {
	defer g.lock()()
	return g.core.Parts()
}

// State says how the source is being admitted.
func (g *Gate) State() admit.State {
	defer g.lock()()
	return g.core.State()
}

// Shortfall reports whether the source is held back, or is on course to shed.
func (g *Gate) Shortfall() (admit.Shortfall, bool) {
	defer g.lock()()
	if s, short := g.core.Shortfall(false); !short {
		return s, false
	}
	return g.core.Shortfall(g.controller.config.Links.Load().Spent)
}

// MustPause reports whether the source would be shedding, but has yet to call Pause.
func (g *Gate) MustPause() bool {
	defer g.lock()()
	return g.core.MustPause()
}

// Pause tries relays, and then calls relieve, which reports whether it has moved work off the short resource. If neither
// is enough, the source starts to shed. It must read nothing meanwhile.
func (g *Gate) Pause(ctx context.Context, relieve func(context.Context, admit.Shortfall) bool) {
	ctx, cancel := context.WithTimeout(ctx, admit.LongestPause)
	defer cancel()
	shortfall, _ := g.Shortfall()
	unlock := g.lock()
	conn, patience := g.conn, g.core.Pause(time.Now(), shortfall)
	unlock()
	relieved := false
	if patience > 0 {
		conn.Widen()
		relieved = g.awaitVerdict(ctx, patience)
	}
	for !relieved && ctx.Err() == nil {
		if shortfall, _ := g.Shortfall(); !relieve(ctx, shortfall) {
			break
		}
		unlock := g.lock()
		g.core.Try(time.Now())
		unlock()
		relieved = g.awaitVerdict(ctx, admit.LongestPause)
	}
	defer g.lock()()
	g.core.Resume(time.Now(), relieved)
}

func (g *Gate) awaitVerdict(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for wake.Wait(ctx, g.observed, wake.Never) {
		unlock := g.lock()
		enough, over := g.core.Verdict()
		unlock()
		if over {
			return enough
		}
	}
	return false
}
