package membership

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wake"
)

const (
	watchPing = time.Second            // a watched node is pinged after this much silence
	watchLate = 2 * time.Second        // and from this much on, its watchers are told
	watchStep = 250 * time.Millisecond // this often
)

// watch is what all the watchers of one node share.
type watch struct {
	reports map[*func(time.Duration)]bool
	stop    context.CancelFunc
}

// Watch follows a node closely until stop is called: it is pinged whenever it has been silent for a second.
// From two seconds of silence on, report is told how long that has lasted, four times a second; when the node is heard
// again, report is told zero. Time in which this node was frozen does not count.
//
// Report must not block, and may be called once more after stop. All watchers of a node share its pings.
func (m *Membership) Watch(node string, report func(silence time.Duration)) (stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peerNamed(node)
	if m.ctx.Err() != nil || p == m.self {
		return func() {}
	}
	if p.watch == nil {
		ctx, cancel := context.WithCancel(m.ctx)
		w := &watch{map[*func(time.Duration)]bool{}, cancel}
		p.watch = w
		m.workers.Go(func() { m.follow(ctx, p, w) })
	}
	w := p.watch
	w.reports[&report] = true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(w.reports, &report)
		if len(w.reports) == 0 && p.watch == w {
			w.stop()
			p.watch = nil
		}
	}
}

func (m *Membership) follow(ctx context.Context, p *peer, w *watch) {
	since, late := m.transport.Now(), false
	for pingedAt := since; ; {
		now := m.transport.Now()
		since = max(since, m.transport.Peer(p.name).Heard)
		silence := max(now-since, 0)
		if now >= max(since, pingedAt)+watchPing {
			pingedAt = now
			m.transport.Ping(p.name)
		}
		switch {
		case silence >= watchLate:
			m.warn(w, silence)
		case late:
			m.warn(w, 0)
		}
		late = silence >= watchLate
		pause := max(watchPing-silence, watchStep)
		if !wake.Wait(ctx, nil, pause) {
			return
		}
		if woke := m.transport.Now(); woke > now+pause+watchLate {
			since = woke
		}
	}
}

func (m *Membership) warn(w *watch, silence time.Duration) {
	m.mu.Lock()
	reports := slices.Collect(maps.Keys(w.reports))
	m.mu.Unlock()
	for _, report := range reports {
		(*report)(silence)
	}
}
