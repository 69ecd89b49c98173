package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
)

// Failure is a fault that running the query again would meet again.
type Failure struct {
	Err error
	// Oversize is set if the fault is too much state.
	Oversize bool
}

func (f Failure) Error() string { return f.Err.Error() }

// ReadHello takes the first message from a connection that a peer has opened.
func (h *Host) ReadHello(ctx context.Context, conn *link.Conn) (protocol.Hello, error) {
	message, err := conn.Receive(ctx)
	if err != nil {
		return protocol.Hello{}, err
	}
	var hello protocol.Hello
	data, err := h.Packer.Unpack(message)
	if err == nil {
		err = json.Unmarshal(data, &hello)
	}
	if err == nil && hello.Table == nil {
		hello.Layout = new(protocol.Layout)
		err = json.Unmarshal(hello.Signed.JSON, hello.Layout)
	}
	if err != nil {
		return protocol.Hello{}, fmt.Errorf("read a hello: %w", err)
	}
	return hello, nil
}

// Produce runs a producer's side of a connection: send, beside a loop that applies the consumer's releases. The
// connection stays open after the last frame, because closing it would drop whatever is still on its way.
func Produce(ctx context.Context, conn *link.Conn, apply func(protocol.Release), send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel(nil)
	receiver.Go(func() { cancel(receiveReleases(ctx, conn, apply)) })
	err := send(ctx)
	if failed, ok := errors.AsType[Failure](err); ok {
		f := protocol.NewFrame(protocol.FailureFrame)
		if failed.Oversize {
			f.Kind = protocol.OversizeFrame
		}
		f.Notes = []string{err.Error()}
		err = conn.Send(ctx, f.Encode())
	}
	if err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func receiveReleases(ctx context.Context, conn *link.Conn, apply func(protocol.Release)) error {
	for {
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		var r protocol.Release
		if err := r.Decode(message); err != nil {
			return err
		}
		apply(r)
	}
}

// Refuse tells a consumer that the query cannot run here, and waits for it to hang up.
func Refuse(ctx context.Context, conn *link.Conn, reason error) error {
	return Produce(ctx, conn, func(protocol.Release) {}, func(context.Context) error { return Failure{Err: reason} })
}

// Confirm tells the home that a source has been copied, and waits for it to hang up.
func Confirm(ctx context.Context, conn *link.Conn) error {
	f := protocol.NewFrame(protocol.GreetingFrame)
	return Produce(ctx, conn, func(protocol.Release) {}, func(ctx context.Context) error { return conn.Send(ctx, f.Encode()) })
}

// Outlet is a producer's end of a link.
type Outlet struct {
	Conn  *link.Conn
	Query *Query
	Meter *Meter
	// Fraction is the link's part of the query's weight.
	Fraction float64

	weight float64
	waits  Watched[waits]
}

// waits is the time that finished sends have taken, and when the one under way began.
type waits struct {
	past  time.Duration
	since time.Time
}

// Waited is the time spent in Send, up to now.
func (o *Outlet) Waited(now time.Time) time.Duration {
	w := o.waits.Get()
	return w.past + max(now.Sub(cmp.Or(w.since, now)), 0)
}

// Send sends an encoded frame, at the weight that the query has now.
func (o *Outlet) Send(ctx context.Context, data []byte) error {
	if options := o.Query.LinkOptions(o.Fraction); options.Weight != o.weight {
		o.weight = options.Weight
		o.Conn.Configure(options)
	}
	began := time.Now()
	o.Meter.Add(began, len(data))
	o.waits.Update(func(w *waits) { w.since = began })
	defer o.waits.Update(func(w *waits) { *w = waits{past: w.past + time.Since(began)} })
	return o.Conn.Send(ctx, data)
}

// Signal sends a frame that has only a kind.
func (o *Outlet) Signal(ctx context.Context, kind protocol.FrameKind) error {
	f := protocol.NewFrame(kind)
	return o.Send(ctx, f.Encode())
}
