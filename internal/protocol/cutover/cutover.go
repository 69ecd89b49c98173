// Package cutover decides where a version of a query ends, when the next one cannot take over its state. It is a state
// machine at the old version's home, and does no I/O.
//
//  1. At each site, the new version begins where the old one stands, and both read on. The home asks where that was.
//  2. Once the new version is laid out, the home stores a cut-over beyond all those places.
//  3. The new version's home hears of it, in a [protocol.Handover], and starts its roots there. Their results wait.
//  4. The old version reaches the cut-over. That lets the new results through, and the home stops the old sources.
//
// Each step is stored before the next can see it, and is safe to do again. So a restart begins with a new machine.
package cutover

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// Rule is how two versions change over.
type Rule struct {
	// At returns a cut-over, given the event time up to which only the old version has read, and its watermark.
	At func(missed, watermark int64) int64
	// Apart gives each site a cut-over of its own. It is for versions whose results each rest on one site.
	Apart bool
	// Patience, if set, is how long a site is waited for. What it has read beyond the cut-over is then late.
	Patience time.Duration
}

// Message is something that has happened.
type Message interface{ message() }

// View is how things stand. It comes first, after each change, and at the machine's deadline.
type View struct {
	// Sites read for either version.
	Sites []string
	// Own is what the version has stored of its end, and Earlier of its beginning.
	Own     protocol.Handover
	Earlier *protocol.Handover
	// Ready is set once the next version is laid out, and Finished once this one has no more results.
	Ready, Finished bool
}

// Begun answers [Ask] with the event time up to which the next version lacks a site's rows.
type Begun struct {
	Site   string
	Missed int64
}

func (View) message()  {}
func (Begun) message() {}

// Action is something that the home must do, and try again until it has.
type Action interface{ action() }

// Ask has a site begin the next version. If the cut-over is chosen, a site that has read beyond it must not.
type Ask struct {
	Site    string
	CutOver protocol.CutOver
}

// End stores the cut-over that At gives for the committed watermark, in one step with reading that.
type End struct {
	Site string
	At   func(watermark int64) int64
}

// Stop has a site stop the old sources, and begin the next version if it has not.
type Stop struct {
	Site string
	At   int64
}

func (Ask) action()  {}
func (End) action()  {}
func (Stop) action() {}

// Machine is not safe for concurrent use.
type Machine struct {
	rule Rule
	view View
	// patientUntil is when it stops waiting for sites, or zero.
	patientUntil time.Time
	missed       map[string]int64
	// These are the actions that it has taken.
	asked          map[Ask]bool
	ended, stopped map[string]bool
}

// New returns a machine that has asked nothing.
func New(rule Rule) *Machine {
	return &Machine{rule: rule, missed: map[string]int64{}, asked: map[Ask]bool{}, ended: map[string]bool{}, stopped: map[string]bool{}}
}

// Step takes one message, and returns what is to be done.
func (m *Machine) Step(now time.Time, in Message) (actions []Action) {
	switch in := in.(type) {
	case View:
		m.view = in
	case Begun:
		// The wait begins with the first answer, as that of a window does with the first site that closes it.
		if m.missed[in.Site] = in.Missed; m.rule.Patience > 0 && m.patientUntil.IsZero() {
			m.patientUntil = now.Add(m.rule.Patience)
		}
	}
	for _, site := range m.view.Sites {
		actions = m.call(actions, site)
		if m.rule.Apart {
			actions = m.end(actions, now, site, []string{site})
		}
	}
	switch {
	case !m.rule.Apart:
		return m.end(actions, now, protocol.AllSites, m.view.Sites)
	case m.view.Finished && first(m.ended, protocol.AllSites):
		// A site that joins from now on is the next version's alone.
		return append(actions, End{protocol.AllSites, func(int64) int64 { return batch.MinTime }})
	}
	return actions
}

// Deadline is when the machine needs another view, if that is after now.
func (m *Machine) Deadline() time.Time { return m.patientUntil }

// call tells a site what it has yet to do.
func (m *Machine) call(actions []Action, site string) []Action {
	c := m.view.Own.Of(protocol.AllSites)
	if m.rule.Apart {
		c = m.view.Own.Of(site)
	}
	_, begun := m.missed[site]
	switch {
	case c.Reached && first(m.stopped, site):
		return append(actions, Stop{site, c.At})
	case !c.Reached && !begun && first(m.asked, Ask{site, c}):
		return append(actions, Ask{site, c})
	}
	return actions
}

// end chooses the cut-over of some sites, which is stored under a name, once nothing stands in its way.
func (m *Machine) end(actions []Action, now time.Time, name string, sites []string) []Action {
	if !m.view.Ready || m.view.Own.Of(name).Chosen || !m.view.Earlier.Of(name).Chosen {
		return actions
	}
	patient := m.patientUntil.IsZero() || now.Before(m.patientUntil)
	if patient && slices.ContainsFunc(sites, m.awaits) || !first(m.ended, name) {
		return actions
	}
	missed := batch.MinTime
	for _, site := range sites {
		if upTo, begun := m.missed[site]; begun {
			missed = max(missed, upTo)
		}
	}
	return append(actions, End{name, func(watermark int64) int64 { return m.rule.At(missed, watermark) }})
}

func (m *Machine) awaits(site string) bool {
	_, begun := m.missed[site]
	return !begun
}

// first adds a key to a set, and reports whether it is new.
func first[K comparable](set map[K]bool, key K) bool {
	had := set[key]
	set[key] = true
	return !had
}
