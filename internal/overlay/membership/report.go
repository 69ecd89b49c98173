package membership

import (
	"math"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// A peer is sent this node's report at most this often. For one that pays by the byte, the pause grows with the session's age.
const (
	minReportPause = time.Second
	maxReportPause = time.Minute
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

// SetLoad tells other nodes how busy this one is, from 0 to 1, and how many cores that is a part of.
func (m *Membership) SetLoad(load, cores float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	own := &m.self.report
	own.coordinate, own.millicores = own.coordinate.WithLoad(load), uint64(math.Ceil(1000*cores))
	m.updateReport()
}

// updateReport follows a change to this node's load or coordinate.
func (m *Membership) updateReport() {
	own := &m.self.report
	own.coordinate = m.tracker.Coordinate().WithLoad(own.coordinate.Load)
	var w wire.Writer
	own.write(&w)
	m.transport.SetReport(w.Data)
	if own.differs(m.told) {
		m.told = *own
		m.nudge.Fire()
	}
}

func (m *Membership) tellReport(s *session, d *wake.Deadlines) {
	pause, wait := minReportPause, time.Duration(0)
	if m.site.OutboundOnly || s.peer.Outbound() {
		pause = min(max((s.toldAt-s.opened)/2, minReportPause), maxReportPause)
		wait = min(d.Now-s.opened, 4*maxReportPause) / 2
	}
	if s.told != m.told && d.Passed(s.toldAt+pause) {
		m.sendReport(s, wait)
	}
}

func (m *Membership) sendReport(s *session, wait time.Duration) {
	s.told, s.toldAt = m.told, m.transport.Now()
	s.sendWithin(wait, messageReport, m.self.report.write)
}

// learn takes in a peer's report, unless a later one is known.
func (m *Membership) learn(p *peer, r report) {
	old := p.report
	if p == m.self || r.boot == 0 || r.boot == old.boot && r.samples < old.samples {
		return
	}
	p.report = r
	if r.boot != old.boot {
		m.transport.Booted(p.name, r.boot, old.boot != 0)
		m.probeSoon(p, firstProbes)
		m.nudge.Fire()
	}
}
