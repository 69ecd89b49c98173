package sink

import (
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// passOver takes out of a source's frame the rows that the sink has had before the source went back. It leaves in the
// frame the numbering for the cut, and counts there what it cannot put right.
func (in *input) passOver(f *protocol.Frame) error {
	had, now := in.had, f.Numbering
	same := now.Origin == had.Origin && had.Origin != 0
	defer func() { in.had = f.Numbering }()
	switch first := now.Rows - uint64(f.Rows); {
	case f.Kind == protocol.RewoundFrame && same && f.Own.Gaps == 0:
		f.Numbering, f.Numbering.Ahead, f.Own, f.Notes = had, true, protocol.Counters{}, nil
		return nil
	case f.Kind == protocol.RewoundFrame:
		f.Numbering, f.Own.Rereads = protocol.Numbering{}, 1
		return nil
	case !had.Ahead, same && first == had.Rows:
		return nil
	case same && now.Rows < had.Rows && !f.Ended && !f.Left:
		f.Numbering, f.Rows, f.Body = had, 0, nil
		return nil
	case same && first < had.Rows && had.Rows <= now.Rows:
		parts, err := in.sink.host.UnpackParts(f.Body)
		if err != nil {
			return err
		}
		if old, rest := splitParts(parts, int(had.Rows-first)); task.HashLastRow(old) == had.Last {
			f.Rows, f.Body = int(now.Rows-had.Rows), in.sink.host.PackParts(rest)
			return nil
		}
	}
	f.Own.Gaps++
	f.Notes = append(f.Notes, in.dial.Task.Node+": it was restored from a copy, and its input is not as it was, so rows may be missing or repeated")
	return nil
}

// splitParts returns the first rows of some parts, and the others.
func splitParts(parts []operator.Part, rows int) (first, rest []operator.Part) {
	for _, part := range parts {
		n, head, tail := min(rows, part.Rows.Len), part, part
		if rows -= n; n > 0 {
			head.Rows = part.Rows.Slice(0, n)
			first = append(first, head)
		}
		if n < part.Rows.Len {
			tail.Rows = part.Rows.Slice(n, part.Rows.Len)
			rest = append(rest, tail)
		}
	}
	return first, rest
}
