package reader

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// callAhead is how many messages a function may emit before they are read.
	callAhead = 1024
	// callAgain is how long after it returns the function of an endless source is called again.
	callAgain = time.Second
	// maxPosition bounds what goes into every checkpoint.
	maxPosition = 64 << 10
)

// call is the options of a source whose messages come from a function in this process.
type call struct {
	name, argument string
	// every is set for a measurement of the overlay, which name then chooses.
	every time.Duration
}

func (s *settings) readCall(r *spec.OptionReader, follow bool) {
	s.call = &call{name: connector.ReadRegisteredName(r), argument: r.Text("argument", "")}
	s.readFollow(r, follow)
}

func (c *call) function(host *connector.Host) (extension.Source, error) {
	if c.every > 0 && host.Measure != nil {
		return host.Measure(c.name, c.every), nil
	}
	if function := host.Sources[c.name]; function != nil {
		return function, nil
	}
	return nil, fmt.Errorf("the source %s is not registered on this node", c.name)
}

// emission is a message with the position after it, or else how a call of the function ended.
type emission struct {
	message, position []byte
	returned          bool
	fault             error
}

// callInput reads what a function emits. The function holds the data, and is told the position at which to resume.
type callInput struct {
	*shared
	lane      *lane
	emissions chan emission
	done      []byte
	fault     error
	stop      func()
}

func openCall(host *connector.Host, s *shared, saved *wire.Reader) (input, error) {
	function, err := s.call.function(host)
	if err != nil {
		return nil, err
	}
	in := &callInput{shared: s, lane: newLane(s.call.name), emissions: make(chan emission, callAhead)}
	if saved != nil && saved.Text() == s.call.name && saved.Text() == s.call.argument {
		in.lane, in.done = loadLane(saved), bytes.Clone(saved.Bytes())
	}
	start := extension.Input{Node: host.Node, Argument: s.call.argument, Latest: s.latest}
	if len(in.done) > 0 {
		start.Position = in.done
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	in.stop = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		in.keepCalling(ctx, function, start)
	}()
	return in, nil
}

func (in *callInput) keepCalling(ctx context.Context, function extension.Source, next extension.Input) {
	send := func(e emission) error {
		select {
		case in.emissions <- e:
			signal(in.wake)
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	next.Emit = func(message json.RawMessage, position []byte) error {
		if len(position) > maxPosition {
			return fmt.Errorf("a position of %d bytes is over the limit of %d", len(position), maxPosition)
		}
		if len(position) > 0 {
			next.Position = bytes.Clone(position)
		}
		// What is past the limit is not kept: the row is rejected for its length in any case.
		return send(emission{message: bytes.Clone(message[:min(len(message), format.MaxRecord+1)]), position: next.Position})
	}
	for {
		given := next
		given.Position = bytes.Clone(next.Position)
		fault := extension.Guard(func() error { return function(ctx, given) })
		if send(emission{returned: true, fault: fault}) != nil || !in.endless {
			return
		}
		select {
		case <-time.After(callAgain):
		case <-ctx.Done():
			return
		}
	}
}

func (in *callInput) read(b *block, most int, now time.Time) (ok bool, end error) {
	var position []byte
	for end == nil && in.ready() && len(b.messages) < most && len(b.data) < blockSize {
		switch e := <-in.emissions; {
		case !e.returned:
			if ok, position, in.fault = true, e.position, nil; len(e.message) > 0 {
				b.addMessage(e.message, now)
			}
		case in.endless:
			if e.fault != nil && in.fault == nil {
				in.warn("%s: %v; trying again", in.name, e.fault)
			}
			in.fault = e.fault
		case e.fault != nil:
			end = e.fault
		default:
			end = io.EOF
		}
	}
	switch attentive := in.clock.attentive(now); {
	case ok:
		b.lane, b.origin = in.lane, in.lane.name
		b.advance = func(int64) int64 { in.done = position; return 0 }
	case in.fault != nil:
		in.lane.disturb()
	case attentive:
		in.clock.quiet(in.lane, now)
	}
	return ok, end
}

func (in *callInput) ready() bool                 { return len(in.emissions) > 0 }
func (in *callInput) due(now time.Time) time.Time { return now.Add(in.clock.tick()) }
func (in *callInput) least() (int64, bool)        { return in.lane.watermark, true }
func (in *callInput) committed(*wire.Reader)      {}
func (in *callInput) close()                      { in.stop() }

func (in *callInput) condition() Condition {
	if in.fault != nil {
		return Condition{State: Disconnected, Detail: in.fault.Error()}
	}
	return Condition{BacklogRows: int64(len(in.emissions))}
}

func (in *callInput) save(w *wire.Writer) {
	w.Text(in.call.name)
	w.Text(in.call.argument)
	in.lane.save(w)
	w.Bytes(in.done)
}
