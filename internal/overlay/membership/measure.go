package membership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	methodMeasure = "membership.measure"
	askWait       = 3 * time.Second // and five round trips, for a node that is taken for alive and does not answer
	maxMeasured   = 4096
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
				if rtt := time.Duration(r.Int()); rtt > 0 && rtt <= transport.MaxRoundTrip {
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
	defer cancel()
	watchdog := time.AfterFunc(askWait, func() {
		rtt, _ := m.RTT(asker)
		wake.Wait(ctx, nil, 5*rtt)
		cancel()
	})
	defer watchdog.Stop()
	answer, _ := m.transport.Call(ctx, asker, methodMeasure, request)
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
		case p == m.self && (!other.Outbound() || m.directTo(other) != nil):
			return 4 * len(pairs)
		case p.Outbound(): // only it can dial
			return 3 * len(pairs)
		}
		return mentions[p.name]
	}
	assigned := map[string][]int{}
	for i, pair := range pairs {
		a, b := m.peers[pair[0]], m.peers[pair[1]]
		if results[i] = transport.NoPath; a == nil || b == nil || a.state != Alive || b.state != Alive {
			continue
		}
		if a == b {
			results[i] = 0
		} else if !a.Outbound() || !b.Outbound() {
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
		pinging.Go(func() { results[i] = m.transport.Measure(ctx, name) })
	}
	pinging.Wait()
	var w wire.Writer
	for _, rtt := range results {
		w.Int(int64(rtt))
	}
	return w.Data, nil
}
