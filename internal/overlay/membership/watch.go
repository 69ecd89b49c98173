package membership

import (
	"context"
	"time"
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
	if m.closed || p == m.self {
		return func() {}
	}
	if p.watchers == nil {
		ctx, cancel := context.WithCancel(m.ctx)
		w := &watch{map[*func(time.Duration)]bool{}, cancel}
		p.watchers = w
		m.workers.Go(func() { m.follow(ctx, p, w) })
	}
	w := p.watchers
	w.reports[&report] = true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(w.reports, &report)
		if len(w.reports) == 0 && p.watchers == w {
			w.stop()
			p.watchers = nil
		}
	}
}

func (m *Membership) follow(ctx context.Context, p *peer, w *watch) {
	since, late := time.Now(), false
	var pingedAt time.Time
	for {
		heard := m.lastHeard(p)
		if heard.After(since) {
			since = heard
		}
		silence := time.Since(since)
		if silence >= watchPing && time.Since(pingedAt) >= watchPing {
			pingedAt = time.Now()
			m.hail(p)
		}
		switch {
		case silence >= watchLate:
			m.tell(w, silence)
		case late:
			m.tell(w, 0)
		}
		late = silence >= watchLate
		pause, slept := max(watchPing-silence, watchStep), time.Now()
		if !await(ctx, nil, pause) {
			return
		}
		if time.Since(slept) > pause+watchLate {
			since = time.Now()
		}
	}
}

func (m *Membership) tell(w *watch, silence time.Duration) {
	var reports []func(time.Duration)
	m.mu.Lock()
	for report := range w.reports {
		reports = append(reports, *report)
	}
	m.mu.Unlock()
	for _, report := range reports {
		report(silence)
	}
}

func (m *Membership) lastHeard(p *peer) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	heard := p.contact
	for _, s := range p.sessions {
		heard = max(heard, instant(s.meter.lastRead.Load()))
	}
	return m.started.Add(heard)
}

func (m *Membership) hail(p *peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.want(p)
	if s := m.best(p); s != nil {
		m.ping(s)
	}
}
