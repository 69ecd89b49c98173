package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// Serve sends the source's frames to a consumer, until the connection or ctx ends.
func (s *Task) Serve(ctx context.Context, conn *link.Conn, hello protocol.Hello) error {
	if hello.Layout.AdHoc != nil && hello.After > 0 && hello.After < s.born {
		return task.Refuse(ctx, conn, fmt.Errorf("%s was out of reach for so long that it dropped the query: run it again", s.host.Node))
	}
	rewound, err := s.checkRewound(ctx, &hello)
	if err != nil {
		return err
	}
	place := s.spool.attach(conn.Peer(), hello, conn.Close)
	if place == nil {
		return errors.New("the query's tasks have moved")
	}
	defer s.spool.detach(place)
	defer s.enrol(conn, hello)()
	consumer, _ := hello.Layout.Find(hello.Consumer)
	awaited := batch.MaxTime
	heard := func(r protocol.Release) {
		s.hearFinality(consumer, r)
		if r.Awaited != awaited {
			awaited = r.Awaited
			s.alarm.ring()
		}
	}
	heard(hello.Release)
	apply := func(r protocol.Release) {
		s.spool.step(release.Released{Link: place.link, Release: r})
		heard(r)
	}
	return task.Produce(ctx, conn, apply, func(ctx context.Context) error { return s.send(ctx, conn, hello, place, rewound) })
}

// TakeReceipt takes the last, of a query that has finished.
func (s *Task) TakeReceipt(r protocol.Receipt) { s.spool.step(release.Finished{Receipt: r}) }

// enrol shows a consumer to reports and to admission control, until leave is called.
func (s *Task) enrol(conn *link.Conn, hello protocol.Hello) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layout := hello.Layout; layout.Replaces(s.layout) {
		s.layout, s.signed, s.sources = layout, hello.Signed, len(layout.Sources())
	}
	s.consumers[conn] = hello.Consumer
	s.gate.Wake()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.consumers, conn)
	}
}

func (s *Task) feedsOnlyThisNode() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.consumers {
		if conn.Peer() != s.host.Node {
			return false
		}
	}
	return len(s.consumers) > 0
}

func (s *Task) send(ctx context.Context, conn *link.Conn, hello protocol.Hello, place *cursor, rewound *protocol.Frame) error {
	consumer, _ := hello.Layout.Find(hello.Consumer)
	out := task.Outlet{Conn: conn, Query: s.query, Meter: &s.sent, Fraction: 1 / float64(max(1, len(hello.Layout.Sources())))}
	greeting := s.spool.greeting()
	if err := out.Send(ctx, greeting.Encode()); err != nil {
		return err
	}
	if rewound != nil {
		if err := out.Send(ctx, rewound.Encode()); err != nil || rewound.Own == (protocol.Counters{}) && consumer.Kind != protocol.KindSink {
			return err // a merge is rebuilt, and takes nothing more
		}
	}
	for {
		failed := s.progress.Get().failure
		f, found, err := s.spool.read(ctx, place)
		if found && consumer.Shares > 1 {
			f.Data, err = s.shareOf(f.Frame, consumer)
		}
		if found && err == nil {
			err = out.Send(ctx, f.Data)
		}
		if found && err == nil {
			s.spool.markSent(place, f.Seq)
		}
		if err == nil && place.pressed.Swap(false) {
			err = out.Signal(ctx, protocol.PressureFrame)
		}
		switch {
		case err != nil:
			return err
		case found:
			continue
		case failed != nil:
			return task.Failure{Err: failed}
		}
		if !wake.Wait(ctx, place.wake, wake.Never) {
			return context.Cause(ctx)
		}
	}
}

// shareOf cuts a frame down to the keys that the consumer owns.
func (s *Task) shareOf(f protocol.Frame, consumer protocol.Task) ([]byte, error) {
	parts, err := s.host.UnpackParts(f.Body)
	var kept []operator.Part
	for _, part := range parts {
		if part = s.query.Partition(part, consumer.Share, consumer.Shares); part.Rows != nil && part.Rows.Len > 0 {
			kept = append(kept, part)
		}
	}
	f.Body = s.host.PackParts(kept)
	if consumer.Share > 0 {
		f.Counters = protocol.Counters{} // the sink adds up its roots' counters
	}
	return f.Encode(), err
}
