package membership

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/overlay/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// An outbound-only node greets every member of a small overlay for this long after it starts.
	greetFor = 5 * time.Second
	// Without a sponsor in a large overlay, it dials this many members at a time.
	searchAtOnce = 3
	searchFor    = 2 * time.Second

	revouchAfter = 30 * time.Second
	// A sponsored node gets everyone's coordinates at doubling intervals, since they settle.
	firstRefresh = 10 * time.Second
	lastRefresh  = 6 * time.Hour
)

// vouch is a sponsor's word that an outbound-only node is or is no longer connected to it.
type vouch struct {
	node, sponsor string
	stamp         uint64 // orders one sponsor's words on one node
	present       bool
	report        report
}

func (v vouch) write(w *wire.Writer) {
	w.Text(v.node)
	w.Text(v.sponsor)
	w.Uint(v.stamp)
	w.Bool(v.present)
	v.report.write(w)
}

// view is what a sponsored node hears of one member at once when it changes.
type view struct {
	alive   bool
	boot    uint64
	sponsor string
}

// sponsored is a sponsor's memory of what it has told one node.
type sponsored struct {
	told      map[string]view
	revision  uint64
	refreshAt instant
	interval  time.Duration
}

// keepSponsor has an outbound-only node keep one direct session, and say so to its other end. It returns the members to dial.
func (m *Membership) keepSponsor(d *wake.Deadlines) (dial []*peer) {
	old, candidates := m.sponsor, m.listeners()
	settled := old != nil && old == m.best(old.peer)
	var nearest *session
	for _, p := range candidates {
		if s := m.directTo(p); s != nil && (nearest == nil || m.transport.Peer(p.name).RTT < m.transport.Peer(nearest.Peer()).RTT) {
			nearest = s
		}
	}
	switch {
	case m.small() && (nearest == nil || !d.Passed(greetFor)):
		dial = candidates
	case nearest == nil:
		turn, first := d.Now/searchFor, int(hashName(m.self.name)%1e6)
		for i := range min(searchAtOnce, len(candidates)) {
			dial = append(dial, candidates[(first+searchAtOnce*int(turn)+i)%len(candidates)])
		}
		d.Add((turn + 1) * searchFor)
	}
	if settled || nearest == nil && old != nil && !old.Closed() { // a stalled one may yet recover
		return dial
	}
	for _, s := range []*session{old, nearest} {
		if s != nil {
			s.send(messageSponsor, func(w *wire.Writer) { w.Bool(s == nearest) })
			s.Pin(s == nearest)
		}
	}
	m.sponsor = nearest
	return dial
}

// sponsorOf returns a live member that vouches for p, or nothing.
func (m *Membership) sponsorOf(p *peer) string {
	if m.site.OutboundOnly {
		return p.view.sponsor
	}
	var latest vouch
	for name, v := range p.vouches {
		if v.present && m.peers[name].state == Alive && v.stamp > latest.stamp {
			latest = v
		}
	}
	return latest.sponsor
}

// vouchForSponsored also takes back what this node said before it restarted, once a peer has reminded it.
func (m *Membership) vouchForSponsored(d *wake.Deadlines) {
	for _, p := range m.members {
		said := p.vouches[m.self.name]
		present := slices.ContainsFunc(p.sessions, func(s *session) bool { return s.sponsored != nil && s.Usable() })
		stale := present && (said.report.boot != p.report.boot || p.report.differs(said.report) && d.Passed(p.vouchedAt+revouchAfter))
		if present == said.present && !stale {
			continue
		}
		p.vouchedAt = d.Now
		v := vouch{p.name, m.self.name, max(said.stamp+1, uint64(time.Now().UnixMilli())), present, p.report}
		m.recordVouch(p, v)
		for _, other := range m.listeners() {
			if s := m.best(other); s != nil {
				s.send(messageVouch, v.write)
			}
		}
	}
}

// sendVouches tells a new session what this node has vouched for, and what its peer had.
func (m *Membership) sendVouches(s *session) {
	w := wire.Writer{Data: []byte{messageVouch}}
	for _, p := range m.members {
		for sponsor, v := range p.vouches {
			if sponsor == m.self.name || sponsor == s.Peer() {
				v.write(&w)
			}
		}
	}
	if len(w.Data) > 1 && !s.peer.outbound() {
		s.Send(w.Data, 0)
	}
}

func (m *Membership) receiveVouches(r *wire.Reader) {
	for len(r.Data) > 0 {
		v := vouch{r.Text(), r.Text(), r.Uint(), r.Bool(), readReport(r)}
		// The largest stamps are refused, so that the sponsor can always give a larger one.
		if r.Err() != nil || v.stamp > 1<<62 {
			return
		}
		if p := m.rumoured(v.node); p != nil && m.rumoured(v.sponsor) != nil && v.stamp > p.vouches[v.sponsor].stamp {
			m.recordVouch(p, v)
			if v.present && v.sponsor != m.self.name {
				m.learn(p, v.report)
			}
			m.nudge.Fire()
		}
	}
}

func (m *Membership) recordVouch(p *peer, v vouch) {
	if p.vouches == nil {
		p.vouches = map[string]vouch{}
	}
	p.vouches[v.sponsor] = v
	m.revision++
	m.gossip.broadcast(v.node+"/"+v.sponsor, newMessage(messageVouch, v.write)[1:])
}

func (m *Membership) informSponsored(d *wake.Deadlines) {
	for _, p := range m.members {
		for _, s := range p.sessions {
			if s.sponsored != nil && (d.Passed(s.sponsored.refreshAt) || s.sponsored.revision != m.revision) {
				m.inform(s, d.Now)
				d.Add(s.sponsored.refreshAt)
			}
		}
	}
}

func (m *Membership) inform(s *session, now instant) {
	memory := s.sponsored
	memory.revision = m.revision
	if now >= memory.refreshAt {
		memory.interval = min(max(2*memory.interval, firstRefresh), lastRefresh)
		memory.told, memory.refreshAt = map[string]view{}, now+memory.interval
	}
	w := wire.Writer{Data: []byte{messageView}}
	for _, p := range m.members {
		v := view{p.state == Alive, p.report.boot, m.sponsorOf(p)}
		if told, ok := memory.told[p.name]; p == m.self || p == s.peer || !p.current() || ok && told == v {
			continue
		}
		memory.told[p.name] = v
		w.Text(p.name)
		w.Bool(v.alive)
		w.Text(v.sponsor)
		p.report.write(&w)
	}
	if len(w.Data) > 1 && !s.Send(w.Data, 0) {
		memory.refreshAt = now + time.Second
	}
}

func (m *Membership) receiveView(s *session, r *wire.Reader) {
	for s == m.sponsor && len(r.Data) > 0 {
		name, alive, sponsor, theirs := r.Text(), r.Bool(), r.Text(), readReport(r)
		if r.Err() != nil {
			return
		}
		if p := m.rumoured(name); p != nil {
			p.view = view{alive, theirs.boot, sponsor}
			m.learn(p, theirs)
		}
	}
}
