package source

import (
	"context"
	"fmt"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// Serve sends the source's frames to a consumer, until the connection or ctx ends.
func (s *Task) Serve(ctx context.Context, conn *link.Conn, hello protocol.Hello) error {
	if hello.Layout.AdHoc != nil && hello.After > 0 && hello.After < s.born {
		return task.Refuse(ctx, conn, fmt.Errorf("%s was out of reach for so long that it dropped the query: run it again", s.host.Node))
	}
	if err := s.enrol(conn, hello); err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.consumers, conn)
	}()
	spool := s.journal.spool
	place := spool.attach(hello.After, hello.Release.Through[s.config.ID])
	defer spool.detach(place)
	consumer, _ := hello.Layout.Find(hello.Consumer)
	apply := func(r protocol.Release) {
		if r.Standby {
			return
		}
		spool.lead(place, consumer.Shares <= 1)
		if s.hearVerdict(consumer, r); consumer.Kind == protocol.KindSink {
			spool.markCommitted(r.Through[s.config.ID])
		}
		if err := spool.release(r.Hold, r.Through[s.config.ID]); err != nil {
			s.log.Warn("released frames were not dropped", "error", err)
		}
	}
	apply(hello.Release)
	return task.Produce(ctx, conn, apply, func(ctx context.Context) error { return s.send(ctx, conn, hello, place) })
}

// enrol admits a consumer that the newest layout names, and hangs up on those that it no longer does.
func (s *Task) enrol(conn *link.Conn, hello protocol.Hello) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layout := hello.Layout; layout.Version > s.layout.Version {
		s.layout, s.signed, s.sources = layout, hello.Signed, len(layout.Sources())
		for other := range s.consumers {
			if !layout.Feeds(s.config.ID, other.Peer()) {
				other.Close("the query's tasks have moved")
			}
		}
	}
	if !s.layout.Feeds(s.config.ID, conn.Peer()) {
		return fmt.Errorf("%s no longer feeds a task on %s", s.config.ID, conn.Peer())
	}
	s.consumers[conn] = hello.Consumer
	s.gate.Wake()
	return nil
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

func (s *Task) send(ctx context.Context, conn *link.Conn, hello protocol.Hello, place *cursor) error {
	spool := s.journal.spool
	consumer, _ := hello.Layout.Find(hello.Consumer)
	out := task.Outlet{Conn: conn, Query: s.query, Meter: &s.sent, Fraction: 1 / float64(max(1, len(hello.Layout.Sources())))}
	if err := out.Signal(ctx, protocol.GreetingFrame); err != nil {
		return err
	}
	for {
		_, moved := spool.moved.Watch()
		failed := s.progress.Get().failure
		f, found, err := spool.read(ctx, place)
		// A standby may lack the snapshot that released them.
		if found && consumer.Kind != protocol.KindSink && !hello.Release.Standby && spool.bridge(place, &f.Frame) {
			f.Data = f.Encode()
		}
		if found && consumer.Shares > 1 {
			f.Data, err = s.shareOf(f.Frame, consumer)
		}
		if found && err == nil {
			if err = out.Send(ctx, f.Data); err == nil {
				spool.markSent(place, f.Seq)
			}
		}
		if err == nil && s.query.Kind != plan.Stateless && spool.press(place) {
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
		select {
		case <-moved:
		case <-ctx.Done():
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
