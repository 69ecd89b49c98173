package transport

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// MaxRoundTrip is the longest that is believed.
	MaxRoundTrip = 10 * time.Second
	// NoPath stands for the round trip of two nodes that cannot talk directly.
	NoPath = time.Duration(-1)

	pingWait      = time.Second // or three round trips
	pingAgain     = 350 * time.Millisecond
	quickPing     = 300 * time.Millisecond
	handshakeWait = 2500 * time.Millisecond
)

// filter keeps the last three round trips, so that one outlier changes nothing.
type filter struct {
	samples [3]time.Duration
	count   int
}

// add reports whether the sample is believable.
func (f *filter) add(rtt time.Duration) bool {
	if rtt <= 0 || rtt > MaxRoundTrip {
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

// SetReport sets what this node says of itself in probes and their answers. It keeps the bytes.
func (t *Transport) SetReport(report []byte) { t.report.Store(&report) }

// Probe pings the direct path: on its session if it has one, and otherwise by UDP, which needs no handshake.
func (t *Transport) Probe(name string) {
	t.mu.Lock()
	p := t.find(name)
	s, listens, ping := t.directTo(p), !p.Outbound(), t.newPing(p, true)
	if s != nil {
		t.ping(s, true)
	}
	t.mu.Unlock()
	if s == nil && listens {
		t.sendPacket(p, ping)
	}
}

// Ping asks a peer for a sign of life by any route, and connects if need be.
func (t *Transport) Ping(name string) {
	t.change(name, func(p *peer) {
		t.want(p)
		if s := t.best(p); s != nil {
			t.ping(s, false)
		}
	})
}

func (t *Transport) ping(s *Session, withReport bool) {
	s.pingedAt, s.pingedWith = t.Now(), s.meter.moved.Load()
	s.send(t.newPing(s.peer, withReport))
}

// newPing stamps a ping with the time, offset so that an answer to an earlier start's ping means nothing.
func (t *Transport) newPing(to *peer, withReport bool) frame {
	var shared time.Duration
	if t.outboundOnly { // nobody probes it, so it shares what it knows
		shared = to.roundTrips.latest()
	}
	return newFrame(framePing, func(w *wire.Writer) {
		w.Uint(uint64(t.Now()) + t.boot)
		w.Int(int64(shared))
		if withReport {
			w.Data = append(w.Data, *t.report.Load()...)
		}
	})
}

// answer gives a report for a report.
func (t *Transport) answer(p *peer, r *wire.Reader) frame {
	stamp, shared, theirs := r.Uint(), time.Duration(r.Int()), r.Data
	t.mu.Lock()
	p.roundTrips.add(shared)
	t.mu.Unlock()
	var w wire.Writer
	w.Uint(stamp)
	w.Int(time.Now().UnixMicro())
	if len(theirs) > 0 {
		t.observer.Reported(p.name, theirs, 0)
		w.Data = append(w.Data, *t.report.Load()...)
	}
	return frame{kind: framePong, body: w.Data, quiet: true}
}

func (t *Transport) receivePong(p *peer, r *wire.Reader, by route) {
	sent, clock := Instant(r.Uint()-t.boot), time.UnixMicro(r.Int())
	if r.Err() != nil {
		return
	}
	if rtt, ok := t.timePong(p, sent, clock, by); ok {
		t.observer.Reported(p.name, r.Data, rtt)
	}
}

// timePong returns the round trip if the path was direct, and whether the answer is believable.
func (t *Transport) timePong(p *peer, sent Instant, clock time.Time, by route) (time.Duration, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.Now()
	if sent <= p.answered || sent > now || now-sent > MaxRoundTrip {
		return 0, false
	}
	rtt := max(now-sent, time.Microsecond)
	p.heard = now
	if rtt <= 2*p.roundTrips.median() || p.roundTrips.count == 0 { // a queue on one side would skew it
		p.clockOffset = time.Until(clock.Add(rtt / 2))
	}
	if by != direct {
		return 0, true
	}
	p.answered = sent
	p.roundTrips.add(rtt)
	p.changed.Fire()
	return rtt, true
}

// Measure returns a fresh round trip of the direct path to a peer, or NoPath.
func (t *Transport) Measure(ctx context.Context, name string) time.Duration {
	t.mu.Lock()
	p := t.find(name)
	if p == t.self || !p.Current() {
		t.mu.Unlock()
		return NoPath
	}
	usual := p.roundTrips.median()
	if t.outboundOnly || p.Outbound() {
		t.want(p) // such a node answers no UDP
	}
	t.mu.Unlock()
	rtt := t.sample(ctx, p)
	if rtt > usual+usual/4+time.Millisecond && rtt < quickPing { // a surprise may be a busy processor's doing
		if again := t.sample(ctx, p); again > 0 {
			return min(rtt, again)
		}
	}
	return rtt
}

// sample pings until a ping that was sent after it began is answered.
func (t *Transport) sample(ctx context.Context, p *peer) time.Duration {
	began := t.Now()
	for pingAt := began; ; {
		if now := t.Now(); now >= pingAt {
			t.Probe(p.name)
			pingAt = now + pingAgain
		}
		rtt, event := t.sampled(p, began)
		if event == nil {
			return rtt
		}
		if !wake.Wait(ctx, event, pingAt-t.Now()) {
			return NoPath
		}
	}
}

// sampled returns the outcome of the pings since began, or else what to wait for.
func (t *Transport) sampled(p *peer, began Instant) (time.Duration, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	waited, usual, s := t.Now()-began, p.roundTrips.median(), t.directTo(p)
	switch {
	case p.answered >= began:
		return p.roundTrips.latest(), nil
	case waited < pingWait, waited < min(3*usual, handshakeWait):
		return 0, p.changed.Next()
	case waited < handshakeWait && (p.direct.answered || s != nil && p.roundTrips.count == 0):
		return 0, p.changed.Next() // a slow path, but it is there
	case s != nil && !s.unanswered.past(wake.From(t.Now()), waited/2):
		return max(usual, waited), nil // the ping is stuck in a queue, while other bytes arrive
	case s != nil && usual > pingWait:
		return usual, nil
	}
	t.wantDirect(p) // where only UDP is blocked, the next measurement will use the session
	return NoPath, nil
}
