package source

import (
	"errors"
	"math"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

// Bundles are copied in commits of up to this many, or about this many bytes.
const (
	copyBundles = 32
	copyBytes   = 4 << 20
)

// CopyLog replaces another log with the source's frames and state as they stand. The checkpoint goes last, so a copy
// that was cut short has not begun.
func (s *Task) CopyLog(logName string) error {
	to, err := s.host.Store.Log(logName)
	if err != nil {
		return err
	}
	if err := errors.Join(to.Trim(protocol.StateRecord, math.MaxUint64), to.Trim(protocol.BundleRecord, math.MaxUint64)); err != nil {
		return err
	}
	from := s.spool.log
	defer from.Freeze()()
	state := journal{host: s.host, query: s.query, spool: &spool{log: from}, combiner: s.query.NewCombiner()}
	found, partialsLost, err := state.replayCheckpoints()
	if err != nil || !found {
		return err
	}
	var records []store.Record
	for next, size := uint64(0), 0; ; {
		entry, found, err := from.Next(protocol.BundleRecord, next)
		if err != nil {
			return err
		} else if !found {
			break
		}
		records, next, size = append(records, store.Record{Kind: protocol.BundleRecord, Data: entry.Data}), entry.Seq+1, size+len(entry.Data)
		if len(records) == copyBundles || size >= copyBytes {
			if _, err := to.Append(records...); err != nil {
				return err
			}
			records, size = nil, 0
		}
	}
	// The copy's query counts its own results.
	if greeting := s.spool.greeting(); greeting.Receipt != nil {
		greeting.Receipt.Rows = 0
		to.SetNote(greeting.Receipt.Encode())
	}
	last := state.last
	last.Dropped = s.spool.state().dropped
	last.Whole, last.Drained, last.Partials = true, batch.MinTime, s.host.PackParts(state.combiner.Peek())
	if partialsLost {
		last.Counters.Gaps++
	}
	_, err = to.Append(append(records, store.Record{Kind: protocol.StateRecord, Data: last.Encode()})...)
	return err
}

// Begun reports whether a source's log is known to have a checkpoint.
func Begun(h *task.Host, logName string) bool {
	log, err := h.Store.Log(logName)
	if err != nil {
		return false
	}
	_, found, _ := log.Last(protocol.StateRecord)
	return found
}
