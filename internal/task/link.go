package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
)

// Confirm tells the home that a source has been copied, and waits for it to hang up.
func Confirm(ctx context.Context, conn *link.Conn) error {
	f := protocol.NewFrame(protocol.GreetingFrame)
	return Produce(ctx, conn, func(protocol.Release) {}, func(ctx context.Context) error { return conn.Send(ctx, f.Encode()) })
}

func failureFrameOf(err error) protocol.Frame {
	f := protocol.NewFrame(protocol.FailureFrame)
	if failed, _ := errors.AsType[Failure](err); failed.Oversize {
		f.Kind = protocol.OversizeFrame
	}
	f.Notes = []string{err.Error()}
	return f
}

// Each release costs a source a purge, so they are spaced out, unless so many bytes have come that one purge would have
// to load many of the store's files at once.
const (
	releaseInterval = 250 * time.Millisecond
	releaseBytes    = 4 << 20
)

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
	if err == nil {
		hello.Layout = new(protocol.Layout)
		err = json.Unmarshal(hello.Signed.JSON, hello.Layout)
	}
	if err != nil {
		return protocol.Hello{}, fmt.Errorf("read a hello: %w", err)
	}
	return hello, nil
}

// Failure is a fault that running the query again would meet again.
type Failure struct {
	Err error
	// Oversize is set if the fault is too much state.
	Oversize bool
}

func (f Failure) Error() string { return f.Err.Error() }

// Pull dials a producer and hands its frames to receive, until that, the connection or ctx fails. Meanwhile it passes
// on releases.
func (h *Host) Pull(ctx context.Context, q *Query, node string, hello protocol.Hello, releases *Watched[protocol.Release], receive func(protocol.Frame) error) (err error) {
	conn := h.Links.Dial(node, q.LinkOptions(1))
	ctx, cancel := context.WithCancel(ctx)
	var releaser sync.WaitGroup
	defer func() {
		cancel()
		conn.Close(fmt.Sprintf("%s on %s has stopped reading", hello.Consumer, h.Node))
		releaser.Wait()
	}()

	var changed <-chan struct{}
	hello.Release, changed = releases.Watch()
	greeting, err := json.Marshal(hello)
	if err == nil {
		err = conn.Send(ctx, h.Pack(greeting))
	}
	if err != nil {
		return err
	}
	hurry := make(chan struct{}, 1)
	releaser.Go(func() { sendReleases(ctx, conn, releases, changed, hurry) })
	for received := 0; ; {
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		f, err := protocol.DecodeFrame(message)
		if err != nil {
			return err
		}
		if (f.Kind == protocol.FailureFrame || f.Kind == protocol.OversizeFrame) && len(f.Notes) > 0 {
			return Failure{Err: errors.New(f.Notes[0]), Oversize: f.Kind == protocol.OversizeFrame}
		}
		f.Size = len(message)
		if received += f.Size; received >= releaseBytes && len(hurry) == 0 {
			received = 0
			hurry <- struct{}{}
		}
		if err := receive(f); err != nil {
			return err
		}
	}
}

func sendReleases(ctx context.Context, conn *link.Conn, releases *Watched[protocol.Release], changed, hurry <-chan struct{}) {
	for {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		var latest protocol.Release
		latest, changed = releases.Watch()
		message, err := json.Marshal(latest)
		if err != nil || conn.Send(ctx, message) != nil {
			return
		}
		select {
		case <-time.After(releaseInterval):
		case <-hurry:
		case <-ctx.Done():
			return
		}
	}
}

// Produce runs a producer's side of a connection: send, beside a loop that applies the consumer's releases. The
// connection stays open after the last frame, because closing it would drop whatever is still on its way.
func Produce(ctx context.Context, conn *link.Conn, apply func(protocol.Release), send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel(nil)
	receiver.Go(func() {
		for {
			var latest protocol.Release
			message, err := conn.Receive(ctx)
			if err == nil {
				err = json.Unmarshal(message, &latest)
			}
			if err != nil {
				cancel(err)
				return
			}
			apply(latest)
		}
	})
	err := send(ctx)
	if errors.As(err, new(Failure)) {
		f := failureFrameOf(err)
		err = conn.Send(ctx, f.Encode())
	}
	if err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// Refuse tells a consumer that the query cannot run here, and waits for it to hang up.
func Refuse(ctx context.Context, conn *link.Conn, reason error) error {
	return Produce(ctx, conn, func(protocol.Release) {}, func(context.Context) error { return Failure{Err: reason} })
}

// Continuity checks that a source's frame follows the last one. If not, the source's disk has lost something, and the
// frame is made to say so.
func Continuity(source protocol.Task, last uint64, f *protocol.Frame) (gaps int64) {
	switch {
	case f.Previous > last:
		f.Notes = append(f.Notes, fmt.Sprintf("%s: the spool is damaged, and rows in it were lost", source.Node))
		return 1
	case f.Previous < last:
		f.Notes = append(f.Notes, fmt.Sprintf("%s: the spool lost its newest records, so some rows may be repeated", source.Node))
	}
	return 0
}

// Outlet is a producer's end of a link.
type Outlet struct {
	Conn  *link.Conn
	Query *Query
	Meter *Meter
	// Fraction is the link's part of the query's weight.
	Fraction float64
	weight   float64
	Waited   stopwatch
}

func (o *Outlet) Send(ctx context.Context, data []byte) error {
	if options := o.Query.LinkOptions(o.Fraction); options.Weight != o.weight {
		o.weight = options.Weight
		o.Conn.Configure(options)
	}
	began := time.Now()
	o.Meter.Add(began, len(data))
	o.Waited.start(began)
	defer func() { o.Waited.stop(time.Now()) }()
	return o.Conn.Send(ctx, data)
}

func (o *Outlet) Signal(ctx context.Context, kind protocol.FrameKind) error {
	f := protocol.NewFrame(kind)
	return o.Send(ctx, f.Encode())
}
