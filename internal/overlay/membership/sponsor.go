package membership

import (
	"cmp"
	"time"

	"github.com/weirstream/weir/internal/wake"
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
// Every listening node passes it on to the others that it has a session with.
type vouch struct {
	stamp    uint64 // orders one sponsor's words on one node
	present  bool
	report   report
	revision uint64 // when this node got it; not sent
}

// view is what a sponsored node hears of one member at once when it changes.
type view struct {
	alive   bool
	boot    uint64
	sponsor string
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
func (m *Membership) sponsorOf(p *peer) (sponsor string) {
	var latest uint64
	for name, v := range p.vouches {
		if v.present && m.peers[name].state == Alive && v.stamp > latest {
			sponsor, latest = name, v.stamp
		}
	}
	return sponsor
}

// vouchForSponsored also takes back what this node said before it restarted, once a peer has reminded it.
func (m *Membership) vouchForSponsored(d *wake.Deadlines) {
	sponsored := map[*peer]bool{}
	for _, s := range m.sessions {
		sponsored[s.peer] = sponsored[s.peer] || s.sponsored && s.Usable()
	}
	for _, p := range m.members {
		said, present := p.vouches[m.self.name], sponsored[p]
		stale := present && (said.report.boot != p.report.boot || p.report.differs(said.report) && d.Passed(p.vouchedAt+revouchAfter))
		if present != said.present || stale {
			m.revision++
			p.vouchedAt = d.Now
			p.vouches[m.self.name] = vouch{max(said.stamp+1, uint64(time.Now().UnixMilli())), present, p.report, m.revision}
		}
	}
}

func (m *Membership) tellVouches(s *session) {
	if s.revision != m.revision && s.send(messageVouch, func(w *wire.Writer) {
		for _, p := range m.peers {
			p.writeVouches(w, s.revision)
		}
	}) {
		s.revision = m.revision
	}
}

func (p *peer) writeVouches(w *wire.Writer, after uint64) {
	for sponsor, v := range p.vouches {
		if v.revision > after {
			w.Text(p.name)
			w.Text(sponsor)
			w.Uint(v.stamp)
			w.Bool(v.present)
			v.report.write(w)
		}
	}
}

func (m *Membership) receiveVouches(r *wire.Reader) {
	for len(r.Data) > 0 {
		node, sponsor, v := r.Text(), r.Text(), vouch{r.Uint(), r.Bool(), readReport(r), m.revision + 1}
		// The largest stamps are refused, so that the sponsor can always give a larger one.
		if r.Err() != nil || v.stamp > 1<<62 {
			return
		}
		if p := m.rumoured(node); p != nil && m.rumoured(sponsor) != nil && v.stamp > p.vouches[sponsor].stamp {
			p.vouches[sponsor], m.revision = v, v.revision
			// A sponsor that has been replaced may speak of an earlier boot.
			if v.present && sponsor != m.self.name && cmp.Or(m.sponsorOf(p), sponsor) == sponsor {
				m.learn(p, v.report)
			}
		}
	}
}

func (m *Membership) tellViews(s *session, d *wake.Deadlines) {
	if d.Passed(s.refreshAt) {
		s.interval = min(max(2*s.interval, firstRefresh), lastRefresh)
		s.revision, s.refreshAt = 0, d.Now+s.interval
		d.Add(s.refreshAt)
	}
	if s.revision != m.revision && s.send(messageView, func(w *wire.Writer) {
		for _, p := range m.members {
			if p.revision > s.revision && p != m.self && p != s.peer && p.Current() {
				w.Text(p.name)
				w.Bool(p.view.alive)
				w.Text(p.view.sponsor)
				p.report.write(w)
			}
		}
	}) {
		s.revision = m.revision
	}
}

func (m *Membership) receiveViews(s *session, r *wire.Reader) {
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
