package membership

import (
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/wire"
)

// How long each kind of evidence keeps a member alive.
const (
	// A member that was never heard gets the benefit of the doubt, so that a restart does not look like an outage.
	aliveWhenNew     = 10 * time.Second
	aliveFromContact = 6 * time.Second
	// Hearsay is renewed at every tick. This outlasts a change of sponsor.
	aliveFromHearsay = 3 * time.Second
)

// report is what a node says of itself.
type report struct {
	boot       uint64
	samples    int
	millicores uint64
	coordinate costspace.Coordinate
}

func (r report) write(w *wire.Writer) {
	w.Uint(r.boot)
	w.Count(r.samples)
	w.Uint(r.millicores)
	w.Data, _ = r.coordinate.AppendBinary(w.Data) // it never fails
}

// readReport leaves the coordinate blank if it is not valid.
func readReport(r *wire.Reader) report {
	read := report{boot: r.Uint(), samples: int(min(r.Uint(), 1<<30)), millicores: r.Uint()}
	if read.coordinate.UnmarshalBinary(r.Raw(costspace.EncodedSize)) != nil {
		read.samples = 0
	}
	return read
}

// differs reports whether the change is worth telling everyone.
func (r report) differs(old report) bool {
	a, b := r.coordinate, old.coordinate
	return a.Settled() != b.Settled() || r.samples > 2*old.samples || r.millicores != old.millicores ||
		max(a.Load-b.Load, b.Load-a.Load) > 0.1 || a.Point.Distance(&b.Point)+max(a.Height-b.Height, b.Height-a.Height) > 5
}

// judge sets a member's state from all the evidence. Any one sign of life is enough, so a node that only some can
// reach stays alive for all.
func (m *Membership) judge(p *peer, now instant) {
	if m.saidToBeAlive(p) {
		p.aliveUntil, p.vouchedFor = max(p.aliveUntil, now+aliveFromHearsay), true
	}
	stopped := p.byeAt != 0 && p.byeBoot == p.report.boot && p.contact < p.byeAt+time.Second
	state := Unreachable
	switch {
	case p.member.Revoked:
		state = Left
	case p == m.self, !stopped && p.mismatch == "" && now < p.aliveUntil+3*m.lag:
		state = Alive
	}
	if state == p.state || !p.listed() {
		return
	}
	if p == m.self && state == Left {
		m.log.Error("this node was revoked: to come back, join again with an empty data folder")
	} else if p.state != "" && !m.closed {
		m.log.Info("a node's state changed", "peer", p.name, "state", state)
	}
	p.state = state
	m.announce()
}

func (m *Membership) saidToBeAlive(p *peer) bool {
	switch {
	case m.site.OutboundOnly:
		return m.sponsor != nil && !m.sponsor.stalled && (p == m.sponsor.peer || p.view.alive)
	case p.outbound():
		return m.sponsorOf(p) != ""
	}
	return p.gossiping
}

func (p *peer) heardAt(at instant) {
	p.contact = max(p.contact, at)
	p.aliveUntil = max(p.aliveUntil, at+aliveFromContact)
}

// learn takes in a peer's report, unless a later one is known.
func (m *Membership) learn(p *peer, r report) {
	restarted, known := r.boot != p.report.boot, p.report.boot != 0
	if p == m.self || r.boot == 0 || !restarted && r.samples < p.report.samples {
		return
	}
	p.report, p.mismatch = r, ""
	if !restarted {
		return
	}
	m.revision++
	p.direct.reset()
	p.relayed.reset()
	for _, s := range p.sessions {
		if s.boot != 0 && s.boot != r.boot {
			m.ping(s) // a socket that outlived the peer is reset only when it is written to
		}
	}
	if known && p.direct.abandon != nil {
		p.direct.abandon() // its next SYN may be seconds away
	}
	if known && p.sealedFor {
		p.sealedFor = false
		m.want(p) // relayed data needs no session, but only a new one tells the sender of the restart
	}
}
