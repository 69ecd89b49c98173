package sink

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

// inlineBytes is how much of a unit is held in memory. The rest is staged on disk until the unit is whole.
const inlineBytes = 1 << 20

// input is the sink's link from one of its producers.
type input struct {
	*task.Inlet
	sink    *Task
	dial    release.Dial
	cancel  context.CancelFunc
	staging *sync.Mutex
	// oversize says so if the producer has stopped because its state is too large. The sink's mu guards it.
	oversize string

	// had is the numbering of the source's rows that it has.
	had protocol.Numbering
	// unit is the one under way, of which so many bytes are in memory.
	unit  release.Unit
	bytes int
	// cleared is set once the query's earlier version is known to have no rows that come before its own.
	cleared bool
}

// arrival is a whole unit on its way to be committed, or else says that the unit's link is lost or the query has failed.
type arrival struct {
	release.Unit
	lost    bool
	failure error
}

func (s *Task) hand(ctx context.Context, a arrival) error {
	select {
	case s.arrivals <- a:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// dial starts an input. The caller holds mu.
func (s *Task) dial(d release.Dial) {
	id := protocol.CutID(d.Task)
	if s.staging[id] == nil {
		s.staging[id] = new(sync.Mutex)
	}
	in := &input{Inlet: task.NewInlet(d.Release), sink: s, dial: d, had: d.From.Numbering, cancel: func() {}, staging: s.staging[id]}
	s.inputs[d.Link] = in
	if s.running == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.running)
	in.cancel = cancel
	s.pulls.Go(func() { in.run(ctx) })
}

func (in *input) run(ctx context.Context) {
	s := in.sink
	if !task.Backoff(ctx, in.dial.Failures) {
		return
	}
	err := in.pull(ctx)
	failed, fatal := errors.AsType[task.Failure](err)
	switch {
	case ctx.Err() != nil:
	case failed.Oversize: // the home splits the root, or fails the query
		s.mu.Lock()
		in.oversize = failed.Error()
		s.publish()
		s.mu.Unlock()
		s.alert()
	case fatal:
		_ = s.hand(ctx, arrival{Unit: release.Unit{Link: in.dial.Link}, failure: err})
	default:
		s.log.Debug("dialling an input again", "error", err)
		in.setPresent(false)
		// This goes behind its units, so that the next link resumes after them.
		_ = s.hand(ctx, arrival{Unit: release.Unit{Link: in.dial.Link}, lost: true})
	}
}

func (in *input) setPresent(present bool) {
	in.sink.mu.Lock()
	defer in.sink.mu.Unlock()
	in.sink.step(release.Greeted{Link: in.dial.Link, Present: present})
}

func (in *input) pull(ctx context.Context) error {
	s, producer := in.sink, in.dial.Task
	snapshot, err := in.snapshot()
	if err != nil {
		return err
	}
	s.mu.Lock()
	hello := protocol.Hello{
		Signed: s.signed, Task: producer.ID, Consumer: protocol.SinkID, After: in.dial.From.Seq, Snapshot: snapshot,
		Version: s.query.Version, Until: s.machine.State().Until(producer.Site()), Columns: len(s.query.Output), Producer: s.query.Definition().Producer,
	}
	s.mu.Unlock()
	hello.Had.Counters = in.dial.From.Counters
	return in.Pull(ctx, s.host, s.query, producer.Node, hello, func(f protocol.Frame) error {
		switch f.Kind {
		case protocol.GreetingFrame:
			in.setPresent(true)
			if f.Receipt != nil && f.Receipt.Through > in.dial.From.Seq {
				return in.add(ctx, f)
			}
		case protocol.PressureFrame:
			s.progress.Update(func(r *Report) { r.Pressed = true })
			s.alert()
		default:
			if f.Version > s.query.Version {
				return errors.New("its rows are of a version of the query that has not come here yet")
			}
			if err := in.passOver(&f); err != nil {
				return err
			}
			s.note(f.Notes...)
			return in.add(ctx, f)
		}
		return nil
	})
}

// snapshot returns the state from which the producer starts, if any.
func (in *input) snapshot() ([]byte, error) {
	seq := in.dial.From.Snapshot
	if seq == 0 {
		return nil, nil
	}
	return snapshotAt(in.sink.host, in.sink.config.LogName+"/"+protocol.CutID(in.dial.Task), seq)
}

// add gathers frames into units, and hands on each that is whole.
func (in *input) add(ctx context.Context, f protocol.Frame) (err error) {
	u := &in.unit
	if len(f.Body) > 0 {
		u.Bodies, u.Rows, in.bytes = append(u.Bodies, f.Body), u.Rows+int64(f.Rows), in.bytes+len(f.Body)
	}
	for in.bytes > inlineBytes && len(u.Bodies) > 1 {
		u.Last, err = in.stage(ctx, protocol.StagedRecord, u.Bodies[0])
		if err != nil {
			return err
		}
		u.First = cmp.Or(u.First, u.Last)
		in.bytes, u.Bodies = in.bytes-len(u.Bodies[0]), u.Bodies[1:]
	}
	if f.More {
		return nil
	}
	if len(f.Snapshot) > 0 {
		u.Snapshot, err = in.stage(ctx, protocol.SnapshotRecord, f.Snapshot)
		if err != nil {
			return err
		}
	}
	f.Body, f.Snapshot = nil, nil
	u.Link, u.Input, u.End, u.Inline = in.dial.Link, protocol.CutID(in.dial.Task), f, len(u.Bodies)
	whole := *u
	in.unit, in.bytes = release.Unit{}, 0
	if !in.cleared && (whole.Rows > 0 || f.Ended) {
		if err := in.sink.awaitCleared(ctx, in.dial.Task); err != nil {
			return err
		}
		in.cleared = true
	}
	return in.sink.hand(ctx, arrival{Unit: whole})
}

// stage adds nothing once the link has been replaced, so no stranger comes between a unit's records.
func (in *input) stage(ctx context.Context, kind store.Kind, data []byte) (uint64, error) {
	in.staging.Lock()
	defer in.staging.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	log, err := in.sink.inputLog(protocol.CutID(in.dial.Task))
	if err != nil {
		return 0, err
	}
	return log.Append(store.Record{Kind: kind, Data: data})
}

func (s *Task) inputLog(id string) (*store.Log, error) {
	log, err := s.host.Store.Log(s.config.LogName + "/" + id)
	if err == nil {
		log.UseReserve()
	}
	return log, err
}

// trimInput drops stale records from an input's log. What it fails to drop goes the next time.
func (s *Task) trimInput(id string, kind store.Kind, before uint64) {
	log, err := s.inputLog(id)
	if err == nil {
		err = log.Trim(kind, before)
	}
	if err != nil {
		s.log.Warn("staged rows were not dropped", "error", err)
	}
}
