package membership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	methodMeasure = "mesh.measure"
	noPath        = time.Duration(-1)

	pingWait      = time.Second // or three round trips
	pingAgain     = 350 * time.Millisecond
	askWait       = 3 * time.Second // and five round trips, for a node that is taken for alive and does not answer
	maxMeasured   = 4096
	quickPing     = 300 * time.Millisecond
	handshakeWait = 2500 * time.Millisecond
)

// Measure returns a fresh round trip for each pair, or a negative one if the pair cannot talk directly.
// It asks one end of each pair, and all at once.
func (m *Membership) Measure(ctx context.Context, pairs [][2]string) []time.Duration {
	results := make([]time.Duration, len(pairs))
	var asking sync.WaitGroup
	for asker, indexes := range m.assign(pairs, results) {
		var w wire.Writer
		for _, i := range indexes {
			if pairs[i][0] == asker {
				w.Text(pairs[i][1])
			} else {
				w.Text(pairs[i][0])
			}
		}
		asking.Go(func() {
			r := wire.Reader{Data: m.ask(ctx, asker, w.Data)}
			for _, i := range indexes {
				if rtt := time.Duration(r.Int()); rtt > 0 && rtt <= maxRoundTrip {
					results[i] = rtt
				}
			}
		})
	}
	asking.Wait()
	return results
}

// ask returns a node's measurements, or nothing. How long it waits follows the round trip, which a node that has just
// started learns only while it waits.
func (m *Membership) ask(ctx context.Context, asker string, request []byte) []byte {
	ctx, cancel := context.WithCancel(ctx)
	var watchdog sync.WaitGroup
	watchdog.Go(func() {
		if await(ctx, nil, askWait) {
			rtt, _ := m.RTT(asker)
			await(ctx, nil, 5*rtt)
		}
		cancel()
	})
	answer, _ := m.Call(ctx, asker, methodMeasure, request)
	cancel()
	watchdog.Wait()
	return answer
}

// assign picks the end of each pair to ask, so that few nodes need a session with this one. It sets each result to
// what stands if nobody answers.
func (m *Membership) assign(pairs [][2]string, results []time.Duration) map[string][]int {
	mentions := map[string]int{}
	for _, pair := range pairs {
		mentions[pair[0]]++
		mentions[pair[1]]++
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	merit := func(p, other *peer) int {
		switch {
		case p == m.self && (!other.outbound() || m.directTo(other) != nil):
			return 4 * len(pairs)
		case p.outbound(): // only it can dial
			return 3 * len(pairs)
		}
		return mentions[p.name]
	}
	assigned := map[string][]int{}
	for i, pair := range pairs {
		a, b := m.peers[pair[0]], m.peers[pair[1]]
		if results[i] = noPath; a == nil || b == nil || a.state != Alive || b.state != Alive {
			continue
		}
		if a == b {
			results[i] = 0
		} else if !a.outbound() || !b.outbound() {
			if merit(b, a) > merit(a, b) {
				a = b
			}
			assigned[a.name] = append(assigned[a.name], i)
		}
	}
	return assigned
}

func (m *Membership) serveMeasure(ctx context.Context, _ string, request []byte) ([]byte, error) {
	r := wire.Reader{Data: request}
	names := readNames(&r)
	if r.Err() != nil || len(names) > maxMeasured {
		return nil, errors.New("a malformed list of nodes to measure")
	}
	results := make([]time.Duration, len(names))
	var pinging sync.WaitGroup
	for i, name := range names {
		pinging.Go(func() { results[i] = m.measure(ctx, name) })
	}
	pinging.Wait()
	var w wire.Writer
	for _, rtt := range results {
		w.Int(int64(rtt))
	}
	return w.Data, nil
}

func (m *Membership) measure(ctx context.Context, name string) time.Duration {
	m.mu.Lock()
	p := m.other(name)
	if p == nil {
		m.mu.Unlock()
		return noPath
	}
	usual := p.roundTrips.median()
	if m.site.OutboundOnly || p.outbound() {
		m.want(p) // such a node answers no UDP
	}
	m.mu.Unlock()
	rtt := m.sample(ctx, p)
	if rtt > usual+usual/4+time.Millisecond && rtt < quickPing { // a surprise may be a busy processor's doing
		if again := m.sample(ctx, p); again > 0 {
			return min(rtt, again)
		}
	}
	return rtt
}

// sample pings until a ping that was sent after it began is answered.
func (m *Membership) sample(ctx context.Context, p *peer) time.Duration {
	began := m.now()
	for pingAt := began; ; {
		if now := m.now(); now >= pingAt {
			m.probe(p)
			pingAt = now + pingAgain
		}
		rtt, event := m.sampled(p, began)
		if event == nil {
			return rtt
		}
		if !await(ctx, event, pingAt-m.now()) {
			return noPath
		}
	}
}

// sampled returns the outcome of the pings since began, or else what to wait for.
func (m *Membership) sampled(p *peer, began instant) (time.Duration, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waited, usual, s := m.now()-began, p.roundTrips.median(), m.directTo(p)
	switch {
	case p.answered >= began:
		return p.roundTrips.latest(), nil
	case waited < pingWait, waited < min(3*usual, handshakeWait):
		return 0, p.watch()
	case waited < handshakeWait && (p.direct.answered || s != nil && p.roundTrips.count == 0):
		return 0, p.watch() // a slow path, but it is there
	case s != nil && s.meter.unanswered.elapsed(m.now()) < waited/2:
		return max(usual, waited), nil // the ping is stuck in a queue, while other bytes arrive
	case s != nil && usual > pingWait:
		return usual, nil
	}
	m.wantDirect(p) // where only UDP is blocked, the next measurement will use the session
	return noPath, nil
}
