// Package task has what a query's tasks share: the node's services, and the two ends of a link. The tasks themselves are
// in the packages source, merge and sink.
//
//	reader ─► source ══► combiner ══► root ══► sink ─► connector
//	          durable    merges, in memory     durable
//
// A consumer dials its producers and says where to resume. A merge lives exactly as long as the connection from its
// consumer. So a crash, a lost node and a move are one mechanism: the sink dials again from what it has committed, and
// the new tasks rebuild their state from the frames that the sources still hold. Releases flow back from the sink and
// tell the sources what they may drop.
package task

import (
	"context"
	"log/slog"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// Host is what a node lends to its tasks.
type Host struct {
	Node      string
	Store     *store.Store
	Links     *link.Endpoint
	CPU       *schedule.CPU
	Admission *admission.Controller
	Packer    *wire.Packer
	Log       *slog.Logger
	// StateLimit is the bytes of state at which a query fails, to spare the node.
	StateLimit int
	// Alone is set when no other node can exist, so that nothing is gained by compressing or combining.
	Alone    bool
	Deflater Deflater
	// Sources counts the source tasks that share the node's spool.
	Sources Watched[int64]
	// Finalities is set whenever a source hears which results have gone out without it.
	Finalities Watched[struct{}]
}

// Query is a compiled query as its tasks on one node see it.
type Query struct {
	*plan.Query
	// ID names this run of the query. Logs are kept under it.
	ID string
	// Version counts the changes that it has gone on through.
	Version int
	// MayRelay says which nodes may carry its data.
	MayRelay func(node string) bool

	tuned Watched[*plan.Options]
}

// Tune changes the options that a running query may change.
func (q *Query) Tune(options plan.Options) { q.tuned.Set(&options) }

// Retuned returns a channel that closes at the next call of Tune.
func (q *Query) Retuned() <-chan struct{} {
	_, changed := q.tuned.Watch()
	return changed
}

// Tuning returns the options in force.
func (q *Query) Tuning() plan.Options {
	if tuned := q.tuned.Get(); tuned != nil {
		return *tuned
	}
	return q.Options
}

// LinkOptions gives a link its fraction of the query's weight.
func (q *Query) LinkOptions(fraction float64) link.Options {
	return link.Options{Query: q.Name, Weight: q.Tuning().Weight * fraction, MayRelay: q.MayRelay}
}

// Pack compresses a message, unless it cannot leave the node.
func (h *Host) Pack(data []byte) []byte {
	if h.Alone {
		return wire.Plain(data)
	}
	return h.Packer.Pack(data)
}

// Backoff waits after a number of failures in a row, and reports false if ctx has ended.
func Backoff(ctx context.Context, failures int) bool {
	if failures == 0 {
		return ctx.Err() == nil
	}
	return wake.Wait(ctx, nil, min(25*time.Millisecond<<min(failures-1, 7), 3*time.Second))
}

// Persist tries until it succeeds or ctx ends, as after a full disk or a broker's outage. Meanwhile trouble says why.
func Persist(ctx context.Context, log *slog.Logger, trouble *Watched[string], attempt func() error) error {
	for failures := 1; ; failures++ {
		err := attempt()
		if err == nil {
			if trouble.Get() != "" {
				trouble.Set("")
				log.Info("recovered")
			}
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if trouble.Get() != err.Error() {
			trouble.Set(err.Error())
			log.Warn("trying again", "error", err)
		}
		if !Backoff(ctx, failures) {
			return ctx.Err()
		}
	}
}
