package source

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/schedule"
)

// sheds reports whether rows that do not fit are dropped. Finite input that is not paced never goes stale, so it waits.
func (s *Task) sheds() bool {
	source := s.query.Inputs[s.config.Input].Source
	return s.query.Options.Overload == "sample" && (source.Endless || source.Options["rate"] != "")
}

// Shortfall is by how much a source task's rows do not fit.
type Shortfall struct {
	admit.Shortfall
	Task string `json:"task"`
	// ThinTo lists the neighbours on its way whose links are too thin for it, so that no move need find that out.
	ThinTo []string `json:"thin_to,omitempty"`
}

// Shortfall reports whether the source is held back, or is on course to shed.
func (s *Task) Shortfall() (Shortfall, bool) {
	if shortfall, short := s.gate.Shortfall(); short {
		return s.withThinLinks(shortfall), true
	}
	return Shortfall{}, false
}

func (s *Task) withThinLinks(shortfall admit.Shortfall) Shortfall {
	described := Shortfall{Shortfall: shortfall, Task: s.config.ID}
	if conn := s.observe().Conn; conn != nil {
		described.ThinTo = conn.ThinnerThan(shortfall.Wanted())
	}
	return described
}

// pause looks for a way not to shed: helpers for a source that is short of CPU, or else a move.
func (r *reading) pause(ctx, readCtx context.Context) {
	r.gate.Pause(readCtx, func(holding context.Context, shortfall admit.Shortfall) bool {
		if shortfall.OwnCPU && r.reinforce(ctx, time.Now()) {
			return true
		}
		r.mu.Lock()
		layout := r.layout
		r.mu.Unlock()
		inTheWay := func(t protocol.Task) bool { return t.Free() && (!shortfall.OwnCPU || t.Node == r.host.Node) }
		return r.config.AskForMove != nil && slices.ContainsFunc(layout.Tasks, inTheWay) &&
			r.config.AskForMove(holding, r.withThinLinks(shortfall))
	})
}

// weight is the source's part of its query's.
func (s *Task) weight() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.query.Tuning().Weight / float64(max(1, s.sources))
}

// decode runs the reader's work on the source's CPU share. It is counted apart, because shedding does not save it.
func (s *Task) decode(ctx context.Context, work func()) error {
	return s.cpu.Spend(ctx, func() time.Duration {
		cost := schedule.Measure(work)
		s.intake.Update(func(o *admission.Observation) { o.Decoding += cost })
		return cost
	})
}

func (s *Task) countRead(rows int, fraction float64) {
	s.intake.Update(func(o *admission.Observation) {
		o.Read, o.Admitted = o.Read+int64(rows), o.Admitted+fraction*float64(rows)
	})
	if rows > 0 {
		s.gate.Wake()
	}
}

func (s *Task) countFramed(frames []protocol.Frame) {
	bytes := 0
	for i := range frames {
		bytes += len(frames[i].Body) + frameOverhead
	}
	if len(frames) > 0 || s.query.Kind == plan.Stateless {
		s.intake.Update(func(o *admission.Observation) { o.Framed, o.Produced = o.Admitted, o.Produced+int64(bytes) })
		s.gate.Wake()
	}
}

// frameOverhead is about what a frame takes beyond its body.
const frameOverhead = 48

func (s *Task) observe() admission.Observation {
	o := s.intake.Get()
	if input := s.progress.Get().reader; input != nil {
		o.Behind = input.Condition().BacklogRows
	}
	if s.query.Kind == plan.Stateless {
		o.Pending = o.Admitted - o.Framed
	}
	o.Weight, o.Linear, o.Waiting = s.weight(), s.query.Tuning().Utility == "linear", s.spool.state().unsent.Bytes
	s.mu.Lock()
	defer s.mu.Unlock()
	o.Layout = s.layout.Version
	// Of a task and its standby, or of roots that share the keys, one stands for all.
	for conn, consumer := range s.consumers {
		if o.Conn == nil || consumer < o.Consumer || consumer == o.Consumer && conn.ID() < o.Conn.ID() {
			o.Conn, o.Consumer = conn, consumer
		}
	}
	return o
}
