package flow

const (
	firstWait = 16  // ticks allowed for an answer, before any has shown how long they take
	maxSlack  = 256 // ticks
)

// phase is where a stage is in its wave: idle → gathering → waiting → idle.
type phase uint8

const (
	idle      phase = iota
	gathering       // demands from upstream
	waiting         // for offers from downstream
)

// schedule is a stage's progress through its stream's waves.
type schedule struct {
	wave               uint64
	phase              phase
	sent               bool // this wave's demands have gone on
	age                int  // ticks since the wave began, as far as is known
	quiet              int  // ticks since a demand came, or since a source began its wave
	downSlack, upSlack slack
}

// slack is extra time to wait. It grows when a message comes after its deadline.
type slack int

func (s *slack) stretch() { *s = min(*s+*s/2+1, maxSlack) }

func (n *Node) tick(v *vertex) {
	v.quiet++
	if v.phase != idle {
		v.age++
		n.advance(v)
		return
	}
	if n.config.IdlePace > n.config.Pace && v.offer.calm && v.stirred(n.rule) {
		n.wake(v)
	}
	switch {
	case v.leads && (v.quiet >= n.config.IdlePace || v.quiet >= n.config.Pace && !v.settled()):
		v.quiet = 0
		n.begin(v, v.wave+1)
		n.advance(v)
	case !v.leads && v.wave > 0 && v.quiet > n.patience(v):
		v.forget()
	}
}

// patience is how long a stage holds resources for a stream that it no longer hears from.
func (n *Node) patience(v *vertex) int {
	pace := max(n.config.Pace, n.upDue(v), firstWait)
	if v.demand.resting {
		return 2*n.mostMissed()*pace + 2*n.config.IdlePace
	}
	return 2 * n.mostMissed() * pace
}

// forget frees a stage's resources, and makes it ready for waves of any number.
func (v *vertex) forget() {
	v.wave = 0
	for i := range v.inputs {
		v.inputs[i].neighbour = neighbour{place: v.inputs[i].place}
	}
	for _, e := range v.edges {
		e.neighbour = neighbour{place: e.place}
	}
	v.gather(false)
}

func (n *Node) receive(m *Message) {
	v := n.byName[stageKey{m.Stream, m.To.Stage}]
	if v == nil {
		return
	}
	if m.kind == down {
		for i := range v.inputs {
			if in := &v.inputs[i]; in.place == m.From && n.hear(&in.neighbour, m) {
				in.demand = m.demand
				n.onDemand(v, m)
				return
			}
		}
		return
	}
	for _, e := range v.edges {
		switch {
		case e.place != m.From:
			continue
		case m.kind == wake:
			n.wake(v)
		case v.wave > 0 && (!v.leads || m.wave <= v.wave) && n.hear(&e.neighbour, m):
			e.offer = m.offer
			n.onOffer(v, m)
		}
		return
	}
}

func (n *Node) onDemand(v *vertex, m *Message) {
	v.quiet = 0
	if m.wave > v.wave {
		n.begin(v, m.wave)
	}
	if m.wave == v.wave && v.phase == gathering {
		v.age = max(v.age, int(m.age))
		n.advance(v)
		return
	}
	v.downSlack.stretch()
	if m.wave == v.wave && !v.sent {
		// Passing it on late teaches the next stage to wait for this one.
		v.gather(false)
		n.sendDemands(v)
	}
}

func (n *Node) onOffer(v *vertex, m *Message) {
	if m.wave > v.wave {
		// The wave went by on other edges. Join it on its way back, with the last demands heard.
		n.begin(v, m.wave)
		n.descend(v)
	}
	if m.wave < v.wave || v.phase == idle {
		v.upSlack.stretch()
		return
	}
	v.age = max(v.age, int(m.age))
	n.advance(v)
}

// begin starts a wave. One still under way is answered first, so that upstream learns it was hasty.
func (n *Node) begin(v *vertex, wave uint64) {
	if v.phase == gathering {
		n.descend(v)
		n.sendDemands(v)
	}
	if v.phase == waiting {
		n.ascend(v)
	}
	v.wave, v.phase, v.age, v.sent = wave, gathering, 0, false
	if wave%32 == 0 {
		v.downSlack, v.upSlack = v.downSlack*7/8, v.upSlack*7/8
	}
}

// advance moves a stage on, if it has heard from everyone or has waited long enough.
func (n *Node) advance(v *vertex) {
	if v.phase == gathering && (v.heardInputs() || v.age >= n.downDue(v)) {
		n.descend(v)
		n.sendDemands(v)
	}
	if v.phase == waiting && (v.heardEdges() || v.age >= n.upDue(v)) {
		n.ascend(v)
	}
}

func (v *vertex) heardInputs() bool {
	for i := range v.inputs {
		if in := &v.inputs[i]; in.wave < v.wave && !in.silent {
			return false
		}
	}
	return true
}

func (v *vertex) heardEdges() bool {
	for _, e := range v.edges {
		if e.wave < v.wave && !e.silent {
			return false
		}
	}
	return true
}

// downDue and upDue are deadlines, as ages of the wave. Each falls after those of the neighbours
// that it waits for, so one lost message costs one stale value and not a chain of them.
func (n *Node) downDue(v *vertex) int {
	due := 0
	for i := range v.inputs {
		if in := &v.inputs[i]; in.present() {
			due = max(due, in.due+1+n.config.Grace+int(v.downSlack))
		}
	}
	return due
}

func (n *Node) upDue(v *vertex) int {
	due, known := n.downDue(v), v.sink
	for _, e := range v.edges {
		if e.present() {
			due, known = max(due, e.due), true
		}
	}
	if !known {
		due += firstWait + 4*n.config.Grace
	}
	return due + 1 + n.config.Grace + int(v.upSlack)
}

func (n *Node) descend(v *vertex) {
	informed := v.leads
	for i := range v.inputs {
		informed = n.tally(&v.inputs[i].neighbour, v.wave) || informed
	}
	v.gather(informed)
	v.phase = waiting
}

func (n *Node) sendDemands(v *vertex) {
	due := n.downDue(v)
	for _, e := range v.edges {
		m := n.post(v, e.place, down, due)
		m.demand = v.demand
		m.demand.flow, m.demand.scale = e.flow, v.demand.scale*e.gain
	}
	v.sent = true
}

// ascend prices the stage's resources, steps its plan, and answers upstream.
func (n *Node) ascend(v *vertex) {
	informed := v.sink
	for _, e := range v.edges {
		informed = n.tally(&e.neighbour, v.wave) || informed
	}
	damping := n.damping()
	for _, e := range v.edges {
		for _, c := range e.claims {
			c.resource.learn(n.rule, damping)
		}
	}
	v.offer = v.survey(n.rule)
	v.offer.calm = v.offer.calm && !v.disturbed
	v.phase, v.disturbed = idle, false
	if informed && len(v.edges) > 1 && v.offer.width > 0 {
		n.rule.reroute(v, v.offer.cost, damping)
	}
	if v.leads {
		v.conclude()
		if informed && v.offer.width > 0 {
			n.rule.admit(v, v.offer, damping)
		}
	}
	due := n.upDue(v)
	for i := range v.inputs {
		n.post(v, v.inputs[i].place, up, due).offer = v.offer
	}
}
