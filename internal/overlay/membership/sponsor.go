package membership

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	// An outbound-only node greets every member of a small overlay for this long after it starts.
	greetFor = 5 * time.Second
	// Without a sponsor in a large overlay, it dials this many members at a time.
	courtAtOnce = 3
	courtFor    = 2 * time.Second

	revouchAfter = 30 * time.Second
	// A ward gets everyone's coordinates at doubling intervals, since they settle.
	firstRefresh = 10 * time.Second
	lastRefresh  = 6 * time.Hour
)

// vouch is a sponsor's word that an outbound-only node, its ward, is or is no longer connected to it.
type vouch struct {
	ward, sponsor string
	stamp         uint64 // orders one sponsor's words on one ward
	present       bool
	report        report
}

func (v vouch) write(w *wire.Writer) {
	w.Text(v.ward)
	w.Text(v.sponsor)
	w.Uint(v.stamp)
	w.Bool(v.present)
	v.report.write(w)
}

// view is what a ward hears of one member at once when it changes.
type view struct {
	alive   bool
	boot    uint64
	sponsor string
}

// ward is a sponsor's memory of what it has told one.
type ward struct {
	told      map[string]view
	revision  uint64
	refreshAt instant
	interval  time.Duration
}

// keepSponsor has an outbound-only node keep one direct session, and say so to its other end.
func (m *Membership) keepSponsor(now instant) {
	old := m.sponsor
	settled := old != nil && old.usable() && old == m.best(old.peer)
	if settled && now > greetFor {
		return
	}
	candidates := slices.DeleteFunc(slices.Clone(m.members), func(p *peer) bool { return p == m.self || !p.reachable() })
	var nearest *session
	for _, p := range candidates {
		if s := m.directTo(p); s != nil && s.boot != 0 && (nearest == nil || p.roundTrips.median() < nearest.peer.roundTrips.median()) {
			nearest = s
		}
	}
	first := int(hashName(m.self.name)%1e6) + courtAtOnce*int(now/courtFor)
	for i := range candidates {
		if m.small() && (nearest == nil || now <= greetFor) || nearest == nil && i < courtAtOnce {
			p := candidates[(first+i)%len(candidates)]
			p.direct.until, p.direct.next = max(p.direct.until, now+time.Second), min(p.direct.next, now+maxBackoff)
		}
	}
	if settled || nearest == nil && old != nil && old.ctx.Err() == nil { // a stalled one may yet recover
		return
	}
	for _, s := range []*session{old, nearest} {
		if s != nil {
			s.send(newFrame(frameSponsor, func(w *wire.Writer) { w.Bool(s == nearest) }))
		}
	}
	m.sponsor = nearest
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

// vouchForWards also takes back what this node said before it restarted, once gossip has reminded it.
func (m *Membership) vouchForWards(now instant) {
	for _, p := range m.members {
		said := p.vouches[m.self.name]
		present := slices.ContainsFunc(p.sessions, func(s *session) bool { return s.ward != nil && s.usable() })
		stale := said.report.boot != p.report.boot || now > p.vouchedAt+revouchAfter && p.report.differs(said.report)
		if present == said.present && (!present || !stale) {
			continue
		}
		p.vouchedAt = now
		v := vouch{p.name, m.self.name, max(said.stamp+1, uint64(time.Now().UnixMilli())), present, p.report}
		m.recordVouch(p, v)
		for _, other := range m.members {
			if s := m.best(other); s != nil && other.reachable() {
				s.send(newFrame(frameVouch, v.write))
			}
		}
	}
}

// sendVouches tells a new session of this node's wards, sooner than gossip would.
func (m *Membership) sendVouches(s *session) {
	var w wire.Writer
	for _, p := range m.members {
		if v, ok := p.vouches[m.self.name]; ok {
			v.write(&w)
		}
	}
	if len(w.Data) > 0 && !s.peer.outbound() {
		s.send(frame{frameVouch, w.Data})
	}
}

func (m *Membership) receiveVouches(r *wire.Reader) {
	for len(r.Data) > 0 {
		v := vouch{r.Text(), r.Text(), r.Uint(), r.Bool(), readReport(r)}
		// The largest stamps are refused, so that the sponsor can always give a larger one.
		if r.Err() != nil || v.stamp > 1<<62 {
			return
		}
		if p := m.rumoured(v.ward); p != nil && m.rumoured(v.sponsor) != nil && v.stamp > p.vouches[v.sponsor].stamp {
			m.recordVouch(p, v)
			if v.present && v.sponsor != m.self.name {
				m.learn(p, v.report)
			}
			m.nudge.fire()
		}
	}
}

func (m *Membership) recordVouch(p *peer, v vouch) {
	if p.vouches == nil {
		p.vouches = map[string]vouch{}
	}
	p.vouches[v.sponsor] = v
	m.revision++
	m.gossip.broadcast(v.ward+"/"+v.sponsor, newFrame(frameVouch, v.write).body)
}

func (m *Membership) informWards(now instant) {
	for _, p := range m.members {
		for _, s := range p.sessions {
			if s.ward != nil && (s.ward.revision != m.revision || now >= s.ward.refreshAt) {
				m.inform(s, now)
			}
		}
	}
}

func (m *Membership) inform(s *session, now instant) {
	ward := s.ward
	if ward.revision = m.revision; now >= ward.refreshAt {
		ward.interval = min(max(2*ward.interval, firstRefresh), lastRefresh)
		ward.told, ward.refreshAt = map[string]view{}, now+ward.interval
	}
	var w wire.Writer
	for _, p := range m.members {
		v := view{p.state == Alive, p.report.boot, m.sponsorOf(p)}
		if told, ok := ward.told[p.name]; p == m.self || p == s.peer || !p.current() || ok && told == v {
			continue
		}
		ward.told[p.name] = v
		w.Text(p.name)
		w.Bool(v.alive)
		w.Text(v.sponsor)
		p.report.write(&w)
	}
	if len(w.Data) > 0 && !s.send(frame{frameView, w.Data}) {
		ward.refreshAt = now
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
	m.nudge.fire()
}
