package node

import (
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

var errTrunkNotReady = errors.New("the log of its shared part cannot be opened yet")

// becomeTap makes the instance a query with no state, whose one source is its trunk's results.
func (in *instance) becomeTap(trunk *deploy.Query) error {
	whole := in.query.Query
	_, tail, _, ok := whole.Share()
	if !ok {
		return errors.New("it has nothing to share")
	}
	tap := *whole
	tap.Kind, tap.PerNode = plan.Stateless, false
	tap.Inputs = []plan.Input{{Source: spec.Source{
		Name: trunk.Name, Nodes: spec.Selector("name=" + trunk.Home),
		Endless: slices.ContainsFunc(whole.Inputs, func(i plan.Input) bool { return i.Source.Endless }),
	}}}
	in.query.Query, in.tail = &tap, tail
	return nil
}

// becomeTrunk makes the instance write to a log that its taps read.
func (in *instance) becomeTrunk(w *deploy.Assignment) (err error) {
	n := in.node
	if in.formerName = w.Record.Formerly; in.home != n.name {
		return nil
	}
	config := share.Config{Quota: n.spoolShare, Open: func(id string) (*store.Log, error) {
		log, err := n.tasks.Store.Log(logPrefix + id + "/shared")
		if err == nil {
			log.UseReserve() // it is a sink's target
		}
		return log, err
	}}
	if !slices.ContainsFunc(in.query.Inputs, func(i plan.Input) bool { return n.readers.IsPipe(i.Source) }) {
		config.Copy = in.copyTrunk
	}
	if in.formerName != "" {
		heirLog := ""
		if w.Heir != nil {
			heirLog = sinkLog(w.Heir.ID)
		}
		err = sink.Promote(n.tasks, in.query.ID, sinkLog(in.query.ID), heirLog)
	}
	if err == nil {
		in.shared, err = share.Open(in.query.ID, config)
	}
	if err != nil {
		n.log.Warn("trying again", "query", in.query.Name, "error", err)
		return errTrunkNotReady
	}
	return nil
}

// awaitResultLog makes a trunk's log its output, and returns it. A private trunk waits here until its tap needs it.
func (in *instance) awaitResultLog() (log *share.Log, err error) {
	if log = in.shared; in.original != nil {
		log, err = in.original.shared.AwaitPrivate(in.ctx, in.query.ID)
	}
	if log != nil {
		in.output = log
	}
	return log, err
}

// forgetFormerCursor lets go of the place that a trunk held under its former name, once it holds its own.
func (in *instance) forgetFormerCursor(input int) {
	if in.formerName == "" {
		return
	}
	// The name may have passed to a query that reads for itself.
	if namesake, _ := in.node.appliedQuery(in.formerName); namesake == nil || namesake.Trunk != nil {
		in.node.readers.Forget(in.cursorAs(in.formerName, input))
	}
}

func (in *instance) openTap(start reader.Start) (source.Reader, error) {
	if in.trunk == nil || in.trunk.shared == nil {
		return nil, errors.New("its shared part is not running")
	}
	tap := in.trunk.shared.Tap(in.private.query.ID, start.Checkpoint)
	if in.attachesLate && start.Checkpoint == nil {
		return tap, tap.SkipToEnd()
	}
	return tap, nil
}
