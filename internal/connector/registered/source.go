// Package registered has the sources and sinks that are functions in this process: a Go program's, and the node's own
// measurements.
package registered

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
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
	// recovery is how long after a fault the function counts as working, unless it has failed again.
	recovery = 3 * callAgain
	// maxPosition bounds what goes into every checkpoint.
	maxPosition = 64 << 10
)

// call is the options of a source whose messages come from a function in this process.
type call struct {
	name, argument string
	// every is set for a measurement of the overlay, which name then chooses.
	every time.Duration
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Open = (&call{name: readName(r), argument: r.Text("argument", "")}).open
	s.Backlog = true
	s.ReadFollow(r, s.Defaults.Follow)
	s.ReadShared(r)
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

// input reads what a function emits. The function holds the data, and is told the position at which to resume.
type input struct {
	*reader.Base
	*call
	partition *reader.Partition
	emissions chan emission
	done      []byte
	fault     error
	failedAt  time.Time
	stop      func()
}

func (c *call) open(host *connector.Host, s *reader.Base, saved *wire.Reader) (reader.Input, error) {
	function, err := c.function(host)
	if err != nil {
		return nil, err
	}
	in := &input{Base: s, call: c, partition: reader.NewPartition(c.name), emissions: make(chan emission, callAhead)}
	if saved != nil && saved.Text() == c.name && saved.Text() == c.argument {
		in.partition, in.done = reader.LoadPartition(saved), bytes.Clone(saved.Bytes())
	}
	start := extension.Input{Node: host.Node, Argument: c.argument, Latest: s.Latest}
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

func (in *input) keepCalling(ctx context.Context, function extension.Source, next extension.Input) {
	send := func(e emission) error {
		select {
		case in.emissions <- e:
			in.Wake.Fire()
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
		if send(emission{returned: true, fault: fault}) != nil || !in.Endless {
			return
		}
		select {
		case <-time.After(callAgain):
		case <-ctx.Done():
			return
		}
	}
}

func (in *input) Read(b *reader.Block, most int, now time.Time) (ok bool, end error) {
	var position []byte
	for end == nil && in.Ready() && len(b.Messages) < most && len(b.Data) < reader.BlockSize {
		switch e := <-in.emissions; {
		case !e.returned:
			if ok, position, in.fault = true, e.position, nil; len(e.message) > 0 {
				b.AddMessage(e.message, now)
			}
		case in.Endless:
			if e.fault != nil && in.fault == nil {
				in.Warn("%s: %v; trying again", in.Name, e.fault)
			}
			in.fault, in.failedAt = e.fault, now
		case e.fault != nil:
			end = e.fault
		default:
			end = io.EOF
		}
	}
	if now.Sub(in.failedAt) >= recovery {
		in.fault = nil
	}
	switch attentive := in.Clock.Attentive(now); {
	case ok:
		b.Partition, b.Origin = in.partition, in.partition.Name
		b.Advance = func(int64) int64 { in.done = position; return 0 }
	case in.fault != nil:
		in.partition.Disturb()
	case attentive:
		in.Clock.Quiet(in.partition, now)
	}
	return ok, end
}

func (in *input) Ready() bool            { return len(in.emissions) > 0 }
func (in *input) Least() (int64, bool)   { return in.partition.Watermark, true }
func (in *input) Committed(*wire.Reader) {}
func (in *input) Close()                 { in.stop() }

func (in *input) Due(now time.Time) time.Time {
	if in.fault != nil {
		return in.failedAt.Add(recovery)
	}
	return in.Clock.DueAttentive(in.partition, now)
}

func (in *input) Condition() reader.Condition {
	if in.fault != nil {
		return reader.Condition{State: reader.Disconnected, Detail: in.fault.Error()}
	}
	return reader.Condition{BacklogRows: int64(len(in.emissions))}
}

func (in *input) Save(w *wire.Writer) {
	w.Text(in.name)
	w.Text(in.argument)
	in.partition.Save(w)
	w.Bytes(in.done)
}
