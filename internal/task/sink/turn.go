package sink

import (
	"context"
	"slices"

	"github.com/weirstream/weir/internal/task"
)

// Turns lets the versions of a query on one node write to what may be the same target. Only one has its own open at a time.
type Turns struct {
	// logs names the versions' logs.
	logs    func() []string
	held    chan struct{}
	waiting task.Watched[int]
}

// NewTurns returns turns for the sinks whose logs are named.
func NewTurns(logs func() []string) *Turns { return &Turns{logs: logs, held: make(chan struct{}, 1)} }

// takeTurn waits until the sink may open its target. A delivery that a crash left unfinished has its place in the
// target, so whichever version has one goes first.
func (w *writing) takeTurn(ctx context.Context) error {
	t := w.config.Turns
	if t == nil {
		return nil
	}
	for failures := 0; task.Backoff(ctx, failures); failures++ {
		t.waiting.Update(func(n *int) { *n++ })
		select {
		case t.held <- struct{}{}:
			w.hasTurn = true
		case <-ctx.Done():
		}
		t.waiting.Update(func(n *int) { *n-- })
		if w.hasTurn && (w.isPending(w.config.LogName) || !slices.ContainsFunc(t.logs(), w.isPending)) {
			return nil
		}
		w.endTurn()
	}
	return ctx.Err()
}

func (w *writing) endTurn() {
	if w.hasTurn {
		w.hasTurn = false
		<-w.config.Turns.held
	}
}

func (w *writing) isPending(logName string) bool {
	if !slices.Contains(w.host.Store.Names(), logName) {
		return false
	}
	log, err := w.host.Store.Log(logName)
	if err != nil {
		return false
	}
	state, _ := lastState(log) // one that cannot be read will not be written either
	return state.Pending != nil
}

// giveWay closes the target if another version may want it. Otherwise it returns a channel that closes when one does.
func (w *writing) giveWay(ctx context.Context) (<-chan struct{}, error) {
	if !w.hasTurn {
		return nil, nil
	}
	waiting, changed := w.config.Turns.waiting.Watch()
	if report, _ := w.Report(); waiting == 0 && (!w.config.Contested || !w.config.Retired && !report.Follows) {
		return changed, nil
	}
	if err := w.commit(ctx, nil); err != nil {
		return nil, err
	}
	if err := w.close(); err != nil {
		w.log.Warn("the sink was not closed", "error", err)
	}
	return nil, nil
}
