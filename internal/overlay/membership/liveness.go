package membership

import (
	"time"

	"github.com/weirstream/weir/internal/wake"
)

// How long each kind of evidence keeps a member alive.
const (
	// A member that was never heard gets the benefit of the doubt, so that a restart does not look like an outage.
	aliveWhenNew     = 10 * time.Second
	aliveFromContact = 6 * time.Second
	// aliveAfterEvidence outlasts a change of sponsor, or to a relay.
	aliveAfterEvidence = 3 * time.Second
)

// evidence is what shows that a member is alive, for as long as it holds.
type evidence struct {
	session bool // one that answers
	hearsay bool
}

func (e evidence) holds() bool { return e.session || e.hearsay }

func (m *Membership) judgeAll(d *wake.Deadlines) {
	listed := map[string]bool{}
	for _, s := range m.sessions {
		if m.small() && s == m.directTo(s.peer) {
			for _, name := range s.neighbours {
				listed[name] = true
			}
		}
	}
	// Sponsors come first, because the others' states rest on theirs.
	lag := m.transport.Lag()
	for _, outbound := range []bool{false, true} {
		for _, p := range m.members {
			if p.Outbound() == outbound {
				m.judge(p, m.saidToBeAlive(p, listed), lag, d)
			}
		}
	}
}

func (m *Membership) saidToBeAlive(p *peer, listed map[string]bool) bool {
	switch {
	case m.site.OutboundOnly:
		return m.sponsor != nil && m.sponsor.Usable() && p.view.alive
	case p.Outbound():
		return m.sponsorOf(p) != ""
	case m.small():
		return listed[p.name]
	}
	return p.gossiping
}

// judge sets a member's state from all the evidence. Any one sign of life is enough, so a node that only some can
// reach stays alive for all.
func (m *Membership) judge(p *peer, hearsay bool, lag time.Duration, d *wake.Deadlines) {
	seen := m.transport.Peer(p.name)
	was, is := p.evidence, evidence{seen.Session.Confirmed(), hearsay}
	p.evidence, p.vouchedFor = is, p.vouchedFor || hearsay
	if is.session && was.hearsay && !is.hearsay {
		m.transport.Ping(p.name) // its next keep-alive may be minutes away
	}
	if was.holds() {
		p.aliveUntil = max(p.aliveUntil, d.Now+aliveAfterEvidence)
	}
	if seen.Heard != 0 {
		p.aliveUntil = max(p.aliveUntil, seen.Heard+aliveFromContact)
	}
	gone := seen.Stopped != 0 && seen.Stopped == p.report.boot || seen.Mismatch != ""
	switch {
	case p.Revoked:
		m.setState(p, Left)
	case p == m.self, !gone && (is.holds() || !d.Passed(p.aliveUntil+3*lag)):
		m.setState(p, Alive)
	default:
		m.setState(p, Unreachable)
	}
	if v := (view{p.state == Alive, p.report.boot, m.sponsorOf(p)}); v != p.view && !m.site.OutboundOnly {
		m.revision++
		p.view, p.revision = v, m.revision
	}
}

func (m *Membership) setState(p *peer, state State) {
	if state == p.state {
		return
	}
	if p == m.self && state == Left && m.catalog.Retirement(m.id.ID()) == nil {
		m.log.Error("this node was revoked: to come back, join again with an empty data folder")
	} else if p.state != "" {
		m.log.Info("a node's state changed", "peer", p.name, "state", state)
	}
	p.state = state
	m.transport.SetLost(p.name, state != Alive)
	m.changed.Fire()
	m.nudge.Fire()
}
