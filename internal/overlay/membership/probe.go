package membership

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	maxRoundTrip = 10 * time.Second
	// A small overlay probes each peer once a second, up to this many. A large one probes one peer a second,
	// and two while its coordinate is young.
	maxProbesPerSecond = 6
	youngSamples       = 100
)

// filter keeps the last three round trips, so that one outlier changes nothing.
type filter struct {
	samples [3]time.Duration
	count   int
}

// add reports whether the sample is believable.
func (f *filter) add(rtt time.Duration) bool {
	if rtt <= 0 || rtt > maxRoundTrip {
		return false
	}
	f.samples[f.count%len(f.samples)] = rtt
	f.count++
	return true
}

func (f *filter) latest() time.Duration { return f.samples[max(f.count-1, 0)%len(f.samples)] }

// median is zero until there is a sample.
func (f *filter) median() time.Duration {
	sorted := f.samples
	kept := sorted[:max(1, min(f.count, len(sorted)))]
	slices.Sort(kept)
	return kept[(len(kept)-1)/2]
}

// RTT returns the filtered round trip of the direct path to a peer, if it was ever measured.
func (m *Membership) RTT(peer string) (time.Duration, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[peer]
	if p == nil {
		return 0, false
	}
	return p.roundTrips.median(), p.roundTrips.count > 0 || p == m.self
}

func (m *Membership) probeLoop() {
	var round []*peer
	for interval := time.Second / maxProbesPerSecond; m.sleep(interval); {
		m.mu.Lock()
		if len(round) == 0 {
			round = slices.DeleteFunc(slices.Clone(m.members), func(p *peer) bool { return p == m.self || !p.reachable() })
			m.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
			interval = time.Second / time.Duration(max(1, min(len(round), maxProbesPerSecond)))
		}
		if !m.small() {
			if interval = time.Second; m.samples < youngSamples {
				interval /= 2
			}
		}
		m.mu.Unlock()
		if len(round) > 0 {
			m.probe(round[0])
			round = round[1:]
		}
	}
}

// probe pings the direct path: on its session if it has one, and otherwise by UDP, which needs no handshake.
func (m *Membership) probe(p *peer) {
	m.mu.Lock()
	s, reachable, ping := m.directTo(p), p.reachable(), m.newPing(p)
	m.mu.Unlock()
	if s != nil {
		s.send(ping)
	} else if reachable {
		m.sendPacket(p, ping)
	}
}

func (m *Membership) ping(s *session) {
	s.pingedAt, s.pingedWith = m.now(), s.meter.moved.Load()
	s.send(m.newPing(s.peer))
}

// newPing stamps a ping with the time, offset so that an answer to an earlier start's ping means nothing.
func (m *Membership) newPing(to *peer) frame {
	return newFrame(framePing, func(w *wire.Writer) {
		w.Uint(uint64(m.now()) + m.boot)
		if m.site.OutboundOnly { // nobody probes it, so it shares what it knows
			m.ownReport().write(w)
			w.Int(int64(to.roundTrips.latest()))
		}
	})
}

func (m *Membership) answer(p *peer, r *wire.Reader) frame {
	stamp := r.Uint()
	if len(r.Data) > 0 {
		if theirs, rtt := readReport(r), time.Duration(r.Int()); r.Err() == nil {
			m.learn(p, theirs)
			p.roundTrips.add(rtt)
		}
	}
	return newFrame(framePong, func(w *wire.Writer) {
		w.Uint(stamp)
		w.Int(time.Now().UnixMicro())
		m.ownReport().write(w)
	})
}

func (m *Membership) receivePong(p *peer, r *wire.Reader, direct bool) {
	sent, clock, theirs := instant(r.Uint()-m.boot), time.UnixMicro(r.Int()), readReport(r)
	now := m.now()
	if r.Err() != nil || sent <= p.answered || sent > now || now-sent > maxRoundTrip {
		return
	}
	rtt := max(now-sent, time.Microsecond)
	m.learn(p, theirs)
	p.heardAt(now)
	if rtt <= 2*p.roundTrips.median() || p.roundTrips.count == 0 { // a queue on one side would skew it
		p.clockOffset = time.Until(clock.Add(rtt / 2))
	}
	if !direct {
		return
	}
	p.answered = sent
	p.roundTrips.add(rtt)
	m.samples++
	m.tracker.Observe(p.name, theirs.coordinate, rtt)
	p.wake()
}
