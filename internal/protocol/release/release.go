// Package release is the protocol by which each result is written once, and sources learn what they may drop. It is four
// state machines, one for each kind of task: [Source], [Combiner], [Root] and [Sink].
//
//	Source ──frames──► Combiner ──frames──► Root ──units──► Sink
//	       ◄─releases─          ◄─releases─      ◄─releases─
//
// Each has a method Step, which takes the time and a message, and returns what its task must do, in order. They do no
// I/O, never see a row, and are not safe for concurrent use. A link delivers messages in order until it is lost.
package release

import (
	"fmt"
	"maps"
	"time"

	"github.com/weirstream/weir/internal/protocol"
)

// Message is something that has happened to a task.
type Message interface{ message() }

// Action is something that a task must do.
type Action interface{ action() }

// Link numbers a task's connections. No number is used twice.
type Link uint64

// Released brings a consumer's release to a source or a merge.
type Released struct {
	Link    Link
	Release protocol.Release
}

// Lost says that a link has ended, after all that it brought.
type Lost struct{ Link Link }

// HangUp ends a link.
type HangUp struct {
	Link   Link
	Reason string
}

// Pass sends a release to a producer: on a sink's Link, or to a merge's input with that number.
type Pass struct {
	Link    Link
	Release protocol.Release
	// Within is how long it may wait for another message to the same node.
	Within time.Duration
}

// How long a release may wait: if the status shows it or a full spool may need it, and if it only lets a source trim.
const (
	passSoon  = 500 * time.Millisecond
	passLater = 20 * time.Second
)

func (Released) message() {}
func (Lost) message()     {}
func (HangUp) action()    {}
func (Pass) action()      {}

// pass sends a release if it has news since the last, which it replaces.
func pass(actions []Action, link Link, last *protocol.Release, next protocol.Release) []Action {
	// What is written without the sources hearing of it is repeated if the home is lost.
	written := next.Written.Rows != last.Written.Rows && next.Written.Watermark != last.Written.Watermark
	if !written && next.Equal(*last) {
		return actions
	}
	within := passLater
	switch {
	case next.Awaited != last.Awaited || next.Standby != last.Standby:
		within = 0
	case written || next.Watermark != last.Watermark || !maps.Equal(next.Through, last.Through):
		within = passSoon
	}
	*last = next
	return append(actions, Pass{Link: link, Release: next, Within: within})
}

// Stamp numbers a source's new frames, and has the last announce a watermark. It records both in their checkpoint.
func Stamp(now time.Time, next *protocol.Checkpoint, frames []protocol.Frame, watermark int64) {
	for i := range frames {
		f := &frames[i]
		f.Previous, f.Seq = next.Seq, max(next.Seq+1, uint64(now.UnixMicro()))
		f.Watermark, f.Missed, f.Uncovered, f.Counters = next.Announced, next.Missed, next.Uncovered, next.Counters
		f.Hold, next.Horizon = next.Horizon, max(next.Horizon, f.Horizon)
		next.Seq = f.Seq
	}
	next.Announced = watermark
	last := &frames[len(frames)-1]
	last.Watermark, last.Ended, last.Left = watermark, next.Ended, next.Left
}

// wentBack explains frames that a consumer needs, and a source does not have.
const wentBack = "a spool was damaged or restored from a copy, or the home has lost state that only it held, so rows may be missing"

// continuity checks that a producer's frame follows the last one. If not, a source's disk has lost something.
func continuity(producer protocol.Task, last, previous uint64) (gaps int64, notes []string) {
	switch {
	case previous > last:
		return 1, []string{fmt.Sprintf("%s: %s", producer.Node, wentBack)}
	case previous < last:
		return 1, []string{fmt.Sprintf("%s: the spool is damaged and has lost its newest records, so rows may be missing or repeated", producer.Node)}
	}
	return 0, nil
}
